"""Lines as rows under column names: CSV, TSV and JSON."""

import csv
import itertools
import json
import math
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.headers import ONE_COLUMN, find_layout
from textattack_detect._io.lines import SAMPLE_LINES, Line, from_the_top, sample_of

Row = tuple[int, Sequence[Any]]
"""The number of a row's first line, and one cell for each column."""
_Cells = tuple[int, list[str] | None]

# A blank line, or the `sep=;` hint that Excel reads.
_PREAMBLE = re.compile(r' *[\r\n]*|"?sep=.[\s,;"]*', re.IGNORECASE)
# A quote inside a field that does not start with one: no CSV writer leaves that.
_BARE_QUOTE = re.compile(r'(?:^|\t)[^"\t]+"[^"\t\r\n]')


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: Iterator[Row]
    has_header: bool = True
    """If not, the columns are named "1", "2" and so on."""


class JsonCells(list[Any]):
    """A row that knows its object, which may have keys that the first ones lack."""

    def __init__(self, item: dict[str, Any], columns: Sequence[str]) -> None:
        super().__init__(map(item.get, columns))
        self.item = item


def cell_text(cell: object) -> str:
    return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else str(cell)


def is_filled(cells: Sequence[object]) -> bool:
    return any(cell_text(cell).strip() for cell in cells)


def delimited_table(
    lines: Iterator[Line],
    name: str,
    known: Collection[str],
    *,
    by_number: bool = False,
    broken: list[int] | None = None,
    sample_size: int = SAMPLE_LINES,
) -> Table:
    """Read CSV or TSV whose header may hold the `known` column keys.

    A first row that may or may not be a header is refused, unless columns go `by_number`.
    A malformed row is an error, unless there is a list `broken` to take its line number.
    """
    lines = itertools.dropwhile(lambda line: _PREAMBLE.fullmatch(line[1]), lines)
    sample, lines = sample_of(lines, sample_size)
    sample = [line for line in sample if line[1].strip(' \t\r\n,;|"')]
    if not sample:
        raise DetectError(f"{name} is empty, or starts with {SAMPLE_LINES} empty rows.")
    header, separator, columns = find_layout(sample, name, known, by_number)
    if header > sample[0][0]:
        notice(f"{name}: the table starts at line {header}; ignoring what is above it.")

    body = (line for line in from_the_top(lines) if line[0] > header)
    texts = [text for number, text in sample if number >= header]
    if separator == "\t" and any(map(_BARE_QUOTE.search, texts)):
        rows: Iterator[_Cells] = ((n, text.rstrip("\r\n").split("\t")) for n, text in body)
    else:
        rows = _quoted(body, separator, len(columns), header > 0 and f"{separator} " in texts[0])
    return Table(name, columns, _fitted(rows, name, columns, broken), bool(header))


def json_table(lines: Iterator[Line], name: str, sample_size: int = SAMPLE_LINES) -> Table:
    """Read JSON lines. The first `sample_size` objects give the columns."""
    sample, objects = sample_of(_json_objects(lines, name), sample_size)
    columns = list(dict.fromkeys(column for _, item in sample for column in item)) or ["text"]
    return Table(name, columns, ((n, JsonCells(item, columns)) for n, item in objects))


def parse_json(text: str) -> Any:
    """The text's value, or None if it is not JSON."""
    try:
        return json.loads(text.lstrip("\ufeff"), strict=False)
    except (ValueError, RecursionError):
        return None


def _json_objects(lines: Iterator[Line], name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    filled = (line for line in lines if line[1].strip())
    for index, (number, text) in enumerate(filled):
        value = parse_json(text)
        if index == 0 and text.lstrip().startswith("[") and not _is_pair(value):
            # What json.dump writes: one array. Its items are numbered in place of lines.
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


def _quoted(lines: Iterator[Line], separator: str, width: int, padded: bool) -> Iterator[_Cells]:
    """Each row's cells, or None where its quotes are wrong."""
    taken: list[Line] = []
    returned: deque[Line] = deque()
    has_line_breaks = False

    def feed() -> Iterator[str]:
        while line := returned.popleft() if returned else next(lines, None):
            taken.append(line)
            yield line[1]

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
        ends_in_inches = cells and taken[1:] and re.search(r'(?<!\S)\d{1,3}"\s*$', taken[-1][1])
        if ends_in_inches and width == 1 and not has_line_breaks:
            yield number, None
        elif cells and not (taken[1:] and _are_rows(taken, cells, separator, width, padded)):
            has_line_breaks |= len(taken) > 1
            yield number, [cell.strip(" ") for cell in cells] if padded else cells
        else:
            returned.extendleft(reversed(taken[1:]))
            # GLUE's TSV files quote nothing.
            is_bare = separator in ("\t", ONE_COLUMN) or not text.strip()
            yield number, text.rstrip("\r\n").split(separator) if is_bare else None


def _are_rows(taken: list[Line], cells: list[str], sep: str, width: int, padded: bool) -> bool:
    """Whether two stray quotes enclose whole rows: each line has the cells that flank the text."""
    lines = [line.strip("\r\n") for _, line in taken if line.strip()]
    if sep == "\t" or len(cells) < width:
        return len(cells) < width or all(line.count("\t") >= width - 1 for line in lines)
    cells = [cell for cell in cells if cell]
    at = next(index for index, cell in enumerate(cells) if "\n" in cell or "\r" in cell)
    cut = f"[{sep}]+ *" if padded else rf"[{sep}]+(?! |\d{{3}}\b)"  # Not as in "1,000, or so".
    rows = [re.split(cut, line.strip(sep)) for line in lines]
    flanks = [sep.join(row[:at] + row[len(row) - len(cells) + at + 1 :]) for row in rows]
    # Any word may pass for a label only on many lines, or where an inch mark closes the quote.
    loose = r"\d+|[^\W\d]+" if lines[3:] or re.search(r'\b\d+"', lines[-1]) else r"\d"
    shapes = [re.sub(loose, lambda run: str(run[0].isdigit()), flank) for flank in flanks]
    return 1 < len(cells) <= min(map(len, rows)) and shapes.count(shapes[0 if at else -1]) > 1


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
