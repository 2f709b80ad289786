"""How usual a word, or two neighbouring words, are in honest text."""

import functools
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from textattack_detect._language import word_lists
from textattack_detect._likeness.terms import Terms
from textattack_detect._text.privacy import FEWEST_TEXTS

# A rarer word counts as this rare, since honest texts on one topic share their rare words.
_RAREST = 1e-5
# A shared contact is then a match on its own.
_CONTACT = 1e-24
_OWN_SHARE = 0.8
_NUMBER = 1e-4


@dataclass(frozen=True)
class Rarity:
    """A word's share of running text, from a monitor's clean texts and its language's list."""

    language: str | None
    shares: Mapping[int, float] = field(default_factory=dict)
    """By checksum, the words, pairs and contacts that at least five of those texts have."""

    @classmethod
    def of(cls, texts: Iterable[Terms], language: str | None) -> "Rarity":
        counts, total = Counter[int](), 0
        for terms in texts:
            total += len(words := set(terms.words))
            counts.update(map(_checksum, {*words, *terms.contacts, *map(" ".join, terms.pairs)}))
        return cls(language, {key: n / total for key, n in counts.items() if n >= FEWEST_TEXTS})

    def of_word(self, word: str) -> float:
        listed = self._listed.get(word, _NUMBER * word.isdecimal() * (len(word) < 5))
        if (own := self.shares.get(_checksum(word))) is None:
            return max(_RAREST, min(listed, self._least_share))
        return _OWN_SHARE * own + (1 - _OWN_SHARE) * listed

    def of_contact(self, contact: str) -> float:
        return self.shares.get(_checksum(contact), _CONTACT)

    def of_pair(self, pair: str) -> float:
        """Return the share of a pair that is known to be common, and otherwise 0."""
        return self.shares.get(_checksum(pair), 0)

    @functools.cached_property
    def _listed(self) -> Mapping[str, float]:
        return word_lists.kept(self.language) if self.language else {}

    @functools.cached_property
    def _least_share(self) -> float:
        """A word that the clean texts have less often than any listed one is at most so usual."""
        return 2 * min(self.shares.values(), default=1)


def _checksum(term: str) -> int:
    return zlib.crc32(term.encode())
