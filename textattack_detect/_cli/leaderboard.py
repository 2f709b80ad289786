"""`leaderboard` shows a benchmark's results as a page and as tables."""

import argparse

from textattack_detect._console import say
from textattack_detect._errors import DetectError
from textattack_detect._io.outputs import require_writable, write_new
from textattack_detect._io.storage import expanded
from textattack_detect._reports.by_attack import figure_named
from textattack_detect._reports.leaderboard import board, cell_tables
from textattack_detect._reports.leaderboard.results import Results, read_suites
from textattack_detect._reports.table import style_for, written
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
