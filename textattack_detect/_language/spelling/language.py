"""What the speller must know of a language. `english` and `any_language` supply it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

from textattack_detect._language.spelling.glyphs import Alphabet

# These are natural logarithms of a word's share of running text. COMMON is once in a million.
COMMON = -13.8
# A rarer word is never offered as a reading, unless the reference uses it.
RAREST_MEANT = -16.1
# In nats, the cost of coining a word from a stem and an affix.
_COINAGE_COST = 7.0


class Language(ABC):
    """Its methods take words as `fold` gives them."""

    code: str | None
    shares: Mapping[str, float]
    """Each listed word's share of running text."""
    alphabet: Alphabet
    short_words: frozenset[str]
    """The real words of one or two letters."""
    has_dictionary = False
    """With one, a common string that it lacks is slang. Without, frequency has had its say."""
    has_capital_nouns = False
    punctuation = ""
    """The signs that its writers put beside a word, and English ones do not."""

    def listed(self, word: str) -> float:
        """Return the word's log-probability in the list, or minus infinity."""
        # The list writes every long number as zeros.
        if word.isdigit() and len(word) > 1:
            word = "0" * min(len(word), 4)
        share = self.shares.get(word)
        return math.log(share) if share else -math.inf

    def coined_from(self, stem: str) -> float:
        """Return the log-probability of a new word that is made from this one."""
        return min(self.listed(stem), COMMON + 3) - _COINAGE_COST

    @abstractmethod
    def fold(self, written: str) -> str:
        """Return it in small letters, as the list writes words."""

    @abstractmethod
    def is_standard(self, word: str) -> bool:
        """Return whether a dictionary would have it."""

    @abstractmethod
    def is_function_word(self, word: str) -> bool: ...

    @abstractmethod
    def formations(self, word: str) -> Iterator[float]:
        """Yield a log-probability for each way in which an honest writer may have formed it."""

    @abstractmethod
    def sound_of(self, word: str) -> str:
        """Return a key that words of a like sound share."""

    @abstractmethod
    def syllables(self, word: str) -> int: ...

    def is_variant(self, word: str) -> bool:
        """Return whether it is a standard word as people type it without its accents."""
        return False

    def is_brand(self, written: str) -> bool:
        """Return whether its odd case is its own, though `is_standard` takes it for a word."""
        return False

    def is_formed(self, word: str) -> bool:
        """Return whether it is a regular inflection or compound, of which no list has all."""
        return False

    def spelt(self, word: str, written: str) -> str:
        """Undo what `fold` does to a word, apart from its case. It is read from `written`."""
        return word
