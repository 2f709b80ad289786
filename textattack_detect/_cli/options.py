"""The options that several commands share, and the model and monitor that they name."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from textattack_detect._defaults import (
    DEFAULT_DETECTORS,
    DEFAULT_FPR,
    FIGURES,
    HEAD_OPTIONS,
    READING_OPTIONS,
)
from textattack_detect._settings import comma_list

if TYPE_CHECKING:
    from textattack_detect._heads import Head
    from textattack_detect._monitor.monitor import Monitor

Parser = argparse.ArgumentParser
Commands: TypeAlias = "argparse._SubParsersAction[Parser]"  # noqa: SLF001


def add_command(
    commands: Commands, name: str, text: str, run: Callable[[argparse.Namespace], None]
) -> Parser:
    """Add a subcommand that `run` carries out, and return the parser for its arguments."""
    parser = commands.add_parser(name, help=text, description=text)
    parser.set_defaults(run=run)
    return parser


def add_head(parser: Parser) -> None:
    for name, (metavar, text) in HEAD_OPTIONS.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=text)


def add_detectors(parser: Parser) -> None:
    parser.add_argument(
        "--detector",
        default=",".join(DEFAULT_DETECTORS),
        metavar="NAMES",
        help="a comma list of names and FILE.py:Class, or all (default: %(default)s)",
    )
    parser.add_argument(
        "--detector-setting",
        action="append",
        default=[],
        metavar="DETECTOR.NAME=VALUE",
        help="such as lid.k=20; repeatable",
    )
    parser.add_argument(
        "--fpr",
        type=float,
        default=DEFAULT_FPR,
        help="the share of clean text that may be flagged (default: %(default)s)",
    )


def add_monitor(parser: Parser) -> None:
    """Add the arguments that `monitor_of` reads."""
    parser.add_argument("monitor", metavar="MONITOR", help="a folder that `fit` or `audit` wrote")
    add_model(parser, "the classifier's name or folder, if it has moved", required=False)
    parser.add_argument(
        "--detector",
        default="",
        metavar="FILE.py:Class",
        help="your own detectors, if their files have moved or changed: a comma list",
    )


def add_model(parser: Parser, text: str, *, required: bool) -> None:
    models = parser.add_mutually_exclusive_group(required=required)
    models.add_argument("--model", help=text)
    models.add_argument(
        "--model-from-file",
        metavar="FILE.py",
        help="a script whose variable `model` is the classifier: a pipeline, function or wrapper",
    )


def add_text_columns(parser: Parser) -> None:
    parser.add_argument(
        "--text-columns", type=comma_list, metavar="A[,B]", help="the files' text columns"
    )


def add_reading(parser: Parser, *files: str) -> None:
    """Add --encoding and --sheet, which apply to the arguments that `files` names."""
    for name, (metavar, text) in READING_OPTIONS.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=text)
    parser.set_defaults(data_files=files)


def add_styles(parser: Parser, names: Sequence[str], default: str | None) -> None:
    styles = parser.add_mutually_exclusive_group()
    for name in names:
        styles.add_argument(
            f"--{name.lower()}",
            dest="style",
            action="store_const",
            const=name.lower(),
            default=default,
            help=f"print {name}",
        )


def add_table(parser: Parser) -> None:
    parser.add_argument(
        "--table",
        action="append",
        default=[],
        metavar="FILE",
        help="write one table of detectors by attacks to a .tex, .csv or .md file; repeatable",
    )
    parser.add_argument(
        "--figure", metavar="NAME", help=f"that table's: {', '.join(FIGURES)} (default: caught)"
    )
    parser.add_argument(
        "--compare",
        nargs=2,
        metavar=("A", "B"),
        help="make the table the difference of two detectors, with paired intervals and p-values",
    )


def model_of(arguments: argparse.Namespace, head: Head) -> Any:
    """Return the victim of --model-from-file, or else the name after --model, if any."""
    from textattack_detect._models.victim import Victim

    script = arguments.model_from_file
    return Victim.from_script(script, head) if script else arguments.model


def monitor_of(arguments: argparse.Namespace) -> Monitor:
    from textattack_detect._io.storage import expanded
    from textattack_detect._monitor.loading import manifest_of
    from textattack_detect._monitor.monitor import Monitor

    model = model_of(arguments, manifest_of(expanded(arguments.monitor)).head)
    return Monitor.load(arguments.monitor, model, detectors=arguments.detector)
