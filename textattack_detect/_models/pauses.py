"""The points at which a service may pause or drop the scoring that a thread is doing.

A service scores in several threads that take turns, so that one long text does not hold up the
short ones. Outside a service no thread is watched, and these calls do nothing.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator


class Watcher:
    """The service's hold on one scoring thread."""

    def __init__(self, pause: Callable[[bool], None]) -> None:
        self.pause = pause
        """It is called at each pause point, and may raise. It may wait only if it is given true."""
        self.is_unbroken = False


class _Thread(threading.local):
    watcher: Watcher | None = None


_thread = _Thread()


def watch(watcher: Watcher) -> None:
    """Let the watcher pause this thread at its pause points from now on."""
    _thread.watcher = watcher


def is_watched() -> bool:
    return _thread.watcher is not None


def pause_point() -> None:
    """Let the service give another thread its turn, or drop this work by raising.

    Call it in every loop whose length depends on the text.
    """
    if watcher := _thread.watcher:
        watcher.pause(not watcher.is_unbroken)


@contextlib.contextmanager
def unbroken() -> Iterator[None]:
    """Keep this thread's turn meanwhile, for a model that two threads may not share.

    The work can still be dropped at a pause point.
    """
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
