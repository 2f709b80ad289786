"""Write the files that a user names, and never over one that is already there."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io import storage
from textattack_detect._io.locks import is_device, only_writer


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


def require_apart(outputs: Iterable[tuple[str, str | None]], inputs: Iterable[str | None]) -> None:
    """No output, given with its flag, may be an input of the command or another output."""
    taken = {storage.expanded(name).resolve() for name in inputs if name}
    for flag, name in outputs:
        if name and not is_device(path := storage.expanded(name)) and not path.is_dir():
            if path.resolve() in taken:
                raise DetectError(f"{flag} {name} is already an input or output of this command.")
            taken.add(path.resolve())


def write_new(path: Path, content: str) -> None:
    """An earlier file gets a new name only when all of `content` is on the disk."""
    try:
        if is_device(path):
            path.write_text(content, encoding="utf-8", newline="")
            return
        with only_writer(path, wait=True), storage.replacing_file(path) as draft:
            draft.write_text(content, encoding="utf-8", newline="")
            _set_aside(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DetectError(f"cannot write {path}: {error.strerror}.") from error


class LineWriter:
    """Opens the file for each write, so it is always flushed and the writer can be pickled.

    Whoever uses it holds `only_writer` for the whole run.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._started = False

    def write(self, lines: str) -> None:
        try:
            if not self._started:
                self._started = True
                self._path.parent.mkdir(parents=True, exist_ok=True)
                _set_aside(self._path)
            with self._path.open("a", encoding="utf-8", newline="") as file:
                file.write(lines)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise DetectError(f"cannot write {self._path}: {error.strerror}.") from error

    def finish(self) -> None:
        """Nothing more will be written."""


def _set_aside(path: Path) -> None:
    if not is_device(path) and path.is_file() and path.stat().st_size:
        names = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        notice(f"{path.name} was already there; it is now {kept.name}.")
