"""`attacks` counts or exports the attacks that a benchmark has stored."""

import argparse

from textattack_detect._benchmark.stored_attacks import cell_counts, exported
from textattack_detect._console import counted, notice
from textattack_detect._errors import DetectError
from textattack_detect._io.outputs import require_apart, require_writable, write_new
from textattack_detect._io.records import to_line
from textattack_detect._io.storage import expanded
from textattack_detect._reports.table import aligned, listing


def run_attacks(arguments: argparse.Namespace) -> None:
    path = expanded(arguments.path)
    if arguments.action == "list":
        print(aligned(listing(cell_counts(path)), "github"))
        return
    if not path.is_file():
        raise DetectError(
            f"no such file: {path}. Give one as SUITE/TASK/seed-0/attacks/CELL.jsonl."
        )
    if arguments.output:
        require_writable(expanded(arguments.output), "--output")
        require_apart([("--output", arguments.output)], [arguments.path, arguments.data])
    data = None if arguments.data is None else expanded(arguments.data)
    records = exported(
        path, data, arguments.text_columns or (), encoding=arguments.encoding, sheet=arguments.sheet
    )
    lines = "".join(map(to_line, records))
    if not arguments.output:
        print(lines, end="")
        return
    write_new(expanded(arguments.output), lines)
    won = sum(record.outcome == "successful" for record in records)
    notice(f"wrote {counted(len(records), 'record')} to {arguments.output}, {won:,} successful.")
