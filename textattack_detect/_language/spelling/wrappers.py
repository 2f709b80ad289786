"""Finds a word that is wrapped in junk letters, or glued to them, as in qzxboringjkj.

Honest words contain other words too. What tells junk from the rest of such a word is that the
language does not put its letters in that order.
"""

import functools
import itertools
import math
from collections import Counter

import regex

from textattack_detect._language.spelling.language import Language
from textattack_detect._language.spelling.lexicon import UNLISTED_LETTER, Lexicon

_LONGEST_RUN = 60
# One stray letter is a slip. A word of three letters is found by chance unless both sides are junk.
_FEWEST_JUNK_LETTERS = 2
_FEWEST_LETTERS = 4
# In nats, the costs of junk on one side and on both. A slip is the likelier cause of the first.
_GLUE_COST = 6.0
_WRAP_COST = 4.0
# The junk must be likelier as random letters than as part of a word, by so many nats. Each letter
# more of the word makes chance less likely, and lowers that.
_LEAST_JUNK_LEAD = 7.0
_LEAD_PER_LETTER = 1.0
_MOST_COUNTED_LETTERS = 7
# Shorthand often starts or ends with a short word, and names and codes follow no spelling.
_SHORT_GLUED_LEAD = 5.0
_NAME_LEAD = 4.0
# Junk that repeats one letter counts for this much more.
_REPEAT_LEAD = 2.0
_LEARNT_WORDS = 40_000
# A letter is predicted from the two before it, with this weight on what one alone predicts.
_SMOOTHING = 5.0
_EDGE = " "
_CODE = regex.compile(r"\d|\p{Ll}\p{Lu}")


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


def unwrapped(written: str, lexicon: Lexicon) -> dict[str, float]:
    """Return the words that this run may wrap in junk, each with its score as a reading."""
    language, letters = lexicon.language, lexicon.language.alphabet.plain(written)
    if len(letters) > _LONGEST_RUN or lexicon.is_listed(letters) or language.is_formed(letters):
        return {}
    oddness, found = _letter_model(language).oddness(letters), {}
    for start in range(len(letters)):
        for end in range(start + 1, len(letters) + 1):
            if (word := letters[start:end]) not in lexicon.starts:
                break
            sides = [(letters[:start], oddness[: start + 1]), (letters[end:], oddness[end:])]
            sides = [own for own in sides if own[0]]
            junk = [own for own, _ in sides]
            if not _may_be_wrapped(written, word, junk, lexicon):
                continue
            if sum(sum(own) for _, own in sides) >= _least_lead(written, word, junk):
                cost = _WRAP_COST if len(junk) == 2 else _GLUE_COST
                cost -= UNLISTED_LETTER * (len(letters) - len(word))
                found[word] = lexicon.log_probability(word) - cost
    return found


def _may_be_wrapped(written: str, word: str, junk: list[str], lexicon: Lexicon) -> bool:
    """`junk` holds the letters before the word and those after it, where there are any."""
    has_both = len(junk) == 2
    if len(word) + has_both < _FEWEST_LETTERS or sum(map(len, junk)) < _FEWEST_JUNK_LETTERS:
        return False
    # Two words that are run together are both to be read.
    if any(len(own) >= _FEWEST_LETTERS and lexicon.is_standard(own) for own in junk):
        return False
    if _CODE.search(written):
        return has_both and len(word) > _FEWEST_LETTERS and lexicon.language.is_standard(word)
    return lexicon.is_standard(word)


def _least_lead(written: str, word: str, junk: list[str]) -> float:
    """Return by how many nats the junk must be likelier as random letters."""
    eased = _LEAD_PER_LETTER * (min(len(word), _MOST_COUNTED_LETTERS) - _FEWEST_LETTERS)
    eased += _REPEAT_LEAD * sum(len(set(own)) == 1 < len(own) for own in junk)
    is_short_and_glued = len(junk) == 1 and len(word) == _FEWEST_LETTERS
    raised = _SHORT_GLUED_LEAD * is_short_and_glued + _NAME_LEAD * written[0].isupper()
    return _LEAST_JUNK_LEAD + raised - eased
