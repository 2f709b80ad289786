"""The arguments of `textattack-detect` and its subcommands."""

import argparse
from collections.abc import Sequence
from importlib import metadata

from textattack_detect._cli import guard_parsers
from textattack_detect._cli.shared_options import (
    Parser,
    add_detectors,
    add_head,
    add_model,
    add_monitor,
    add_reading,
    add_text_columns,
)
from textattack_detect._defaults import (
    DEFAULT_PROTOCOL,
    DEFAULT_REFERENCE_SIZE,
    FIGURES,
    PROTOCOLS,
)

# The arguments that name a user's data or logs.
_DATA_FILES = {
    "allow": ["file"],
    "attacks": ["data"],
    "audit": ["data"],
    "evaluate": ["logs", "clean"],
    "fit": ["reference", "calibration", "attacks"],
    "recalibrate": ["file"],
    "score": ["file"],
}


def parsers() -> tuple[Parser, dict[str, Parser]]:
    """The command's parser, and each subcommand's."""
    parser = argparse.ArgumentParser(
        "textattack-detect",
        description="Detect adversarial text. To attack with detectors watching, use "
        "`textattack attack --detector NAMES`.",
    )
    parser.add_argument(
        "--version", action="version", version=metadata.version("textattack-detect")
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> Parser:
        return commands.add_parser(name, help=text, description=text)

    command(
        "demo", "Attack and judge the shipped reviews. Other options go to `textattack attack`."
    )
    listing = command("list", "Show the detectors and recipes, with their settings.")
    listing.add_argument(
        "--detector", default="", metavar="FILE.py:Class", help="also show these: a comma list"
    )
    listing.add_argument("what", nargs="?", choices=["detectors", "recipes"])
    guard_parsers.add_audit(command("audit", "Attack a classifier, and fit and judge a guard."))
    guard_parsers.add_serve(command("serve", "Answer for a saved monitor over HTTP."))
    _add_fit(command("fit", "Fit a monitor on clean text and save it."))
    _add_score(command("score", "Score texts with a saved monitor."))
    guard_parsers.add_recalibrate(command("recalibrate", "Set a monitor's threshold anew."))
    _add_allow(command("allow", "Show or change the words that a monitor never suspects."))
    _add_evaluate(command("evaluate", "Measure how detectable the attacks in existing logs are."))
    _add_benchmark(command("benchmark", "Rank detectors over data sets, victims and attacks."))
    _add_leaderboard(command("leaderboard", "Show a benchmark's results as a page and as tables."))
    _add_attacks(command("attacks", "Count a suite's stored attacks, or export a cell as a log."))
    cache = command("cache", "Show the size of the cache, or clear it.")
    cache.add_argument("action", nargs="?", type=str.lower, choices=["show", "clear"])
    for name, files in _DATA_FILES.items():
        add_reading(commands.choices[name], *files)
    return parser, commands.choices


def _add_fit(fit: Parser) -> None:
    fit.add_argument("monitor", metavar="DIR", help="where to save it")
    add_model(fit, "the classifier's hub name or folder", required=True)
    add_head(fit)
    fit.add_argument("--reference", required=True, metavar="FILE", help="clean text to fit on")
    fit.add_argument(
        "--calibration",
        metavar="FILE",
        help="required: clean text that the model was not trained on; it sets the threshold",
    )
    add_detectors(fit)
    fit.add_argument(
        "--attacks", action="extend", nargs="+", metavar="LOG", help="attack logs to train on"
    )
    fit.add_argument(
        "--reference-size",
        type=int,
        default=DEFAULT_REFERENCE_SIZE,
        metavar="N",
        help="the most texts to fit on (default: %(default)s)",
    )
    fit.add_argument("--seed", type=int, default=0, help="fixes the splits and all training")
    add_text_columns(fit)


def _add_score(score: Parser) -> None:
    add_monitor(score)
    score.add_argument(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="CSV, TSV, JSONL, Parquet, .xlsx, or one text a line (default: standard input)",
    )
    styles = score.add_mutually_exclusive_group()
    for name in ("JSONL", "CSV"):
        styles.add_argument(
            f"--{name.lower()}",
            dest="style",
            action="store_const",
            const=name.lower(),
            help=f"give {name}, with the input's own columns",
        )
    score.add_argument("--output", metavar="FILE", help="write to this .csv, .tsv or .jsonl file")
    score.add_argument(
        "--line-buffered",
        action="store_true",
        help="answer each text before reading the next, as for typed input; slower",
    )
    add_text_columns(score)


def _add_allow(allow: Parser) -> None:
    allow.add_argument("monitor", metavar="MONITOR", help="a folder that `fit` or `audit` wrote")
    allow.add_argument("words", nargs="*", metavar="WORD", help="to add; none: print the list")
    allow.add_argument("--file", metavar="FILE", help="more of them: one a line, or a table")
    allow.add_argument("--remove", action="store_true", help="take these off the list")
    add_text_columns(allow)


def _add_evaluate(evaluate: Parser) -> None:
    add_monitor(evaluate)
    evaluate.add_argument(
        "logs", nargs="+", metavar="LOG", help="attack logs: JSONL, CSV, txt, Parquet or .xlsx"
    )
    choices = "; ".join(f"{name}: {meaning}" for name, meaning in PROTOCOLS.items())
    evaluate.add_argument(
        "--protocol",
        default=DEFAULT_PROTOCOL,
        metavar="NAME",
        help=f"{choices} (default: %(default)s)",
    )
    evaluate.add_argument(
        "--label-map", metavar="FROM:TO,...", help="the logs' class numbers as the victim's"
    )
    evaluate.add_argument(
        "--clean", metavar="FILE", help="texts to measure false alarms on (default: the originals)"
    )
    evaluate.add_argument("--seed", type=int, default=0, help="fixes the bootstrap and the split")
    _add_styles(evaluate, ("JSON", "CSV", "Markdown", "LaTeX"), "text")
    _add_table(evaluate)
    evaluate.add_argument(
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="also write the figures to a .json, .csv, .md, .tex or .txt file; repeatable",
    )
    evaluate.add_argument("--report", metavar="FILE.html", help="write a self-contained page")
    evaluate.add_argument("--examples", metavar="FILE.csv", help="write each text with its scores")


def _add_benchmark(benchmark: Parser) -> None:
    benchmark.add_argument("suite", metavar="SUITE", help="smoke, cpu, paper or a TOML file")
    benchmark.add_argument(
        "--out", default="results", metavar="DIR", help="for the results (default: %(default)s)"
    )
    benchmark.add_argument(
        "--data", metavar="DIR", help="read the suite's files here, in place of hub data sets"
    )
    benchmark.add_argument(
        "--work",
        metavar="DIR",
        help="for attack shards and tuned models; all workers must see it (default: OUT-work)",
    )
    benchmark.add_argument(
        "--detector",
        action="append",
        default=[],
        metavar="NAMES",
        help="run only these, of the suite or not: a comma list of names and FILE.py:Class",
    )
    benchmark.add_argument(
        "--task", action="append", default=[], metavar="NAMES", help="run only these tasks"
    )
    benchmark.add_argument(
        "--check", action="store_true", help="check the resources, estimate the time, and stop"
    )
    benchmark.add_argument(
        "--attacks-only",
        action="store_true",
        help="make and judge the attacks, and fit no detector",
    )
    benchmark.add_argument("--backend", type=str.lower, choices=["local", "ray"], default="local")
    benchmark.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="jobs at a time, each on one thread (default: one for each core or GPU)",
    )
    benchmark.add_argument(
        "--shard", metavar="I/N", help="do part I of N of the first unfinished stage; I starts at 1"
    )


