"""One writer at a time. The lock lies beside the file, so it binds every user and machine."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from textattack_detect._errors import DetectError


def is_device(path: Path) -> bool:
    """Such as /dev/stdout or a named pipe, which must be written to and never renamed."""
    parts = path.absolute().parts
    return (parts[1:2] == ("dev",) and parts[2:3] != ("shm",)) or path.is_fifo()


@contextlib.contextmanager
def only_writer(path: Path, *, wait: bool = False) -> Iterator[None]:
    """A short write may `wait` for its turn. A long run is refused at once."""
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
