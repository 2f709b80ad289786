"""A JSONL log that the same command can continue after a kill.

A small file beside the log identifies the run and the log's whole records. It is deleted when the
run ends.
"""

import json
import os
import zlib
from collections.abc import Callable
from pathlib import Path

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io import storage
from textattack_detect._io.outputs import LineWriter
from textattack_detect._io.records import AttackRecord, from_object

_FORMAT = "textattack-detect/unfinished-run"
_VERSION = 1


class Journal(LineWriter):
    def __init__(self, path: Path, key: str, fits: Callable[[AttackRecord], bool]) -> None:
        """`key` covers the run's settings, and `fits` checks a record against the run's data."""
        super().__init__(path)
        self._note = note_beside(self._path)
        self._head = {"format": _FORMAT, "version": _VERSION, "key": key}
        self._size, self._checksum = 0, 0
        self.records = self._continued(fits)
        """Those of the stopped run. With none, an existing file is kept under a new name."""
        if self.records:
            notice(f"continuing {path} after its {len(self.records):,} records.")
        elif self._note.exists() and path.exists():
            notice(f"{path} is not continued: its settings, data or content have changed.")

    def write(self, lines: str) -> None:
        super().write(lines)
        self._size += len(lines.encode())
        self._checksum = zlib.crc32(lines.encode(), self._checksum)
        state = {"size": self._size, "checksum": self._checksum}
        try:
            storage.write_whole(self._note, json.dumps(self._head | state))
        except OSError as error:
            raise DetectError(f"cannot write beside {self._path}: {error.strerror}.") from error

    def finish(self) -> None:
        self._note.unlink(missing_ok=True)

    def _continued(self, fits: Callable[[AttackRecord], bool]) -> list[AttackRecord]:
        try:
            note, content = json.loads(self._note.read_bytes()), self._path.read_bytes()
            whole, rest = content[: note["size"]], content[note["size"] :]
            # A kill leaves at most one more line, whole or torn. Anything else is not this run's.
            ours = zlib.crc32(whole) == note["checksum"] and b"\n" not in rest[:-1]
            if not (ours and self._head.items() <= note.items()):
                return []
            records = [from_object(json.loads(line)) for line in whole.splitlines()]
            if not all(map(fits, records)):
                return []
            os.truncate(self._path, len(whole))
        except (OSError, LookupError, TypeError, ValueError):
            return []
        self._started, self._size, self._checksum = True, len(whole), note["checksum"]
        return records


def note_beside(log: Path) -> Path:
    """The file that is there while the log's run is unfinished."""
    return log.with_name(f".{log.name}.unfinished")
