"""Where a CSV or TSV table starts, what separates its cells, and whether it has a header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from textattack_detect._io.lines import MAX_LINE_CHARACTERS

ONE_COLUMN = "\x1f"
"""The separator of a table with one column: a character that no text holds."""
HEADER_LINES = 30
_SEPARATORS = ("\t", ",", ";", "|")
_NAME = re.compile(r"[^\W\d][\w.:()/-]*( [\w()]+)?")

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
    if named := _header_by_names(lines, known):
        start, separator = named
        has_header = True
    else:
        separator, width = _separator_by_shape(lines)
        full = (i for i, line in enumerate(lines) if _filled(line, separator) >= min(width, 2))
        start = next(full, 0)
        has_header = _looks_like_header(lines[start:], separator)
        # With no header below them, short lines are rows and not a title.
        start = start if has_header else 0
    first = _split(lines[start], separator)
    if not has_header and separator == "\t":
        first = lines[start].split("\t")
    return Layout(start, separator if len(first) > 1 else ONE_COLUMN, first, has_header)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True), [])


def _filled(line: str, separator: str) -> int:
    return sum(bool(cell.strip()) for cell in _split(line, separator))


def _header_by_names(lines: Sequence[str], known: Collection[str]) -> tuple[int, str] | None:
    found = [known_names(line, known) for line in lines[:HEADER_LINES]]
    start = max(range(len(found)), key=lambda index: found[index][0])
    count, separator = found[start]
    if count != 1:
        return (start, separator) if count else None
    # One known name may also be a title ("Reviews") or a value (the class "question").
    if len(_split(lines[start], separator)) == 1:
        separator = _separator_by_shape(lines[start:])[0]
    width = _filled(lines[start], separator)
    above, below = lines[:start], [line for line in lines[start + 1 :] if line.strip()]
    if width == 1:
        in_rows = bool(above and _filled(above[-1], separator))
        is_title = bool(below) and _filled(below[0], separator) > 1
        is_header = not in_rows and not (is_title and _looks_like_header(below, separator))
    else:
        in_rows = any(_filled(line, separator) >= width for line in above)
        is_header = not in_rows and not _recurs(lines[start:], separator)
    return (start, separator) if is_header else None


def _separator_by_shape(lines: Sequence[str]) -> tuple[str, int]:
    """The separator that cuts most rows into the same number of cells, and that number."""
    best, best_share = (ONE_COLUMN, 1), 0.6
    for separator in _SEPARATORS:
        quoting: Literal[0, 3] = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
        rows = csv.reader(lines, delimiter=separator, quoting=quoting)
        try:
            widths = Counter(len(row) for row in rows if row)
        except csv.Error:
            continue
        width, count = widths.most_common(1)[0]
        if width > 1 and count / widths.total() > best_share:
            best, best_share = (separator, width), count / widths.total()
    return best


def _looks_like_header(lines: Sequence[str], separator: str) -> bool:
    """Whether the first line holds only short names, as against numbers, sentences or classes."""
    names = [cell.strip() for cell in _split(lines[0], separator) if cell.strip()]
    short = all(len(name) < 30 and _NAME.fullmatch(name) for name in names)
    return short and not _recurs(lines, separator)


def _recurs(lines: Sequence[str], separator: str) -> bool:
    """Whether a cell of the first line comes again in its column, as a class does."""
    first, *rest = (_split(line.lstrip("\ufeff"), separator) for line in lines)
    return any(
        row != first and any(a == b and a.strip() for a, b in zip(first, row, strict=False))
        for row in rest
    )
