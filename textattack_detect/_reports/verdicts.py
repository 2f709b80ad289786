"""Monitors and their verdicts as lines for a terminal, and as the rows that `score` writes."""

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
from textattack_detect._io.datasets import TextRow
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._reports.evaluation import answer_cell
from textattack_detect._text import Text, fields

FORMAT = "textattack-detect/detection"
VERSION = 1

Style = Callable[[int, TextRow, Detection], str]
"""A function that takes a row's number, the row and its verdict, and returns whole lines."""

_RED = "\x1b[91m"
_GREEN = "\x1b[92m"
_REVERSED = "\x1b[7m"
_RESET = "\x1b[0m"
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".parquet")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?%?", re.IGNORECASE | re.ASCII)
# Joiners and direction marks are not among these, since some languages and emoji need them.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def monitor_lines(description: Mapping[str, Any]) -> list[str]:
    sizes = description["sizes"]
    lines = [
        f"Monitor of {description['victim']}: fitted on {sizes['fit']:,} texts, calibrated on "
        f"{sizes['calibration']:,} for {description['fpr'] * 100:g}% false alarms.",
        f"The calibration texts are from {description['calibration_source']}.",
    ]
    if description["protect"]:
        lines.append(
            f"It protects {', '.join(description['protect'])}: only texts that the model allows "
            "are flagged."
        )
    for name, detector in description["detectors"].items():
        remarks = "; ".join(filter(None, [detector["note"], detector["training"]]))
        lines.append(f"  {name}: {remarks}" if remarks else f"  {name}")
    lines.append(
        f"p is the share of clean texts that look as suspect, and {description['fpr']:g} or less "
        "is flagged."
    )
    if len(description["detectors"]) > 1:
        lines.append("The joint p decides. Each detector's own is in brackets.")
    return list(map(printable, lines))


def verdict(detection: Detection, *, colour: bool) -> str:
    if detection.blocked:
        return "blocked by the model"
    if detection.victim_error:
        return f"FLAGGED without an answer: {printable(detection.victim_error)}"
    word = "FLAGGED" if detection.flagged else "passed "
    if colour:
        word = f"{_RED if detection.flagged else _GREEN}{word}{_RESET}"
    each = ", ".join(f"{name} {value:.3f}" for name, value in detection.p_values.items())
    detail = each if len(detection.p_values) > 1 else next(iter(detection.p_values))
    cut = "; the model saw only a part" if detection.truncated else ""
    is_changed = detection.robust_prediction != detection.prediction
    changed = f"; robust prediction {detection.robust_prediction}" if is_changed else ""
    return f"{word} p={detection.p_value:.3f} ({detail}{cut}{changed})"


def highlighted(text: Text, detection: Detection, *, colour: bool) -> str:
    """Return the text on one line, with each suspect word marked and followed by its repair."""
    before, after = (_REVERSED, _RESET) if colour else ("{", "}")
    parts = []
    for field, part in enumerate(fields(text)):
        pieces, position = [], 0
        for word in sorted(detection.suspect_words, key=lambda word: word.start):
            if word.field == field:
                repair = f" -> {word.replacement}" if word.replacement else ""
                pieces += [printable(part[position : word.start]), before]
                pieces += [printable(part[word.start : word.end] + repair), after]
                position = word.end
        parts.append("".join(pieces) + printable(part[position:]))
    return " | ".join(parts)


def kind_of(output: str | None, asked: str | None) -> str:
    """Return the format to write: the one that is `asked` for, or else the file name's."""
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
    return _CsvStyle("\t" if kind == "tsv" else ",")


def _for_people(row: TextRow, detection: Detection, colour: bool) -> str:
    # Every text has its oddest word; marking it in a passed text would mislead.
    words = detection.suspect_words if detection.flagged else ()
    marked = dataclasses.replace(detection, suspect_words=words)
    said = f"{verdict(detection, colour=colour)} -> {detection.action}"
    return f"{said}  {highlighted(row.text, marked, colour=colour)}\n"


def _json_line(stamp: Mapping[str, Any], index: int, row: TextRow, detection: Detection) -> str:
    ours = {**stamp, "index": index, "line": row.line, "text": row.text}
    ours |= dataclasses.asdict(detection)
    theirs = {k: v for k, v in row.cells.items() if k != "text" or row.text_columns != {k}}
    return json.dumps(ours | dict(zip(_apart(theirs, ours), theirs.values(), strict=True))) + "\n"


class _CsvStyle:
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
            "action": detection.action,
        }
        for key in sorted(row.cells.keys() - {*row.columns, *self._dropped}):
            self._dropped.add(key)
            notice(f"line {row.line}: the new key {brief(key)} has no column. JSONL would keep it.")
        rows: list[Iterable[Any]] = [] if index else [[*_apart(row.columns, ours), *ours]]
        rows.append([*map(row.cells.get, row.columns), *ours.values()])
        return csv_rows(rows, self._separator)


def csv_rows(rows: Iterable[Iterable[Any]], separator: str) -> str:
    """Return users' own cells as CSV, changed only where a spreadsheet would run one."""
    out = io.StringIO()
    # With this line end, the writer also quotes a cell that holds a lone carriage return.
    writer = csv.writer(out, delimiter=separator, lineterminator="\r\n")
    writer.writerows(map(_cell, own) for own in rows)
    return out.getvalue()


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False)
    shown = _CONTROL.sub(lambda found: printable(found[0]), value)
    # An apostrophe that was there already stays single: the cell is the user's own.
    return shown if _NUMBER.fullmatch(shown) or shown.startswith("'") else inert(shown)


def _apart(theirs: Collection[str], ours: Collection[str]) -> list[str]:
    """Return the user's column names, with a prefix on those that clash with ours.

    Our names never change, so that a program can rely on them.
    """
    taken, names = {*theirs, *ours}, []
    for name in theirs:
        if name in ours:
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
        names.append(name)
    return names
