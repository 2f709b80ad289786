"""The `textattack-detect` command.

Each subcommand has a function `add_NAME` that declares its arguments, and beside it the function
that runs it. That function imports what it needs when it is called, so that `--help` is quick
and loads neither numpy nor torch.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata

from textattack_detect._cli import audit, benchmark, evaluate, installation, monitors, score, serve
from textattack_detect._errors import one_line_errors

# In the order in which `--help` lists them.
_COMMANDS = (
    installation.add_demo,
    installation.add_list,
    audit.add_audit,
    serve.add_serve,
    monitors.add_fit,
    score.add_score,
    monitors.add_recalibrate,
    monitors.add_allow,
    evaluate.add_evaluate,
    benchmark.add_benchmark,
    benchmark.add_leaderboard,
    benchmark.add_attacks,
    installation.add_cache,
)
_STATUS_INTERRUPTED = 130


def main(command_line: Sequence[str] | None = None) -> None:
    arguments = _parsed(sys.argv[1:] if command_line is None else list(command_line))
    try:
        with one_line_errors():
            _attach_reading_options(arguments)
            arguments.run(arguments)
    except KeyboardInterrupt:
        sys.exit(_STATUS_INTERRUPTED)


def _parsed(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "textattack-detect",
        description="Detect adversarial text. To attack with detectors watching, use "
        "`textattack attack --detector NAMES`.",
    )
    parser.add_argument(
        "--version", action="version", version=metadata.version("textattack-detect")
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for add in _COMMANDS:
        add(commands)
    arguments, rest = parser.parse_known_args(words)
    if arguments.command == "demo":
        arguments.rest = rest
        return arguments
    # Only a subcommand's own parser takes options between its positional arguments.
    words.remove(arguments.command)
    chosen = argparse.Namespace(command=arguments.command)
    return commands.choices[arguments.command].parse_intermixed_args(words, chosen)


def _attach_reading_options(arguments: argparse.Namespace) -> None:
    """Turn each name of a data file into a `DataFile`, which carries --encoding and --sheet."""
    if names := {key: getattr(arguments, key) for key in getattr(arguments, "data_files", ())}:
        from textattack_detect._io.lines import as_data_files

        vars(arguments).update(as_data_files(names, arguments.encoding, arguments.sheet))
