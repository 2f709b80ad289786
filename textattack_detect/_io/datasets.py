"""Texts and labels from users' data files, lists and Hugging Face data sets."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, brief, first_line
from textattack_detect._io import tables
from textattack_detect._io.binary_tables import binary_table
from textattack_detect._io.columns import ENDINGS, KNOWN, TEXT_NAMES, label_position, text_positions
from textattack_detect._io.file_kinds import Lookahead, is_pipe
from textattack_detect._io.headers import Expected, key
from textattack_detect._io.lines import (
    JSON_SUFFIXES,
    SAMPLE_LINES,
    FilePath,
    from_the_top,
    name_of,
    peek,
    read_lines,
    sample_of,
    suffix_of,
)
from textattack_detect._text import Text, as_text, fields, from_fields

_Cells = tuple[int, Text, Sequence[Any]]
"""A row's line number, its text and its cells."""

_SAMPLE_ROWS = 50
_HELD_OUT = re.compile("valid|dev|test", re.IGNORECASE)


@dataclass(frozen=True)
class Examples:
    texts: list[Text]
    labels: list[str] | None
    """The labels as the file spells them, stripped, or None if there is no label column."""
    columns: tuple[str, ...]
    """The names of the text columns."""
    rows: list[int] = field(default_factory=list)
    """Each text's row, from 0, counting every row that `stream_rows` yields."""


class TextRow(NamedTuple):
    line: int
    text: Text
    cells: Mapping[str, Any]
    """The cells by their columns' names, as the file has them."""
    columns: Sequence[str]
    """The table's columns. A JSON object may have fewer keys, or more."""
    text_columns: frozenset[str]


def is_data_file(path: FilePath) -> bool:
    """Whether it is data, and not the `x.py` or `x.py^name` of TextAttack's --dataset-from-file."""
    script, caret, _ = os.fspath(path).rpartition("^")
    return not (os.fspath(path).endswith(".py") or (caret and script.endswith(".py")))


def read_examples(
    path: FilePath,
    *,
    text_columns: Sequence[str] | None = None,
    label_column: str | None = None,
    need_labels: bool = False,
) -> Examples:
    """Read Parquet, .xlsx, or CSV, TSV, JSONL or one text a line, gzipped or not."""
    table = _open_table(path, text_columns, label_column, need_labels=need_labels)
    return _examples(table, text_columns, label_column, need_labels=need_labels)


def _examples(
    table: tables.FileTable,
    text_columns: Sequence[str] | None,
    label_column: str | None,
    *,
    need_labels: bool,
) -> Examples:
    positions, rows = _choose_texts(table, text_columns, _SAMPLE_ROWS)
    label = label_position(table, positions, label_column, need_labels)
    texts, labels, numbers = [], [], []
    for number, text, cells in _filled(table.name, rows):
        numbers.append(number)
        texts.append(text)
        if label is not None:
            labels.append(tables.cell_text(cells[label]).strip())
    if not texts:
        raise DetectError(f"{table.name} holds no texts.")
    columns = tuple(table.columns[p] if table.has_header else f"text{p + 1}" for p in positions)
    if len(fields(texts[0])) > len(columns):
        columns = ("text1", "text2")
    return Examples(texts, None if label is None else labels, columns, numbers)


def stream_rows(
    path: FilePath, *, text_columns: Sequence[str] | None = None, at_once: bool = False
) -> Iterator[TextRow]:
    """Yield every row, with an empty text if it has none. `-` is standard input.

    With `at_once`, a pipe's first text does not wait for later ones.
    """
    at_once = at_once and is_pipe(path)
    table = _open_table(path, text_columns, limit_size=False, at_once=at_once)
    places, rows = _choose_texts(table, text_columns, 1 if at_once else _SAMPLE_ROWS)
    names = _distinct_names(table.columns)
    holding = frozenset(names[place] for place in places)
    for line, text, cells in rows:
        own = (
            cells.item
            if isinstance(cells, tables.JsonCells)
            else dict(zip(names, cells, strict=True))
        )
        yield TextRow(line, text, own, names, holding)


def every_string(path: FilePath) -> Iterator[str]:
    """Yield the strings of all columns, and their names, since a first row may be no header."""
    table = _open_table(path, None)
    for cell in itertools.chain(table.columns, (cell for _, row in table.rows for cell in row)):
        yield from (
            own for own in (cell if isinstance(cell, list) else [cell]) if isinstance(own, str)
        )


