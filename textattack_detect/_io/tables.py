"""Lines as rows under column names: CSV, TSV and JSON."""

import csv
import itertools
import json
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io import headers
from textattack_detect._io.lines import SAMPLE_LINES, Line, from_the_top, sample_of

Row = tuple[int, Sequence[Any]]
"""The number of a row's first line, and one cell for each column."""
_Cells = tuple[int, list[str] | None]

# A blank line, or the `sep=;` hint that Excel reads.
_PREAMBLE = re.compile(r' *[\r\n]*|"?sep=.[\s,;"]*', re.IGNORECASE)
_NEEDS_QUOTES = re.compile(r'[\t\r\n"]')


@dataclass(frozen=True)
class FileTable:
    """A table as it is read from a file. Its rows can be gone through once."""

    name: str
    columns: list[str]
    rows: Iterator[Row]
    has_header: bool = True
    """Without one, the columns are named "1", "2" and so on."""
    first_keys: int | None = None
    """How many of the columns the first JSON object has. Those that later ones add come after."""


class JsonCells(list[Any]):
    """A row that keeps its JSON object, which may have keys that are no columns."""

    def __init__(self, item: dict[str, Any], columns: Sequence[str]) -> None:
        super().__init__(map(item.get, columns))
        self.item = item


def cell_text(cell: object) -> str:
    return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else str(cell)


def is_filled(cells: Sequence[object]) -> bool:
    return any(cell_text(cell).strip() for cell in cells)


def delimited_table(
    lines: Iterator[Line], name: str, expected: headers.Expected, broken: list[int] | None = None
) -> FileTable:
    """Read CSV or TSV.

    A malformed row is an error, unless there is a list `broken` to take its line number.
    """
    lines = itertools.dropwhile(lambda line: _PREAMBLE.fullmatch(line[1]), lines)
    sample, lines = sample_of(lines, 1)
    layout = headers.plain_header(sample[0], expected) if sample else None
    if layout is None:
        sample, lines = sample_of(lines, SAMPLE_LINES)
        sample = [line for line in sample if line[1].replace('""', "").strip(" \t\r\n,;|")]
        if not sample:
            raise DetectError(f"{name} is empty, or starts with {SAMPLE_LINES} empty rows.")
        layout = headers.find_layout(sample, name, expected)
    header, separator, width = layout
    if header > sample[0][0]:
        notice(f"{name}: the table starts at line {header}; ignoring what is above it.")

    top = dict(sample).get(header, sample[0][1])
    padded = bool(header) and headers.is_padded(top, separator)
    # Spreadsheets and Python's csv module end a row with a carriage return, and R quotes its
    # header. Any other TSV file may be like GLUE's, in which a quote is a part of the text.
    is_quoted = top.startswith('"') and bool(header or top.rstrip().endswith('"'))
    may_be_bare = separator == "\t" and not (is_quoted or top.endswith(("\r\n", "\r")))
    lines = (line for line in from_the_top(lines) if line[0] >= header)
    columns = [str(number + 1) for number in range(width)]
    if header:
        columns, lines = _header_names(lines, separator)
    rows = _quoted(lines, name, separator, len(columns), padded, may_be_bare)
    return FileTable(name, columns, _fitted(rows, name, columns, broken), bool(header))


def json_table(lines: Iterator[Line], name: str, sample_size: int = SAMPLE_LINES) -> FileTable:
    """Read JSON lines. The first `sample_size` objects give the columns."""
    sample, objects = sample_of(_json_objects(lines, name), sample_size)
    columns = list(dict.fromkeys(column for _, item in sample for column in item)) or ["text"]
    rows = ((number, JsonCells(item, columns)) for number, item in objects)
    return FileTable(name, columns, rows, first_keys=next((len(i) for _, i in sample if i), None))


def parse_json(text: str) -> Any:
    """Return the text's value, or None if it is not JSON."""
    try:
        return json.loads(text.lstrip("\ufeff"), strict=False)
    except (ValueError, RecursionError):
        return None


