"""Lines as rows under column names: CSV, TSV and JSON."""

import csv
import itertools
import json
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.lines import MAX_LINE_CHARACTERS, Line

Row = tuple[int, Sequence[Any]]
"""The number of a row's first line, and one cell for each column."""

_SEPARATORS = ("\t", ",", ";", "|")
_ONE_COLUMN = "\x1f"
_HEADER_LINES = 30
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


def key(column: str) -> str:
    """Equal for column names that differ only in case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", column.casefold())


def known_names(line: str, known: Collection[str]) -> tuple[int, str]:
    """The most `known` column keys that the line holds under any separator, and that separator."""
    counts = {s: len({key(cell) for cell in _split(line, s)} & {*known}) for s in _SEPARATORS}
    separator = max(counts, key=counts.__getitem__)
    return counts[separator], separator


def delimited_table(lines: Iterator[Line], name: str, known: Collection[str]) -> Table:
    """Read CSV or TSV. The header is found by the `known` column keys, or else by shape."""
    # The module's own limit, 131,072 characters, is below the length of a long document.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = itertools.dropwhile(lambda line: _is_preamble(line[1]), lines)
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    if not sample:
        raise DetectError(f"{name} is empty.")
    texts = [text for _, text in sample]
    named = _header_by_names(texts, known)
    start, separator = named or _first_row_by_shape(texts)
    first = _split(texts[start], separator)
    if len(first) == 1:
        separator = _ONE_COLUMN
    has_header = named is not None or _looks_like_header(first)
    if start:
        notice(f"{name}: the table starts at line {sample[start][0]}; ignoring what is above it.")

    body = itertools.chain(sample[start + has_header :], lines)
    if separator == "\t" and any(map(_BARE_QUOTE.search, texts[start:])):
        rows: Iterator[Row] = ((number, text.rstrip("\n").split("\t")) for number, text in body)
    else:
        padded = has_header and f"{separator} " in texts[start]
        rows = _quoted_rows(body, name, separator, len(first), padded)
    columns = [cell.strip() if has_header else str(n) for n, cell in enumerate(first, 1)]
    return Table(name, columns, _fitted(rows, name, columns), has_header)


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
        return json.loads(text, strict=False)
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


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True), [])


def _filled(line: str, separator: str) -> int:
    return sum(bool(cell.strip()) for cell in _split(line, separator))


def _header_by_names(lines: Sequence[str], known: Collection[str]) -> tuple[int, str] | None:
    found = [known_names(line, known) for line in lines[:_HEADER_LINES]]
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
    best, best_share = (_ONE_COLUMN, 1), 0.6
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
    lines: Iterator[Line], name: str, separator: str, width: int, padded: bool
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
            if separator not in ("\t", _ONE_COLUMN):
                raise DetectError(
                    f"{name}, line {feed.taken[0][0]}: a quote is not closed, or the file is cut "
                    'short. Inside a quoted text, write a quote twice ("").'
                ) from None
            cells = None
        number, text = feed.taken[0]
        # GLUE's TSV files quote nothing, so two stray quotes can seem to enclose whole rows.
        if cells is None or (
            separator == "\t"
            and len(feed.taken) > 1
            and all(line.count("\t") >= width - 1 for _, line in feed.taken if line.strip())
        ):
            feed.keep_first_only()
            cells = text.rstrip("\n").split(separator)
        yield number, [cell.strip() for cell in cells] if padded else cells


def _fitted(rows: Iterator[Row], name: str, columns: list[str]) -> Iterator[Row]:
    """Give each row the header's width. Empty rows and repeats of the header hold no data."""
    width = len(columns)
    named = max(index for index, column in enumerate(columns, 1) if column or index == 1)
    for number, cells in rows:
        if len(cells) != width:
            if any(cell.strip() for cell in cells[width:]):
                raise DetectError(
                    f"{name}, line {number}: {len(cells)} cells in a table of {named} columns. "
                    "Put a text that holds the separator in double quotes."
                )
            cells = [*cells, *[""] * width][:width]
        stripped = [cell.strip().lstrip("\ufeff") for cell in cells]
        if any(stripped) and (width == 1 or stripped != columns):
            yield number, cells
