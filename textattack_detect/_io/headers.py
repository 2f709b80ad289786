"""Where a CSV or TSV table starts, what separates its cells, and whether it has a header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from textattack_detect._io.lines import MAX_LINE_CHARACTERS

ONE_COLUMN = "\x1f"
"""The separator of a table with one column: a character that no text holds."""
HEADER_LINES = 30
_SEPARATORS = ("\t", ",", ";", "|")

# The module's own limit, 131,072 characters, is below the length of a long document.
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


class Layout(NamedTuple):
    start: int
    """The position of the table's first row among the lines."""
    separator: str
    first_row: list[str]
    has_header: bool


def key(column: str) -> str:
    """Equal for column names that differ only in case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", column.casefold())


def known_names(line: str, known: Collection[str]) -> tuple[int, str]:
    """The most `known` column keys that the line holds under any separator, and that separator."""
    counts = {s: len({key(cell) for cell in _split(line, s)} & {*known}) for s in _SEPARATORS}
    separator = max(counts, key=counts.__getitem__)
    return counts[separator], separator


def find_layout(lines: Sequence[str], known: Collection[str]) -> Layout:
    """Find the header by the `known` column keys, or else by the shape of the rows."""
    named = _header_by_names(lines, known)
    start, separator = named or _first_row_by_shape(lines)
    first = _split(lines[start], separator)
    has_header = named is not None or _looks_like_header(first)
    return Layout(start, separator if len(first) > 1 else ONE_COLUMN, first, has_header)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True), [])


def _filled(line: str, separator: str) -> int:
    return sum(bool(cell.strip()) for cell in _split(line, separator))


def _header_by_names(lines: Sequence[str], known: Collection[str]) -> tuple[int, str] | None:
    found = [known_names(line, known) for line in lines[:HEADER_LINES]]
    start = max(range(len(found)), key=lambda index: found[index][0])
    count, separator = found[start]
    if count == 1:
        # One known name may be a title ("Review") or a value (the class "question").
        if len(_split(lines[start], separator)) == 1:
            separator = _separator_by_shape(lines[start:])[0]
        width = _filled(lines[start], separator)
        if any(_filled(line, separator) >= max(width, 2) for line in lines[:start]):
            return None
        if width == 1 and any(line.strip() for line in lines[: max(start - 1, 0)][2:]):
            return None
    return (start, separator) if count else None


def _separator_by_shape(lines: Sequence[str]) -> tuple[str, int]:
    """The separator that cuts nearly all rows into the same number of cells, and that number."""
    best, best_share = (ONE_COLUMN, 1), 0.6
    for separator in _SEPARATORS:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if row)
        width, count = widths.most_common(1)[0]
        if width > 1 and count / widths.total() > best_share:
            best, best_share = (separator, width), count / widths.total()
    return best


def _first_row_by_shape(lines: Sequence[str]) -> tuple[int, str]:
    separator, width = _separator_by_shape(lines)
    full = (i for i, line in enumerate(lines) if _filled(line, separator) >= min(width, 2))
    start = next(full, 0)
    # Without a header below them, short lines are rows and not a title.
    return (start if _looks_like_header(_split(lines[start], separator)) else 0), separator


def _looks_like_header(cells: Sequence[str]) -> bool:
    names = [cell.strip() for cell in cells if cell.strip()]
    return all(re.fullmatch(r"[^\W\d][\w.:()/-]*( [\w()]+)?", n) and len(n) < 30 for n in names)
