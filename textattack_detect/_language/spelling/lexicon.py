"""How likely a string is as a word, in English or another language."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import jellyfish
import lemminflect
import numpy as np
import wordfreq

from textattack_detect._language import languages
from textattack_detect._text.budgets import scripts_of
from textattack_detect._text.words import is_stop_word

# These are natural logarithms of a word's share of running text. COMMON is once in a million.
COMMON = -13.8
# A rarer word is never offered as a reading, unless the reference uses it.
_RAREST_MEANT = -16.1
# From here up, a word that no dictionary has may still be what a writer meant.
_SLANG = -13.1
# A string that no list has gets at most UNLISTED, and less for each of its letters.
UNLISTED = -19.5
_UNLISTED_START = -14.0
_UNLISTED_LETTER = -1.7
# The weight of the reference's own frequencies against wordfreq's.
_REFERENCE_SHARE = 0.3
# The list is some years old and partly from edited text, so short slang gets this bonus, in nats.
_SLANG_BONUS = 2.0
_SLANG_LETTERS = 4
# In nats, the cost of coining a word from a stem and an affix, and of joining letters to digits.
_COINAGE_COST = 7.0
_CODE_COST = 3.0
_AFFIXED = re.compile(
    r"(?:un|re|pre|non|anti|over|under|micro|mega|multi|semi|sub|super|post|co|de|mis|ultra)(.{4,})"
    r"|(.{4,}?)(?:s|ed|ing|ers?|ly|i?ness|ish|y|able|less|like|ful|is[mt]s?|i[sz]ed?|esque|ified)"
)
_NO_VOWELS = str.maketrans("", "", "aeiou")
_RUNS = re.compile(r"\d+|\D+")
_REMEMBERED = 2**16

# A word's language is told from this many words on each side.
_NEIGHBOURS = 4
# Another language must fit those words better than English by so many nats, in all and for each.
_FOREIGN_LEAD = 7.0
_FOREIGN_LEAD_PER_WORD = 1.8


class Index:
    """Finds words by what a disguise leaves of them: their start, sound, consonants or letters."""

    def __init__(self, log_probabilities: Mapping[str, float]) -> None:
        self.starts: dict[str, float] = {}
        """Each start of a word, with the log-probability of the likeliest word that has it."""
        by_length: dict[int, list[str]] = defaultdict(list)
        self.by_sound: dict[str, list[str]] = defaultdict(list)
        self.by_consonants: dict[str, list[str]] = defaultdict(list)
        self.by_letters: dict[str, list[str]] = defaultdict(list)
        for word in sorted(log_probabilities, key=log_probabilities.__getitem__, reverse=True):
            for end in range(1, len(word) + 1):
                self.starts.setdefault(word[:end], log_probabilities[word])
            by_length[len(word)].append(word)
            self.by_sound[sound_of(word)].append(word)
            self.by_consonants[word[:1] + word[1:].translate(_NO_VOWELS)].append(word)
            self.by_letters[letters_of(word)].append(word)
        self._by_length = {
            length: (np.array(words, object), np.array(list(map(_letter_bits, words)), np.uint32))
            for length, words in by_length.items()
        }

    def maybe_near(self, letters: str, length: int, slips: int) -> list[str]:
        """Return the words of this length that may be within so many slips of the letters.

        It is a quick filter by the sets of letters: a slip adds at most one, and removes at most
        one.
        """
        if length not in self._by_length:
            return []
        (words, bits), own = self._by_length[length], np.uint32(_letter_bits(letters))
        added, lost = bits & ~own, own & ~bits
        for differing in (added, lost) * slips:
            differing &= differing - 1  # This clears one bit.
        return list(words[(added | lost) == 0])


class Lexicon:
    """The frequencies of wordfreq's English list, mixed with those of the reference's words."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._counts, self._total = counts, max(sum(counts.values()), 10_000)
        self.log_probability = functools.lru_cache(_REMEMBERED)(self._log_probability)
        self.scripts = scripts_of(counts)
        english = _english_index()
        own = [w for w in counts if w.isalpha() and _listed(w) < _RAREST_MEANT and counts[w] > 1]
        self.indexes = english, Index({word: self.log_probability(word) for word in own})
        self.starts = self.indexes[1].starts | english.starts

    def is_word(self, word: str) -> bool:
        """Return whether it is surely a word. The list has misspellings, but few common ones."""
        return self.is_standard(word) or _listed(word) >= COMMON

    def is_standard(self, word: str) -> bool:
        """Return whether the dictionary has it, or the reference uses it more than once."""
        return self._counts.get(word, 0) > 1 or in_dictionary(word)

    def may_be_meant(self, word: str) -> bool:
        return self.is_standard(word) or _listed(word) >= _SLANG

    def is_listed(self, word: str) -> bool:
        return word in self._counts or _listed(word) > -math.inf or in_dictionary(word)

    def _log_probability(self, word: str) -> float:
        """Return the log-probability of a lower-case string, by its likeliest explanation.

        It may be a listed word, slang, a coinage, a code such as mp3, or just letters.
        """
        own = max(0, self._counts.get(word, 0) - 0.5) / self._total
        mixed = (1 - _REFERENCE_SHARE) * math.exp(_listed(word)) + _REFERENCE_SHARE * own
        found = [min(UNLISTED, _UNLISTED_START + _UNLISTED_LETTER * len(word))]
        if mixed:
            found.append(math.log(mixed))
        if len(word) <= _SLANG_LETTERS and _RAREST_MEANT < _listed(word) < COMMON:
            found.append(min(COMMON, _listed(word) + _SLANG_BONUS))
        if (parts := _AFFIXED.fullmatch(word)) and in_dictionary(stem := parts[1] or parts[2]):
            found.append(min(_listed(stem), COMMON + 3) - _COINAGE_COST)
        if len(runs := _RUNS.findall(word)) == 2:  # As in 10am and mp3.
            found.append(sum(map(self.log_probability, runs)) - _CODE_COST)
        return max(found)


