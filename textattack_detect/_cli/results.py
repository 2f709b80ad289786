"""`leaderboard` and `attacks` show what a benchmark has stored."""

import argparse

from textattack_detect._benchmark.stored_attacks import cell_counts, exported
from textattack_detect._console import counted, notice, say
from textattack_detect._errors import DetectError
from textattack_detect._io.outputs import require_apart, require_writable, write_new
from textattack_detect._io.records import to_line
from textattack_detect._io.storage import expanded
from textattack_detect._reports.by_attack import figure_named
from textattack_detect._reports.leaderboard import board, cell_tables
from textattack_detect._reports.leaderboard.results import Results, read_suites
from textattack_detect._reports.table import aligned, listing, style_for, written
from textattack_detect._settings import comma_list


def run_leaderboard(arguments: argparse.Namespace) -> None:
    key = figure_named(arguments.figure or "caught")
    for path in arguments.table:
        style_for(path)
        require_writable(expanded(path), "--table")
    if arguments.compare and (arguments.figure or arguments.keep_meaning):
        raise DetectError("--compare gives the share caught and the AUROC, on all attacks.")
    tasks = [name.lower() for given in arguments.task for name in comma_list(given)]
    suites = read_suites(expanded(arguments.results), tasks)
    asked = ("style", "table", "compare", "figure", "training", "keep_meaning")
    if not any(getattr(arguments, name) for name in asked):
        paths = board.write(suites, expanded(arguments.out or "leaderboard"))
        print("\n\n".join(map(board.summary, suites)), flush=True)
        say(f"Wrote {', '.join(map(str, paths))}.")
        return
    if arguments.out:
        raise DetectError("--out is for the whole page. To save one table, use --table FILE.")
    if len(suites) > 1:
        names = ", ".join(suite.name for suite in suites)
        raise DetectError(f"a table is of one suite. Give the folder of one of these: {names}.")
    with board.reading(suites[0]):
        _give_table(suites[0], key, arguments)


def _give_table(results: Results, key: str, arguments: argparse.Namespace) -> None:
    regime = (arguments.training or "default").replace("-", "_")
    if arguments.compare:
        table = cell_tables.compared(results, arguments.compare, regime)
    else:
        table = cell_tables.for_paper(results, key, regime, arguments.keep_meaning)
    for path in arguments.table:
        write_new(expanded(path), written(table, style_for(path)))
        say(f"Wrote {path}.")
    if arguments.style or not arguments.table:
        print(written(table, arguments.style or "text"), end="")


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
