"""What reaches the terminal: notices, progress bars and users' text."""

import contextlib
import logging
import re
import sys
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeVar

from tqdm import tqdm

_Item = TypeVar("_Item")
_QUIET_SECONDS = 3.0
# So few texts get no bar. An attack's queries come in such batches, and it has its own bar.
_ONE_QUERY_BATCH = 64
# This marks our lines under a printed result, so that neither a person nor the log reader takes
# them for a part of its text.
LINE_PREFIX = "[detect] "

FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
"""The start of a cell that a spreadsheet would run."""

logger = logging.getLogger("textattack_detect")
# `disable=False` here would overrule TQDM_DISABLE, which keeps the benchmark's workers quiet.
_bars: dict[str, Any] = {"leave": False, "delay": _QUIET_SECONDS, "mininterval": 1.0}

SECONDS_BETWEEN_LINES = 30


def notice(message: str) -> None:
    """Tell the user something that bears on the results. Shown even with logging not set up."""
    logger.warning("textattack-detect: %s", printable(message))


def progress(items: Iterable[_Item], description: str, total: int | None = None) -> Iterable[_Item]:
    """Show a bar on standard error, but only once the work has turned out to be long."""
    return tqdm(items, description, total, **_bars)


def hide_progress() -> None:
    """Turn all bars off, as a service must, whose standard error is a log."""
    _bars["disable"] = True


def counter(description: str, total: int | None) -> "tqdm[NoReturn]":
    """Return a bar like that of `progress`, which counts texts through `update`."""
    hidden: dict[str, Any] = {"disable": True} if total and total <= _ONE_QUERY_BATCH else {}
    return tqdm(desc=description, total=total, unit=" texts", **(_bars | hidden))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def inert(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if FORMULA.match(cell) or cell.startswith("'") else cell


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", printable(text))


def printable(text: str) -> str:
    """Escape control and invisible characters, so that a text cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else character
        for character in text
    )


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
