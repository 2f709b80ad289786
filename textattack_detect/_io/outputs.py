"""Write the files that a user names. A file that is already there is kept under a new name."""

import contextlib
import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io import storage
from textattack_detect._io.storage import is_device, only_writer


def require_writable(path: Path, flag: str) -> None:
    """Check before the long work what would otherwise fail after it."""
    if path.is_dir():
        raise DetectError(f"{flag} takes a file, and {path} is a folder.")
    if path.suffix.lower() == ".gz":
        raise DetectError(f"{flag} writes plain text, so that a stopped run is readable: {path}.")
    require_writable_folder(path, flag)


def require_writable_folder(path: Path, flag: str) -> None:
    """Check that the nearest existing folder above `path` can take a new entry."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not is_device(path) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise DetectError(f"{flag}: cannot write in {folder}.")


def require_apart(outputs: Iterable[tuple[str, str | None]], inputs: Iterable[str | None]) -> None:
    """Refuse an output that is also an input or another output. Each comes with its flag."""
    taken = {storage.expanded(name).resolve() for name in inputs if name}
    for flag, name in outputs:
        if name and not is_device(path := storage.expanded(name)) and not path.is_dir():
            if path.resolve() in taken:
                raise DetectError(f"{flag} {name} is already an input or output of this command.")
            taken.add(path.resolve())


def write_new(path: Path, content: str) -> None:
    with only_writer(path, wait=True), new_file(path) as write:
        write(content)


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[Callable[[str], None]]:
    """Yield a function that adds text. An earlier file keeps its name until the block succeeds.

    The caller must hold `only_writer`.
    """
    with contextlib.ExitStack() as stack:
        with _writing(path):
            draft = path if is_device(path) else stack.enter_context(storage.replacing_file(path))
            file = stack.enter_context(draft.open("ab", buffering=0))

        def write(text: str) -> None:
            with _writing(path):
                _write_all(file, text)

        yield write
        with _writing(path):
            file.close()
            set_aside(path)
            stack.close()


class LineWriter:
    """A log that grows while a run lasts, so that a stopped run keeps its results.

    It opens the file for each write, so it can be pickled. The caller must hold `only_writer`
    for the whole run.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._started = False

    def write(self, lines: str) -> None:
        if not self._started:
            with new_file(self._path) as write:
                write(lines)
            self._started = True
            return
        with _writing(self._path), self._path.open("ab", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            try:
                _write_all(file, lines)
            except OSError:
                if not is_device(self._path):  # A full disk must not leave half a line.
                    file.truncate(size)
                raise

    def finish(self) -> None:
        """Do nothing. A subclass cleans up here once the run has ended."""


def _write_all(file: io.RawIOBase, text: str) -> None:
    """Write the whole text. The file is unbuffered, so that closing it cannot fail again."""
    rest = memoryview(text.encode())
    while rest:
        rest = rest[file.write(rest) :]


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DetectError(f"cannot write {path}: {error.strerror}.") from error


def set_aside(path: Path) -> None:
    """Keep an earlier file as NAME.1.SUFFIX, or under the next free number."""
    if not is_device(path) and path.is_file() and path.stat().st_size:
        names = (path.with_stem(f"{path.stem}.{number}") for number in itertools.count(1))
        kept = next(name for name in names if not name.exists())
        try:  # Unlike a rename, a link leaves no moment at which `path` is missing.
            kept.hardlink_to(path)
        except OSError:  # FAT and some network drives have no links.
            path.rename(kept)
        notice(f"{path.name} was already there; it is now {kept.name}.")
