"""The remembered entries, and the rules by which they hold a new text."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_detect._likeness.index import Choice, Index, Match
from textattack_detect._likeness.prints import Print, Probe
from textattack_detect._memory.entries import Entry, Kind

Reason = Literal["flagged", "reworked", "answered otherwise", "probing", "confirmed", "cleared"]
Shelf = Literal["allowed", "stopped", "confirmed", "cleared"]
"""Each has room of its own, so that a flood of one kind of text pushes out no other."""

SHELVES: Mapping[Kind, Shelf] = {
    Kind.ALLOWED: "allowed",
    **dict.fromkeys((Kind.FLAGGED, Kind.BLOCKED, Kind.HELD, Kind.ECHO), "stopped"),
    Kind.CONFIRMED: "confirmed",
    **dict.fromkeys((Kind.CLEARED, Kind.REVOKED), "cleared"),
}
DECISIONS = (Kind.CONFIRMED, Kind.CLEARED, Kind.REVOKED)

# A text that is stopped again is remembered anew after this share of its time.
_RENEWAL = 0.05
# One text contains another if it has this share of its words.
_CONTAINED = 0.7
# After so many near-copies the next may be a probe, if they differ in so many places.
_RUN = 6
_MOVING_WORDS = 4
# Copies that are this close may also be probes of one place, if they move the classifier this far.
_CLOSE = 0.8
_MOVED_DOUBT = 0.1

_MOMENT = 0.001

_Match = Match[Entry]


class Outcome(NamedTuple):
    kind: Kind
    """What the text is remembered as."""
    reason: Reason | None = None


class Recall:
    """It is not safe for threads."""

    def __init__(self, threshold: float, capacity: int, seconds: Mapping[Shelf, float]) -> None:
        self._threshold, self._seconds = threshold, seconds
        self.shelves = {shelf: Index[Entry](capacity) for shelf in seconds}
        self._seen: dict[int, Entry] = {}
        self._decided: dict[int, Entry] = {}
        self.pushed_out_at = 0.0
        """When the latest text arrived that has had to leave before its time."""

    def add(self, entry: Entry) -> None:
        """Keep an entry, unless the same one or a later one of its text is there already."""
        latest = self._latest(entry)
        if entry.identity not in latest or latest[entry.identity].time < entry.time:
            latest[entry.identity] = entry
            self._drop(gone := self.shelves[SHELVES[entry.kind]].add(entry))
            if gone and entry.kind not in DECISIONS:
                self.pushed_out_at = max(self.pushed_out_at, gone[-1].time)

    def expire(self, now: float) -> None:
        for shelf, index in self.shelves.items():
            while index.oldest and index.oldest.time < now - self._seconds[shelf]:
                self._drop([index.pop()])

    def overruling(self, decision: Entry) -> list[Entry]:
        """Return the entries by which it replaces an earlier decision, whatever the clocks say."""
        if (earlier := self._decided.get(decision.identity)) is None:
            return [decision]
        later = decision._replace(time=max(decision.time, earlier.time + 2 * _MOMENT))
        if (earlier.kind, decision.kind) != (Kind.CLEARED, Kind.CONFIRMED):
            return [later]
        nothing = Print(*(hashes[:0] for hashes in later.print))
        return [later._replace(kind=Kind.REVOKED, time=later.time - _MOMENT, print=nothing), later]

    def is_news(self, entry: Entry) -> bool:
        """Tell whether it is worth keeping. Repeats of one text must not push others out."""
        if entry.kind in DECISIONS:
            return False
        if (known := self._seen.get(entry.identity)) is None:
            return True
        if entry.kind not in (Kind.FLAGGED, Kind.BLOCKED):
            return False
        return known.kind != entry.kind or (
            entry.time - known.time > _RENEWAL * self._seconds["stopped"]
        )

    def outcome(self, new: Entry, probe: Probe, is_plain: bool) -> Outcome:
        """`new` has the verdict on the text alone. It `is_plain` if no word had to be restored."""
        if self._decision(new) == Kind.CLEARED:
            return Outcome(Kind.CLEARED, "cleared")
        if new.kind != Kind.ALLOWED:
            return Outcome(new.kind, "flagged" if new.kind == Kind.FLAGGED else None)
        search = _Search(self, new, probe, self._threshold)
        if self._decision(new) == Kind.CONFIRMED or search.matches("confirmed"):
            return Outcome(Kind.CONFIRMED, "confirmed")
        # A repeat gets its earlier outcome. So nobody can have a text held after it has passed.
        if (known := self._seen.get(new.identity)) and known.kind == Kind.ALLOWED:
            return Outcome(Kind.ALLOWED)
        stopped = search.matches("stopped", functools.partial(np.not_equal, Kind.ECHO))
        kinds = {own.entry.kind for own in stopped if not (is_plain and _is_mended(new, own))}
        if kinds - {Kind.HELD}:
            return Outcome(Kind.HELD, "reworked")
        sides = (functools.partial(test, new.side) for test in (np.equal, np.not_equal))
        allowed = search.matches("allowed", *sides)
        if any(own.entry.side != new.side for own in allowed):
            return Outcome(Kind.HELD, "answered otherwise")
        if _is_run(new, allowed):
            return Outcome(Kind.HELD, "probing")
        return Outcome(Kind.ECHO, "reworked") if kinds or known else Outcome(Kind.ALLOWED)

    def stands(self, entry: Entry) -> bool:
        """Tell whether no later decision has overruled it."""
        if entry.kind in DECISIONS:
            return self._decided.get(entry.identity) is entry
        return self._decision(entry) != Kind.CLEARED

    def _decision(self, entry: Entry) -> Kind | None:
        return self._decided[entry.identity].kind if entry.identity in self._decided else None

    def _latest(self, entry: Entry) -> dict[int, Entry]:
        return self._decided if entry.kind in DECISIONS else self._seen

    def _drop(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if (latest := self._latest(entry)).get(entry.identity) is entry:
                del latest[entry.identity]


class _Search:
    """Finds a text's matches, apart from those that a cleared text explains.

    If a reviewer has cleared a text with some footer, then that footer is no evidence. But a
    cleared text that quotes a blocked one does not excuse that one.
    """

    def __init__(self, recall: Recall, new: Entry, probe: Probe, threshold: float) -> None:
        self._recall, self._new, self._probe, self._threshold = recall, new, probe, threshold

    def matches(self, shelf: Shelf, *choices: Choice) -> list[_Match]:
        found = self._standing(shelf, self._probe, *choices)
        if not found or not self._excused.any():
            return found
        quoted = [
            own
            for own in found
            if own.entry.is_firm
            and (own.shared & self._excused).sum() >= _CONTAINED * len(own.entry.print.words)
        ]
        return quoted or self._standing(shelf, self._probe.ignoring(self._excused), *choices)

    @functools.cached_property
    def _excused(self) -> NDArray[np.bool_]:
        cleared = self._standing("cleared", self._probe)
        best = max(cleared, key=lambda own: own.strength, default=None)
        return np.zeros(len(self._probe.shares), bool) if best is None else best.shared

    def _standing(self, shelf: Shelf, probe: Probe, *choices: Choice) -> list[_Match]:
        index = self._recall.shelves[shelf]
        found = index.matches(probe, self._threshold, self._new.sender, *choices)
        return [own for own in found if self._recall.stands(own.entry)]


def _has_same_words(match: _Match) -> bool:
    return bool(match.shared.all()) and len(match.shared) == len(match.entry.print.words)


def _is_mended(new: Entry, match: _Match) -> bool:
    """Tell whether the new text is a flagged one without its typos, and has the same answer."""
    old = match.entry
    is_respelt = _has_same_words(match) and old.spelling != new.spelling
    return old.kind == Kind.FLAGGED and old.side == new.side and is_respelt


def _is_run(new: Entry, matches: list[_Match]) -> bool:
    """Tell probes from the copies of a template, which all differ in the same few places."""

    def overlap(match: _Match, of: Callable[[int, int], int]) -> float:
        return int(match.shared.sum()) / of(len(match.shared), len(match.entry.print.words))

    copies = [own for own in matches if overlap(own, min) >= _CONTAINED]
    if len(copies) < _RUN:
        return False
    presence = np.mean([own.shared for own in copies], axis=0)
    spellings = {own.entry.spelling for own in copies if _has_same_words(own)} - {new.spelling}
    if np.sum((presence > 0.5) & (presence < 1)) + len(spellings) >= _MOVING_WORDS:
        return True
    doubts = [own.entry.doubt for own in copies if overlap(own, max) >= _CLOSE]
    return len(doubts) >= _RUN and np.ptp([new.doubt, *doubts]).item() >= _MOVED_DOUBT
