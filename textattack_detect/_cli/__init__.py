"""The `textattack-detect` command.

`options.py` declares every subcommand. The module that runs one is imported only when it is chosen,
so that `--help` loads neither numpy nor torch.
"""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from importlib import import_module, metadata

from textattack_detect._cli.options import add_commands
from textattack_detect._cli.packages import naming_absent_packages
from textattack_detect._errors import one_line_errors

_STATUS_INTERRUPTED = 130


def main(command_line: Sequence[str] | None = None) -> None:
    arguments = _parsed(sys.argv[1:] if command_line is None else list(command_line))
    try:
        with one_line_errors(), naming_absent_packages(arguments.command), _cap_of(arguments):
            _attach_reading_options(arguments)
            getattr(import_module(arguments.module), f"run_{arguments.command}")(arguments)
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
    add_commands(commands)
    arguments, rest = parser.parse_known_args(words)
    if arguments.command == "demo":
        arguments.rest = rest
        return arguments
    # Only a subcommand's own parser takes options between its positional arguments.
    words.remove(arguments.command)
    chosen = argparse.Namespace(command=arguments.command)
    return commands.choices[arguments.command].parse_intermixed_args(words, chosen)


def _cap_of(arguments: argparse.Namespace) -> contextlib.AbstractContextManager[None]:
    """Count the queries of a run that ends by itself. A stream or a service has no default cap."""
    limit = getattr(arguments, "max_queries", None)
    if limit is None and (arguments.command == "score" or not hasattr(arguments, "max_queries")):
        return contextlib.nullcontext()
    from textattack_detect._models.queries import max_queries

    return max_queries(limit)


def _attach_reading_options(arguments: argparse.Namespace) -> None:
    """Turn each name of a data file into a `DataFile`, which carries --encoding and --sheet."""
    if names := {key: getattr(arguments, key) for key in getattr(arguments, "data_files", ())}:
        from textattack_detect._io.lines import as_data_files

        vars(arguments).update(as_data_files(names, arguments.encoding, arguments.sheet))
