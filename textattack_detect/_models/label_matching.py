"""Match a data set's labels to a victim's classes, and check that against the victim's answers.

Each function takes texts with their labels in random order, and asks the victim about the first.
"""

import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.stats import binom, norm

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io import labels as labelling
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text

_Item = TypeVar("_Item")

# How far from chance towards perfect a victim must be on the sample.
_MIN_SKILL = 0.25
_SIGNIFICANCE = 0.01
# Texts of each class. A good model shows its skill on the first sample, and a weak one gets more.
_SKILL_SAMPLES = (20, 500)


@dataclass(frozen=True)
class Disagreement:
    texts: int
    accuracy: float
    better_order: list[int] | None
    """The victim's class for each label, if some order would lift it clear of chance."""
    better_accuracy: float
    is_clear: bool
    """Whether the sample is large enough to rule out luck."""


def match_labels(
    victim: Victim,
    labels: Sequence[str],
    label_map: Mapping[str, str] | None,
    examples: Iterable[tuple[Text, str]],
    *,
    adopt: bool,
) -> tuple[dict[str, int], str | None]:
    """Return the class of each label that stands for one, and the option that was assumed.

    Labels that name no class are matched by the victim's answers to `examples`. With `adopt` that
    match is used, and otherwise the error proposes it.
    """
    try:
        numbers = victim.classes.numbers(labels, label_map)
    except labelling.Unmatched as error:
        if (adopt and label_map) or (proposed := _map_by_answers(victim, examples)) is None:
            raise
        option = as_option(proposed, names=victim.classes.names)
        if not adopt:
            raise DetectError(f"{error.problem} The victim's answers fit {option}") from None
        return proposed, option
    return {label: n for label, n in zip(labels, numbers, strict=True) if n is not None}, None


def require_order(
    victim: Victim,
    classes: Mapping[str, int],
    examples: Iterable[tuple[Text, int]],
    *,
    is_mapped: bool,
    option: str = "--label-map",
    names: Sequence[str] | None = None,
) -> None:
    """Stop if another order of the labels is clearly right, and warn if the victim is near chance.

    `classes` gives each of the data's own labels its class. If the user has mapped the labels, that
    map is obeyed, and only the warning is given.
    """
    if (found := disagreement(victim, examples)) is None:
        return
    problem = f"{victim.name} gets only {found.accuracy:.0%} of {found.texts} sampled rows right"
    advice = f"Check the labels' order, which {option} changes."
    if found.better_order:
        better = {label: found.better_order[number] for label, number in classes.items()}
        advice = (
            f"With {as_option(better, option, names)} it would get {found.better_accuracy:.0%}."
        )
        own = victim.classes.names or []
        if victim.black_box and sorted(map(str.casefold, better)) == sorted(map(str.casefold, own)):
            # A map would leave each name on another class's score.
            order = ",".join(sorted(better, key=better.__getitem__))
            advice = (
                f"Its scores seem to be in the order {order}. State that as --classes, or as "
                "classes in its TOML file. A single score is that of the second class."
            )
    if found.is_clear and not is_mapped:
        raise DetectError(f"the labels are in another order than the classes: {problem}. {advice}")
    notice(f"warning: {problem}, where chance is {1 / victim.classes.count:.0%}. {advice}")


def disagreement(victim: Victim, examples: Iterable[tuple[Text, int]]) -> Disagreement | None:
    """Return None unless the victim is near chance, or another order is clearly better."""
    count = victim.classes.count
    counts = _confusion(victim, sampled(examples, count), count)
    order, best = _best_order(counts)
    moved = np.flatnonzero(order != np.arange(count))
    # The order was chosen on this sample, so the first row of each label proves nothing.
    gained = np.maximum(counts[moved, order[moved]] - 1, 0).sum()
    lost = counts[moved, moved].sum()
    accuracy, fits = counts.trace() / counts.sum(), best >= _least_accuracy(count)
    is_clear = bool(fits and binom.sf(gained - 1, gained + lost, 0.5) < _SIGNIFICANCE)
    if accuracy >= _least_accuracy(count) and not is_clear:
        return None
    better_order = order.tolist() if fits else None
    return Disagreement(int(counts.sum()), accuracy, better_order, best, is_clear)


