"""What is kept of a text: keyed hashes of its words, and of each two that are neighbours."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_detect._likeness.rarity import Rarity
from textattack_detect._likeness.terms import Terms

Hashes = NDArray[np.uint32]
Floats = NDArray[np.float64]
HASH = np.dtype("<u4")


class Print(NamedTuple):
    """Both are sorted, so they do not tell the order of the words."""

    words: Hashes
    pairs: Hashes


class Probe(NamedTuple):
    """A new text's print, with what it takes to weigh a match. Only the print is ever kept."""

    print: Print
    shares: Floats
    """How usual each word is."""
    is_contact: NDArray[np.bool_]
    members: NDArray[np.intp]
    """Pairs x 2: the places of each pair's words."""
    pair_shares: Floats

    def ignoring(self, words: NDArray[np.bool_]) -> "Probe":
        """Return the probe for which these words are as usual as can be, and so no evidence."""
        pair_shares = np.where(words[self.members].all(axis=1), 1, self.pair_shares)
        return self._replace(shares=np.where(words, 1, self.shares), pair_shares=pair_shares)


class Hasher:
    def __init__(self, key: str) -> None:
        secret = hashlib.blake2s(key.encode(errors="replace")).digest()
        self._short, self._long = (hashlib.blake2s(key=secret, digest_size=n) for n in (4, 8))

    def whole(self, *parts: str) -> int:
        """Return a hash of 63 bits that is never 0."""
        (own := self._long.copy()).update("\0".join(parts).encode(errors="replace"))
        return int.from_bytes(own.digest()) >> 1 or 1

    def probe(self, terms: Terms, rarity: Rarity) -> Probe:
        shares = {word: rarity.of_word(word) for word in dict.fromkeys(terms.words)}
        count, pairs = len(shares), terms.pairs
        shares |= {f"<{own}>": rarity.of_contact(own) for own in terms.contacts}
        words, first, place = np.unique(self._hashes(shares), True, True)
        place_of = dict(zip(shares, place.tolist(), strict=True))
        joined = list(map(" ".join, pairs))
        order = (hashes := self._hashes(joined)).argsort()
        members = np.array([(place_of[a], place_of[b]) for a, b in pairs], np.intp).reshape(-1, 2)
        return Probe(
            Print(words, hashes[order]),
            np.fromiter(shares.values(), float)[first],
            first >= count,
            members[order],
            np.fromiter(map(rarity.of_pair, joined), float)[order],
        )

    def _hashes(self, terms: Iterable[str]) -> Hashes:
        digests = []
        for term in terms:
            (own := self._short.copy()).update(term.encode())
            digests.append(own.digest())
        return np.frombuffer(b"".join(digests), HASH)
