"""Reads wordfreq's lists without its caches, which keep every list for good."""

import functools
from collections.abc import Sequence

import numpy as np
import wordfreq
from numpy.typing import NDArray


@functools.cache
def codes() -> tuple[str, ...]:
    """Return the code of each language that has a list."""
    return tuple(sorted(wordfreq.available_languages("small")))


def shares(code: str, size: str = "best") -> dict[str, float]:
    """Return each word's share of running text, commonest first. Words are case-folded.

    A "small" list ends at once in a million. The "best" one may go a hundred times further.
    """
    ranks = wordfreq.read_cBpack(wordfreq.available_languages(size)[code])
    found: dict[str, float] = {}
    for rank, words in enumerate(ranks):
        found.update(dict.fromkeys(words, wordfreq.cB_to_freq(-rank)))
    return found


@functools.cache
def kept(code: str) -> dict[str, float]:
    """Return the `shares` of a language that is in use. They are read only once."""
    return shares(code)


class SmallLists:
    """The small lists of several languages, kept as hashes in a tenth of the memory of dicts."""

    def __init__(self, languages: Sequence[str]) -> None:
        self._lists = [self._hashed(shares(code, "small")) for code in languages]

    def shares_of(self, word: str, unlisted: float) -> list[float]:
        """Return the word's share in each language, or `unlisted` where a list lacks it."""
        key, found = np.int64(hash(word)), []
        for hashes, values in self._lists:
            place = hashes.searchsorted(key)
            is_there = place < len(hashes) and hashes[place] == key
            found.append(float(values[place]) if is_there else unlisted)
        return found

    @staticmethod
    def _hashed(own: dict[str, float]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        hashes = np.fromiter(map(hash, own), np.int64, len(own))
        order = hashes.argsort()
        return hashes[order], np.fromiter(own.values(), np.float64, len(own))[order]
