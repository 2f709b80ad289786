"""Parquet files and .xlsx workbooks as tables."""

import contextlib
import csv
import datetime
import io
import math
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, brief, first_line
from textattack_detect._io import lines
from textattack_detect._io.headers import Expected, has_named_header
from textattack_detect._io.lines import DataFile, FilePath, Line, name_of, suffix_of
from textattack_detect._io.storage import expanded
from textattack_detect._io.tables import FileTable, Row, delimited_table

MAX_WORKBOOK_BYTES = 500_000_000
MAX_CELLS = 50_000_000
_SHEET_ROWS = 1_048_576
# Parquet stores a repeated text once, so only a few rows are unpacked at a time.
_BATCH_ROWS = 128
_OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".arrow", ".feather", ".zip", ".pkl")
# A workbook escapes control characters in this way, and an underscore that would start an escape.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F)_", re.IGNORECASE)

_Sheet = list[list[str]]


def binary_table(
    path: FilePath, expected: Expected, *, limit_size: bool = True
) -> FileTable | None:
    """Open a Parquet file or a workbook. Return None if the name is that of a text file."""
    name, suffix = name_of(path), suffix_of(path)
    if suffix in _OTHER_SUFFIXES:
        raise DetectError(
            f"{name}: {suffix} files are not read. Save it as CSV, JSONL, Parquet or .xlsx."
        )
    if suffix in (".parquet", ".pq"):
        return _parquet_table(path, limit_size)
    if suffix in (".xlsx", ".xlsm"):
        return delimited_table(_as_csv(_chosen_sheet(path, expected)), name, expected)
    return None


