"""How likely a string is as a word, in the reference's language or another."""

import functools
import gzip
import importlib.util
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from textattack_detect._language import languages
from textattack_detect._language.spelling.language import COMMON, RAREST_MEANT, Language
from textattack_detect._text.budgets import scripts_of
from textattack_detect._text.words import is_stop_word

# From this log-probability up, a word that no dictionary has may still be what a writer meant.
_SLANG = -13.1
# A string that no list has gets at most UNLISTED, and less for each of its letters.
UNLISTED = -19.5
_UNLISTED_START = -14.0
UNLISTED_LETTER = -1.7
# The weight of the reference's own frequencies against wordfreq's.
_REFERENCE_SHARE = 0.3
# The list is some years old and partly from edited text, so short slang gets this bonus, in nats.
_SLANG_BONUS = 2.0
_SLANG_LETTERS = 4
# In nats, the cost of joining letters to digits.
_CODE_COST = 3.0
_RUNS = re.compile(r"\d+|\D+")
_REMEMBERED = 2**16

# A word's language is told from this many words on each side.
_NEIGHBOURS = 4
# Another language must fit those words better by so many nats, in all and for each.
_FOREIGN_LEAD = 7.0
_FOREIGN_LEAD_PER_WORD = 1.8


class Index:
    """Finds words by what a disguise leaves of them: their start, sound, consonants or letters."""

    def __init__(self, log_probabilities: Mapping[str, float], language: Language) -> None:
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
            self.by_sound[language.sound_of(word)].append(word)
            self.by_consonants[language.alphabet.consonants_of(word)].append(word)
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
    """The frequencies of a language's list, mixed with those of the reference's words."""

    def __init__(self, counts: Mapping[str, int], language: Language) -> None:
        self.language, self._listed = language, language.listed
        self.scripts = scripts_of(counts)
        self._spellings: dict[str, str] = {}
        if language.code != languages.ENGLISH:
            self._spellings = {language.fold(w): w for w in sorted(counts, key=counts.__getitem__)}
            counts = folded_counts(counts, language.code)
        self._counts, self._total = counts, max(sum(counts.values()), 10_000)
        self.log_probability = functools.lru_cache(_REMEMBERED)(self._log_probability)
        listed = _index_of(language)
        own = [w for w, n in counts.items() if n > 1 and w.isalpha()]
        own = [w for w in own if language.listed(w) < RAREST_MEANT]
        self.indexes = listed, Index({word: self.log_probability(word) for word in own}, language)
        self.starts = self.indexes[1].starts | listed.starts

    def is_word(self, word: str) -> bool:
        """Return whether it is surely a word. The list has misspellings, but few common ones."""
        is_slang = self.language.has_dictionary and self._listed(word) >= COMMON
        return self.is_standard(word) or is_slang or self.language.is_variant(word)

    def is_standard(self, word: str) -> bool:
        """Return whether the dictionary has it, or the reference uses it more than once."""
        return self._counts.get(word, 0) > 1 or self.language.is_standard(word)

    def may_be_meant(self, word: str) -> bool:
        return self.is_standard(word) or self._listed(word) >= _SLANG

    def is_listed(self, word: str) -> bool:
        is_known = word in self._counts or self._listed(word) > -math.inf
        return is_known or self.language.is_standard(word)

    def spelt(self, reading: str, written: str) -> str:
        """Return a reading with the letters that the list folds away, as the reference has them."""
        words = reading.split(" ")
        return " ".join(self._spellings.get(w) or self.language.spelt(w, written) for w in words)

    def foreign_log_probability(self, word: str) -> float:
        best = languages.among_others(word, self.language.code).max()
        return best if best > languages.UNLISTED else -math.inf

    def stands_in_foreign(self, words: Sequence[str], number: int) -> bool:
        """Return whether the words around this one are mostly of one other language."""
        near = words[max(0, number - _NEIGHBOURS) : number + _NEIGHBOURS + 1]
        # The pieces of a split word are short, and short strings are words somewhere.
        near = [word for word in near if len(word) > 1 and word.isalpha()]
        own = self.log_probability
        if not any(len(w) > 3 and self.foreign_log_probability(w) > own(w) for w in near):
            return False
        others = np.array([languages.among_others(word, self.language.code) for word in near])
        lead = others.sum(0) - sum(max(own(word), languages.UNLISTED) for word in near)
        is_most = (others > languages.UNLISTED).mean(0) > 0.5
        least = max(_FOREIGN_LEAD, _FOREIGN_LEAD_PER_WORD * len(near))
        return bool((is_most & (lead > least)).any())

    def _log_probability(self, word: str) -> float:
        """Return the log-probability of a lower-case string, by its likeliest explanation.

        It may be a listed word, slang, a coinage, a code such as mp3, or just letters.
        """
        listed = self._listed(word)
        own = max(0, self._counts.get(word, 0) - 0.5) / self._total
        mixed = (1 - _REFERENCE_SHARE) * math.exp(listed) + _REFERENCE_SHARE * own
        found = [unlisted(word)]
        if mixed:
            found.append(math.log(mixed))
        may_be_slang = self.language.has_dictionary and len(word) <= _SLANG_LETTERS
        if may_be_slang and RAREST_MEANT < listed < COMMON:
            found.append(min(COMMON, listed + _SLANG_BONUS))
        found += self.language.formations(word)
        if len(runs := _RUNS.findall(word)) == 2:  # As in 10am and mp3.
            found.append(sum(map(self.log_probability, runs)) - _CODE_COST)
        return max(found)


def in_dictionary(word: str) -> bool:
    """Return whether it is in the English dictionary."""
    return is_stop_word(word) or (len(word) > 2 and word.lower() in _dictionary())


def unlisted(word: str) -> float:
    """Return the log-probability of a string as mere letters."""
    return min(UNLISTED, _UNLISTED_START + UNLISTED_LETTER * len(word))


def folded_counts(counts: Mapping[str, int], code: str | None) -> Counter[str]:
    found: Counter[str] = Counter()
    for word, count in counts.items():
        found[languages.folded(word, code)] += count
    return found


def letters_of(word: str) -> str:
    return "".join(sorted(word))


def _letter_bits(word: str) -> int:
    return sum({1 << (ord(letter) % 32) for letter in word})


@functools.cache
def _dictionary() -> frozenset[str]:
    """Return lemminflect's words, from its files. Its own tables take far more memory."""
    spec = importlib.util.find_spec("lemminflect")
    if not (spec and spec.origin):
        raise ModuleNotFoundError("No module named 'lemminflect'", name="lemminflect")
    folder = Path(spec.origin).with_name("resources")
    lines = gzip.decompress((folder / "lemma_lu.csv.gz").read_bytes()).decode().splitlines()
    lines += (folder / "lemma_overrides.csv").read_text(encoding="utf-8").splitlines()
    return frozenset(line.strip().partition(",")[0] for line in lines if not line.startswith("#"))


@functools.lru_cache(4)
def _index_of(language: Language) -> Index:
    words = filter(language.alphabet.spells, language.shares)
    return Index({w: own for w in words if (own := language.listed(w)) >= RAREST_MEANT}, language)