def _json_objects(lines: Iterator[Line], name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    filled = (line for line in lines if line[1].strip())
    for index, (number, text) in enumerate(filled):
        value = parse_json(text)
        if index == 0 and text.lstrip().startswith("[") and not _is_pair(value):
            # The file is one array, as json.dump writes. Its items are numbered in place of lines.
            items = parse_json(text + "".join(rest for _, rest in filled))
            if not isinstance(items, list):
                raise DetectError(f"{name} is neither a JSON array nor one JSON object a line.")
            yield from ((n, _as_object(item, name, n)) for n, item in enumerate(items, 1))
        else:
            yield number, _as_object(value, name, number)


def _is_pair(value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(isinstance(v, str) for v in value)


def _as_object(value: object, name: str, number: int) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, str) or _is_pair(value):
        return {"text": value}
    raise DetectError(
        f'{name}, line {number}: not a whole JSON object, such as {{"text": "a fine film"}}.'
    )


def _header_names(lines: Iterator[Line], separator: str) -> tuple[list[str], Iterator[Line]]:
    """Return the header's names and the lines after it. A quoted name may hold line breaks."""
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        for line in itertools.islice(lines, headers.HEADER_LINES):
            taken.append(line)
            yield line[1]

    try:
        names = next(csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error:
        names, lines = taken[0][1].split(separator), itertools.chain(taken[1:], lines)
    return [name.strip().strip('"') for name in names], lines


def _quoted(
    lines: Iterator[Line], name: str, separator: str, width: int, padded: bool, may_be_bare: bool
) -> Iterator[_Cells]:
    """Yield each row's cells, or None for a row whose quotes are wrong.

    A row with a stray quote never changes how the rows after it are read. `padded` says that a
    space follows each separator, and `may_be_bare` that quotes may be a part of the texts.
    """
    taken: list[Line] = []
    returned: deque[Line] = deque()
    has_warned = False

    def feed() -> Iterator[str]:
        quotes = 0
        while line := returned.popleft() if returned else next(lines, None):
            taken.append(line)
            yield line[1]
            # A row has at most two lone quotes for each cell. Without this stop, every stray quote
            # could make the reader go through the rest of the file again.
            if (quotes := quotes + line[1].replace('""', "").count('"')) > 2 * width:
                return

    while True:
        taken.clear()
        reader = csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=padded)
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = []
        number, text = taken[0]
        if (taken[1:] and len(cells) < width) or (may_be_bare and len(cells) != width):
            cells = []  # Two stray quotes are in different columns.
        elif taken[1:] and _are_rows(taken, cells, separator):
            if may_be_bare:
                yield from ((n, _bare(line, separator)) for n, line in taken)
                continue
            if not has_warned:
                has_warned = True
                notice(
                    f"{name}: lines {number} to {taken[-1][0]} look like rows, but are in quotes "
                    "and so are one. If the quotes are stray, mend them."
                )
        if not cells:
            returned.extendleft(reversed(taken[1:]))
            is_bare = separator in ("\t", headers.ONE_COLUMN) or not text.strip()
            yield number, _bare(text, separator) if is_bare else None
        elif may_be_bare and '"' in text and not any(map(_NEEDS_QUOTES.search, cells)):
            yield number, [cell if cell != '""' else "" for cell in _bare(text, separator)]
        else:
            yield number, [cell.strip(" ") for cell in cells] if padded else cells


def _bare(line: str, separator: str) -> list[str]:
    return line.rstrip("\r\n").split(separator)


def _are_rows(taken: list[Line], cells: list[str], separator: str) -> bool:
    """Whether the lines of one quoted text also look like rows of their own.

    Each must have the row's width, and they must agree on which of the other cells are numbers.
    """
    rows = [_bare(line, separator) for _, line in taken if line.strip()]
    if len(cells) == 1 or any(len(row) != len(cells) for row in rows):
        return False
    flanks = [at for at, cell in enumerate(cells) if "\n" not in cell and "\r" not in cell]
    return all(len({headers.is_number(row[at]) for row in rows}) < 2 for at in flanks)


def _fitted(
    rows: Iterator[_Cells], name: str, columns: list[str], broken: list[int] | None
) -> Iterator[Row]:
    """Give each row the header's width, and pass over blank lines unless it has one column."""
    width = len(columns)
    named = max((number for number, column in enumerate(columns, 1) if column), default=0)
    short = first_short = 0
    for number, cells in rows:
        if cells is None or is_filled(cells[width:]):
            cause = f"{len(cells)} cells in {width} columns" if cells else "a quote is unmatched"
            if broken is None:
                raise DetectError(
                    f"{name}, line {number}: {cause}. Put the text in double quotes and write "
                    'each quote inside it twice (""), or save the file as JSONL.'
                )
            broken.append(number)
        elif width == 1 or len(cells) > 1 or is_filled(cells):
            if len(cells) < named and is_filled(cells):
                short, first_short = short + 1, first_short or number
            yield number, cells if len(cells) == width else [*cells, *[""] * width][:width]
    if short:
        notice(
            f"{name}: {short:,} row(s) have fewer than {named} cells, the first at line "
            f"{first_short}; the missing cells count as empty."
        )
