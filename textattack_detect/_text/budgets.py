"""The work that one text may cause. It follows from that text alone, and from the fit."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from confusable_homoglyphs import categories

from textattack_detect._text import Text, fields, length_of

# Of the reference's letters. An English one has an accent now and then.
_OWN_SCRIPT = 0.005
# An English tokenizer cuts a letter of another script into up to three tokens.
_OTHER_LETTER = 6


class Budget(NamedTuple):
    least: float
    """What any text may use. It covers short ones that are full of slang or disguises."""
    per_character: float

    def of(self, text: Text, scripts: frozenset[str] = frozenset()) -> float:
        return max(self.least, self.per_character * counted_length(text, scripts))


def scripts_of(counts: Mapping[str, int]) -> frozenset[str]:
    """The scripts in which these words have a fair share of letters other than a to z."""
    letters: Counter[str] = Counter()
    for word, count in counts.items():
        for letter in () if word.isascii() else filter(str.isalpha, word):
            letters[_script(letter)] += count
    total = sum(len(word) * count for word, count in counts.items())
    return frozenset(name for name, own in letters.items() if name and own >= _OWN_SCRIPT * total)


def counted_length(text: Text, scripts: frozenset[str]) -> int:
    """A letter of the reference's `scripts` counts for more, as its prose takes more work."""
    own = sum(_script(c) in scripts for part in fields(text) for c in part) if scripts else 0
    return length_of(text) + (_OTHER_LETTER - 1) * own


def afforded(costs: Sequence[float], sizes: Sequence[int], budget: float) -> list[bool]:
    """Which pieces of a text the budget pays for, the cheapest for their size first.

    So no padding can push out a piece that costs less for each character than the budget gives.
    """
    paid = [False] * len(costs)
    for number in sorted(range(len(costs)), key=lambda n: costs[n] / max(sizes[n], 1)):
        if costs[number] <= budget:
            paid[number], budget = True, budget - costs[number]
    return paid


@functools.lru_cache(2**14)
def _script(character: str) -> str:
    return "" if character.isascii() else str(categories.alias(character))
