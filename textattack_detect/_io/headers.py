"""Where a CSV or TSV table starts, what separates its cells, and whether it has a header.

Anybody may have written the texts of the rows, and one may be made to look like a header. So the
search goes down from the top, and ends at the first line that is a header by itself.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from textattack_detect._errors import DetectError, brief
from textattack_detect._io.lines import MAX_LINE_CHARACTERS, SAMPLE_CHARACTERS, Line

ONE_COLUMN = "\ud800"
"""The separator of a table with one column: half a surrogate pair, which no decoded text holds."""
HEADER_LINES = 30
_TITLE_LINES = 3
_NAMES_WITHIN = 20_000
_SEPARATORS = ("\t", ",", ";", "|")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_WORD = re.compile(r"[\w/:-]+", re.ASCII)
_NAME = re.compile(r"[^\W\d][\w.:()/-]{0,28}( [\w()]{1,20})?")
# "Reviews" alone on a line is as likely a title as a column's name.
_TITLE = re.compile(r"[A-Z]\w+[sS]|#.*|.*:")

# The module's own limit, 131,072 characters, is below the length of a long document.
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS + SAMPLE_CHARACTERS))


@dataclass(frozen=True)
class Expected:
    """What a reader knows of the columns before it sees the file, with names as `key` gives."""

    known: Collection[str]
    alone: Collection[str] = ()
    """The known names that a table's only column may have."""
    endings: Collection[str] = ()
    """The last words that show a row of names to be a header, as in `user_id,full_text`."""
    given: frozenset[str] = frozenset()
    """The names that the user gave."""
    by_number: bool = False
    """Whether a first row that may or may not be a header counts as data."""
    text_places: Collection[int] = ()
    """The places, from 0, of the text columns that the user gave by number."""


class Layout(NamedTuple):
    header: int
    """The header's line number, or 0 if there is no header."""
    separator: str
    width: int


def key(column: str) -> str:
    """Return a form of a column's name that ignores case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", column.casefold())


def last_word(column: str) -> str:
    """Return "text" for `full_text`, `FullText` and `Full Text`.

    A run of lower-case words, as in a sentence, counts as one word.
    """
    words = re.findall(r"[A-Z]?[a-z]+(?: [a-z]+)*|[^\W_a-z]+", column)
    return words[-1].lower() if words else ""


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def known_names(line: str, known: Collection[str]) -> tuple[int, str]:
    """Return the most `known` names that the line holds under any separator, and that separator."""
    rows = {separator: _cells(line[:_NAMES_WITHIN], separator) for separator in _SEPARATORS}
    counts = {s: (_count_known(row, known), len(row)) for s, row in rows.items()}
    separator = max(counts, key=counts.__getitem__)
    return counts[separator][0], separator


def is_padded(line: str, separator: str) -> bool:
    """Whether a space follows each separator, as in prose and in tables that were typed."""
    cells = [cell for cell in next(csv.reader([line], delimiter=separator), [])[1:] if cell]
    return bool(cells) and all(cell.startswith(" ") for cell in cells)


def plain_header(line: Line, expected: Expected) -> Layout | None:
    """Return the layout if the first line alone settles it, so that a pipe need not wait."""
    layout = _as_header(line, expected)
    if layout is None or not _holds_given(line[1], expected) or _separators(line[1])[1:]:
        return None
    return None if _may_be_title(line[1], layout.separator, expected) else layout


def find_layout(lines: Sequence[Line], name: str, expected: Expected) -> Layout:
    """Find the header and the separator from the file's first lines that are not empty."""
    head = range(min(len(lines), HEADER_LINES))
    first = next((at for at in head if _holds_given(lines[at][1], expected)), 0)
    for at in head[first:]:
        number, text = lines[at]
        separator = _separator(lines[at:], expected)
        cells = _cells(text, separator)
        if layout := _as_header(lines[at], expected, separator):
            if _may_be_title(text, layout.separator, expected):
                layout = _header_below(lines[at:], expected) or layout
            if at and layout.width == 1 and not expected.given and number == lines[at - 1][0] + 1:
                return _without_header(lines, name, expected, at)
            # In a list of texts with no header, one may look like a header and have no table.
            if at and not expected.given and not _has_rows(lines[at:], layout):
                break
            return layout
        if any(cells[1:]) and not _is_prose(text, separator) and not cells[0].endswith(":"):
            # The table starts here at the latest, unless no text could have forged a later header.
            if layout := _header_below(lines[at:], expected):
                return layout
            if _has_header([text for _, text in lines[at:]], separator, expected.text_places):
                return Layout(number, separator, len(cells))
            break
    return _by_shape(lines, name, expected)


