"""A language other than English, learnt from nothing but the frequencies of its words.

The few tables that name a language are model-written.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping

import jellyfish
from anyascii import anyascii

from textattack_detect._language import languages
from textattack_detect._language.spelling.glyphs import Alphabet, without_accents
from textattack_detect._language.spelling.language import Language
from textattack_detect._language.spelling.lexicon import unlisted
from textattack_detect._text.words import MAX_WORD_LETTERS

# Frequency stands in for a dictionary. Short strings are often abbreviations or slips, so these
# are the least log-probabilities of a standard word of one letter, two letters and so on.
_LEAST_STANDARD = (-7.0, -8.5, -12.0, -13.5, -14.5, -15.0, -15.5)
_FUNCTION_WORDS = 60
# The alphabet and the endings are those of so many of the commonest words.
_TYPICAL_WORDS = 20_000
_LEAST_LETTER_SHARE = 2e-4
_ENDINGS = 60
_LONGEST_ENDING = 4
_SHORTEST_STEM = 4
# These languages write a new compound as one word, perhaps with a linking sound.
_COMPOUNDING = frozenset(["da", "de", "fi", "hu", "is", "nb", "nl", "sv"])
_LINKS = ("", "s", "n", "e", "en", "es")
_SHORTEST_PART = 3
_MOST_PARTS = 3
# In nats, the costs of joining two words, and of leaving out a word's accents.
_COMPOUND_COST = 1.0
_NO_ACCENTS_COST = 2.5
# Where a keyboard lacks these letters, people write two others.
_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "æ": "ae", "å": "aa"})
# Each entry respells a sound as English does, which is what Metaphone knows.
_SOUNDS = {
    "de": "sch:sh tz:ts z:ts v:f w:v j:y dt:t",
    "es": "ll:y v:b z:s qu:k ge:je gi:ji",
    "fr": "ch:sh qu:k ge:je gi:ji",
    "it": "ch:k gh:g",
    "nl": "ij:ei ch:g dt:t z:s",
    "pl": "ch:h rz:z w:v",
    "pt": "ch:x qu:k z:s ge:je gi:ji",
}
_VOWELS = re.compile("[aeiouy]+")
_BRAND = re.compile("[ie][A-Z][a-z]+")
_LAST_SIGMA = re.compile(r"\u03c3\b")


class AnyLanguage(Language):
    punctuation = "\u00a1\u00bf\u201e\u201a\u00b7\u037e"

    def __init__(self, code: str | None, shares: Mapping[str, float]) -> None:
        """`shares` are those of its folded words in running text, commonest first."""
        self.code, self.shares = code, shares
        self.has_capital_nouns = code == "de"
        typical = list(itertools.islice(filter(str.isalpha, shares), _TYPICAL_WORDS))
        self.alphabet = Alphabet(_letters_of(typical, shares), self.fold)
        typical = list(filter(self.alphabet.spells, typical))
        self._function_words = frozenset(typical[:_FUNCTION_WORDS])
        self.short_words = frozenset(w for w in typical if len(w) <= 2 and self.is_standard(w))
        self._endings = _endings_of(typical)
        self._sounds = [entry.split(":") for entry in _SOUNDS.get(code or "", "").split()]
        accented = (w for w in shares if not w.isascii() and self.is_standard(w))
        self._variants: dict[str, str] = {}
        for word in accented:
            for variant in {without_accents(word), word.translate(_DIGRAPHS)} - {word}:
                self._variants.setdefault(variant, word)

    def fold(self, written: str) -> str:
        return languages.folded(written, self.code)

    def is_standard(self, word: str) -> bool:
        least = _LEAST_STANDARD[min(len(word), len(_LEAST_STANDARD)) - 1]
        return self.listed(word) >= least and self.alphabet.spells(word)

    def is_function_word(self, word: str) -> bool:
        return word in self._function_words

    def is_variant(self, word: str) -> bool:
        return word in self._variants

    def is_brand(self, written: str) -> bool:
        return bool(_BRAND.fullmatch(written))

    def is_formed(self, word: str) -> bool:
        return any(own > unlisted(word) for own in self.formations(word))

    def formations(self, word: str) -> Iterator[float]:
        if word in self._variants:
            yield self.listed(self._variants[word]) - _NO_ACCENTS_COST
        if len(word) <= MAX_WORD_LETTERS and self.alphabet.spells(word):
            yield from map(self.coined_from, self._other_forms(word))
            if self.code in _COMPOUNDING:
                yield from self._compounds(word, _MOST_PARTS)

    def sound_of(self, word: str) -> str:
        spoken = anyascii(word)
        for own, english in self._sounds:
            spoken = spoken.replace(own, english)
        return str(jellyfish.metaphone(spoken))

    def syllables(self, word: str) -> int:
        return len(_VOWELS.findall(anyascii(word)))

    def spelt(self, word: str, written: str) -> str:
        word = word.replace("ss", "ß", written.count("ß"))
        return _LAST_SIGMA.sub("\u03c2", word)

    def _other_forms(self, word: str) -> Iterator[str]:
        """Yield the standard words that differ from it only by a usual ending."""
        for size in range(1, min(_LONGEST_ENDING, len(word) - _SHORTEST_STEM) + 1):
            if word[-size:] in self._endings:
                forms = (word[:-size] + ending for ending in ("", *self._endings))
                yield from (w for w in forms if w in self.shares and w != word and self._is_part(w))

    def _compounds(self, word: str, most_parts: int) -> Iterator[float]:
        for cut in range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1):
            if not self._is_part(last := word[cut:]):
                continue
            for first in {word[:cut].removesuffix(link) for link in _LINKS}:
                ways = [self.listed(first)] if self._is_part(first) else []
                ways += self._compounds(first, most_parts - 1) if most_parts > 2 else ()
                yield from (own + self.listed(last) - _COMPOUND_COST for own in ways)

    def _is_part(self, word: str) -> bool:
        is_long = len(word) >= _SHORTEST_PART
        return is_long and self.is_standard(word) and not self.is_function_word(word)


def _letters_of(words: list[str], shares: Mapping[str, float]) -> str:
    """Return the letters of the words' main script that are not rare, commonest first."""
    weights: dict[str, float] = {}
    for word in words:
        for letter in word:
            weights[letter] = weights.get(letter, 0) + shares[word]
    letters = sorted(weights, key=weights.__getitem__, reverse=True)
    least = _LEAST_LETTER_SHARE * sum(weights.values())
    return "".join(
        own
        for own in letters
        if weights[own] >= least and languages.script_of(own) == languages.script_of(letters[0])
    )


def _endings_of(words: list[str]) -> frozenset[str]:
    """Return the endings that most often follow a stem which takes other endings too."""
    cuts = [
        (word[:-size], word[-size:])
        for word in words
        for size in range(1, min(_LONGEST_ENDING, len(word) - _SHORTEST_STEM) + 1)
    ]
    next_letters = Counter(stem for stem, _ in {(stem, ending[0]) for stem, ending in cuts})
    next_letters.update(words)
    endings = Counter(ending for stem, ending in cuts if next_letters[stem] > 1)
    return frozenset(ending for ending, _ in endings.most_common(_ENDINGS))
