"""`textattack-detect evaluate`."""

import argparse
import sys
from pathlib import Path

from textattack_detect._cli.models import monitor_of
from textattack_detect._console import printable
from textattack_detect._errors import DetectError
from textattack_detect._evaluate import Request, give_notices, require_page, style_of
from textattack_detect._evaluation.sources import named_logs
from textattack_detect._io.outputs import require_apart, require_writable
from textattack_detect._io.storage import expanded
from textattack_detect._monitor.loading import require_monitor


def run(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    _check_files(arguments)
    logs = named_logs(arguments.logs)
    request = Request(
        logs, arguments.protocol, arguments.label_map, arguments.seed, arguments.clean
    )
    evaluation = request.run(monitor_of(arguments))
    # Files come first: a closed pipe must not cost the long work.
    saved = [*arguments.output, *filter(None, [arguments.report])]
    for path in saved:
        evaluation.save(path)
    if arguments.examples:
        evaluation.save_examples(arguments.examples)
        saved.append(arguments.examples)
    if arguments.style != "text" or not sys.stdout.isatty():
        give_notices(evaluation)
    print(evaluation.render(arguments.style), end="", flush=True)
    if saved:
        print(printable(f"Wrote {', '.join(saved)}."), file=sys.stderr)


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
    outputs = [("--output", path) for path in arguments.output]
    outputs += [("--report", arguments.report), ("--examples", arguments.examples)]
    require_apart(outputs, [*arguments.logs, arguments.clean])
    for flag, path in outputs:
        if path is not None:
            style_of(path)
            require_writable(expanded(path), flag)
