"""The forms in which `score` writes a row with its verdict."""

import csv
import dataclasses
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from textattack_detect._console import inert, notice, printable
from textattack_detect._errors import DetectError, brief
from textattack_detect._evaluation.tables import answer_cell
from textattack_detect._io.data import TextRow
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._verdicts import highlighted, verdict

FORMAT = "textattack-detect/detection"
VERSION = 1

Style = Callable[[int, TextRow, Detection], str]
"""From a row's number, the row and its verdict to whole lines."""

_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".parquet")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?%?", re.IGNORECASE | re.ASCII)
# Joiners and direction marks are a part of some languages' writing, and of emoji.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def kind_of(output: str | None, asked: str | None) -> str:
    """What is `asked` for, or else what the file's name says."""
    suffix = Path(output or "").suffix.lower()
    if suffix in _NOT_WRITTEN:
        raise DetectError(f"--output writes no {suffix} files; end the name in .csv or .jsonl.")
    named = suffix[1:] if suffix in (".csv", ".tsv") else "jsonl" if output else "text"
    return named if (asked, named) == ("csv", "tsv") else asked or named


def style_of(kind: str, monitor: Monitor, name: str, *, colour: bool) -> Style:
    if kind == "text":
        return lambda _, row, detection: _for_people(row, detection, colour)
    if kind == "jsonl":
        stamp = {"format": FORMAT, "version": VERSION, "monitor": name, "fpr": monitor.fpr}
        return lambda index, row, detection: _json_line(stamp, index, row, detection)
    return _Table("\t" if kind == "tsv" else ",")


def _for_people(row: TextRow, detection: Detection, colour: bool) -> str:
    # Every text has its oddest word; marking it in a passed text would mislead.
    words = detection.suspect_words if detection.flagged else ()
    marked = dataclasses.replace(detection, suspect_words=words)
    return f"{verdict(detection, colour=colour)}  {highlighted(row.text, marked, colour=colour)}\n"


def _json_line(stamp: Mapping[str, Any], index: int, row: TextRow, detection: Detection) -> str:
    ours = {**stamp, "index": index, "line": row.line, "text": row.text}
    ours |= dataclasses.asdict(detection)
    theirs = {k: v for k, v in row.cells.items() if k != "text" or row.text_columns != {k}}
    return json.dumps(ours | dict(zip(_apart(theirs, ours), theirs.values(), strict=True))) + "\n"


class _Table:
    """The user's columns, and then the verdict's."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._dropped: set[str] = set()

    def __call__(self, index: int, row: TextRow, detection: Detection) -> str:
        suspects = (word.word for word in detection.suspect_words if detection.flagged)
        ours = {
            "flagged": int(detection.flagged),
            "p_value": detection.p_value,
            "prediction": answer_cell(detection.prediction),
            "robust_prediction": answer_cell(detection.robust_prediction),
            **({} if detection.blocked is None else {"blocked": int(detection.blocked)}),
            "truncated": int(detection.truncated),
            "suspect_words": "; ".join(suspects),
        }
        for key in sorted(row.cells.keys() - {*row.columns, *self._dropped}):
            self._dropped.add(key)
            notice(f"line {row.line}: the new key {brief(key)} has no column. JSONL would keep it.")
        rows: list[Iterable[Any]] = [] if index else [[*_apart(row.columns, ours), *ours]]
        rows.append([*map(row.cells.get, row.columns), *ours.values()])
        out = io.StringIO()
        # With this line end, the writer also quotes a cell that holds a lone carriage return.
        writer = csv.writer(out, delimiter=self._separator, lineterminator="\r\n")
        writer.writerows(map(_cell, own) for own in rows)
        return out.getvalue()


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False)
    shown = _CONTROL.sub(lambda found: printable(found[0]), value)
    # An apostrophe that was there already stays single: the cell is the user's own.
    return shown if _NUMBER.fullmatch(shown) or shown.startswith("'") else inert(shown)


def _apart(theirs: Collection[str], ours: Collection[str]) -> list[str]:
    """Our names never change, so that a program can rely on them."""
    taken, names = {*theirs, *ours}, []
    for name in theirs:
        if name in ours:
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
        names.append(name)
    return names