def _add_leaderboard(board: Parser) -> None:
    board.add_argument("results", metavar="RESULTS", help="the folder that `benchmark` wrote")
    board.add_argument(
        "--out", metavar="DIR", help="for the page and the tables (default: leaderboard)"
    )
    board.add_argument(
        "--task", action="append", default=[], metavar="NAMES", help="show only these tasks"
    )
    _add_styles(board, ("CSV", "Markdown", "LaTeX"), None)
    _add_table(board)
    board.add_argument(
        "--training",
        type=str.lower,
        choices=["same", "left-out"],
        help="train what can learn on the same attack, or on the others (default: on no log)",
    )
    board.add_argument(
        "--keep-meaning",
        action="store_true",
        help="count only the attacks that the suite's judge marks as keeping the meaning",
    )


def _add_styles(parser: Parser, names: Sequence[str], default: str | None) -> None:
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


def _add_table(parser: Parser) -> None:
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


def _add_attacks(attacks: Parser) -> None:
    attacks.add_argument("action", type=str.lower, choices=["list", "export"])
    attacks.add_argument(
        "path",
        metavar="PATH",
        help="for list, a suite's results; for export, their TASK/seed-0/attacks/CELL.jsonl",
    )
    attacks.add_argument(
        "--data",
        metavar="PATH",
        help="your copy of the texts: a file, or the suite's data folder (default: the hub's copy)",
    )
    attacks.add_argument("--output", metavar="FILE", help="the log (default: standard output)")
    add_text_columns(attacks)
