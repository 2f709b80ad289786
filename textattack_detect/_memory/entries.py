"""One remembered text, and the bytes in which it is shared and stored."""

import enum
import struct
from typing import NamedTuple

import numpy as np

from textattack_detect._likeness.prints import HASH, Print

VERSION = 1
"""Raise it when the bytes or the terms change, and migrate the stored decisions."""

_HEAD = struct.Struct("<BdiQQQfI")


class Kind(enum.IntEnum):
    ALLOWED = 0
    FLAGGED = 1
    BLOCKED = 2
    HELD = 3
    """The memory held it."""
    ECHO = 4
    """It was held only for being like a held one. It holds no other, so that holds die out."""
    CONFIRMED = 5
    CLEARED = 6
    REVOKED = 7
    """It is cleared no more. The confirmation that says so expires long before the clearing."""


class Entry(NamedTuple):
    kind: Kind
    time: float
    side: int
    """The served class, or 0 for allowed and 1 for blocked."""
    identity: int
    """A hash of the whole text."""
    spelling: int
    """A hash of its words as they are written."""
    sender: int
    doubt: float
    """One minus the classifier's top probability."""
    print: Print

    @property
    def group(self) -> int:
        return self.side if self.kind == Kind.ALLOWED else self.kind

    @property
    def is_firm(self) -> bool:
        return self.kind in (Kind.BLOCKED, Kind.CONFIRMED, Kind.CLEARED)

    def to_bytes(self) -> bytes:
        words, pairs = self.print
        return _HEAD.pack(*self[:-1], len(words)) + words.tobytes() + pairs.tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Entry":
        """It raises ValueError for bytes that are no entry."""
        if len(stored) < _HEAD.size:
            raise ValueError("an entry is cut short")
        kind, time, side, identity, spelling, sender, doubt, count = _HEAD.unpack_from(stored)
        hashes = np.frombuffer(stored, HASH, offset=_HEAD.size)
        own = Print(hashes[:count], hashes[count:])
        return cls(Kind(kind), time, side, identity, spelling, sender, doubt, own)
