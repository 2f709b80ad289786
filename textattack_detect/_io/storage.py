"""Files on disk. One program writes at a time, and a failure leaves the earlier file whole."""

import contextlib
import glob
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from textattack_detect._errors import DetectError

Arrays = dict[str, NDArray[Any]]
_EARLIER = ".earlier"


def save_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    # safetensors writes a view's underlying memory, so make each array own it, in order.
    plain = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    safetensors.numpy.save_file(plain, path)
    # It also makes the file private, which would keep a service's account from reading it.
    path.chmod(path.parent.stat().st_mode & 0o666)


def load_arrays(path: Path) -> Arrays:
    return safetensors.numpy.load_file(path)


def expanded(name: str | os.PathLike[str]) -> Path:
    """Expand `~` to the home folder. Path.expanduser would raise for a name like "~notes.csv"."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


@contextlib.contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a name to write to. Others see the earlier file until the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: str) -> None:
    with replacing_file(path) as draft:
        draft.write_text(content, encoding="utf-8")


def cached_array(path: Path, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    with contextlib.suppress(OSError, safetensors.SafetensorError):
        return load_arrays(path)["array"]
    array = compute()
    # A cache that cannot be written costs only time.
    with contextlib.suppress(OSError, safetensors.SafetensorError), replacing_file(path) as draft:
        save_arrays(draft, {"array": array})
    return array


@contextlib.contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder that takes `folder`'s place once the block has succeeded."""
    draft = _beside(folder)
    earlier = draft.with_name(draft.name + _EARLIER)
    draft.mkdir(parents=True)
    try:
        yield draft
        while draft.exists():
            if folder.exists():
                folder.rename(earlier)
            try:
                draft.rename(folder)
            except OSError:  # A reader may have brought the earlier one back just now.
                if earlier.exists() or not folder.exists():
                    raise
    finally:
        if earlier.exists() and not folder.exists():
            earlier.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(earlier, ignore_errors=True)


def recover(folder: Path) -> None:
    """Bring back the earlier folder, if `replacing_folder` was killed between its two renames."""
    if not folder.exists():
        for earlier in folder.parent.glob(f".{glob.escape(folder.name)}.{'?' * 8}{_EARLIER}"):
            with contextlib.suppress(OSError):  # The save may be alive, and have just ended.
                earlier.rename(folder)


def named_paths(settings: Iterable[object]) -> list[str]:
    """Return the local files and folders that the settings' values name."""
    values = [v for item in settings for v in (item if isinstance(item, tuple) else [item])]
    # Unlike pathlib, this takes a text that is too long for a name.
    return [v for v in values if isinstance(v, str) and v and os.path.exists(expanded(v))]  # noqa: PTH110


def file_stamps(settings: Iterable[object]) -> list[tuple[str, int, int]]:
    """Return the path, size and time of each local file that settings name, also in folders."""
    stamps = []
    for path in map(expanded, named_paths(settings)):
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            if file.is_file():
                stamps.append((str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns))
    return stamps


def is_device(path: Path) -> bool:
    """Whether it is a device or a named pipe, which must be written to and never renamed."""
    parts = path.absolute().parts
    return (parts[1:2] == ("dev",) and parts[2:3] != ("shm",)) or path.is_fifo()


@contextlib.contextmanager
def only_writer(path: Path, *, wait: bool = False) -> Iterator[None]:
    """Hold the lock on `path`. If another program has it, `wait` for it or else refuse at once."""
    if is_device(path):
        yield
        return
    target = path.resolve()
    place = target.with_name(f".{target.name}.lock")
    # Another user must be able to open the file that a killed run leaves.
    lock = filelock.FileLock(place, timeout=-1 if wait else 0, mode=0o666)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise DetectError(f"another run is writing {path}; give another name.") from None
    except OSError as error:
        raise DetectError(f"cannot write {path}: {error.strerror}.") from error
    try:
        yield
    finally:
        # This is safe from filelock 3.29.5 on, which neither keeps the lock of a deleted file nor
        # deletes the next writer's.
        with contextlib.suppress(OSError):  # Windows keeps a file that is open.
            place.unlink()
        lock.release()


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
