"""What `combined` learns from: reference texts with random swaps, and their classes before."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._language.corruption import Corrupter
from textattack_detect._language.passages import Passage
from textattack_detect._language.word_classes import forms_of
from textattack_detect.detectors._combined.reader import Cut
from textattack_detect.detectors._geometry import Floats

_MAX_ROUNDS = 4
_TUNING_SHARE = 0.72
_TYPO_SHARE = 0.07
# Of the passages. Bad grammar is no attack, so these errors count as the writer's own words.
_CLUMSY_SHARE = 0.4


class Texts(NamedTuple):
    cuts: Sequence[Cut]
    log_probabilities: Floats
    """The victim's."""
    fields: int


class Lesson(NamedTuple):
    passages: list[Passage]
    swapped: list[NDArray[np.bool_]]
    """For each passage, by word."""
    places: list[tuple[int, int]]
    """Each passage's row in `log_probabilities`, and its field."""
    log_probabilities: Floats
    fields: int


def drawn(texts: Texts, corrupter: Corrupter, words: int, seed: int) -> tuple[Lesson, Lesson]:
    """For the layers and for the heads, with about `words` words in all, in shuffled rounds.

    The layers read no text twice, or they would learn its class by heart.
    """
    rng = np.random.default_rng([seed, 1])
    worded = np.flatnonzero([bool(cut) for cut in texts.cuts])
    order = np.concatenate([rng.permutation(worded) for _ in range(_MAX_ROUNDS)])
    read = np.cumsum([sum(len(own) for _, own in texts.cuts[row]) for row in order])
    middle = min(len(worded), int(np.searchsorted(read, _TUNING_SHARE * words)) + 1)
    end = max(middle, int(np.searchsorted(read, words))) + 1
    first, second = (
        _lesson(texts, rows, corrupter, rng) for rows in np.split(order[:end], [middle])
    )
    if not any(own.any() for own in [*first.swapped, *second.swapped]):
        raise DetectError("the reference holds too few words.")
    return first, second


def _lesson(
    texts: Texts, rows: NDArray[np.intp], corrupter: Corrupter, rng: np.random.Generator
) -> Lesson:
    lesson = Lesson([], [], [], texts.log_probabilities[rows], texts.fields)
    for number, row in enumerate(rows):
        for passage, own in texts.cuts[row]:
            edits = corrupter.at_random(passage.words, _TYPO_SHARE)
            swapped = [
                i in edits and edits[i] not in forms_of(w) for i, w in enumerate(passage.words)
            ]
            if rng.random() < _CLUMSY_SHARE:
                edits = corrupter.blunders(passage.words) | edits
            lesson.passages.append(passage.edited(edits))
            lesson.swapped.append(np.array(swapped))
            lesson.places.append((number, own[0].field))
    return lesson
