"""Write JSONL a line at a time, and never over a file that is already there."""

import itertools
import os
from pathlib import Path

from textattack_detect._console import notice
from textattack_detect._errors import DetectError


def require_writable(path: Path, flag: str) -> None:
    """Check before the long work what would otherwise fail after it."""
    if path.is_dir():
        raise DetectError(f"{flag} takes a file, and {path} is a folder.")
    if path.suffix.lower() == ".gz":
        raise DetectError(f"{flag} writes plain text, so that a stopped run is readable: {path}.")
    require_writable_folder(path, flag)


def require_writable_folder(path: Path, flag: str) -> None:
    """The nearest folder above `path` that exists must take a new entry."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not is_device(path) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise DetectError(f"{flag}: cannot write in {folder}.")


class LineWriter:
    """Opens the file for each write, so it is always flushed and the writer can be pickled."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._started = False

    def write(self, lines: str) -> None:
        try:
            if not self._started:
                self._start()
            with self._path.open("a", encoding="utf-8", newline="") as file:
                file.write(lines)
        except OSError as error:
            raise DetectError(f"cannot write {self._path}: {error.strerror}.") from error

    def finish(self) -> None:
        """Nothing more will be written."""

    def _start(self) -> None:
        path, self._started = self._path, True
        path.parent.mkdir(parents=True, exist_ok=True)
        if not is_device(path) and path.is_file() and path.stat().st_size:
            names = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
            kept = path.rename(next(name for name in names if not name.exists()))
            notice(f"{path.name} was already there; it is now {kept.name}.")


def is_device(path: Path) -> bool:
    """Such as /dev/stdout, which may lead to a plain file and still must not be renamed."""
    return path.absolute().parts[1:2] == ("dev",) and path.absolute().parts[2:3] != ("shm",)