def texts_of(source: Any, *, text_columns: Sequence[str] | None = None) -> list[Text]:
    """Return the texts of a file, a TextAttack or Hugging Face set, a DataFrame or an iterable."""
    if isinstance(source, str | os.PathLike):
        return read_examples(source, text_columns=text_columns).texts
    if isinstance(source, Mapping):
        raise DetectError(
            f"expected texts, not a mapping. Pass one of its entries: {brief(list(source))}."
        )
    items = _items_of(source)
    if all(isinstance(item, tuple) and item and isinstance(item[0], Mapping) for item in items):
        # A TextAttack Dataset gives (columns, label), and has already chosen the text columns.
        items = [item[0] if text_columns else tuple(item[0].values()) for item in items]
    if items and all(isinstance(item, Mapping) for item in items):
        _, rows = _choose_texts(table := _table_of(items), text_columns, _SAMPLE_ROWS)
        return [text for _, text, _ in _filled(table.name, rows)]
    texts = [as_text(item) for item in items]
    if len({len(fields(text)) for text in texts}) > 1:
        raise DetectError("single texts and pairs are mixed; a model takes one kind.")
    return texts


def labelled_of(source: Any) -> Examples:
    """Return the rows of a file, a data set, a DataFrame, (texts, labels) or labelled pairs."""
    if isinstance(source, Examples):
        return source
    if isinstance(source, str | os.PathLike):
        return read_examples(source, need_labels=True)
    items = _items_of(source)
    if items and all(isinstance(item, Mapping) for item in items):
        return _examples(_table_of(items), None, None, need_labels=True)
    if isinstance(source, tuple) and len(items) == 2:
        texts, labels = texts_of(items[0]), _items_of(items[1])
    elif items and all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
        # A TextAttack Dataset gives each text as a mapping of its columns.
        given = (tuple(own.values()) if isinstance(own, Mapping) else own for own, _ in items)
        texts, labels = texts_of(list(given)), [label for _, label in items]
    else:
        raise DetectError(
            "expected labelled texts: a file, a table, (texts, labels) or pairs of a text and its "
            f"label, not {brief(source)}."
        )
    if len(texts) != len(labels) or not texts:
        raise DetectError(f"there are {len(texts):,} texts and {len(labels):,} labels.")
    columns = ("text",) if isinstance(texts[0], str) else ("text1", "text2")
    return Examples(texts, [tables.cell_text(label).strip() for label in labels], columns)


def _items_of(source: Any) -> list[Any]:
    if hasattr(source, "columns") and hasattr(source, "isna"):
        source = source.astype(object).mask(source.isna(), "").to_dict("records")
    elif hasattr(source, "tolist"):
        source = source.tolist()
    # A TextAttack Dataset is a sequence with no __iter__.
    if isinstance(source, bytes) or not any(hasattr(source, a) for a in ("__iter__", "__len__")):
        raise DetectError(f"expected a file, a data set or texts, not {brief(source)}.")
    return list(source)


def _table_of(items: Sequence[Mapping[Any, Any]]) -> tables.FileTable:
    cells = ((n, [item.get(column) for column in items[0]]) for n, item in enumerate(items, 1))
    return tables.FileTable("the data set", [str(column) for column in items[0]], cells)


def text_at(dataset: Any, row: int) -> Text:
    return as_text(tuple(dataset[row][0].values()))


def split_of(dataset: Any) -> str:
    """Return the name of a Hugging Face data set's split, wrapped by TextAttack or not, or ""."""
    inner = getattr(dataset, "_dataset", dataset)
    return str(inner.split or "") if hasattr(inner, "features") else ""


def is_held_out(split: str) -> bool:
    return bool(_HELD_OUT.search(split)) and "train" not in split.lower()


def hub_name_of(dataset: Any) -> str | None:
    return getattr(dataset, "_name", None)


def sampled_split(dataset: Any, split: str, size: int, flag: str) -> list[Text]:
    """Return up to `size` texts of another split of a hub data set, the same ones each time."""
    try:
        columns = (dataset.input_columns, dataset.output_column)
        rows = type(dataset)(dataset._name, dataset._subset, split, columns)
    except Exception as error:  # The datasets library has no common base for its errors.
        raise DetectError(
            f"cannot load the {split} split of {dataset._name!r} ({first_line(error)}). "
            f"Give clean text with {flag}."
        ) from error
    chosen = np.random.default_rng(0).permutation(len(rows))[:size].tolist()
    return [text_at(rows, row) for row in chosen]


def held_out_splits(dataset: Any, size: int, flag: str) -> Iterator[tuple[list[Text], str]]:
    """Yield a sample of each validation split and then each test split, with its description."""
    if hub_name_of(dataset) is None:
        return
    splits = filter(is_held_out, dataset._dataset.info.splits or ())
    for split in sorted(splits, key=lambda name: "test" in name.lower()):
        yield sampled_split(dataset, split, size, flag), f"the {split} split of {dataset._name}"


