"""Where a CSV or TSV table starts, what separates its cells, and whether it has a header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence

from textattack_detect._errors import DetectError, brief
from textattack_detect._io.lines import MAX_LINE_CHARACTERS, SAMPLE_CHARACTERS, Line

ONE_COLUMN = "\x1f"
"""The separator of a table with one column: a character that no text holds."""
HEADER_LINES = 30
_SEPARATORS = ("\t", ",", ";", "|")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_WORD = re.compile(r"[\w/:-]+", re.ASCII)
_NAME = re.compile(r"[^\W\d][\w.:()/-]{0,28}( [\w()]{1,20})?")

# The module's own limit, 131,072 characters, is below the length of a long document.
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS + SAMPLE_CHARACTERS))


def key(column: str) -> str:
    """Equal for column names that differ only in case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", column.casefold())


def known_names(line: str, known: Collection[str]) -> tuple[int, str]:
    """The most `known` column keys that the line holds under any separator, and that separator."""
    rows = {separator: _rows([line], separator)[0] for separator in _SEPARATORS}
    counts = {s: (len({*map(key, row)} & {*known}), len(row)) for s, row in rows.items()}
    separator = max(counts, key=counts.__getitem__)
    return counts[separator][0], separator


def find_layout(
    lines: Sequence[Line], name: str, known: Collection[str], by_number: bool
) -> tuple[int, str, list[str]]:
    """The header's line number (0 for none), the separator and the names of the columns."""
    texts = [text for _, text in lines]
    found = [known_names(text, known) for text in texts[:HEADER_LINES]]
    start = max(range(len(found)), key=lambda index: found[index][0])
    count, separator = found[start]
    first, *below = _rows(texts[start:], separator)
    is_header: bool | None = count > 1
    by_shape, width = _shape(texts)
    # One known name may also be a title ("Reviews") or a value (the class "question").
    if count == 1 and any(first[1:]):
        in_rows = any(all(row[1:]) and row[1:] for row in _rows(texts[:start], separator))
        is_prose = f"{separator} " in texts[start] and not _are_names(first)
        is_header = not (in_rows or is_prose or _recurs(first, below))
    elif count == 1 and not _has_header(texts[start + 1 :], _shape(texts[start + 1 :])[0]):
        is_header = not start or lines[start][0] > lines[start - 1][0] + 1 or None
    if is_header is False or (is_header is None and width > 1):
        separator = by_shape
        # A title fills the first cell only.
        start = next((i for i, t in enumerate(texts) if any(_rows([t], separator)[0][1:])), 0)
        is_header = _has_header(texts[start:], separator)
        if not (is_header or by_number or width == 1 or _are_columns(texts, separator, width)):
            raise DetectError(
                f"{name}, line {lines[0][0]}: with no header, cannot tell whether {separator!r} "
                "separates columns. Start the file with a header (`text` alone keeps each line "
                "whole), or give the text's column by number with --text-columns."
            )
    if is_header:
        columns = _rows(texts[start:], separator)[0]
        return lines[start][0], separator if columns[1:] else ONE_COLUMN, columns
    if is_header is None and not by_number:
        raise DetectError(
            f"{name}, line {lines[start][0]}: cannot tell whether {brief(texts[start].strip())} is "
            "a header. If so, make it the first line and name the text's column with "
            "--text-columns; if not, give that column's number, as in --text-columns 1."
        )
    return 0, by_shape, [str(number + 1) for number in range(width)]


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    quote = None if separator == "\t" else '"'
    rows = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    return [[cell.strip().strip('"') for cell in row] for row in rows]


def _shape(lines: Sequence[str]) -> tuple[str, int]:
    """The separator that cuts most rows into the same number of cells, and that number."""
    best, best_share = (ONE_COLUMN, 1), 0.6
    for separator in _SEPARATORS:
        widths = Counter(map(len, _rows(lines, separator)))
        for width, count in widths.most_common(1):
            if width > 1 and count / widths.total() > best_share:
                best, best_share = (separator, width), count / widths.total()
    return best


def _has_header(lines: Sequence[str], separator: str) -> bool | None:
    """Whether the first row names the columns, or None if it may as well be a short text."""
    first, *below = _rows(lines, separator) or [[]]
    names = [at for at, cell in enumerate(first) if _column([first], at) and _NAME.fullmatch(cell)]
    named = [_column(below, at) for at in names]
    over_numbers = any(map(_are_numbers, named))
    if _recurs(first, below) or not _are_names(first):
        return None if over_numbers else False
    over_classes = any(0 < 10 * len(set(column)) <= len(column) for column in named)
    single_words = len(below) > 2 and " " not in lines[0].strip()
    return True if first[1:] and (over_numbers or over_classes or single_words) else None


def _are_columns(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether rows with no header have a tab, a number or a class beside the text."""
    rows = _rows(lines, separator)
    columns = [_column(rows, at) for at in range(width)]
    has_class = any(len({*c}) < len(c) for c in columns) or all(map(_WORD.fullmatch, columns[-1]))
    # Prose has a space after its punctuation, and a CSV writer none.
    is_tight = all(re.search(rf"[{separator}](?! )", line) for line in lines if separator in line)
    has_number = any(_are_numbers(c) and (is_tight or max(map(len, c)) < 3) for c in columns)
    in_number = separator == "," and all(re.search(r"\d,\d{3}\b", line) for line in lines)
    is_table = separator == "\t" or (not in_number and (has_number or (has_class and is_tight)))
    return is_table and len(rows[0]) >= width


def _column(rows: Sequence[list[str]], at: int) -> list[str]:
    return [row[at] for row in rows if row[at:] and key(row[at]) not in ("", "na", "nan", "null")]


def _are_numbers(column: Sequence[str]) -> bool:
    return bool(column) and all(map(_NUMBER.fullmatch, column))


def _are_names(row: Sequence[str]) -> bool:
    return all(map(_NAME.fullmatch, filter(None, row)))


def _recurs(first: list[str], below: Sequence[list[str]]) -> bool:
    """Whether a cell of the first row comes again in its column, as a class does."""
    others = [row for row in below if key("".join(row)) != key("".join(first))]
    return any(a == b != "" for row in others for a, b in zip(first, row, strict=False))