def has_named_header(lines: Sequence[Line], expected: Expected) -> bool:
    """Whether one of the first lines is a header with the expected names."""
    found = ((line, _as_header(line, expected)) for line in lines[:HEADER_LINES])
    return any(layout and _holds_given(text, expected) for (_, text), layout in found)


def _as_header(line: Line, expected: Expected, separator: str = "") -> Layout | None:
    """Return the layout that the line gives if its names show it to be a header, or else None."""
    number, text = line
    separator = separator or known_names(text, expected.known)[1]
    cells = _cells(text, separator)
    count = _count_known(cells, expected.known)
    if sum(map(bool, cells)) == 1:
        is_header = any(key(cell) in expected.alone for cell in cells)
    else:
        is_note = cells[0].endswith(":") or (_is_prose(text, separator) and not expected.given)
        is_like = _are_names(cells) and not is_padded(text, separator)
        is_like = is_like and any(last_word(cell) in expected.endings for cell in cells)
        is_header = count > 1 or (not is_note and (count == 1 or is_like))
    return Layout(number, separator if cells[1:] else ONE_COLUMN, len(cells)) if is_header else None


def _count_known(cells: Sequence[str], known: Collection[str]) -> int:
    return len({*map(key, cells)} & {*known})


def _holds_given(line: str, expected: Expected) -> bool:
    return known_names(line, expected.given)[0] == len(expected.given)


def _may_be_title(line: str, separator: str, expected: Expected) -> bool:
    """Whether a line that looks like a header may be a title above the table.

    Examples are "Reviews, May", and a title that a spreadsheet has padded to the table's width.
    """
    first, *rest = _cells(line, separator)
    if any(rest):
        return is_padded(line, separator) and known_names(line, expected.known)[0] < 2
    return bool(rest or _TITLE.fullmatch(first))


def _header_below(lines: Sequence[Line], expected: Expected) -> Layout | None:
    """Look for the real header below a first line that may be a title.

    A line counts only if no text could have forged it, were the first line the table's start.
    """
    own = _separator(lines, expected)
    above, is_spaced = _cells(lines[0][1], own), is_padded(lines[0][1], own)
    starts = [at for at, _ in _numbered_rows([text for _, text in lines[:HEADER_LINES]], own)]
    for at in starts[1:]:
        number, text = lines[at]
        separator = own if above[1:] and not is_spaced else _separator(lines[at:], expected)
        cells = _cells(text, separator)
        filled, count = sum(map(bool, cells)), _count_known(cells, expected.known)
        is_apart = number > lines[at - 1][0] + 1
        is_unlike = f"{own} " not in text if is_spaced else filled > sum(map(bool, above))
        if count > 1:
            is_header = is_apart or is_unlike or (count == filled and not expected.by_number)
        else:
            is_header = is_apart and is_unlike and filled > 1 and bool(count or _are_names(cells))
        if not above[1:] and at > 1:
            # The first line may name the only column, so these lines may be texts.
            is_header &= is_apart and at <= _TITLE_LINES
        # A line with an odd number of quotes is only the start of a row.
        if is_header and text.count('"') % 2 == 0 and _holds_given(text, expected):
            layout = Layout(number, separator, len(cells))
            return layout if lines[at + 1 :] and _has_rows(lines[at:], layout) else None
    return None


def _has_rows(lines: Sequence[Line], layout: Layout) -> bool:
    """Whether most rows below the first line have several cells."""
    rows = _rows([text for _, text in lines], layout.separator)[1:]
    return layout.width == 1 or 2 * sum(len(row) > 1 for row in rows) >= len(rows)


def _separators(line: str) -> list[str]:
    return [separator for separator in _SEPARATORS if _cells(line, separator)[1:]]


def _separator(lines: Sequence[Line], expected: Expected) -> str:
    """Return the first line's separator. Of several, take the one that gives all rows one width."""
    texts = [text for _, text in lines]
    found = _separators(texts[0])
    if found[1:]:
        found = [s for s in found if len({*map(len, _rows(texts, s))}) == 1]
    return found[0] if len(found) == 1 else known_names(texts[0], expected.known)[1]


