"""Limits on the work that one text may cause, so that crafted input cannot slow a guard down.

A limit depends only on that text's length and on the fit. No text can use up another's.

    Work                                 For each character  At least  Past the budget
    The speller's search                 6 ways to read on   12,000    A narrow search for each word
    The speller's language model         0.33 tokens         640       Less context, or none
    The taggers of combined and disp     0.5 tokens          512       The costliest words go
    Sentences of an allowed text         1/24 of a sentence  12        Short ones only within runs
    Disguised sentences past the window  0.3 tokens          2,048     The costliest go
    Unknown words that fgws looks up     0.6 bytes           640       The longest go

`combined` counts a text as suspect if a third of its crowded words get no context, or if a
disguised sentence is left out. Garbage uses up only its own share, so a disguised word beside it is
still read.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from confusable_homoglyphs import categories

from textattack_detect._text import Text, fields, length_of

# A script is the reference's own from this share of its letters. English has stray accents.
_LEAST_SCRIPT_SHARE = 0.005
# An English tokenizer cuts a letter of another script into up to three tokens.
_NON_ASCII_LETTER_WEIGHT = 6


class Budget(NamedTuple):
    """An amount of work, such as tokens through a model, that grows with a text's length."""

    least: float
    """What even the shortest text may use. It covers one that is full of slang or disguises."""
    per_character: float

    def of(self, text: Text, scripts: frozenset[str] = frozenset()) -> float:
        """Return what this text may use. `scripts` are the reference's, from `scripts_of`."""
        return max(self.least, self.per_character * counted_length(text, scripts))


def scripts_of(counts: Mapping[str, int]) -> frozenset[str]:
    """Return the scripts in which these words have a fair share of letters other than a to z."""
    letters: Counter[str] = Counter()
    for word, count in counts.items():
        for letter in () if word.isascii() else filter(str.isalpha, word):
            letters[_script(letter)] += count
    total = sum(len(word) * count for word, count in counts.items())
    return frozenset(
        name for name, own in letters.items() if name and own >= _LEAST_SCRIPT_SHARE * total
    )


def counted_length(text: Text, scripts: frozenset[str]) -> int:
    """Return the text's length, in which each letter of these `scripts` counts several times.

    Honest prose in the reference's own script takes more work for each letter than English does.
    """
    own = sum(_script(c) in scripts for part in fields(text) for c in part) if scripts else 0
    return length_of(text) + (_NON_ASCII_LETTER_WEIGHT - 1) * own


def afforded(costs: Sequence[float], sizes: Sequence[int], budget: float) -> list[bool]:
    """Return which pieces of a text the budget pays for, taking the cheapest for their size first.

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
