"""The latest prints, with an inverted index of their words. Its size is bounded."""

import array
import collections
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from textattack_detect._likeness.evidence import compared
from textattack_detect._likeness.prints import Print, Probe

WORDS_PER_TEXT = 50
"""An index has room for its texts if they have this many distinct words on average."""

_BUCKETS = 2**18
_NO_POSTINGS = array.array("q")
# A search reads the lists of its rarest words, up to about this many entries in all.
_MOST_POSTINGS = 4000
_FEWEST_POSTINGS = 8
# So many of the most promising entries are compared in full, of the wanted ones and of the rest.
_COMPARED = 10
# Among more texts, some are alike by chance. So the evidence must rise with the number of texts
# that have come since, from the first of these counts, and more steeply from the second.
_RECENT = 100
_CALIBRATED = 4000
_STEEPER = 3


class Kept(Protocol):
    @property
    def print(self) -> Print: ...

    @property
    def group(self) -> int:
        """A number by which a search can choose among the entries."""

    @property
    def sender(self) -> int:
        """A hash, or 0 if the sender is not known."""

    @property
    def is_firm(self) -> bool:
        """See `compared`."""


_Kept = TypeVar("_Kept", bound=Kept)
Choice = Callable[[NDArray[np.int64]], NDArray[np.bool_]]
"""A function that says which of these groups are wanted."""


class Match(NamedTuple, Generic[_Kept]):
    entry: _Kept
    strength: float
    shared: NDArray[np.bool_]
    """Which of the new text's words the entry has."""


class Index(Generic[_Kept]):
    """Entries get rising numbers, and the oldest leave first."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._room = capacity, capacity * WORDS_PER_TEXT
        self._entries: dict[int, _Kept] = {}
        self._first = 0
        self._postings: dict[int, array.array[int]] = collections.defaultdict(
            lambda: array.array("q")
        )
        self._facts = np.zeros((capacity, 3), np.int64)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def oldest(self) -> _Kept | None:
        return self._entries.get(self._first)

    def add(self, entry: _Kept) -> list[_Kept]:
        """Return the entries that had to make room."""
        words, gone = entry.print.words, []
        while self._entries and (len(self) >= self._capacity or self._room < len(words)):
            gone.append(self.pop())
        number = self._first + len(self)
        self._entries[number], self._room = entry, self._room - len(words)
        self._facts[number % self._capacity] = len(words), entry.group, entry.sender
        for bucket in (words % _BUCKETS).tolist():
            self._postings[bucket].append(number)
        return gone

    def pop(self) -> _Kept:
        entry = self._entries.pop(self._first)
        self._first, self._room = self._first + 1, self._room + len(entry.print.words)
        for bucket in (entry.print.words % _BUCKETS).tolist():
            del (own := self._postings[bucket])[0]
            if not own:
                del self._postings[bucket]
        return entry

    def matches(
        self, probe: Probe, least: float, sender: int = 0, *choices: Choice
    ) -> list[Match[_Kept]]:
        """Return the strongest matches of each choice, or of all entries, that reach `least`."""
        numbers, rarities, counts = self._sharing(probe)
        if not len(numbers):
            return []
        sizes, groups, senders = self._facts[numbers % self._capacity].T
        later = self._first + len(self) - 1 - numbers
        handicaps = np.log(_RECENT + later) + _STEEPER * np.log1p(later / _CALIBRATED)
        handicaps *= (senders != sender) | (not sender)
        promise = rarities - counts * np.log(sizes * len(probe.shares) / counts) - handicaps
        rows: list[int] = []
        chosen = [np.flatnonzero(choose(groups)) for choose in choices]
        for own in chosen or [np.arange(len(numbers))]:
            best = promise[own].argpartition(-_COMPARED) if len(own) > _COMPARED else slice(None)
            rows += own[best][-_COMPARED:].tolist()
        if not (entries := [self._entries[number] for number in numbers[rows].tolist()]):
            return []
        is_firm = np.array([entry.is_firm for entry in entries])
        evidence, shared = compared(probe, [entry.print for entry in entries], is_firm)
        found = map(Match, entries, (evidence - handicaps[rows]).tolist(), shared)
        return [match for match in found if match.strength >= least]

    def _sharing(self, probe: Probe) -> tuple[NDArray[np.int64], ...]:
        """Return the entries that share rare words, with those words' summed rarity and count."""
        if not self._entries:
            return (np.empty(0, np.int64),) * 3
        order, lists, left = probe.shares.argsort(), [], _MOST_POSTINGS
        for bucket in (probe.print.words[order] % _BUCKETS).tolist():
            # Half is always left for the other words, so that flooding a few words hides nothing.
            most = max(_FEWEST_POSTINGS, left // 2)
            lists.append(self._postings.get(bucket, _NO_POSTINGS)[-most:])
            left -= len(lists[-1])
        postings = np.frombuffer(b"".join(lists), np.int64)
        numbers, rows, counts = np.unique(postings, return_inverse=True, return_counts=True)
        rarities = np.repeat(-np.log(probe.shares[order]), list(map(len, lists)))
        return numbers, np.bincount(rows, rarities, len(numbers)), counts
