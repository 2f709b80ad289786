"""Lines as rows under column names: CSV, TSV and JSON."""

import csv
import itertools
import json
import math
import operator
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.headers import ONE_COLUMN, find_layout
from textattack_detect._io.lines import Line

Row = tuple[int, Sequence[Any]]
"""The number of a row's first line, and one cell for each column."""
_Reject = Callable[[int, str], None]

_SAMPLE_LINES = 200
# A quote inside a field that does not start with one: no CSV writer leaves that.
_BARE_QUOTE = re.compile(r'(?:^|\t)[^"\t]+"[^"\t\n]')


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: Iterator[Row]
    has_header: bool = True
    """If not, the columns are named "1", "2" and so on."""


def cell_text(cell: object) -> str:
    return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else str(cell)


def delimited_table(
    lines: Iterator[Line], name: str, known: Collection[str], broken: list[int] | None = None
) -> Table:
    """Read CSV or TSV whose header may hold the `known` column keys.

    A malformed row is an error, unless there is a list `broken` to take its line number.
    """

    def reject(number: int, problem: str) -> None:
        if broken is None:
            raise DetectError(f"{name}, line {number}: {problem}")
        broken.append(number)

    lines = itertools.dropwhile(lambda line: _is_preamble(line[1]), lines)
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    if not sample:
        raise DetectError(f"{name} is empty.")
    texts = [text for _, text in sample]
    start, separator, first, has_header = find_layout(texts, known)
    if start:
        notice(f"{name}: the table starts at line {sample[start][0]}; ignoring what is above it.")

    body = itertools.chain(sample[start + has_header :], lines)
    if separator == "\t" and any(map(_BARE_QUOTE.search, texts[start:])):
        rows: Iterator[Row] = ((number, text.rstrip("\n").split("\t")) for number, text in body)
    else:
        padded = has_header and f"{separator} " in texts[start]
        rows = _quoted_rows(body, separator, len(first), padded, reject)
    columns = [cell.strip() if has_header else str(n) for n, cell in enumerate(first, 1)]
    return Table(name, columns, _fitted(rows, name, columns, reject), has_header)


def json_table(lines: Iterator[Line], name: str, sample_size: int = _SAMPLE_LINES) -> Table:
    """Read JSON lines. The first `sample_size` objects give the columns."""
    objects = _json_objects(lines, name)
    sample = list(itertools.islice(objects, sample_size))
    columns = list(dict.fromkeys(column for _, item in sample for column in item))
    rows = ((n, [item.get(c) for c in columns]) for n, item in itertools.chain(sample, objects))
    return Table(name, columns, rows)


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


def _is_preamble(line: str) -> bool:
    """An empty row, or the `sep=;` hint that Excel reads."""
    return re.fullmatch(r'[\s,;|"]*|"?sep=.[\s,;"]*', line, re.IGNORECASE) is not None


class _Rewindable:
    """Lines for `csv.reader` that remember the row being read, so that it can be read again."""

    def __init__(self, lines: Iterator[Line]) -> None:
        self._lines = lines
        self._returned: deque[Line] = deque()
        self.taken: list[Line] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        self.taken.append(self._returned.popleft() if self._returned else next(self._lines))
        return self.taken[-1][1]

    def keep_first_only(self) -> None:
        self._returned.extendleft(reversed(self.taken[1:]))


def _quoted_rows(
    lines: Iterator[Line], separator: str, width: int, padded: bool, reject: _Reject
) -> Iterator[Row]:
    feed = _Rewindable(lines)
    reader = csv.reader(feed, delimiter=separator, strict=True, skipinitialspace=padded)
    while True:
        feed.taken.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        number, text = feed.taken[0]
        # GLUE's TSV files quote nothing, so two stray quotes can seem to enclose whole rows.
        if cells is None or (
            separator == "\t"
            and len(feed.taken) > 1
            and all(line.count("\t") >= width - 1 for _, line in feed.taken if line.strip())
        ):
            feed.keep_first_only()
            if separator not in ("\t", ONE_COLUMN):
                reject(
                    number,
                    "a quote is misplaced or not closed. Put the text in double quotes, and write "
                    'each quote inside it twice ("").',
                )
                continue
            cells = text.rstrip("\n").split(separator)
        yield number, [cell.strip() for cell in cells] if padded else cells


def _fitted(rows: Iterator[Row], name: str, columns: list[str], reject: _Reject) -> Iterator[Row]:
    """Give each row the header's width, and pass over the empty ones."""
    width = len(columns)
    named = len(list(itertools.dropwhile(operator.not_, reversed(columns))))
    short = first_short = 0
    for number, cells in rows:
        if any(map(str.strip, cells[width:])):
            reject(
                number,
                f"{len(cells)} cells in a table of {width} columns. Put a text that holds the "
                "separator in double quotes.",
            )
        elif any(map(str.strip, cells)):
            if len(cells) < named:
                short, first_short = short + 1, first_short or number
            yield number, cells if len(cells) == width else [*cells, *[""] * width][:width]
    if short:
        notice(
            f"{name}: {short:,} row(s) have fewer than {named} cells, the first at line "
            f"{first_short}; the missing cells count as empty."
        )
