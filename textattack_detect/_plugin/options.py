"""The options that the plugin adds to `textattack attack`, `train` and `eval`."""

import argparse
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from textattack_detect._defaults import (
    DEFAULT_FPR,
    DEFAULT_REFERENCE_SIZE,
    HEAD_OPTIONS,
    MAX_QUERIES_OPTION,
    READING_OPTIONS,
    RECIPES,
    STANDARD_RECIPES,
    is_described,
)
from textattack_detect._io.datasets import is_data_file
from textattack_detect._io.lines import as_data_files


def _option(metavar: str, text: str, default: Any = None, **argparse_options: Any) -> Any:
    metadata = {"metavar": metavar, "help": text, **argparse_options}
    return dataclasses.field(default=default, metadata=metadata)


def _number(metavar: str, text: str, default: float) -> Any:
    return _option(metavar, f"{text} Default: {default}.", default, type=type(default))


def _repeatable(metavar: str, text: str) -> Any:
    return _option(metavar, f"{text} Repeatable.", (), action="append")


def _switch(text: str) -> Any:
    return dataclasses.field(default=False, metadata={"action": "store_true", "help": text})


@dataclass(frozen=True)
class Options:
    """Holds our options. Each field becomes a flag of the same name."""

    detector: str | None = _option(
        "NAMES",
        "Detectors that score each result: a comma list of names and FILE.py:Class, or all. "
        "See `textattack-detect list`.",
    )
    detector_setting: Sequence[str] = _repeatable(
        "DETECTOR.NAME=VALUE", "A detector's setting, such as lid.k=20."
    )
    detector_reference: str | None = _option(
        "FILE",
        "Clean text to fit on. Default: a hub data set's training split, or a file's rows that "
        "are not attacked.",
    )
    detector_reference_size: int = _number("N", "The most texts to fit on.", DEFAULT_REFERENCE_SIZE)
    detector_calibration: str | None = _option(
        "FILE",
        "Clean text that sets the threshold; not the victim's training text. Default: rows of "
        "the attacked split that are not attacked, or a hub data set's validation split.",
    )
    detector_attacks: Sequence[str] = _option(
        "LOG", "Attack logs to train and tune the detectors on.", (), action="extend", nargs="+"
    )
    detector_fpr: float = _number(
        "RATE", "The share of clean text that may be flagged.", DEFAULT_FPR
    )
    detector_seed: int = _number("N", "Fixes the detectors' splits and training.", 0)
    detector_report: str | None = _option(
        "FILE.html", "Write a self-contained page on how detectable the attack was."
    )
    monitor: str | None = _option("DIR", "A saved monitor, in place of fitting one.")
    protect: str | None = _option(*HEAD_OPTIONS["protect"])
    head: str | None = _option(*HEAD_OPTIONS["head"])
    threshold: str | None = _option(*HEAD_OPTIONS["threshold"])
    classes: str | None = _option(*HEAD_OPTIONS["classes"])
    max_queries: int | None = _option(*MAX_QUERIES_OPTION, type=int)
    min_confidence: float | None = _option(
        "P", "Count a success only if the wrong class has probability P or more.", type=float
    )
    evade: bool = _switch(
        "Count a success only if the monitor does not flag it, and let the search see the "
        "monitor's scores. Without --query-budget, a text gets 2,000 queries."
    )
    evade_answer: bool = _switch(
        "With --evade, also count a flagged text as a success if its robust prediction is wrong."
    )
    quick_victim: bool = _switch(
        "On a GPU, search on the victim in half precision, and confirm each result on the exact "
        "victim."
    )
    log_to_jsonl: str | None = _option(
        "FILE",
        "Write one record per result as it happens. The same command continues a stopped run; any "
        "other file there is kept under a new name.",
    )
    label_map: str | None = _option(
        "FROM:TO,...", "Map the data's labels to the victim's, such as 0:1,1:2,2:0."
    )
    text_columns: str | None = _option(
        "A[,B]", "The text columns of a data file given to --dataset-from-file."
    )
    label_column: str | None = _option("NAME", "That file's label column.")
    encoding: str | None = _option(*READING_OPTIONS["encoding"])
    sheet: str | None = _option(*READING_OPTIONS["sheet"])
    hub_only: bool = _switch(
        f"Run {', '.join(STANDARD_RECIPES)} or one of our recipes on stand-ins for whatever is not "
        "on the model hub. The output names each."
    )
    recipe_setting: Sequence[str] = _repeatable("NAME=VALUE", f"A setting of {', '.join(RECIPES)}.")
    synonyms: str | None = _option(
        "SOURCE",
        "For alzantot-txl: counter-fitted (default), hub, wordnet, a JSON neighbour list or a "
        "word-vector file.",
    )
    language_model: str | None = _option(
        "NAME",
        "For alzantot-txl and sea: a causal model or its folder. Default: "
        "transfo-xl/transfo-xl-wt103, and for sea distilbert/distilgpt2.",
    )
    translators: str | None = _option("PAIRS", "For sea: marian (default), t5, or your own pairs.")

    eval_from_file: str | None = _option(
        "FILE", "Labelled text to choose the best epoch on. Default: a tenth of the training file."
    )

    def given(self) -> list[str]:
        return [
            _flag(field.name)
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        ]


