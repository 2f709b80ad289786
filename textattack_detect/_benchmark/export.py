"""Rebuild a cell's attacks as a log, from its edits and any copy of the data."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from textattack_detect._benchmark import edits, result_files
from textattack_detect._benchmark.rows import Folders, Row, read_source, source_name
from textattack_detect._benchmark.suite import Source
from textattack_detect._console import counted, notice
from textattack_detect._errors import DetectError
from textattack_detect._io.records import AttackRecord
from textattack_detect._text import Text, fields, from_fields

_IN_THE_LOG = {"victim": "model", "recipe": "recipe", "settings": "recipe_settings"}


def exported(
    path: Path, data: Path | None, text_columns: Sequence[str], **reading: str | None
) -> list[AttackRecord]:
    """`data` is a file, or a folder as for the suite. Without it, the hub's copy is read."""
    with edits.reading(path) as (header, rows):
        if result_files.kind_of(header) != edits.KIND:
            raise DetectError(f"{path} holds no attacks. Give a file of an `attacks` folder.")
        if "data" not in header:
            raise DetectError(
                f"{path} does not say which texts it attacks. `textattack-detect benchmark SUITE "
                "--attacks-only` adds that, and attacks nothing again."
            )
        source, folders = _place(Source(**header["data"]), data, text_columns)
        source = source.model_copy(update={key: own for key, own in reading.items() if own})
        rows, copies = rows[: header.get("rows")], defaultdict(list)
        examples = read_source(source, folders)
        for number, text in zip(examples.rows or count(), examples.texts, strict=False):
            loose, form = edits.marks_of(text)
            copies[loose].append((form, number, text))
        name = source_name(source, folders)
        found = [(row, copies[row["text"]]) for row in rows if row["text"] in copies]
        _report(len(rows), found, name)
        return [_record(header, row, own, name) for row, own in found]


def _place(source: Source, data: Path | None, columns: Sequence[str]) -> tuple[Source, Folders]:
    if data is None and not source.hub:
        raise DetectError(f"these texts are not from the hub. Give --data with {source.file}.")
    if data is not None and not data.exists():
        raise DetectError(f"--data: no such file or folder: {data}.")
    if data is not None and data.is_dir() and not source.file:
        raise DetectError(f"--data must name the file that holds the texts of {source.hub}.")
    if data is not None and not data.is_dir():
        # Only the file that was attacked is known to have the suite's columns.
        own = source if data.name == Path(source.file or "").name else Source(file=data.name)
        source = own.model_copy(update={"file": str(data.resolve())})
    # A part of a hub split, such as train[80%:], is not the part that a file of that role holds.
    source = source.model_copy(update={"split": source.split.partition("[")[0]})
    if columns:
        source = source.model_copy(update={"text_columns": tuple(columns)})
    return source, Folders(Path(), data, Path(), Path())


def _report(rows: int, found: Sequence[tuple[dict[str, Any], Any]], name: str) -> None:
    if not found:
        raise DetectError(f"{name} holds none of the {counted(rows, 'attacked text')}.")
    if len(found) < rows:
        notice(f"left out {rows - len(found):,} of {rows:,} rows: {name} lacks their texts.")
    if other := sum(all(copy[0] != row["form"] for copy in own) for row, own in found):
        notice(
            f"{name} has {counted(other, 'text')} in another letter case or with other trailing "
            "spaces than were attacked. The predictions are those of the attacked form."
        )


def _record(
    header: dict[str, Any], row: dict[str, Any], copies: list[tuple[str, int, Text]], name: str
) -> AttackRecord:
    form, number, text = max(copies, key=lambda copy: copy[0] == row["form"])
    record = edits.record_of_row(header, row, Row(text, row["label"]))
    perturbed = record.perturbed
    if form != row["form"] and all(part == part.lower() for part in fields(text)):
        perturbed = from_fields([part.lower() for part in fields(perturbed)])
    run = {new: header[old] for old, new in _IN_THE_LOG.items() if old in header}
    run |= {key: header[key] for key in ("min_confidence", "evade") if key in header}
    run |= {"data": {"source": name}, **record.run}
    details = {key: run.pop(key) for key in [edits.KEEPS_MEANING] if key in run}
    return dataclasses.replace(record, perturbed=perturbed, index=number, details=details, run=run)
