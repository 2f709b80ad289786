"""Any attack log as records."""

import dataclasses
from collections.abc import Iterator

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.headers import HEADER_LINES, Expected, known_names
from textattack_detect._io.lines import (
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
from textattack_detect._io.table_logs import KNOWN, read_table_log
from textattack_detect._io.tables import delimited_table, json_table, parse_json
from textattack_detect._io.text_logs import is_heading, read_text_log

_EDITS = "textattack-detect/benchmark-attack-edits"


def read_log(path: FilePath) -> Log:
    """Read a log of --log-to-jsonl, --log-to-csv or --log-to-txt, or saved console output.

    The file may be gzipped. The result is a list of AttackRecords whose texts are free of
    colour marks and column names. Rows that are not results are reported in a notice, and their
    line numbers are in the list's `other_lines`.
    """
    name, log = name_of(path), Log()
    first, lines = peek(read_lines(path))
    if not first:
        raise DetectError(f"{name} is empty.")
    if is_wide(first):
        raise not_text(name)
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
        same = _read_our_log(lines, name, log)
    elif isinstance(item, dict) or suffix_of(path) in (".json", ".jsonl"):
        same = read_table_log(json_table(lines, name), log)
    elif kind == "table" or (kind is None and suffix_of(path) in (".csv", ".tsv")):
        table = delimited_table(lines, name, Expected(KNOWN, by_number=True), log.other_lines)
        same = read_table_log(table, log)
    else:
        same = read_text_log(lines, name, log)
    if not log:
        raise DetectError(
            f"{name} holds no attack results. Give a log written by --log-to-jsonl, --log-to-csv "
            "or --log-to-txt."
        )
    _report(log, name)
    _fail_unchanged(log, same, name)
    return log


def _kind(line: str) -> str | None:
    if line.startswith("{") and f'"{FORMAT}"' in line:
        return "ours"
    if is_heading(line):
        return "text"
    return "table" if known_names(line, KNOWN)[0] > 1 else None


def _read_our_log(lines: Iterator[Line], name: str, log: Log) -> list[bool]:
    for number, line in lines:
        item = parse_json(line)
        if isinstance(item, dict):
            try:
                log.append(from_object(item))
            except DetectError as error:
                raise DetectError(f"{name}, line {number}: {error}") from None
        elif line.strip():
            # A run that is killed leaves half a line.
            log.other_lines.append(number)
    return [r.original_prediction == r.perturbed_prediction is not None for r in log]


def _fail_unchanged(log: Log, same: list[bool], name: str) -> None:
    """Only a changed class is an adversary, whatever goal the attack had."""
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