def _by_shape(lines: Sequence[Line], name: str, expected: Expected) -> Layout:
    """Find the layout of a table whose header, if it has one, holds no known name."""
    texts = [text for _, text in lines]
    separator, width = _shape(texts)
    # A title fills the first cell only.
    start = next((at for at, text in enumerate(texts) if any(_cells(text, separator)[1:])), 0)
    is_header = _has_header(texts[start:], separator, expected.text_places)
    if is_header:
        return Layout(lines[start][0], separator, len(_cells(texts[start], separator)))
    if not (expected.by_number or width == 1 or _are_columns(texts, separator, width)):
        raise DetectError(
            f"{name}, line {lines[0][0]}: with no header, cannot tell whether {separator!r} "
            "separates columns. Start the file with a header (`text` alone keeps each line "
            "whole), or give the text's column by number with --text-columns."
        )
    if is_header is None:
        return _without_header(lines, name, expected, start)
    return Layout(0, separator, width)


def _without_header(lines: Sequence[Line], name: str, expected: Expected, doubtful: int) -> Layout:
    """Take the line at `doubtful` as data if columns were given by number, or else refuse."""
    if not expected.by_number:
        number, text = lines[doubtful]
        raise DetectError(
            f"{name}, line {number}: cannot tell whether {brief(text.strip())} is "
            "a header. If so, make it the first line and name the text's column with "
            "--text-columns; if not, give that column's number, as in --text-columns 1."
        )
    return Layout(0, *_shape([text for _, text in lines]))


def _cells(line: str, separator: str) -> list[str]:
    return _rows([line], separator)[0] or [""]


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    return [row for _, row in _numbered_rows(lines, separator)]


def _numbered_rows(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the place of its first line. A line with a stray quote is one row."""
    at = 0
    while at < len(lines):
        rest = [*lines[at:], ""]
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            row, count = next(reader), reader.line_num
        except csv.Error:
            # The sample may end inside a text, whose lines must not pass for rows.
            is_cut = reader.line_num == len(rest)
            if is_cut and at:
                return
            row, count = lines[at].split(separator), len(lines) if is_cut else 1
            if separator != "\t":
                row = next(csv.reader([lines[at]], delimiter=separator, skipinitialspace=True))
        yield at, [cell.strip().strip('"') for cell in row]
        at += count


def _shape(lines: Sequence[str]) -> tuple[str, int]:
    """Return the separator that cuts most rows into the same number of cells, and that number."""
    best, best_share = (ONE_COLUMN, 1), 0.6
    for separator in _SEPARATORS:
        widths = Counter(map(len, _rows(lines, separator)))
        for width, count in widths.most_common(1):
            if width > 1 and count / widths.total() > best_share:
                best, best_share = (separator, width), count / widths.total()
    return best


def _has_header(lines: Sequence[str], separator: str, texts: Collection[int]) -> bool | None:
    """Whether the first row names the columns, or None if it may as well be a short text.

    The columns at the places `texts` are not looked at.
    """
    first, *below = _rows(lines, separator)
    names = [at for at, cell in enumerate(first) if _column([first], at) and _NAME.fullmatch(cell)]
    named = {first[at]: _column(below, at) for at in names if at not in texts}
    over_numbers = any(map(_are_numbers, named.values()))
    # A first cell that comes again in its column is a class and no name. The headers of files that
    # were joined come again too, but as whole rows, so those rows are left out.
    others = [row for row in below if key("".join(row)) != key("".join(first))]
    recurs = any(first[at] in _column(others, at) for at in names if at not in texts)
    if (recurs and first[0]) or not _are_names(first):
        return None if over_numbers else False
    over_classes = any(0 < 10 * len(set(column)) <= len(column) for column in named.values())
    single_words = " " not in lines[0].strip() and lines[0].isascii()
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
    return bool(column) and all(map(is_number, column))


def _are_names(row: Sequence[str]) -> bool:
    return all(map(_NAME.fullmatch, filter(None, row)))


def _is_prose(line: str, separator: str) -> bool:
    return is_padded(line, separator) and not _are_names(_cells(line, separator))
