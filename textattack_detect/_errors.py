"""The one exception that users are meant to see, and how its messages are made and shown."""

import contextlib
import difflib
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator

from textattack_detect._console import printable

IN_THE_MODEL = "This error is the classifier's own."
"""The note on an exception that the victim raised. A command reports such a one in one line."""

_CAUSE_CHARACTERS = 300
_VALUE_CHARACTERS = 60


class DetectError(ValueError):
    """Bad input or a missing resource. The message is one line that names the cause."""


class Halt(DetectError):
    """The model cannot be asked any more. No text is at fault, so nothing tries the next one."""


def unknown(kind: str, name: str, known: Iterable[str]) -> DetectError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    names = sorted(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return DetectError(f"unknown {kind} {name!r}.{hint} Known: {', '.join(names) or 'none'}.")


def without_advice(message: str, option: str, other: str = "") -> str:
    """Put `other` in place of each sentence that advises an option which the caller lacks."""
    sentence = rf"(?<=\.) (?:(?!\. ).)*{option}(?:(?!\. ).)*\.?"
    return re.sub(sentence, lambda _: other and f" {other}", message)


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    # NLTK's messages start with a row of asterisks.
    lines = [line.strip() for line in str(error).splitlines() if line.strip("* \t")]
    return _shortened(lines[0].rstrip("."), _CAUSE_CHARACTERS) if lines else type(error).__name__


def raised_at(error: Exception) -> str:
    """Describe an error of the user's own code: its type, its place and its message."""
    return f"{place_of(error)}: {first_line(error)}"


def place_of(error: BaseException) -> str:
    """Give an error's type and its last place in the user's own code, without its message."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = (os.path.dirname(__file__), *(sysconfig.get_path(k) for k in ("stdlib", "purelib")))  # noqa: PTH120
    last = ([frame for frame in frames if not frame.filename.startswith(foreign)] or frames)[-1]
    return f"{type(error).__name__} at {last.filename}, line {last.lineno}"


def brief(value: object, limit: int = _VALUE_CHARACTERS) -> str:
    """A user's value, short enough to quote."""
    return _shortened(repr(value), limit)


def _shortened(text: str, limit: int) -> str:
    """Cut the text after a whole sentence if one fits, or else after a word, with an ellipsis."""
    if len(text) <= limit:
        return text
    sentences = text[: limit + 1].rpartition(". ")[0]
    if len(sentences) > limit / 3 and text[0] not in "'\"[({":
        return sentences
    return f"{text[: limit + 1].rpartition(' ')[0] or text[:limit]} ..."


@contextlib.contextmanager
def within(name: str) -> Iterator[None]:
    """Put `name` before the message of a DetectError that the block raises."""
    try:
        yield
    except DetectError as error:
        if isinstance(error, Halt):
            raise
        raise DetectError(f"{name}: {error}") from error


def is_out_of_memory(error: BaseException) -> bool:
    """Whether memory ran out, which torch reports as a RuntimeError."""
    said = re.search("out of memory|allocate memory", str(error), re.IGNORECASE)
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(said))


@contextlib.contextmanager
def one_line_errors() -> Iterator[None]:
    """End a command with one line and a non-zero status, in place of a traceback."""
    try:
        try:
            yield
        finally:
            _flush_output()
    except BrokenPipeError:  # A reader such as `head` has all that it wants.
        raise SystemExit(0) from None
    except Exception as error:
        if isinstance(error, DetectError):
            problem = str(error)
        elif is_out_of_memory(error):
            problem = (
                "out of memory. Use a part of the data, a smaller reference or a smaller model."
            )
        elif IN_THE_MODEL in getattr(error, "__notes__", ()):
            problem = f"the model failed ({raised_at(error)})."
        elif isinstance(error, OSError):
            place = f"{error.filename}: " if error.filename else ""
            problem = f"{place}{error.strerror or first_line(error)}."
        else:
            raise
        raise SystemExit(f"textattack-detect: error: {printable(problem)}") from None


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        # Python would try again as it ends, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise DetectError(f"cannot write to standard output: {error.strerror}.") from error
