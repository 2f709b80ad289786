"""A file's lines: unzipped, decoded and held to the size limits."""

import codecs
import contextlib
import gzip
import io
import itertools
import os
import sys
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from textattack_detect._console import printable
from textattack_detect._errors import DetectError, brief, first_line
from textattack_detect._io.storage import expanded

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
RATIO_CHECKED_FROM = 4_000_000
SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 1_000_000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

# Text is decoded in blocks, so a decoding error cannot tell its line. This error handler puts a
# mark in place of the bad bytes, and the line that holds the mark is reported.
_MARKING = "textattack-detect-mark"
_UNDECODED = "\udcff"
codecs.register_error(_MARKING, lambda error: (_UNDECODED, getattr(error, "end")))  # noqa: B009


class DataFile(str):
    """A file's name that also says how to read it. It goes wherever a path to data or a log does.

    Args:
        path: The file.
        encoding: Of a text file, such as "cp1252" or "utf-16". The default is UTF-8.
        sheet: Of a workbook, by name. It is needed if several sheets hold a table.
    """

    encoding: str | None
    sheet: str | None

    def __new__(cls, path: FilePath, encoding: str | None = None, sheet: str | None = None) -> Self:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise DetectError(
                f"unknown encoding {brief(encoding)}. Likely ones are cp1252, utf-16 and utf-8."
            ) from None
        name = super().__new__(cls, os.fspath(path))
        name.encoding, name.sheet = encoding, sheet
        return name


def as_data_files(
    names: Mapping[str, Any], encoding: str | None, sheet: str | None
) -> dict[str, Any]:
    """Attach a command's --encoding and --sheet to the names of its files.

    Each value of `names` is a name, a list of names or None, and keeps that shape.
    """
    if not (encoding or sheet):
        return dict(names)
    lists = {key: [own] if isinstance(own, str) else own or [] for key, own in names.items()}
    # If other kinds of file are given too, --encoding is meant for those. The JSON files are then
    # logs of ours or corpora, which are UTF-8.
    all_json = all(suffix_of(name) in JSON_SUFFIXES for own in lists.values() for name in own)

    def file(name: str) -> DataFile:
        is_meant = all_json or suffix_of(name) not in JSON_SUFFIXES
        return DataFile(name, encoding if is_meant else None, sheet)

    return {
        key: file(own) if isinstance(own, str) else own and list(map(file, own))
        for key, own in names.items()
    }


def name_of(path: FilePath) -> str:
    return "standard input" if path == STANDARD_INPUT else printable(os.fspath(path))


def suffix_of(path: FilePath) -> str:
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def read_lines(path: FilePath, *, limit_size: bool = True) -> Iterator[Line]:
    """Yield each line as soon as it arrives. A caller that keeps none may lift the size limit."""
    name, encoding = name_of(path), _encoding_of(path)
    try:
        with contextlib.ExitStack() as stack:
            if path == STANDARD_INPUT:
                stream = io.TextIOWrapper(sys.stdin.buffer, encoding, _MARKING, newline="")
                stack.callback(stream.detach)
                yield from _limited(stream, path, None, limit_size)
                return
            file = stack.enter_context(expanded(path).open("rb"))
            if limit_size and os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise too_large(name)
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            stream = io.TextIOWrapper(
                gzip.GzipFile(fileobj=file) if zipped else file, encoding, _MARKING, newline=""
            )
            stack.enter_context(stream)
            packed = file if zipped and file.seekable() else None
            yield from _limited(stream, path, packed, limit_size)
    except UnicodeError:  # The file is read as UTF-16, and has no byte-order mark.
        raise not_text(path, 1) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DetectError(f"{name} is a damaged gzip file: {first_line(error)}.") from None
    except OSError as error:
        raise DetectError(f"cannot read {name}: {error.strerror or first_line(error)}.") from None


def is_wide(line: str) -> bool:
    """Whether a line has as many null characters as UTF-16 gives when it is read as bytes."""
    return line.count("\0") > len(line) // 4


def peek(lines: Iterator[Line]) -> tuple[str, Iterator[Line]]:
    """Return the first line that is not blank, and the lines from that one on.

    If all are blank, return "" and only the last line.
    """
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
    """Return the first `count` items, or fewer if they are long, and all the items again."""
    sample, size = [], 0
    for item in itertools.islice(items, count):
        sample.append(item)
        size += len(str(item))
        if size > SAMPLE_CHARACTERS:
            break
    return sample, itertools.chain(sample, items)


def not_text(path: FilePath, line: int) -> DetectError:
    return DetectError(
        f"{name_of(path)}, line {line}: not {_encoding_of(path).upper()} text. Give the file's "
        '--encoding: Excel on Windows saves CSV as cp1252, and "Unicode Text" as utf-16. In '
        'Python, pass DataFile(path, encoding="cp1252").'
    )


def too_large(name: str) -> DetectError:
    return DetectError(
        f"{name} is over the limit of {MAX_FILE_BYTES / 1e9:g} GB or {MAX_LINES:,} lines. "
        "Use a part of it."
    )


def too_packed(name: str, advice: str) -> DetectError:
    return DetectError(
        f"{name} unzips to over {MAX_GZIP_RATIO} times its size, which real text does not. "
        f"If it is meant to, {advice}."
    )


def _limited(
    stream: io.TextIOBase, path: FilePath, packed: io.BufferedReader | None, limit_size: bool
) -> Iterator[Line]:
    """Number the lines, and stop at one that is undecodable or passes a limit.

    `packed` is the gzip file under the stream, whose position tells how far it has expanded.
    """
    name, total, next_check = name_of(path), 0, RATIO_CHECKED_FROM
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if _UNDECODED in line:
            raise not_text(path, number)
        if len(line) > MAX_LINE_CHARACTERS:
            raise DetectError(
                f"{name}, line {number}: longer than the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters."
            )
        total += len(line)
        if packed is not None and total > next_check:
            if total > MAX_GZIP_RATIO * packed.tell():
                raise too_packed(name, "unzip it first")
            next_check += RATIO_CHECKED_FROM
        if limit_size and (total > MAX_FILE_BYTES or number > MAX_LINES):
            raise too_large(name)
        yield number, line.removeprefix("\ufeff") if number == 1 else line


def _encoding_of(path: FilePath) -> str:
    return (path.encoding if isinstance(path, DataFile) else None) or "utf-8"
