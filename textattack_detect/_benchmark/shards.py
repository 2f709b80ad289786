"""A recipe's results on one task: small files in a folder named by what determines them."""

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from textattack_detect._io import records, storage
from textattack_detect._io.records import AttackRecord


class Shards:
    """Shard n holds rows `n * size` onwards. The cell is the shortest run of rows that suffices."""

    def __init__(
        self, folder: Path, rows: int, size: int, successes: int | None, minutes: float | None
    ) -> None:
        self.folder = folder
        self._rows, self._size = rows, size
        self._successes = successes or float("inf")
        self._seconds = float("inf") if minutes is None else 60 * minutes
        self._read: dict[int, list[AttackRecord]] = {}

    def places(self, number: int) -> range:
        return range(number * self._size, min((number + 1) * self._size, self._rows))

    def path(self, number: int) -> Path:
        places = self.places(number)
        return self.folder / f"{places[0]:06}-{places[-1]:06}.jsonl"

    def missing(self) -> Iterator[int]:
        """The shards that may still be needed, given all that are finished when each is drawn."""
        return (number for number in self._needed() if self._records(number) is None)

    def finished(self) -> list[AttackRecord]:
        """Every row of the needed shards, up to the first gap."""
        shards = itertools.takewhile(bool, map(self._records, self._needed()))
        return [record for found in shards for record in found or ()]

    def cell(self) -> tuple[list[AttackRecord], str]:
        """The rows that count, and what ended them: "successes", "time" or "texts"."""
        rows, successes, seconds = self.finished(), 0, 0.0
        for count, record in enumerate(rows, 1):
            successes += record.outcome == "successful"
            seconds += record.run["seconds"]
            if successes >= self._successes or seconds >= self._seconds:
                return rows[:count], "successes" if successes >= self._successes else "time"
        return rows, "texts"

    def counted(self) -> dict[int, list[AttackRecord]]:
        """By number, the shards that hold rows of the cell."""
        count = -(-len(self.cell()[0]) // self._size)
        return {number: self._records(number) or [] for number in range(count)}

    def forget(self, number: int) -> None:
        """For a shard that has been written again."""
        self._read.pop(number, None)

    def adopt(self, rows: Sequence[AttackRecord]) -> None:
        """Take over the first rows of an earlier run."""
        for number in range(len(rows) // self._size + 1):
            places = self.places(number)
            if places and places[-1] < len(rows) and self._records(number) is None:
                write(self.path(number), [rows[place] for place in places])

    def _needed(self) -> Iterator[int]:
        """A shard that is not there yet counts as no success, so none that is needed is missed."""
        successes, seconds = 0, 0.0
        uncounted: list[int] = []
        for number in range(-(-self._rows // self._size)):
            yield number
            found = {earlier: self._records(earlier) for earlier in (*uncounted, number)}
            uncounted = [earlier for earlier, rows in found.items() if rows is None]
            for record in (record for rows in found.values() for record in rows or ()):
                successes += record.outcome == "successful"
                seconds += record.run["seconds"]
            if successes >= self._successes or seconds >= self._seconds:
                return

    def _records(self, number: int) -> list[AttackRecord] | None:
        if number not in self._read:
            try:
                lines = self.path(number).read_bytes().splitlines()
                found = [records.from_object(json.loads(line)) for line in lines]
            except (OSError, ValueError):  # Not there, or damaged: it is made again.
                return None
            if len(found) != len(self.places(number)):
                return None
            self._read[number] = found
        return self._read[number]


def write(path: Path, rows: Sequence[AttackRecord]) -> None:
    storage.write_whole(path, "".join(map(records.to_line, rows)))
