"""Texts and labels from users' data files, data sets and lists."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.columns import KNOWN, label_position, text_positions
from textattack_detect._io.headers import key, known_names
from textattack_detect._io.lines import (
    STANDARD_INPUT,
    FilePath,
    name_of,
    peek,
    read_lines,
    suffix_of,
)
from textattack_detect._io.tables import (
    Row,
    Table,
    cell_text,
    delimited_table,
    json_table,
    parse_json,
)
from textattack_detect._text import Text, as_text, fields, from_fields

_SAMPLE_ROWS = 50
_NUMBER_COLUMN = re.compile(r"^-?\d+\t\S|\S\s?\t-?\d+$")
_BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".zip", ".pkl")


@dataclass(frozen=True)
class Examples:
    texts: list[Text]
    labels: list[str] | None
    """As the file spells them, stripped. None when there is no label column."""
    columns: tuple[str, ...]
    """The names of the text columns."""


def is_data_file(path: FilePath) -> bool:
    """False for what stock --dataset-from-file takes: `x.py` or `x.py^name`."""
    script, caret, _ = os.fspath(path).rpartition("^")
    return not (os.fspath(path).endswith(".py") or (caret and script.endswith(".py")))


def read_examples(
    path: FilePath,
    *,
    text_columns: Sequence[str] | None = None,
    label_column: str | None = None,
    need_labels: bool = False,
) -> Examples:
    """Read CSV, TSV, JSONL or one text a line, gzipped or not."""
    table = _open_table(path, text_columns, label_column)
    positions, rows = _choose_texts(table, text_columns, _SAMPLE_ROWS)
    label = label_position(table, positions, label_column, need_labels)
    texts, labels = [], []
    for text, cells in _texts(table.name, rows, positions):
        texts.append(text)
        if label is not None:
            labels.append(cell_text(cells[label]).strip())
    if not texts:
        raise DetectError(f"{table.name} holds no texts.")
    columns = tuple(table.columns[p] if table.has_header else f"text{p + 1}" for p in positions)
    if len(fields(texts[0])) > len(columns):
        columns = ("text1", "text2")
    return Examples(texts, None if label is None else labels, columns)


def stream_texts(path: FilePath, *, text_columns: Sequence[str] | None = None) -> Iterator[Text]:
    """The texts of `read_examples`, one at a time. The path `-` is standard input."""
    table = _open_table(path, text_columns, limit_size=False)
    if table.columns:
        # A pipe's first text must not wait for later ones.
        sample_size = 1 if path == STANDARD_INPUT else _SAMPLE_ROWS
        positions, rows = _choose_texts(table, text_columns, sample_size)
        yield from (text for text, _ in _texts(table.name, rows, positions))


def texts_of(source: Any, *, text_columns: Sequence[str] | None = None) -> list[Text]:
    """The texts of a file, a TextAttack or Hugging Face data set, a DataFrame or an iterable."""
    if isinstance(source, str | os.PathLike):
        return read_examples(source, text_columns=text_columns).texts
    if isinstance(source, Mapping):
        raise DetectError(
            f"expected texts, not a mapping. Pass one of its entries: {list(source)!r:.80}."
        )
    if hasattr(source, "columns") and hasattr(source, "isna"):
        source = source.astype(object).mask(source.isna(), "").to_dict("records")
    elif hasattr(source, "tolist"):
        source = source.tolist()
    # A TextAttack Dataset is a sequence with no __iter__.
    if isinstance(source, bytes) or not any(hasattr(source, a) for a in ("__iter__", "__len__")):
        raise DetectError(f"expected a file, a data set or texts, not {source!r:.60}.")

    items = list(source)
    if all(isinstance(item, tuple) and item and isinstance(item[0], Mapping) for item in items):
        # Its items are (columns, label), and it has already chosen the text columns.
        items = [item[0] if text_columns else tuple(item[0].values()) for item in items]
    if items and all(isinstance(item, Mapping) for item in items):
        cells = ((n, [item.get(column) for column in items[0]]) for n, item in enumerate(items, 1))
        table = Table("the data set", [str(column) for column in items[0]], cells)
        positions, rows = _choose_texts(table, text_columns, _SAMPLE_ROWS)
        return [text for text, _ in _texts(table.name, rows, positions)]
    texts = [as_text(item) for item in items]
    if len({len(fields(text)) for text in texts}) > 1:
        raise DetectError("single texts and pairs are mixed; a model takes one kind.")
    return texts


def _open_table(
    path: FilePath,
    text_columns: Sequence[str] | None,
    label_column: str | None = None,
    *,
    limit_size: bool = True,
) -> Table:
    name, suffix = name_of(path), suffix_of(path)
    if suffix in _BINARY_SUFFIXES:
        raise DetectError(f"{name}: {suffix} files are not read. Save it as CSV, TSV or JSONL.")
    first, lines = peek(read_lines(path, limit_size=limit_size))
    if not first:
        return Table(name, [], iter(()))
    given = [column for column in (*_names(text_columns), label_column) if column]
    known = KNOWN | {key(column) for column in given if re.search(r"[^\W\d_]", column)}
    if suffix in (".json", ".jsonl", ".ndjson") or isinstance(parse_json(first), dict):
        return json_table(lines, name, 1) if path == STANDARD_INPUT else json_table(lines, name)
    count, separator = known_names(first, known)
    # Spreadsheets and some corpora save tables as .txt, and a pipe has no suffix.
    has_header = count > 1 or (count == 1 and separator == "\t" and "\t" in first)
    is_labelled = suffix == ".txt" and _NUMBER_COLUMN.search(first)
    names_columns = given not in ([], ["text"])
    if suffix in (".csv", ".tsv", ".tab") or has_header or is_labelled or names_columns:
        return delimited_table(lines, name, known)
    return Table(name, ["text"], ((n, [text.rstrip("\n")]) for n, text in lines if text.strip()))


def _names(text_columns: Sequence[str] | None) -> Sequence[str]:
    return text_columns.split(",") if isinstance(text_columns, str) else text_columns or ()


def _choose_texts(
    table: Table, text_columns: Sequence[str] | None, sample_size: int
) -> tuple[list[int], Iterator[Row]]:
    if not table.columns:
        raise DetectError(f"{table.name} is empty.")
    sample = list(itertools.islice(table.rows, sample_size))
    positions = text_positions(table, sample, _names(text_columns))
    rows: Iterator[Row] = itertools.chain(sample, table.rows)
    if len(table.columns) > 1:
        # Files that were joined keep their headers, byte-order mark and all.
        rows = (row for row in rows if not _repeats(row[1], table.columns))
    return positions, rows


def _repeats(cells: Sequence[Any], columns: Sequence[str]) -> bool:
    return all(
        isinstance(cell, str) and cell.strip('\ufeff" ') == column
        for cell, column in zip(cells, columns, strict=True)
    )


def _texts(
    name: str, rows: Iterator[Row], positions: Sequence[int]
) -> Iterator[tuple[Text, Sequence[Any]]]:
    """Each row's text and cells. Rows without a text are left out, with a notice."""
    width = empty = first_empty = 0
    for number, cells in rows:
        parts = [cells[position] for position in positions]
        try:
            text = _row_text(parts)
        except DetectError as error:
            raise DetectError(f"{name}, line {number}: {error}") from None
        if not any(part.strip() for part in fields(text)):
            empty, first_empty = empty + 1, first_empty or number
            continue
        width = width or len(fields(text))
        if len(fields(text)) != width:
            raise DetectError(f"{name}, line {number}: single texts and pairs are mixed.")
        yield text, cells
    if empty:
        notice(f"{name}: left out {empty:,} row(s) with no text, the first at line {first_empty}.")


def _row_text(parts: Sequence[Any]) -> Text:
    if len(parts) == 1 and isinstance(parts[0], list | tuple):
        return as_text(parts[0])
    for part in parts:
        if isinstance(part, list | tuple | dict):
            raise DetectError(f"a text must be a string, not {part!r:.60}.")
    return as_text(from_fields([cell_text(part) for part in parts]))
