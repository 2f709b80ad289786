"""`evaluate` measures a saved monitor on attack logs."""

import argparse
import sys
from pathlib import Path

from textattack_detect._cli.monitors import monitor_of
from textattack_detect._console import say
from textattack_detect._errors import DetectError
from textattack_detect._evaluate import (
    EvaluationRequest,
    give_notices,
    named_logs,
    require_page,
    style_of,
)
from textattack_detect._io.outputs import require_apart, require_writable, write_new
from textattack_detect._io.storage import expanded
from textattack_detect._monitor.loading import require_monitor
from textattack_detect._reports import table
from textattack_detect._reports.by_attack import figure_named
from textattack_detect._reports.evaluation import compared_names


def run_evaluate(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    _check_files(arguments)
    logs = named_logs(arguments.logs)
    request = EvaluationRequest(
        logs, arguments.protocol, arguments.label_map, arguments.seed, arguments.clean
    )
    monitor = monitor_of(arguments)
    if arguments.compare:
        compared_names(monitor.detectors, arguments.compare)
    evaluation = request.run(monitor)

    def one_table(style: str) -> str:
        if arguments.compare:
            return evaluation.compare(arguments.compare[0], arguments.compare[1], style)
        return evaluation.table(style, arguments.figure or "caught")

    # Files are written before anything is printed, so that a closed pipe cannot lose the results.
    saved = [*arguments.output, *filter(None, [arguments.report])]
    for path in saved:
        evaluation.save(path)
    if arguments.examples:
        evaluation.save_examples(arguments.examples)
        saved.append(arguments.examples)
    for path in arguments.table:
        write_new(expanded(path), one_table(table.style_for(path)))
        saved.append(path)
    if _prints_table(arguments) or arguments.style != "text" or not sys.stdout.isatty():
        give_notices(evaluation)
    render = one_table if _prints_table(arguments) else evaluation.render
    print(render(arguments.style), end="", flush=True)
    if saved:
        say(f"Wrote {', '.join(saved)}.")


def _prints_table(arguments: argparse.Namespace) -> bool:
    return bool((arguments.compare or arguments.figure) and not arguments.table)


def _check_files(arguments: argparse.Namespace) -> None:
    if arguments.style != "text" and not Path(arguments.logs[-1]).exists() and arguments.logs[1:]:
        raise DetectError(
            f"no such log: {arguments.logs[-1]}. --{arguments.style} prints; to write a file, "
            "use --output FILE."
        )
    if arguments.report:
        require_page(arguments.report, "--report")
    if arguments.examples and style_of(arguments.examples) != "csv":
        raise DetectError(f"--examples writes CSV, so end its name in .csv: {arguments.examples}.")
    figure_named(arguments.figure or "caught")
    if arguments.compare and arguments.figure:
        raise DetectError("--compare gives the share caught and the AUROC, and takes no --figure.")
    if arguments.style == "json" and _prints_table(arguments):
        raise DetectError("--compare and --figure print a table: use --csv in place of --json.")
    for path in arguments.table:
        table.style_for(path)
    outputs = [("--output", path) for path in arguments.output]
    outputs += [("--table", path) for path in arguments.table]
    outputs += [("--report", arguments.report), ("--examples", arguments.examples)]
    require_apart(outputs, [*arguments.logs, arguments.clean])
    for flag, path in outputs:
        if path is not None:
            style_of(path)
            require_writable(expanded(path), flag)
