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
from numpy.typing import NDArray

from textattack_detect._text.budgets import scripts_of
from textattack_detect._text.words import is_stop_word

# Natural logarithms of a word's share of running text. Once in a million words is -13.8.
COMMON, _RAREST_MEANT, _SLANG = -13.8, -16.1, -13.1
_REFERENCE_SHARE = 0.3
UNLISTED, _UNLISTED_START, _UNLISTED_LETTER = -19.5, -14.0, -1.7
# The list is some years old and drawn from edited text too, so it undercounts short slang.
_YOUNG, _SLANG_LETTERS = 2.0, 4
_COINED, _CODE = 7.0, 3.0
_AFFIXED = re.compile(
    r"(?:un|re|pre|non|anti|over|under|micro|mega|multi|semi|sub|super|post|co|de|mis|ultra)(.{4,})"
    r"|(.{4,}?)(?:s|ed|ing|ers?|ly|i?ness|ish|y|able|less|like|ful|is[mt]s?|i[sz]ed?|esque|ified)"
)
_NO_VOWELS = str.maketrans("", "", "aeiou")
_RUNS = re.compile(r"\d+|\D+")
_REMEMBERED = 2**16

# Those of wordfreq whose letters can pass for English ones.
_LANGUAGES = "bg ca cs da de el es fi fil fr hu id it nb nl pl pt ro ru sh sv tr uk vi"
_UNLISTED = -18.0
_NEIGHBOURS = 4
# In nats: how much better another language must fit the words around, in all and for each.
_LEAD, _LEAD_PER_WORD = 7.0, 1.8


class Index:
    """Words by what a disguise leaves of them."""

    def __init__(self, chances: Mapping[str, float]) -> None:
        self.starts: dict[str, float] = {}
        """Each start of a word, with the log-probability of the likeliest word that has it."""
        by_length: dict[int, list[str]] = defaultdict(list)
        self.by_sound: dict[str, list[str]] = defaultdict(list)
        self.by_consonants: dict[str, list[str]] = defaultdict(list)
        self.by_letters: dict[str, list[str]] = defaultdict(list)
        for word in sorted(chances, key=chances.__getitem__, reverse=True):
            for end in range(1, len(word) + 1):
                self.starts.setdefault(word[:end], chances[word])
            by_length[len(word)].append(word)
            self.by_sound[sound_of(word)].append(word)
            self.by_consonants[consonants_of(word)].append(word)
            self.by_letters[letters_of(word)].append(word)
        self._by_length = {
            length: (np.array(words, object), np.array(list(map(_letter_bits, words)), np.uint32))
            for length, words in by_length.items()
        }

    def maybe_near(self, letters: str, length: int, slips: int) -> list[str]:
        """The words of this length, but for most of those that are more slips away.

        A slip brings in one letter at most, and takes out one at most.
        """
        if length not in self._by_length:
            return []
        (words, bits), own = self._by_length[length], np.uint32(_letter_bits(letters))
        added, lost = bits & ~own, own & ~bits
        for differing in (added, lost) * slips:
            differing &= differing - 1  # This clears one bit.
        return list(words[(added | lost) == 0])


class Lexicon:
    """wordfreq's English list, mixed with the words of the reference."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._counts, self._total = counts, max(sum(counts.values()), 10_000)
        self.chance = functools.lru_cache(_REMEMBERED)(self._chance)
        self.scripts = scripts_of(counts)
        english = _english_index()
        own = [w for w in counts if w.isalpha() and _listed(w) < _RAREST_MEANT and counts[w] > 1]
        self.indexes = english, Index({word: self.chance(word) for word in own})
        self.starts = self.indexes[1].starts | english.starts

    def is_word(self, word: str) -> bool:
        """Whether it is beyond doubt. The list also holds misspellings, but few common ones."""
        return self.is_standard(word) or _listed(word) >= COMMON

    def is_standard(self, word: str) -> bool:
        return self._counts.get(word, 0) > 1 or in_dictionary(word)

    def may_be_meant(self, word: str) -> bool:
        return self.is_standard(word) or _listed(word) >= _SLANG

    def is_listed(self, word: str) -> bool:
        return word in self._counts or _listed(word) > -math.inf or in_dictionary(word)

    def _chance(self, word: str) -> float:
        """The log-probability of a string in lower case, as it stands."""
        own = max(0, self._counts.get(word, 0) - 0.5) / self._total
        mixed = (1 - _REFERENCE_SHARE) * math.exp(_listed(word)) + _REFERENCE_SHARE * own
        found = [min(UNLISTED, _UNLISTED_START + _UNLISTED_LETTER * len(word))]
        found += [math.log(mixed)] if mixed else []
        if len(word) <= _SLANG_LETTERS and _RAREST_MEANT < _listed(word) < COMMON:
            found.append(min(COMMON, _listed(word) + _YOUNG))
        if (parts := _AFFIXED.fullmatch(word)) and in_dictionary(stem := parts[1] or parts[2]):
            found.append(min(_listed(stem), COMMON + 3) - _COINED)
        if len(runs := _RUNS.findall(word)) == 2:  # As in 10am and mp3.
            found.append(sum(map(self.chance, runs)) - _CODE)
        return max(found)


@functools.lru_cache(_REMEMBERED)
def in_dictionary(word: str) -> bool:
    return is_stop_word(word) or (len(word) > 2 and bool(lemminflect.getAllLemmas(word)))


def sound_of(word: str) -> str:
    return str(jellyfish.metaphone(word))


def consonants_of(word: str) -> str:
    return word[:1] + word[1:].translate(_NO_VOWELS)


def letters_of(word: str) -> str:
    return "".join(sorted(word))


def _letter_bits(word: str) -> int:
    return sum({1 << (ord(letter) % 32) for letter in word})


def _listed(word: str) -> float:
    # The list writes every long number as zeros.
    if word.isdigit() and len(word) > 1:
        word = "0" * min(len(word), 4)
    share = wordfreq.get_frequency_dict("en").get(word)
    return math.log(share) if share else -math.inf


@functools.cache
def _english_index() -> Index:
    words = (w for w in wordfreq.get_frequency_dict("en") if w.isascii() and w.isalpha())
    return Index({word: chance for word in words if (chance := _listed(word)) >= _RAREST_MEANT})


def foreign_chance(word: str) -> float:
    """Its log-probability in the language that has it most often."""
    best = _chances(word).max()
    return best if best > _UNLISTED else -math.inf


def stands_in_foreign(words: Sequence[str], number: int, english: Callable[[str], float]) -> bool:
    """Whether the words around this one are, for the most part, of one other language."""
    near = words[max(0, number - _NEIGHBOURS) : number + _NEIGHBOURS + 1]
    # The pieces of a split word are short, and short strings are words somewhere.
    near = [word for word in near if len(word) > 1 and word.isalpha()]
    if sum(len(word) > 3 and foreign_chance(word) > english(word) for word in near) == 0:
        return False
    chances = np.array(list(map(_chances, near)))
    lead = chances.sum(0) - sum(max(english(word), _UNLISTED) for word in near)
    is_most = (chances > _UNLISTED).mean(0) > 0.5
    return bool((is_most & (lead > max(_LEAD, _LEAD_PER_WORD * len(near)))).any())


@functools.lru_cache(2**16)
def _chances(word: str) -> NDArray[np.float64]:
    lists = (wordfreq.get_frequency_dict(code, "small") for code in _LANGUAGES.split())
    return np.log([own.get(word.casefold(), math.exp(_UNLISTED - 1e-6)) for own in lists])
