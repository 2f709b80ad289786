"""The points at which a service may pause or drop the scoring that a thread is doing."""

import contextlib
import threading
from collections.abc import Callable, Iterator


class Watcher:
    def __init__(self, pause: Callable[[bool], None]) -> None:
        self.pause = pause
        """It may raise, and may wait if it is called with true."""
        self.is_unbroken = False


class _Thread(threading.local):
    watcher: Watcher | None = None


_thread = _Thread()


def watch(watcher: Watcher) -> None:
    """For the rest of this thread's life."""
    _thread.watcher = watcher


def is_watched() -> bool:
    return _thread.watcher is not None


def pause_point() -> None:
    """Every loop whose length a text decides passes one."""
    if watcher := _thread.watcher:
        watcher.pause(not watcher.is_unbroken)


@contextlib.contextmanager
def unbroken() -> Iterator[None]:
    """No other scoring runs meanwhile. It is for a model that two threads may not share."""
    watcher = _thread.watcher
    if watcher is None or watcher.is_unbroken:
        yield
        return
    pause_point()
    watcher.is_unbroken = True
    try:
        yield
    finally:
        watcher.is_unbroken = False
