"""The `textattack-detect` command. Each subcommand imports late, so that `--help` is quick."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from importlib import metadata

from textattack_detect._defaults import DEFAULT_DETECTORS, DEFAULT_FPR, DEFAULT_REFERENCE_SIZE
from textattack_detect._errors import one_line_errors
from textattack_detect._settings import comma_list

_INTERRUPTED = 130


def main(command_line: Sequence[str] | None = None) -> None:
    arguments = _parsed(sys.argv[1:] if command_line is None else list(command_line))
    try:
        with one_line_errors():
            importlib.import_module(f"{__name__}.{arguments.command}_command").run(arguments)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:  # As under `| head`. Python would complain again on its last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parsed(words: list[str]) -> argparse.Namespace:
    parser, commands = _parsers()
    arguments, rest = parser.parse_known_args(words)
    if arguments.command == "demo":
        arguments.rest = rest
        return arguments
    # Only a subcommand's own parser takes options between its positional arguments.
    words.remove(arguments.command)
    chosen = argparse.Namespace(command=arguments.command)
    return commands[arguments.command].parse_intermixed_args(words, chosen)


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        "textattack-detect",
        description="Detect adversarial text. To attack with detectors watching, use "
        "`textattack attack --detector NAMES`.",
    )
    parser.add_argument(
        "--version", action="version", version=metadata.version("textattack-detect")
    )
    commands = parser.add_subparsers(dest="command", required=True)

    text = "Attack and judge the shipped reviews. Other options go to `textattack attack`."
    commands.add_parser("demo", help=text, description=text)

    text = "Show the detectors and recipes, with their settings."
    listing = commands.add_parser("list", help=text, description=text)
    listing.add_argument("what", nargs="?", choices=["detectors", "recipes"])

    text = "Fit a monitor on clean text and save it."
    fit = commands.add_parser("fit", help=text, description=text)
    fit.add_argument("monitor", metavar="DIR", help="where to save it")
    fit.add_argument("--model", required=True, help="the classifier's hub name or folder")
    fit.add_argument("--reference", required=True, metavar="FILE", help="clean text to fit on")
    fit.add_argument(
        "--calibration",
        metavar="FILE",
        help="clean text that the model was not trained on; it sets the threshold",
    )
    fit.add_argument(
        "--detector",
        default=",".join(DEFAULT_DETECTORS),
        metavar="NAMES",
        help="a comma list, or all (default: %(default)s)",
    )
    fit.add_argument(
        "--detector-setting",
        action="append",
        default=[],
        metavar="DETECTOR.NAME=VALUE",
        help="such as lid.k=20; repeatable",
    )
    fit.add_argument(
        "--attacks", action="extend", nargs="+", metavar="LOG", help="attack logs to train on"
    )
    fit.add_argument(
        "--fpr",
        type=float,
        default=DEFAULT_FPR,
        help="the share of clean text that may be flagged (default: %(default)s)",
    )
    fit.add_argument(
        "--reference-size",
        type=int,
        default=DEFAULT_REFERENCE_SIZE,
        metavar="N",
        help="the most texts to fit on (default: %(default)s)",
    )
    fit.add_argument("--seed", type=int, default=0, help="fixes the splits and all training")

    text = "Score texts with a saved monitor."
    score = commands.add_parser("score", help=text, description=text)
    score.add_argument("monitor", metavar="DIR", help="a folder that `fit` wrote")
    score.add_argument(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="CSV, TSV, JSONL, or one text a line (default: standard input)",
    )
    score.add_argument("--model", help="the classifier's name or folder, if it has moved")
    score.add_argument("--jsonl", action="store_true", help="print JSON lines")
    score.add_argument("--output", metavar="FILE", help="write JSON lines to this file")
    score.add_argument(
        "--line-buffered",
        action="store_true",
        help="answer each text before reading the next, as for typed input; slower",
    )
    for command in (fit, score):
        command.add_argument(
            "--text-columns", type=comma_list, metavar="A[,B]", help="the files' text columns"
        )
    return parser, commands.choices