_OF_DATA = ("label_map", "text_columns", "label_column", *READING_OPTIONS)
_FILES = ("detector_reference", "detector_calibration", "detector_attacks", "eval_from_file")
_OF_RECIPES = ("hub_only", "recipe_setting", "synonyms", "language_model", "translators")
_OF_MODELS = ("model", "model_from_huggingface", "model_from_file")
_NAMES = {
    "attack": [f.name for f in dataclasses.fields(Options) if f.name != "eval_from_file"],
    "eval": [*_OF_DATA, *HEAD_OPTIONS, "max_queries"],
    "train": [*_OF_DATA, "eval_from_file", *_OF_RECIPES],
}


def add_to(parser: argparse.ArgumentParser, command: str) -> argparse.ArgumentParser:
    stock = dict(parser._option_string_actions)
    if "--filter-by-labels" in stock:
        stock["--filter-by-labels"].type = _label
    group = parser.add_argument_group("textattack-detect")
    own = [field for field in dataclasses.fields(Options) if field.name in _NAMES[command]]
    for field in own:
        # With no default, a stock run's namespace holds nothing of ours.
        group.add_argument(_flag(field.name), default=argparse.SUPPRESS, **field.metadata)
    # An abbreviation that worked without the plugin, such as --trans, must not turn ambiguous.
    for field in own:
        flag = _flag(field.name)
        for prefix in (flag[:end] for end in range(3, len(flag))):
            meant = [action for name, action in stock.items() if name.startswith(prefix)]
            if len(meant) == 1:
                parser._option_string_actions.setdefault(prefix, meant[0])
    return parser


def recipe_of(arguments: argparse.Namespace) -> str | None:
    return getattr(arguments, "attack_recipe", None) or getattr(arguments, "attack", None)


def concern_us(arguments: argparse.Namespace) -> bool:
    """Tell whether the command uses anything that TextAttack alone would not understand."""
    labels = getattr(arguments, "filter_by_labels", None) or ()
    return (
        any(hasattr(arguments, field.name) for field in dataclasses.fields(Options))
        or recipe_of(arguments) in RECIPES
        or any(is_described(getattr(arguments, name, None) or "") for name in _OF_MODELS)
        or any(isinstance(label, str) for label in labels)
        or bool(arguments.dataset_from_file and is_data_file(arguments.dataset_from_file))
    )


def separate(arguments: argparse.Namespace) -> tuple[dict[str, Any], Options]:
    """Split the parsed arguments into the host's and ours."""
    stock = dict(vars(arguments))
    names = [field.name for field in dataclasses.fields(Options) if field.name in stock]
    return with_data_files(stock, Options(**{name: stock.pop(name) for name in names}))


def with_data_files(stock: dict[str, Any], options: Options) -> tuple[dict[str, Any], Options]:
    """Attach --encoding and --sheet to each file's name, for whatever reads that file."""
    names = {name: getattr(options, name) for name in _FILES}
    names["dataset_from_file"] = stock.get("dataset_from_file")
    files = as_data_files(names, options.encoding, options.sheet)
    stock = stock | {"dataset_from_file": files.pop("dataset_from_file")}
    return stock, dataclasses.replace(options, **files)


def _label(text: str) -> int | str:
    """Parse a label for --filter-by-labels, where the host would take only numbers."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
