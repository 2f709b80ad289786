"""Any attack log as records."""

import itertools
from collections.abc import Iterator

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.headers import HEADER_LINES, known_names
from textattack_detect._io.lines import FilePath, Line, name_of, peek, read_lines, suffix_of
from textattack_detect._io.records import FORMAT, Log, from_object
from textattack_detect._io.table_logs import KNOWN, read_table_log
from textattack_detect._io.tables import delimited_table, json_table, parse_json
from textattack_detect._io.text_logs import read_text_log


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
    head = list(itertools.islice(lines, HEADER_LINES))
    lines = itertools.chain(head, lines)
    item = parse_json(first)
    is_ours = isinstance(item, dict) and {"original", "outcome"} <= item.keys()
    if is_ours or any(f'"{FORMAT}"' in line and line.startswith("{") for _, line in head):
        _read_our_log(lines, name, log)
    elif isinstance(item, dict) or suffix_of(path) in (".json", ".jsonl"):
        read_table_log(json_table(lines, name), log)
    elif not any("- Result " in line for _, line in head) and (
        suffix_of(path) in (".csv", ".tsv") or any(known_names(x, KNOWN)[0] > 1 for _, x in head)
    ):
        read_table_log(delimited_table(lines, name, KNOWN, log.other_lines), log)
    else:
        read_text_log(lines, name, log)
    if not log:
        raise DetectError(
            f"{name} holds no attack results. Give a log written by --log-to-jsonl, --log-to-csv "
            "or --log-to-txt."
        )
    _report(log, name)
    return log


def _read_our_log(lines: Iterator[Line], name: str, log: Log) -> None:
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


def _report(log: Log, name: str) -> None:
    if log.other_lines:
        shown = ", ".join(map(str, log.other_lines[:5])) + (", ..." if log.other_lines[5:] else "")
        notice(
            f"{name}: read {len(log):,} result(s) and left out {len(log.other_lines):,} row(s) "
            f"that are cut short or are not results (line {shown})."
        )
    if unknown := sum(record.outcome == "unknown" for record in log):
        notice(f"{name}: the outcome of {unknown:,} row(s) cannot be known from the log.")
