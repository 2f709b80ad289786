"""How a command declares its arguments, those that several share, and the models they name."""

from __future__ import annotations

import argparse
from collections.abc import Callable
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

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"  # noqa: SLF001


class Command:
    """A subcommand that `run` carries out. The methods declare its arguments."""

    def __init__(
        self, commands: Commands, name: str, about: str, run: Callable[[argparse.Namespace], None]
    ) -> None:
        self.parser = commands.add_parser(name, help=about, description=about)
        self.parser.set_defaults(run=run)

    def add(self, name: str, metavar: str, about: str, **more: Any) -> None:
        self.parser.add_argument(name, metavar=metavar, help=about, **more)

    def add_default(self, flag: str, metavar: str, default: str | float, about: str) -> None:
        """Add an option that takes values of its default's type, and shows the default as help."""
        shown = f"{default:g}" if isinstance(default, float) else default
        self.add(flag, metavar, f"{about} (default: {shown})", default=default, type=type(default))

    def add_repeatable(self, flag: str, metavar: str, about: str) -> None:
        self.add(flag, metavar, about, action="append", default=[])

    def add_switch(self, flag: str, about: str) -> None:
        self.parser.add_argument(flag, action="store_true", help=about)

    def add_head(self) -> None:
        for name, (metavar, about) in HEAD_OPTIONS.items():
            self.add(f"--{name}", metavar, about)

    def add_detectors(self) -> None:
        about = "a comma list of names and FILE.py:Class, or all"
        self.add_default("--detector", "NAMES", ",".join(DEFAULT_DETECTORS), about)
        self.add_repeatable(
            "--detector-setting", "DETECTOR.NAME=VALUE", "such as lid.k=20; repeatable"
        )
        self.add_default("--fpr", "FPR", DEFAULT_FPR, "the share of clean text that may be flagged")

    def add_monitor(self) -> None:
        """Add the arguments that `monitor_of` reads."""
        self.add("monitor", "MONITOR", "a folder that `fit` or `audit` wrote")
        self.add_model("the classifier's name or folder, if it has moved", required=False)
        about = "your own detectors, if their files have moved or changed: a comma list"
        self.add("--detector", "FILE.py:Class", about, default="")

    def add_model(self, about: str, *, required: bool) -> None:
        models = self.parser.add_mutually_exclusive_group(required=required)
        models.add_argument("--model", help=about)
        about = "a script whose variable `model` is the classifier: a pipeline, function or wrapper"
        models.add_argument("--model-from-file", metavar="FILE.py", help=about)

    def add_text_columns(self) -> None:
        self.add("--text-columns", "A[,B]", "the files' text columns", type=comma_list)

    def add_reading(self, *files: str) -> None:
        """Add --encoding and --sheet, which apply to the arguments that `files` names."""
        for name, (metavar, about) in READING_OPTIONS.items():
            self.add(f"--{name}", metavar, about)
        self.parser.set_defaults(data_files=files)

    def add_styles(self, *names: str, about: str = "print {}", default: str | None = None) -> None:
        """Add a switch for each format. The chosen one's name, in lower case, becomes `style`."""
        styles = self.parser.add_mutually_exclusive_group()
        for name in names:
            styles.add_argument(
                f"--{name.lower()}",
                dest="style",
                action="store_const",
                const=name.lower(),
                default=default,
                help=about.format(name),
            )

    def add_table(self) -> None:
        about = "write one table of detectors by attacks to a .tex, .csv or .md file; repeatable"
        self.add_repeatable("--table", "FILE", about)
        self.add("--figure", "NAME", f"that table's: {', '.join(FIGURES)} (default: caught)")
        about = "make the table the difference of two detectors, with paired intervals and p-values"
        self.parser.add_argument("--compare", nargs=2, metavar=("A", "B"), help=about)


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
