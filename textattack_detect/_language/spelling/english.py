"""English, for which the speller has a dictionary, affixes and rules of sound."""

import re
from collections.abc import Iterator

import jellyfish

from textattack_detect._language import word_lists
from textattack_detect._language.languages import ENGLISH
from textattack_detect._language.spelling.glyphs import Alphabet
from textattack_detect._language.spelling.language import Language
from textattack_detect._language.spelling.lexicon import in_dictionary
from textattack_detect._text.words import is_stop_word

_AFFIXED = re.compile(
    r"(?:un|re|pre|non|anti|over|under|micro|mega|multi|semi|sub|super|post|co|de|mis|ultra)(.{4,})"
    r"|(.{4,}?)(?:s|ed|ing|ers?|ly|i?ness|ish|y|able|less|like|ful|is[mt]s?|i[sz]ed?|esque|ified)"
)
_SHORT = "a i an as at be by do go he if in is it me my no of on or so to up we"
# This finds syllables. A last e is silent, except in "table" or a word with no other vowel.
_SYLLABLE = re.compile("(?!(?<=..)(?<![^aeiou]l)e$)[aeiouy]+")


class English(Language):
    code = ENGLISH
    has_dictionary = True
    alphabet = Alphabet()
    short_words = frozenset(_SHORT.split())

    def __init__(self) -> None:
        self.shares = word_lists.kept(ENGLISH)

    def fold(self, written: str) -> str:
        return written.lower()

    def is_standard(self, word: str) -> bool:
        return in_dictionary(word)

    def is_function_word(self, word: str) -> bool:
        return is_stop_word(word)

    def formations(self, word: str) -> Iterator[float]:
        if (parts := _AFFIXED.fullmatch(word)) and in_dictionary(stem := parts[1] or parts[2]):
            yield self.coined_from(stem)

    def sound_of(self, word: str) -> str:
        return str(jellyfish.metaphone(word))

    def syllables(self, word: str) -> int:
        return len(_SYLLABLE.findall(word))
