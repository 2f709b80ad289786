"""Arguments that several subcommands have."""

import argparse

from textattack_detect._defaults import (
    DEFAULT_DETECTORS,
    DEFAULT_FPR,
    HEAD_OPTIONS,
    READING_OPTIONS,
)
from textattack_detect._settings import comma_list

Parser = argparse.ArgumentParser


def add_head(command: Parser) -> None:
    for name, (metavar, text) in HEAD_OPTIONS.items():
        command.add_argument(f"--{name}", metavar=metavar, help=text)


def add_detectors(command: Parser) -> None:
    command.add_argument(
        "--detector",
        default=",".join(DEFAULT_DETECTORS),
        metavar="NAMES",
        help="a comma list of names and FILE.py:Class, or all (default: %(default)s)",
    )
    command.add_argument(
        "--detector-setting",
        action="append",
        default=[],
        metavar="DETECTOR.NAME=VALUE",
        help="such as lid.k=20; repeatable",
    )
    command.add_argument(
        "--fpr",
        type=float,
        default=DEFAULT_FPR,
        help="the share of clean text that may be flagged (default: %(default)s)",
    )


def add_monitor(command: Parser) -> None:
    command.add_argument("monitor", metavar="MONITOR", help="a folder that `fit` or `audit` wrote")
    add_model(command, "the classifier's name or folder, if it has moved", required=False)
    command.add_argument(
        "--detector",
        default="",
        metavar="FILE.py:Class",
        help="your own detectors, if their files have moved or changed: a comma list",
    )


def add_model(command: Parser, text: str, *, required: bool) -> None:
    models = command.add_mutually_exclusive_group(required=required)
    models.add_argument("--model", help=text)
    models.add_argument(
        "--model-from-file",
        metavar="FILE.py",
        help="a script whose variable `model` is the classifier: a pipeline, function or wrapper",
    )


def add_text_columns(command: Parser) -> None:
    command.add_argument(
        "--text-columns", type=comma_list, metavar="A[,B]", help="the files' text columns"
    )


def add_reading(command: Parser, *files: str) -> None:
    """`files` are the names of the arguments that hold data or logs."""
    for name, (metavar, text) in READING_OPTIONS.items():
        command.add_argument(f"--{name}", metavar=metavar, help=text)
    command.set_defaults(data_files=files)
