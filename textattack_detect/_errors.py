"""The one exception that users are meant to see."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator

from textattack_detect._console import printable


class DetectError(ValueError):
    """Bad input or a missing resource. The message is one line that names the cause."""


def unknown(kind: str, name: str, known: Iterable[str]) -> DetectError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    names = sorted(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return DetectError(f"unknown {kind} {name!r}.{hint} Known: {', '.join(names) or 'none'}.")


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    # NLTK's messages start with a row of asterisks.
    lines = [line.strip() for line in str(error).splitlines() if line.strip("* \t")]
    return lines[0][:200].rstrip(".") if lines else type(error).__name__


def _is_out_of_memory(error: BaseException) -> bool:
    """torch reports it as a RuntimeError."""
    said = re.search("out of memory|allocate memory", str(error), re.IGNORECASE)
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(said))


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    """For commands: end with the message and a non-zero status, not a traceback."""
    try:
        yield
    except DetectError as error:
        raise SystemExit(f"textattack-detect: error: {printable(str(error))}") from None
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        raise SystemExit(
            "textattack-detect: error: out of memory. Use a part of the data, a smaller "
            "reference or a smaller model."
        ) from None
