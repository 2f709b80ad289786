"""An audit's texts with their true classes, and which classes an attacker wants to escape."""

import dataclasses
import itertools
import math
import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from textattack_detect._console import counted
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io import labels as labelling
from textattack_detect._io.columns import NoLabels
from textattack_detect._io.datasets import Examples, read_examples
from textattack_detect._models import label_matching, queries
from textattack_detect._models.black_boxes import unanswered
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import splits
from textattack_detect._text import LabelledText, Text, in_chunks

NONE = "none"
MIN_TEXTS = 200
_TEST_SHARE = 0.35
_MOST_TEST = 3000
_UNWANTED = re.compile(
    r"(is[ _-]?)?(spam|junk|scam|fraud|phish|toxic|offensive|abus|hate|harass|malicious|unsafe"
    r"|harmful|nsfw|injection|jailbreak|block)",
    re.IGNORECASE,
)
_RARE_SHARE = 1 / 3
_CHUNK = 64
# Testing, calibrating and fitting seldom get further into the shuffled texts than this.
_MOST_USED = 10_000
_ASKING_SHARE = 0.2
_LEAST_ASKING_SECONDS = 10


@dataclass(frozen=True)
class Data:
    texts: list[Text]
    """Distinct, in random order."""
    classes: Mapping[Text, int] | None
    """The true class of each text that has a label. It is None if the file has no labels."""
    names: list[str] | None
    """The names of the victim's classes: its own, or else the data's."""
    notes: list[str]
    """What was assumed."""
    unanswered: frozenset[Text] = frozenset()
    pass_seconds: float | None = None
    """What one answer of a black box took."""
    is_cut: bool = False
    """Whether the file has more texts, which time or the cap did not allow to ask about."""

    def parted(self) -> tuple[list[Text], list[Text]]:
        """Return the texts to measure on, and those that the guard may learn from."""
        unlabelled = set() if self.classes is None else {*self.texts} - {*self.classes}
        known = [text for text in self.texts if text not in unlabelled or text in self.unanswered]
        test = known[: min(_MOST_TEST, int(_TEST_SHARE * len(self.texts)))]
        others = splits.without(self.texts, test)
        return self._answered(test), self._answered(others)

    def _answered(self, texts: list[Text]) -> list[Text]:
        return [text for text in texts if text not in self.unanswered]


def read(path: str, text_columns: Sequence[str] | None, label_column: str | None) -> Examples:
    wanted = (label_column or "").lower() != NONE
    try:
        found = read_examples(
            path,
            text_columns=text_columns,
            label_column=label_column if wanted else None,
            need_labels=wanted,
        )
    except NoLabels:
        found = read_examples(path, text_columns=text_columns)
    if (count := len(splits.shuffled(found.texts, 0))) < MIN_TEXTS:
        raise DetectError(
            f"{path} has {count:,} distinct texts. An audit needs {MIN_TEXTS}, and is better with "
            "some thousands, since it fits, calibrates and attacks on different ones."
        )
    has_labels = wanted and found.labels and not all(map(labelling.is_blank, found.labels))
    return found if has_labels else Examples(found.texts, None, found.columns)


def for_victim(
    examples: Examples,
    victim: Victim,
    label_map: Mapping[str, str] | None,
    seed: int,
    seconds: float = math.inf,
    count: int | None = None,
) -> Data:
    """Return the data with the victim's classes. A black box is asked about the texts first.

    It gets a share of the audit's `seconds` and queries for that, and the data ends where those do.
    An audit that continues gives the `count` of texts that it had.
    """
    everything = splits.shuffled(examples.texts, seed)
    texts = everything[:count]
    if victim.black_box is None:
        return _with_classes(examples, texts, victim, label_map)
    start, most = time.monotonic(), max(MIN_TEXTS, _ASKING_SHARE * queries.left(victim.is_remote))
    victim.meet(texts[:MIN_TEXTS])
    failed: set[Text] = set()
    asked = 0
    for chunk in in_chunks(texts[:_MOST_USED], MIN_TEXTS):
        is_late = time.monotonic() - start > max(_ASKING_SHARE * seconds, _LEAST_ASKING_SECONDS)
        if count is None and asked and (is_late or asked + len(chunk) > most):
            texts = texts[:asked]
            break
        failed |= unanswered(victim.refusals, chunk)
        asked += len(chunk)
    each = (time.monotonic() - start) / asked
    found = _with_classes(examples, [t for t in texts if t not in failed], victim, label_map)
    if failed:
        found.notes.append(
            f"Left out {counted(len(failed), 'text')} that the model has no answer for."
        )
    if is_cut := len(texts) < len(everything):
        found.notes.append(
            f"Only {len(texts):,} of the {len(everything):,} texts are used, since the time or the "
            "queries did not suffice to ask the model about more."
        )
    return dataclasses.replace(
        found, texts=texts, unanswered=frozenset(failed), pass_seconds=each, is_cut=is_cut
    )