def _open_table(
    path: FilePath,
    text_columns: Sequence[str] | None,
    label_column: str | None = None,
    *,
    need_labels: bool = False,
    limit_size: bool = True,
    at_once: bool = False,
) -> tables.FileTable:
    name, suffix = name_of(path), suffix_of(path)
    expected = _expected(_column_list(text_columns), label_column)
    if table := binary_table(path, expected, limit_size=limit_size):
        return table
    first, lines = peek(read_lines(path, limit_size=limit_size))
    if not first and limit_size:
        raise DetectError(f"{name} is empty.")
    ahead = Lookahead(path, lines, limit_size=limit_size, at_once=at_once)
    ahead.refuse_wide()
    if suffix in JSON_SUFFIXES or ahead.is_json():
        return tables.json_table(ahead.taken(), name, 1 if at_once else SAMPLE_LINES)
    if first and (suffix in (".csv", ".tsv", ".tab") or ahead.is_table(expected, need_labels)):
        table = tables.delimited_table(ahead.taken(), name, expected)
        if table.columns == ["1"] and not ahead.is_pipe:
            ahead.refuse_labelled()
        return table
    ahead.refuse_labelled()
    rows = ((number, [text.rstrip("\r\n")]) for number, text in from_the_top(ahead.taken()))
    return tables.FileTable(name, ["text"], rows)


def _expected(text_columns: Sequence[str], label_column: str | None) -> Expected:
    given = [column.strip() for column in (*text_columns, label_column) if column]
    named = frozenset(key(column) for column in given if re.search(r"[^\W\d_]", column))
    places = [int(column) - 1 for column in text_columns if column.strip().isdecimal()]
    by_number = any(map(str.isdecimal, given))
    return Expected(KNOWN | named, TEXT_NAMES | named, ENDINGS, named, by_number, places)


def _column_list(text_columns: Sequence[str] | None) -> Sequence[str]:
    return text_columns.split(",") if isinstance(text_columns, str) else text_columns or ()


def _choose_texts(
    table: tables.FileTable, text_columns: Sequence[str] | None, sample_size: int
) -> tuple[list[int], Iterator[_Cells]]:
    sample, rows = sample_of(table.rows, sample_size)
    if not sample and table.columns == ["text"]:
        return [0], iter(())
    sample = [row for row in sample if tables.is_filled(row[1])]
    positions = text_positions(table, sample, _column_list(text_columns))
    # A JSON cell may hold a whole pair.
    in_one_cell = any(isinstance(c := cells[positions[0]], list) and c[1:] for _, cells in sample)
    return positions, _texts(table, rows, positions, 2 if in_one_cell else len(positions))


def _repeats_header(cells: Sequence[Any], columns: Sequence[str], texts: Sequence[int]) -> bool:
    """Whether a row repeats the header, as in files that were joined.

    A text may say anything, so this needs a named column that holds no text.
    """
    return any(name for at, name in enumerate(columns) if at not in texts) and all(
        isinstance(cell, str) and cell.strip('\ufeff" ') == column
        for cell, column in zip(cells, columns, strict=True)
    )


def _texts(
    table: tables.FileTable, rows: Iterator[tables.Row], positions: Sequence[int], likely_width: int
) -> Iterator[_Cells]:
    width = 0
    for number, cells in rows:
        if _repeats_header(cells, table.columns, positions):
            cells = [""] * len(cells)
        try:
            text = _row_text([cells[position] for position in positions])
        except DetectError as error:
            raise DetectError(f"{table.name}, line {number}: {error}") from None
        if not tables.is_filled(fields(text)):
            text = from_fields([""] * (width or likely_width))
        elif len(fields(text)) != (width := width or len(fields(text))):
            raise DetectError(f"{table.name}, line {number}: single texts and pairs are mixed.")
        yield number, text, cells


def _filled(name: str, rows: Iterator[_Cells]) -> Iterator[_Cells]:
    """Yield the rows that have a text, each numbered from 0 in place of its line number."""
    empty = first_empty = 0
    for number, (line, text, cells) in enumerate(rows):
        if any(fields(text)):
            yield number, text, cells
        elif tables.is_filled(cells):
            empty, first_empty = empty + 1, first_empty or line
    if empty:
        notice(f"{name}: left out {empty:,} row(s) with no text, the first at line {first_empty}.")


def _row_text(parts: Sequence[Any]) -> Text:
    if len(parts) == 1 and isinstance(parts[0], list | tuple):
        return as_text(parts[0])
    for part in parts:
        if isinstance(part, list | tuple | dict):
            raise DetectError(f"a text must be a string, not {brief(part)}.")
    return as_text(from_fields([tables.cell_text(part) for part in parts]))


def _distinct_names(columns: Sequence[str]) -> list[str]:
    """Number each name that comes again, as pandas does."""
    names: dict[str, None] = {}
    for column in columns:
        forms = itertools.chain([column], (f"{column}.{number}" for number in itertools.count(1)))
        names[next(form for form in forms if form not in names)] = None
    return list(names)
