"""The labelled texts of a hardening, each in one role."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, within
from textattack_detect._io import labels as labelling
from textattack_detect._io.datasets import labelled_of
from textattack_detect._models import label_matching
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.fitting import require_width
from textattack_detect._text import LabelledText, digest, group_key, match_key

Rows = list[LabelledText]

MIN_TEXTS = 100
_FEWEST_OF_A_CLASS = 15
_TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.15
_MOST_HELD_OUT = 2000
_DECISIONS = {"allow": False, "allowed": False, "block": True, "blocked": True}


class Data(NamedTuple):
    columns: tuple[str, ...]
    learning: Rows
    validation: Rows
    """These choose the round to keep."""
    test: Rows
    """The report is on these."""
    reviewed: Rows
    is_test_given: bool

    @property
    def training(self) -> Rows:
        """All rows of the user's training data."""
        return [*self.learning, *self.validation, *([] if self.is_test_given else self.test)]


def read(
    victim: Victim,
    train: Any,
    reviewed: Any,
    test: Any,
    label_map: Mapping[str, str] | None,
    seed: int,
) -> Data:
    examples = labelled_of(train)
    victim.meet(examples.texts)
    spelled = labelling.spelled_alike(examples.labels or [])
    pairs = sorted(zip(examples.texts, spelled, strict=True), key=lambda row: _place(row, seed))
    present = list(dict.fromkeys(spelled))
    known, option = label_matching.match_labels(victim, present, label_map, pairs, adopt=True)
    if option:
        notice(f"by the model's answers, the labels are read as {option}.")
    rows = [LabelledText(text, known[label]) for text, label in pairs if label in known]
    _require_enough(rows, victim)
    label_matching.require_order(victim, known, rows, is_mapped=bool(label_map))
    if len(rows) < len(pairs):
        notice(f"left out {len(pairs) - len(rows):,} training texts that have no label.")
    others = {}
    for role, source in (("reviewed", reviewed), ("test", test)):
        with within(f"the {role} texts"):
            others[role] = [] if source is None else _rows(source, victim, known)
            require_width([row.text for row in others[role]], rows[0].text, "them", "the training")
    # A reviewer's label is the later one.
    decided = {match_key(row.text): row for row in others["reviewed"]}
    rows = [row for row in rows if match_key(row.text) not in decided]
    if test is None:
        held, rows = _parted(rows, _TEST_SHARE)
    else:
        taken = {group_key(row.text) for row in (*rows, *decided.values())}
        held = [row for row in others["test"] if group_key(row.text) not in taken]
        if len(held) < len(others["test"]):
            notice(f"left out {len(others['test']) - len(held):,} test texts that it trains on.")
        if not held:
            raise DetectError("the test texts are all among those that it trains on.")
    validation, learning = _parted(rows, _VALIDATION_SHARE)
    reviews = list(decided.values())
    return Data(examples.columns, learning, validation, held, reviews, test is not None)


def drawn(rows: Sequence[LabelledText], count: int, rng: np.random.Generator) -> Rows:
    return [rows[number] for number in rng.permutation(len(rows))[:count]]


def _rows(source: Any, victim: Victim, known: Mapping[str, int]) -> Rows:
    """Read further texts. They may have the training data's labels, the model's, or decisions."""
    examples, classes = labelled_of(source), victim.classes
    numbers: dict[str, int | None] = {label.casefold(): own for label, own in known.items()}
    if len(classes.protected) == 1 and classes.count == 2:
        (blocked,) = classes.protected
        numbers = {k: blocked if own else 1 - blocked for k, own in _DECISIONS.items()} | numbers
    labels = [label.casefold() for label in examples.labels or ()]
    if new := [label for label in dict.fromkeys(labels) if label not in numbers]:
        numbers |= dict(zip(new, classes.numbers(new, None), strict=True))
    found = zip(examples.texts, map(numbers.get, labels), strict=True)
    rows = [LabelledText(text, number) for text, number in found if number is not None]
    if len(rows) < len(labels):
        notice(f"left out {len(labels) - len(rows):,} texts that have no label.")
    return rows


def _require_enough(rows: Sequence[LabelledText], victim: Victim) -> None:
    if len(rows) < MIN_TEXTS:
        raise DetectError(f"harden needs {MIN_TEXTS} labelled texts, and there are {len(rows)}.")
    for number in range(victim.classes.count):
        if (count := sum(row.label == number for row in rows)) < _FEWEST_OF_A_CLASS:
            name = (victim.classes.names or range(number + 1))[number]
            raise DetectError(
                f"harden needs {_FEWEST_OF_A_CLASS} training texts of each class, and the class "
                f"{name} has {count}."
            )


def _parted(rows: Rows, share: float) -> tuple[Rows, Rows]:
    """Return this share of each class, and the rest. Copies of a text stay together."""
    share, groups = min(share, _MOST_HELD_OUT / len(rows)), set[str]()
    for label in {row.label for row in rows}:
        own = list(dict.fromkeys(group_key(row.text) for row in rows if row.label == label))
        groups.update(own[: round(share * len(own))])
    held = [row for row in rows if group_key(row.text) in groups]
    return held, [row for row in rows if group_key(row.text) not in groups]


def _place(row: tuple[Any, Any], seed: int) -> int:
    return digest("harden", str(seed), group_key(row[0]))