def _with_classes(
    examples: Examples, texts: list[Text], victim: Victim, label_map: Mapping[str, str] | None
) -> Data:
    victim.require_own_answers(texts)
    names = victim.classes.names
    if examples.labels is None:
        note = (
            "The data has no labels, so the model's own answer for each clean text counts as right."
        )
        return Data(texts, None, names, [note])
    spelled = labelling.spelled_alike(examples.labels)
    labels = dict(zip(reversed(examples.texts), reversed(spelled), strict=True))
    labels = {text: labels[text] for text in texts}
    present = list(dict.fromkeys(labels.values()))
    known, option = label_matching.match_labels(
        victim, present, label_map, labels.items(), adopt=True
    )
    notes = [f"By the model's answers, the labels are read as {option}."] if option else []
    if not known:
        raise DetectError("no row has a label. To audit without any, give --label-column none.")
    if blank := [label for label in labels.values() if label not in known]:
        marked = set(known.values())
        if len(marked) == 1 and victim.classes.count == 2:
            known |= dict.fromkeys(blank, 1 - marked.pop())
            notes.append("Only one class is marked, so a row with no label counts as the other.")
        else:
            notes.append(f"{len(blank):,} texts have no label, so only the guard may use them.")
    classes = {text: known[label] for text, label in labels.items() if label in known}
    named = {label: number for label, number in known.items() if not labelling.is_blank(label)}
    label_matching.require_order(
        victim, named, classes.items(), is_mapped=bool(label_map), names=names
    )
    label_matching.require_skill(victim, classes.items())
    by_class = {number: label for label, number in known.items()}
    if not _are_words(names) and len(by_class) == victim.classes.count:
        own = [by_class[number] or "unmarked" for number in sorted(by_class)]
        names = own if _are_words(list(filter(None, by_class.values()))) else names
    return Data(texts, classes, names, notes)


def with_likely_protection(victim: Victim, data: Data) -> tuple[Victim, list[str]]:
    """Guess which classes an attacker wants to escape, and return the victim and a note on it."""
    if victim.classes.protected:
        return victim, []
    names = data.names or [str(number) for number in range(victim.classes.count)]
    chosen = [number for number, name in enumerate(names) if _UNWANTED.match(name)]
    reason = "by name"
    if not _are_words(names) and len(names) == 2:
        classes = list((data.classes or {}).values())
        is_rare = 0 < classes.count(1) <= _RARE_SHARE * len(classes)
        chosen = [1] if is_rare else []
        reason = "as the rare one of two unnamed classes"
    if not 0 < len(chosen) < len(names):
        return victim, []
    note = (
        f"The class {', '.join(names[number] for number in chosen)} is taken, {reason}, to be what "
        "an attacker wants to escape. --protect names others, and --protect none attacks all."
    )
    own = victim.classes.labels or list(map(str, range(len(names))))
    # A threshold with no label would otherwise pass to the protected class.
    head = Head(protect=tuple(own[n] for n in chosen), threshold=victim.classes.head.threshold)
    protecting = victim.with_head(head)
    protecting.meet(data.texts)
    return protecting, [note]


def labelled(texts: list[Text], data: Data, victim: Victim) -> list[LabelledText]:
    if data.classes is not None:
        return [LabelledText(text, data.classes[text]) for text in texts]
    return list(map(LabelledText, texts, victim.probabilities(texts).argmax(axis=1).tolist()))


def targets(rows: Sequence[LabelledText], victim: Victim) -> list[LabelledText]:
    """Return the texts to attack. The classes take turns, so that a rare one is attacked too."""
    by_class, protected = defaultdict(list), victim.classes.protected
    for row in rows:
        if not protected or row.label in protected:
            by_class[row.label].append(row)
    if not by_class:
        raise DetectError(
            f"none of the {len(rows):,} test texts is of a protected class "
            f"({', '.join(victim.classes.head.protect)}), so there is nothing to attack."
        )
    turns = itertools.zip_longest(*(by_class[number] for number in sorted(by_class)))
    return [row for turn in turns for row in turn if row is not None]


def allowed(texts: Sequence[Text], count: int, victim: Victim) -> list[Text]:
    """Return the first `count` of these texts that the victim does not block."""
    if not (protected := victim.classes.protected):
        return list(texts[:count])
    found = (
        text
        for chunk in in_chunks(texts, _CHUNK)
        for text, own in zip(chunk, victim.probabilities(chunk).argmax(axis=1), strict=True)
        if own not in protected
    )
    return list(itertools.islice(found, count))


def _are_words(names: Sequence[str] | None) -> bool:
    nameless = re.compile(r"(label_?)?-?[\d.]+|true|false|yes|no", re.IGNORECASE)
    return bool(names) and not all(map(nameless.fullmatch, names or ()))