@functools.lru_cache(_REMEMBERED)
def in_dictionary(word: str) -> bool:
    return is_stop_word(word) or (len(word) > 2 and bool(lemminflect.getAllLemmas(word)))


def sound_of(word: str) -> str:
    return str(jellyfish.metaphone(word))


def letters_of(word: str) -> str:
    return "".join(sorted(word))


def _letter_bits(word: str) -> int:
    return sum({1 << (ord(letter) % 32) for letter in word})


def _listed(word: str) -> float:
    """Return the word's log-probability in wordfreq's English list, or minus infinity."""
    # The list writes every long number as zeros.
    if word.isdigit() and len(word) > 1:
        word = "0" * min(len(word), 4)
    share = wordfreq.get_frequency_dict("en").get(word)
    return math.log(share) if share else -math.inf


@functools.cache
def _english_index() -> Index:
    words = (w for w in wordfreq.get_frequency_dict("en") if w.isascii() and w.isalpha())
    return Index({word: own for word in words if (own := _listed(word)) >= _RAREST_MEANT})


def foreign_log_probability(word: str) -> float:
    best = languages.by_language(word).max()
    return best if best > languages.UNLISTED else -math.inf


def stands_in_foreign(words: Sequence[str], number: int, english: Callable[[str], float]) -> bool:
    """Return whether the words around this one are, for the most part, of one other language."""
    near = words[max(0, number - _NEIGHBOURS) : number + _NEIGHBOURS + 1]
    # The pieces of a split word are short, and short strings are words somewhere.
    near = [word for word in near if len(word) > 1 and word.isalpha()]
    if sum(len(word) > 3 and foreign_log_probability(word) > english(word) for word in near) == 0:
        return False
    log_probabilities = np.array(list(map(languages.by_language, near)))
    lead = log_probabilities.sum(0) - sum(max(english(word), languages.UNLISTED) for word in near)
    is_most = (log_probabilities > languages.UNLISTED).mean(0) > 0.5
    return bool((is_most & (lead > max(_FOREIGN_LEAD, _FOREIGN_LEAD_PER_WORD * len(near)))).any())
