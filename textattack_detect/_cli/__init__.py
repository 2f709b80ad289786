"""The `textattack-detect` command. Each subcommand imports late, so that `--help` is quick."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from textattack_detect._cli.parsers import parsers
from textattack_detect._errors import one_line_errors

_INTERRUPTED = 130


def main(command_line: Sequence[str] | None = None) -> None:
    arguments = _parsed(sys.argv[1:] if command_line is None else list(command_line))
    try:
        with one_line_errors():
            _settle_files(arguments)
            importlib.import_module(f"{__name__}.{arguments.command}_command").run(arguments)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _parsed(words: list[str]) -> argparse.Namespace:
    parser, commands = parsers()
    arguments, rest = parser.parse_known_args(words)
    if arguments.command == "demo":
        arguments.rest = rest
        return arguments
    # Only a subcommand's own parser takes options between its positional arguments.
    words.remove(arguments.command)
    chosen = argparse.Namespace(command=arguments.command)
    return commands[arguments.command].parse_intermixed_args(words, chosen)


def _settle_files(arguments: argparse.Namespace) -> None:
    """Each file's name carries --encoding and --sheet to whatever reads it."""
    if names := {key: getattr(arguments, key) for key in getattr(arguments, "data_files", ())}:
        from textattack_detect._io.lines import as_data_files

        vars(arguments).update(as_data_files(names, arguments.encoding, arguments.sheet))
