"""`read_log` tells which kind of attack log a file is, and reads it as records."""

import dataclasses
from collections.abc import Iterator

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, within
from textattack_detect._io import stock_logs
from textattack_detect._io.binary_tables import binary_table
from textattack_detect._io.headers import HEADER_LINES, Expected, known_names
from textattack_detect._io.lines import (
    JSON_SUFFIXES,
    DataFile,
    FilePath,
    Line,
    is_wide,
    name_of,
    not_text,
    peek,
    read_lines,
    sample_of,
    suffix_of,
)
from textattack_detect._io.records import FORMAT, Log, from_object
from textattack_detect._io.tables import delimited_table, json_table, parse_json

_EDITS = "textattack-detect/benchmark-attack-edits"
_EXPECTED = Expected(stock_logs.KNOWN, by_number=True)


def read_log(path: FilePath, *, encoding: str | None = None, sheet: str | None = None) -> Log:
    """Read a log of --log-to-jsonl, --log-to-csv, --log-to-txt or TextFooler, or console output.

    The file may be gzipped, and a table may be Parquet or .xlsx. `encoding` and `sheet` are those
    of a DataFile. The result is a list of AttackRecords whose texts are free of colour marks and
    column names. Rows that are not results are reported in a notice, and their line numbers are
    in the list's `other_lines`.
    """
    if encoding or sheet:
        path = DataFile(path, encoding, sheet)
    name, log = name_of(path), Log()
    table = binary_table(path, _EXPECTED)
    same = stock_logs.read_table_log(table, log) if table else _read_text(path, log)
    if not log:
        raise DetectError(
            f"{name} holds no attack results. Give a log written by --log-to-jsonl, --log-to-csv "
            "or --log-to-txt."
        )
    _report(log, name)
    _fail_unchanged(log, same, name)
    return log


def _read_text(path: FilePath, log: Log) -> list[bool]:
    name = name_of(path)
    first, lines = peek(read_lines(path))
    if not first:
        raise DetectError(f"{name} is empty.")
    if is_wide(first):
        raise not_text(path, 1)
    head, lines = sample_of(lines, HEADER_LINES)
    # The first telling line decides, as a later one may be a text that looks like anything.
    kind = next(filter(None, (_kind(line) for _, line in head)), None)
    item = parse_json(first)
    if isinstance(item, dict) and item.get("format") == _EDITS:
        raise DetectError(
            f"{name} holds a suite's attacks as edits, without their texts. "
            "`textattack-detect attacks export` rebuilds it as a log."
        )
    if kind == "ours" or (isinstance(item, dict) and {"original", "outcome"} <= item.keys()):
        return _read_our_log(lines, name, log)
    if isinstance(item, dict) or suffix_of(path) in JSON_SUFFIXES:
        table = json_table(lines, name)
    elif kind == "table" or (kind is None and suffix_of(path) in (".csv", ".tsv")):
        table = delimited_table(lines, name, _EXPECTED, log.other_lines)
    else:
        read = stock_logs.read_textfooler_log if kind == "textfooler" else stock_logs.read_text_log
        return read(lines, name, log)
    return stock_logs.read_table_log(table, log)


def _kind(line: str) -> str | None:
    if line.startswith("{") and f'"{FORMAT}"' in line:
        return "ours"
    if stock_logs.is_heading(line):
        return "text"
    if stock_logs.is_textfooler_line(line):
        return "textfooler"
    return "table" if known_names(line, stock_logs.KNOWN)[0] > 1 else None


def _read_our_log(lines: Iterator[Line], name: str, log: Log) -> list[bool]:
    for number, line in lines:
        item = parse_json(line)
        if isinstance(item, dict):
            with within(f"{name}, line {number}"):
                log.append(from_object(item))
        elif line.strip():
            # A run that is killed leaves half a line.
            log.other_lines.append(number)
    return [r.original_prediction == r.perturbed_prediction is not None for r in log]


def _fail_unchanged(log: Log, same: list[bool], name: str) -> None:
    """Count a success whose class stayed the same as failed, whatever goal the attack had."""
    found = [at for at, record in enumerate(log) if same[at] and record.outcome == "successful"]
    for at in found:
        log[at] = dataclasses.replace(log[at], outcome="failed")
    if found:
        notice(
            f"{name}: {len(found):,} row(s) are called successful, but the predicted class did "
            "not change; they count as failed."
        )


def _report(log: Log, name: str) -> None:
    if log.other_lines:
        shown = ", ".join(map(str, log.other_lines[:5])) + (", ..." if log.other_lines[5:] else "")
        notice(
            f"{name}: read {len(log):,} result(s) and left out {len(log.other_lines):,} row(s) "
            f"that are cut short or are not results (line {shown})."
        )
    if unknown := sum(record.outcome == "unknown" for record in log):
        notice(f"{name}: the outcome of {unknown:,} row(s) cannot be known from the log.")
