"""A file's lines: unzipped, decoded and held to the size limits."""

import contextlib
import gzip
import io
import itertools
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from textattack_detect._console import printable
from textattack_detect._errors import DetectError, first_line

FilePath = str | os.PathLike[str]
Line = tuple[int, str]
"""A line's number, from 1, and its text, with its line end as the file has it."""
_Item = TypeVar("_Item")

STANDARD_INPUT = "-"
MAX_LINE_CHARACTERS = 16_000_000
MAX_FILE_BYTES = 2_000_000_000
MAX_LINES = 20_000_000
# Real text shrinks to a third or so; only endless repetition comes near this.
MAX_GZIP_RATIO = 400
_RATIO_CHECKED_FROM = 4_000_000
SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 1_000_000


def name_of(path: FilePath) -> str:
    """What messages call the file."""
    return "standard input" if path == STANDARD_INPUT else printable(os.fspath(path))


def suffix_of(path: FilePath) -> str:
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def read_lines(path: FilePath, *, limit_size: bool = True) -> Iterator[Line]:
    """Yield each line as soon as it arrives. A caller that keeps none may lift the size limit."""
    name = name_of(path)
    try:
        with contextlib.ExitStack() as stack:
            if path == STANDARD_INPUT:
                stream = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", newline="")
                stack.callback(stream.detach)
                yield from _limited(stream, name, None, limit_size)
                return
            # Path.expanduser raises for a name such as "~notes.csv".
            file = stack.enter_context(Path(os.path.expanduser(path)).open("rb"))  # noqa: PTH111
            if limit_size and os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise _too_large(name)
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            stream = io.TextIOWrapper(
                gzip.GzipFile(fileobj=file) if zipped else file, encoding="utf-8-sig", newline=""
            )
            stack.enter_context(stream)
            packed = file if zipped and file.seekable() else None
            yield from _limited(stream, name, packed, limit_size)
    except UnicodeDecodeError:
        raise not_text(name) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DetectError(f"{name} is a damaged gzip file: {first_line(error)}.") from None
    except OSError as error:
        raise DetectError(f"cannot read {name}: {error.strerror or first_line(error)}.") from None


def is_wide(line: str) -> bool:
    """Whether a line has as many null characters as UTF-16 gives when it is read as bytes."""
    return line.count("\0") > len(line) // 4


def peek(lines: Iterator[Line]) -> tuple[str, Iterator[Line]]:
    """The first line that is not blank, and the lines from it on; or "" and the last line."""
    last = []
    for line in lines:
        if line[1].strip():
            return line[1], itertools.chain([line], lines)
        last = [line]
    return "", iter(last)


def from_the_top(lines: Iterator[Line]) -> Iterator[Line]:
    """Put back the blank lines that `peek` passed over."""
    for first in itertools.islice(lines, 1):
        yield from ((number, "\n") for number in range(1, first[0]))
        yield first
    yield from lines


def sample_of(items: Iterator[_Item], count: int) -> tuple[list[_Item], Iterator[_Item]]:
    """The first `count` items, or fewer if they are long, and all the items again."""
    sample, size = [], 0
    for item in itertools.islice(items, count):
        sample.append(item)
        size += len(str(item))
        if size > SAMPLE_CHARACTERS:
            break
    return sample, itertools.chain(sample, items)


def _limited(
    stream: io.TextIOBase, name: str, packed: io.BufferedReader | None, limit_size: bool
) -> Iterator[Line]:
    total, next_check = 0, _RATIO_CHECKED_FROM
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise DetectError(
                f"{name}, line {number}: longer than the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters."
            )
        total += len(line)
        if packed is not None and total > next_check:
            if total > MAX_GZIP_RATIO * packed.tell():
                raise DetectError(
                    f"{name} unzips to over {MAX_GZIP_RATIO} times its size, which real text "
                    "does not. If it is meant to, unzip it first."
                )
            next_check += _RATIO_CHECKED_FROM
        if limit_size and (total > MAX_FILE_BYTES or number > MAX_LINES):
            raise _too_large(name)
        yield number, line


def not_text(name: str) -> DetectError:
    return DetectError(
        f'{name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as "CSV UTF-8").'
    )


def _too_large(name: str) -> DetectError:
    return DetectError(
        f"{name} is over the limit of {MAX_FILE_BYTES / 1e9:g} GB or {MAX_LINES:,} lines. "
        "Use a part of it."
    )
