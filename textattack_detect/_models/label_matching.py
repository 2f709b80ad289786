"""Whether a victim's classes are in the order of the data's labels."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.stats import binom, norm

from textattack_detect._console import notice
from textattack_detect._errors import DetectError

# How far from chance towards perfect a victim must be on the sample.
_MIN_SKILL = 0.25
_SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Disagreement:
    accuracy: float
    better_order: list[int] | None
    """The victim's class for each label, if some order would lift it clear of chance."""
    better_accuracy: float
    is_clear: bool
    """The sample is large enough to rule out luck."""


def sample_size(class_count: int) -> int:
    return min(max(60, 20 * class_count), 300)


def disagreement(
    labels: Sequence[int], predictions: Sequence[int], class_count: int
) -> Disagreement | None:
    """None unless the victim is near chance, or another order is clearly better."""
    counts = _confusion(labels, predictions, class_count, class_count)
    order, best = _best_order(counts)
    moved = np.flatnonzero(order != np.arange(class_count))
    # The order was chosen on this sample, so the first row of each label proves nothing.
    gained = np.maximum(counts[moved, order[moved]] - 1, 0).sum()
    lost = counts[moved, moved].sum()
    accuracy, fits = counts.trace() / len(labels), best >= _enough(class_count)
    is_clear = bool(fits and binom.sf(gained - 1, gained + lost, 0.5) < _SIGNIFICANCE)
    if accuracy >= _enough(class_count) and not is_clear:
        return None
    return Disagreement(accuracy, order.tolist() if fits else None, best, is_clear)


def require_order(
    name: str,
    classes: Mapping[str, int],
    labels: Sequence[int],
    probabilities: NDArray[np.float64],
    *,
    is_mapped: bool,
    option: str = "--label-map",
    names: Sequence[str] | None = None,
) -> None:
    """`classes` gives each of the data's own labels its class. A map of the user's is obeyed."""
    count = probabilities.shape[1]
    if (found := disagreement(labels, probabilities.argmax(axis=1).tolist(), count)) is None:
        return
    problem = f"{name} gets only {found.accuracy:.0%} of {len(labels)} sampled rows right"
    advice = f"Check the labels' order, which {option} changes."
    if found.better_order:
        better = {label: found.better_order[number] for label, number in classes.items()}
        advice = (
            f"With {as_option(better, option, names)} it would get {found.better_accuracy:.0%}."
        )
    if found.is_clear and not is_mapped:
        raise DetectError(f"the labels are in another order than the classes: {problem}. {advice}")
    notice(f"warning: {problem}, where chance is {1 / count:.0%}. {advice}")


def beats_chance(labels: Sequence[int], predictions: NDArray[np.intp]) -> bool:
    """Whether the classes' mean recall is clearly above that of answers that ignore the text."""
    classes, sizes = np.unique(labels, return_counts=True)
    is_given = predictions[:, None] == classes
    recalls = (is_given & (np.asarray(labels)[:, None] == classes)).sum(0) / sizes
    shares = is_given.mean(0)
    spread = np.sqrt((shares * (1 - shares) / sizes).sum())
    return bool((recalls - shares).sum() > norm.isf(_SIGNIFICANCE / 2) * spread + 1e-9)


def fitting_map(labels: Sequence[str], probabilities: NDArray[np.float64]) -> dict[str, int] | None:
    """The class that each label stands for, if the victim's answers show it."""
    names, count = sorted(set(labels)), probabilities.shape[1]
    if not 1 < len(names) <= count:
        return None
    rows = list(map(names.index, labels))
    order, best = _best_order(
        _confusion(rows, probabilities.argmax(axis=1).tolist(), len(names), count)
    )
    return dict(zip(names, order.tolist(), strict=True)) if best >= _enough(count) else None


def as_option(
    classes: Mapping[str, int], option: str = "--label-map", names: Sequence[str] | None = None
) -> str:
    """As it is typed. A label may hold a colon, or look like an option.

    Where the victim's `names` are numbers, a typed number means the name.
    """
    if not any(name.isdigit() for name in names or ()):
        names = None
    meant = {label: names[number] if names else number for label, number in classes.items()}
    joiner = "=" if any(":" in label for label in classes) else ":"
    value = ",".join(f"{label}{joiner}{number}" for label, number in sorted(meant.items()))
    if not option.startswith("-"):
        return f'{option} = "{value}"'
    return f"{option}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def _confusion(labels: Sequence[int], predictions: Sequence[int], *shape: int) -> NDArray[np.int64]:
    counts = np.zeros(shape, np.int64)
    np.add.at(counts, (list(labels), list(predictions)), 1)
    return counts


def _best_order(counts: NDArray[np.int64]) -> tuple[NDArray[np.intp], float]:
    # Between equals, a label stays where it is.
    sources, targets = linear_sum_assignment(counts + np.eye(*counts.shape) / 1000, maximize=True)
    return targets, float(counts[sources, targets].sum() / counts.sum())


def _enough(class_count: int) -> float:
    return (1 + _MIN_SKILL * (class_count - 1)) / class_count
