"""Lines of progress. Several workers share a terminal or a log file, so bars would not do."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from textattack_detect._console import printable

SECONDS_BETWEEN_LINES = 30


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


@contextlib.contextmanager
def reporting(line: Callable[[], str]) -> Iterator[None]:
    """Say the line now and then, for as long as the work goes on."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(SECONDS_BETWEEN_LINES):
            say(line())

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