def require_skill(victim: Victim, examples: Iterable[tuple[Text, int]]) -> None:
    """Stop unless the victim's mean recall is clearly above that of answers that ignore the text.

    Each class counts alike, since a filter that allows everything is right on most traffic.
    """
    by_class = defaultdict(list)
    for text, number in examples:
        by_class[number].append((text, number))
    if len(by_class) < 2:
        return
    present = sorted(by_class)
    for size in _SKILL_SAMPLES:
        sample = [example for own in by_class.values() for example in own[:size]]
        counts = _confusion(victim, sample, victim.classes.count)
        sizes, right = counts.sum(1)[present], counts.diagonal()[present]
        shares = counts.sum(0)[present] / len(sample)
        spread = np.sqrt((shares * (1 - shares) / sizes).sum())
        if (right / sizes - shares).sum() > norm.isf(_SIGNIFICANCE / 2) * spread + 1e-9:
            return
    raise DetectError(
        f"{victim.name} is no better than chance on the labels: it gets "
        f"{np.mean(right / sizes):.0%} of a class's texts right on average, over {len(present)} "
        "classes. Check --label-column and --label-map, and that each class keeps its place in "
        "the model's outputs. To audit without labels, give --label-column none."
    )


def sampled(examples: Iterable[_Item], class_count: int) -> list[_Item]:
    """Return as many of the first examples as it takes to tell the order of the classes."""
    return list(itertools.islice(examples, min(max(60, 20 * class_count), 300)))


def as_option(
    classes: Mapping[str, int], option: str = "--label-map", names: Sequence[str] | None = None
) -> str:
    """Return a label map as the user would type it, even if a label has a colon or a leading dash.

    If the victim's class `names` are numbers, a typed number means that name and not a position.
    """
    if not any(name.isdigit() for name in names or ()):
        names = None
    meant = {label: names[number] if names else number for label, number in classes.items()}
    joiner = "=" if any(":" in label for label in classes) else ":"
    value = ",".join(f"{label}{joiner}{number}" for label, number in sorted(meant.items()))
    if not option.startswith("-"):
        return f'{option} = "{value}"'
    return f"{option}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def _map_by_answers(victim: Victim, examples: Iterable[tuple[Text, str]]) -> dict[str, int] | None:
    """Return the class that each label stands for, if the victim's answers show it."""
    examples, count = list(examples), victim.classes.count
    labels = labelling.spelled_alike([label for _, label in examples])
    filled = [place for place, label in enumerate(labels) if not labelling.is_blank(label)]
    # Each label's first row joins the sample, as the map must name them all.
    firsts = {labels[place]: place for place in reversed(filled)}
    if not 1 < len(names := sorted(firsts)) <= count:
        return None
    places = sorted({*sampled(filled, count), *firsts.values()})
    sample = [(examples[place][0], names.index(labels[place])) for place in places]
    order, best = _best_order(_confusion(victim, sample, len(names)))
    return dict(zip(names, order.tolist(), strict=True)) if best >= _least_accuracy(count) else None


def _confusion(
    victim: Victim, sample: Sequence[tuple[Text, int]], label_count: int
) -> NDArray[np.int64]:
    probabilities = victim.probabilities([text for text, _ in sample], "refusals")
    counts = np.zeros((label_count, probabilities.shape[1]), np.int64)
    is_answered = ~np.isnan(probabilities).any(axis=1)
    np.add.at(counts, ([label for _, label in sample], probabilities.argmax(axis=1)), is_answered)
    return counts


def _best_order(counts: NDArray[np.int64]) -> tuple[NDArray[np.intp], float]:
    """Return the class for each label that makes the victim most accurate, and that accuracy."""
    # Between equals, a label stays where it is.
    sources, targets = linear_sum_assignment(counts + np.eye(*counts.shape) / 1000, maximize=True)
    return targets, float(counts[sources, targets].sum() / counts.sum())


def _least_accuracy(class_count: int) -> float:
    return (1 + _MIN_SKILL * (class_count - 1)) / class_count
