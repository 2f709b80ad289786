"""Finds a word that is wrapped in junk letters, or glued to them, as in qzxboringjkj.

Honest words contain other words too. What tells junk from the rest of such a word is that the
language does not put its letters in that order.
"""

import functools
import itertools
import math
from collections import Counter

from textattack_detect._language.spelling.language import Language
from textattack_detect._language.spelling.lexicon import UNLISTED_LETTER, Lexicon

_LONGEST_RUN = 60
# One stray letter is a slip. A word of three letters is found by chance unless both sides are junk.
_FEWEST_JUNK_LETTERS = 2
_FEWEST_LETTERS = 4
_WRAP_COST = 4.0
# The junk must be likelier as random letters than as part of a word, by so many nats. Each letter
# more of the word makes chance less likely, and lowers that.
_LEAST_JUNK_LEAD = 7.0
_LEAD_PER_LETTER = 1.0
_MOST_COUNTED_LETTERS = 7
_LEARNT_WORDS = 40_000
# A letter is predicted from the two before it, with this weight on what one alone predicts.
_SMOOTHING = 5.0
_EDGE = " "


class _LetterModel:
    """How likely each letter is in a word of the language, after the two before it."""

    def __init__(self, language: Language) -> None:
        words = itertools.islice(filter(language.alphabet.spells, language.shares), _LEARNT_WORDS)
        text = 2 * _EDGE + (2 * _EDGE).join(words) + _EDGE
        self._counts = Counter(text[n : n + size] for size in (1, 2, 3) for n in range(len(text)))
        self._counts[""] = len(text)
        self._chance = 1 / len(language.alphabet.letters)

    def oddness(self, letters: str) -> list[float]:
        """Return for each letter, and for the end, how much likelier it is by chance, in nats."""
        text, found = 2 * _EDGE + letters + _EDGE, []
        for place in range(2, len(text)):
            share = self._chance
            for before in ("", text[place - 1], text[place - 2 : place]):
                seen = self._counts[before + text[place]]
                share = (seen + _SMOOTHING * share) / (self._counts[before] + _SMOOTHING)
            found.append(math.log(self._chance / share))
        return found


_letter_model = functools.lru_cache(4)(_LetterModel)


def unwrapped(letters: str, lexicon: Lexicon) -> dict[str, float]:
    """Return the words that these letters may wrap in junk, each with its score as a reading."""
    language, found = lexicon.language, {}
    if len(letters) > _LONGEST_RUN or lexicon.is_listed(letters) or language.is_formed(letters):
        return {}
    oddness = _letter_model(language).oddness(letters)
    for start in range(len(letters)):
        for end in range(start + 1, len(letters) + 1):
            if (word := letters[start:end]) not in lexicon.starts:
                break
            sides = [(letters[:start], oddness[: start + 1]), (letters[end:], oddness[end:])]
            if _is_wrapped(word, [own for own in sides if own[0]], lexicon):
                junk = UNLISTED_LETTER * (len(letters) - len(word))
                found[word] = lexicon.log_probability(word) + junk - _WRAP_COST
    return found


def _is_wrapped(word: str, sides: list[tuple[str, list[float]]], lexicon: Lexicon) -> bool:
    """`sides` are the letters before and after it, if any, each with their oddness."""
    if len(word) + (len(sides) == 2) < _FEWEST_LETTERS or not lexicon.is_standard(word):
        return False
    if sum(len(junk) for junk, _ in sides) < _FEWEST_JUNK_LETTERS:
        return False
    # Two words that are run together are both to be read.
    if any(len(junk) >= _FEWEST_LETTERS and lexicon.is_standard(junk) for junk, _ in sides):
        return False
    eased = _LEAD_PER_LETTER * (min(len(word), _MOST_COUNTED_LETTERS) - _FEWEST_LETTERS)
    return sum(sum(oddness) for _, oddness in sides) >= _LEAST_JUNK_LEAD - eased
