"""What a monitor learns from its clean texts, so that a memory can tell a reworking by itself."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from textattack_detect._language.languages import language_of
from textattack_detect._likeness.index import Index
from textattack_detect._likeness.prints import Hasher, Print
from textattack_detect._likeness.rarity import Rarity
from textattack_detect._likeness.terms import compared_part, terms_of
from textattack_detect._text import Text

# The threshold is the strength that this share of the clean texts reach.
_HELD_SHARE = 0.005
_MOST_TEXTS = 6000
# Few texts cannot show how alike many would be. So the threshold is at least the first of these,
# and more by the second for each factor of e by which they are fewer than the third.
_LEAST_THRESHOLD = 8.0
_PER_FACTOR = 3.0
_ENOUGH_TEXTS = 4000
_UNCALIBRATED_THRESHOLD = 25.0


class _Seen(NamedTuple):
    print: Print
    group: int
    is_firm: bool
    sender: int = 0


@dataclass(frozen=True)
class Profile:
    rarity: Rarity
    threshold: float
    """The strength from which a match holds a text."""
    texts: int
    """How many clean texts set it. With none, it is a cautious guess."""

    @classmethod
    def guessed(cls, sample: Sequence[Text]) -> "Profile":
        return cls(Rarity(language_of(sample)), _UNCALIBRATED_THRESHOLD, 0)

    @classmethod
    def learned(cls, texts: Sequence[Text], sides: Sequence[int], protects: bool) -> "Profile":
        """Let the texts arrive in turn, and see how well each matches one with another answer.

        The first half says which words are rare, and the second half sets the threshold.
        """
        language, hasher = language_of(texts), Hasher("")
        parts = map(compared_part, texts[:_MOST_TEXTS])
        rows = [(terms_of(part, part), side) for part, side in zip(parts, sides, strict=False)]
        is_blocked = [protects and side == 1 for _, side in rows]
        honest = [None if own else terms for (terms, _), own in zip(rows, is_blocked, strict=True)]
        rarity = Rarity.of(filter(None, honest[: len(rows) // 2]), language)
        index, strengths = Index[_Seen](_MOST_TEXTS), [-math.inf]
        for number, (terms, side) in enumerate(rows):
            probe = hasher.probe(terms, rarity)
            if number >= len(rows) // 2 and not is_blocked[number]:
                found = index.matches(probe, 0, 0, functools.partial(np.not_equal, side))
                strengths.append(max((match.strength for match in found), default=0))
            index.add(_Seen(probe.print, side, is_blocked[number]))
        least = _LEAST_THRESHOLD + _PER_FACTOR * math.log(max(1, _ENOUGH_TEXTS / len(rows)))
        reached = np.quantile(strengths, 1 - _HELD_SHARE, method="lower")
        rarity = Rarity.of(filter(None, honest), language)
        return cls(rarity, round(max(least, float(reached)), 2), len(rows))