@contextlib.contextmanager
def _reading(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (DetectError, MemoryError):
        raise
    except Exception as error:  # Neither library has a common base for its errors.
        if isinstance(error, OSError) and error.strerror:
            raise DetectError(f"cannot read {name}: {error.strerror}.") from None
        raise DetectError(f"{name} is no {kind}, or is damaged ({first_line(error)}).") from None


def _require_plausible(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(lines.RATIO_CHECKED_FROM, lines.MAX_GZIP_RATIO * packed):
        raise lines.too_packed(name, "save it as CSV")


def _parquet_table(path: FilePath, limit_size: bool) -> FileTable:
    import pyarrow.parquet  # It is slow to import, and text files do not need it.

    name = name_of(path)
    with _reading(name, "Parquet file"), expanded(path).open("rb") as source:
        file = pyarrow.parquet.ParquetFile(source)
        about, columns = file.metadata, file.schema_arrow.names
        size = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        _require_plausible(name, size, expanded(path).stat().st_size)
    if limit_size and (size > lines.MAX_FILE_BYTES or about.num_rows > lines.MAX_LINES):
        raise lines.too_large(name)

    def rows() -> Iterator[Row]:
        number = total = 0
        with _reading(name, "Parquet file"), expanded(path).open("rb") as source:
            for batch in pyarrow.parquet.ParquetFile(source).iter_batches(_BATCH_ROWS):
                if limit_size and (total := total + batch.nbytes) > lines.MAX_FILE_BYTES:
                    raise lines.too_large(name)
                for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    number += 1
                    yield number, list(map(_as_json, cells))

    return FileTable(name, columns, rows())


def _as_json(value: Any) -> Any:
    """Return the value as a JSONL file would hold it."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, dict):
        return {name: _as_json(item) for name, item in value.items()}
    # Some writers store texts as bytes. Other bytes, such as a picture's, must cause no error.
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _chosen_sheet(path: FilePath, expected: Expected) -> _Sheet:
    name, wanted = name_of(path), path.sheet if isinstance(path, DataFile) else None
    with _reading(name, ".xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about styles and extensions, which we skip.
        sheets = _sheets(path, wanted)
    if not sheets:
        raise DetectError(f"{name} is empty{f' in sheet {wanted!r}' if wanted else ''}.")
    found = list(sheets)
    if found[1:]:
        tops = {title: list(_as_csv(sheets[title][: lines.SAMPLE_LINES])) for title in found}
        found = [title for title in found if has_named_header(tops[title], expected)]
        if len(found) != 1:
            raise DetectError(
                f"{name} has several sheets: {brief(list(sheets))}. Name one with --sheet."
            )
        notice(f"{name}: reading sheet {found[0]!r}, as no other has such a header.")
    return sheets[found[0]]


def _sheets(path: FilePath, wanted: str | None) -> dict[str, _Sheet]:
    """Read the `wanted` sheet, or else all that are visible. Empty ones are left out."""
    import openpyxl  # It is slow to import, and text files do not need it.

    name, file = name_of(path), expanded(path)
    with zipfile.ZipFile(file) as archive:
        size = sum(part.file_size for part in archive.infolist())
    _require_plausible(name, size, file.stat().st_size)
    if size > MAX_WORKBOOK_BYTES:
        raise _workbook_too_large(name)

    def values(*, results: bool) -> dict[str, list[list[Any]]]:
        book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
        with contextlib.closing(book):
            chosen = [
                sheet
                for sheet in book.worksheets
                if (_is_named(sheet.title, wanted) if wanted else sheet.sheet_state == "visible")
            ]
            if wanted and not chosen:
                raise DetectError(
                    f"{name} has no sheet {wanted!r} (--sheet). It has {brief(book.sheetnames)}."
                )
            used: Counter[str] = Counter()
            return {sheet.title: _sheet_rows(sheet, name, used) for sheet in chosen}

    found = values(results=False)
    if any(_is_formula(cell) for rows in found.values() for row in rows for cell in row):
        for title, rows in values(results=True).items():
            _put_results(found[title], rows)
    texts = {
        title: [list(map(_cell_as_text, row)) for row in rows] for title, rows in found.items()
    }
    return {title: rows for title, rows in texts.items() if rows}


def _put_results(rows: list[list[Any]], results: list[list[Any]]) -> None:
    """Replace formulas by their results.

    A text that starts with "=" is often stored as a formula. It stays a text: programs give it no
    result or give every formula 0, and a spreadsheet gives it an error.
    """
    found = [
        (row, at, result)
        for row, own in zip(rows, results, strict=False)
        for at, result in enumerate(own)
        if _is_formula(row[at]) and result not in (None, "#NAME?")
    ]
    if any(result != 0 for _, _, result in found):
        for row, at, result in found:
            row[at] = result


def _is_named(title: str, wanted: str) -> bool:
    return title.strip().casefold() == wanted.strip().casefold()


def _is_formula(cell: Any) -> bool:
    """Whether a cell is a text that starts with "=", or openpyxl's object for an array formula."""
    return cell.startswith("=") if isinstance(cell, str) else hasattr(cell, "ref")


def _sheet_rows(sheet: Any, name: str, used: Counter[str]) -> list[list[Any]]:
    """Read a sheet, without the empty cells and rows that formatting may leave at its ends.

    `used` counts the cells and characters of all the workbook's sheets, for the limits.
    """
    sheet.reset_dimensions()  # Some programs state a wrong size.
    rows: list[list[Any]] = []
    last = width = 0
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        rows.append(row := list(cells))
        while row and row[-1] is None:
            row.pop()
        last, width = number if row else last, max(width, len(row))
        used["cells"] += len(cells) + 1
        # A workbook stores a repeated text once, so its size does not bound this.
        used["characters"] += sum(len(cell) for cell in row if isinstance(cell, str))
        is_large = max(used["cells"], last * width) > MAX_CELLS or number > _SHEET_ROWS
        if is_large or used["characters"] > MAX_WORKBOOK_BYTES:
            raise _workbook_too_large(name)
    return rows[:last]


def _cell_as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), cell)
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return "" if cell is None or _is_formula(cell) else str(cell)


def _as_csv(rows: Sequence[list[str]]) -> Iterator[Line]:
    """Write the rows as numbered CSV lines, so that the header is found as in a CSV export."""
    width = max(map(len, rows))
    # A table need not start in the first column.
    start = min((next(at for at, c in enumerate(row) if c) for row in rows if any(row)), default=0)
    for number, row in enumerate(rows, 1):
        out = io.StringIO()
        csv.writer(out, quoting=csv.QUOTE_ALL).writerow([*row, *[""] * width][start:width])
        yield number, out.getvalue()


def _workbook_too_large(name: str) -> DetectError:
    return DetectError(
        f"{name} is over a workbook's limit of {MAX_WORKBOOK_BYTES / 1e6:g} MB unzipped or "
        f"{MAX_CELLS:,} cells. Save it as CSV or Parquet."
    )
