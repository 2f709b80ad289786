"""Every command's arguments. This imports little, so that `--help` is quick."""

import argparse
from typing import Any, TypeAlias

from textattack_detect import _defaults
from textattack_detect._cli.notes import notes_on
from textattack_detect._defaults import DEFAULT_FPR, FIGURES, TOKEN_VARIABLE
from textattack_detect._settings import comma_list

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"  # noqa: SLF001


class Command:
    """A subcommand, which `run_NAME` in this folder's `module` carries out."""

    def __init__(self, commands: Commands, name: str, about: str, module: str) -> None:
        self.parser = commands.add_parser(
            name,
            help=about,
            description=about,
            epilog=notes_on(name),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.parser.set_defaults(module=f"{__package__}.{module}")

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
        for name, (metavar, about) in _defaults.HEAD_OPTIONS.items():
            self.add(f"--{name}", metavar, about)

    def add_cap(self) -> None:
        self.add("--max-queries", *_defaults.MAX_QUERIES_OPTION, type=int)

    def add_detectors(self) -> None:
        about = "a comma list of names and FILE.py:Class, or all"
        self.add_default("--detector", "NAMES", ",".join(_defaults.DEFAULT_DETECTORS), about)
        self.add_repeatable(
            "--detector-setting", "DETECTOR.NAME=VALUE", "such as lid.k=20; repeatable"
        )
        self.add_default("--fpr", "FPR", DEFAULT_FPR, "the share of clean text that may be flagged")

    def add_monitor(
        self, model: str = "the classifier's name, folder, URL or TOML file, if it has moved"
    ) -> None:
        """Add the arguments that `monitor_of` reads."""
        self.add("monitor", "MONITOR", "a folder that `fit` or `audit` wrote")
        self.add_model(model, required=False)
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
        for name, (metavar, about) in _defaults.READING_OPTIONS.items():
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


def add_commands(commands: Commands) -> None:
    """Declare the commands, in the order in which `--help` lists them."""
    _add_demo(commands)
    _add_list(commands)
    _add_audit(commands)
    _add_serve(commands)
    _add_fit(commands)
    _add_score(commands)
    _add_recalibrate(commands)
    _add_harden(commands)
    _add_refit(commands)
    _add_allow(commands)
    _add_evaluate(commands)
    _add_benchmark(commands)
    _add_leaderboard(commands)
    _add_attacks(commands)
    _add_cache(commands)


def _add_demo(commands: Commands) -> None:
    about = "Attack and score the shipped reviews. Other options go to `textattack attack`."
    Command(commands, "demo", about, "installation")


def _add_list(commands: Commands) -> None:
    about = "Show the detectors and recipes, with their settings."
    command = Command(commands, "list", about, "installation")
    command.add("--detector", "FILE.py:Class", "also show these: a comma list", default="")
    command.parser.add_argument("what", nargs="?", choices=["detectors", "recipes"])


def _add_audit(commands: Commands) -> None:
    command = Command(commands, "audit", "Attack a classifier, and fit and test a guard.", "audit")
    about = "a hub name, a folder, a URL, FILE.toml that describes one, or FILE.py with `model`"
    command.add("model", "MODEL", about)
    command.add("data", "DATA", "clean text that it was not trained on, best with labels")
    command.add_default("--out", "DIR", "audit", "for all it writes")
    about = "the time to take; more continues an earlier audit"
    command.add_default("--minutes", "N", _defaults.AUDIT_MINUTES, about)
    about = "end with status 3 if the guarded accuracy under any attack is lower"
    command.add("--fail-under", "PERCENT", about)
    families = list(_defaults.USUAL_FAMILIES)
    about = f"a comma list of {', '.join(_defaults.AUDIT_FAMILIES)} (default: all but the last)"
    command.add("--attack", "FAMILIES", about, type=comma_list, default=families)
    command.add_cap()
    command.add_head()
    command.add_detectors()
    command.add_text_columns()
    command.add("--label-column", "NAME", "the label's column, or none")
    command.add("--label-map", "FROM:TO,...", "the data's labels as the model's classes")
    command.add("--seed", "SEED", "fixes the splits, guard and attacks", type=int, default=0)
    command.add_reading("data")


def _add_serve(commands: Commands) -> None:
    command = Command(commands, "serve", "Answer for a saved monitor over HTTP.", "serve")
    command.add_monitor()
    command.add_default("--port", "N", 8000, "0 takes a free one")
    command.add_default("--host", "HOST", "127.0.0.1", "any but loopback needs a token")
    about = f"holds the token that callers must send (default: the variable {TOKEN_VARIABLE})"
    command.add("--token-file", "FILE", about)
    about = "also give scores, suspect words and why a text is held, which help an attacker"
    command.add_switch("--details", about)
    about = (
        "a Redis or Valkey server that replicas share, or off (default: the variable "
        f"{_defaults.MEMORY_VARIABLE}, or else a memory in this process)"
    )
    command.add("--memory", "URL", about)
    about = "how long a text is remembered"
    command.add_default("--memory-hours", "HOURS", _defaults.MEMORY_HOURS, about)
    about = "the most allowed texts to remember, and as many stopped ones"
    command.add_default("--memory-texts", "N", _defaults.MEMORY_TEXTS, about)
    about = (
        "holds the token that reviewers must send, without which no feedback is taken (default: "
        f"the variable {_defaults.FEEDBACK_TOKEN_VARIABLE})"
    )
    command.add("--feedback-token-file", "FILE", about)
    about = "keeps their decisions, unless a server does (default: MONITOR-feedback.sqlite)"
    command.add("--feedback-file", "FILE", about)
    about = "how long the variants of a confirmed text are held"
    command.add_default("--feedback-days", "DAYS", _defaults.CONFIRMED_DAYS, about)
    about = "the longest text to take"
    command.add_default("--max-characters", "N", _defaults.SERVED_CHARACTERS, about)
    about = "the longest that a request may wait for its answer"
    command.add_default("--timeout", "SECONDS", _defaults.SERVED_SECONDS, about)
    command.add("--threads", "N", "for the models (default: one for each core)", type=int)


def _add_fit(commands: Commands) -> None:
    command = Command(commands, "fit", "Fit a monitor on clean text and save it.", "monitors")
    command.add("monitor", "DIR", "where to save it")
    command.add_model("the classifier's hub name, folder, URL or TOML file", required=True)
    command.add_cap()
    command.add_head()
    command.add("--reference", "FILE", "clean text to fit on", required=True)
    about = "required: clean text that the model was not trained on; it sets the threshold"
    command.add("--calibration", "FILE", about)
    command.add_detectors()
    command.add("--attacks", "LOG", "attack logs to train on", action="extend", nargs="+")
    about = "the most texts to fit on"
    command.add_default("--reference-size", "N", _defaults.DEFAULT_REFERENCE_SIZE, about)
    command.add("--seed", "SEED", "fixes the splits and all training", type=int, default=0)
    command.add_text_columns()
    command.add_reading("reference", "calibration", "attacks")


def _add_score(commands: Commands) -> None:
    command = Command(commands, "score", "Score texts with a saved monitor.", "score")
    command.add_monitor()
    about = "the most texts that may be sent to the model (default: no limit)"
    command.add("--max-queries", "N", about, type=int)
    about = "CSV, TSV, JSONL, Parquet, .xlsx, or one text a line (default: standard input)"
    command.add("file", "FILE", about, nargs="?", default="-")
    command.add_styles("JSONL", "CSV", about="give {}, with the input's own columns")
    command.add("--output", "FILE", "write to this .csv, .tsv or .jsonl file")
    about = "answer each text before reading the next, as for typed input; slower"
    command.add_switch("--line-buffered", about)
    command.add_text_columns()
    command.add_reading("file")


def _add_recalibrate(commands: Commands) -> None:
    command = Command(commands, "recalibrate", "Set a monitor's threshold anew.", "monitors")
    command.add_monitor()
    command.add_cap()
    command.add("file", "FILE", "some hundred recent clean texts", nargs="?")
    command.add_switch("--undo", "go back to the threshold before the last recalibration")
    command.add_switch("--force", "take a sample even if it seems to ruin the guard")
    command.add("--fpr", "FPR", "the share that may be flagged (default: as it was)", type=float)
    command.add("--out", "DIR", "save here, and leave MONITOR as it is")
    command.add_text_columns()
    command.add_reading("file")


def _add_harden(commands: Commands) -> None:
    about = "Make a classifier harder to evade, by training on attacks and reviewed texts."
    command = Command(commands, "harden", about, "harden")
    about = "a transformer's hub name or folder, or FILE.py whose `model` is one or a pipeline"
    command.add("model", "MODEL", about)
    command.add("train", "TRAIN", "the labelled texts that it was trained on")
    about = "for a pipeline, a .csv or .jsonl of the rows to train on; for a transformer, a folder"
    command.add("--out", "PATH", f"{about} (default: hardened.csv, or hardened)")
    command.add("--reviewed", "FILE", "texts with the labels that reviewers gave them")
    command.add("--test", "FILE", "labelled texts to report on (default: a fifth of TRAIN)")
    about = f"a comma list of {', '.join(_defaults.AUDIT_FAMILIES)} (default: retries)"
    command.add("--attack", "FAMILIES", about, type=comma_list, default=["retries"])
    command.add("--report", "FILE.json", "also write the figures here")
    command.add_head()
    command.add_text_columns()
    command.add("--label-column", "NAME", "the label's column")
    command.add("--label-map", "FROM:TO,...", "the data's labels as the model's classes")
    command.add("--seed", "SEED", "fixes the split, attacks and training", type=int, default=0)
    command.add_reading("train", "reviewed", "test")


def _add_refit(commands: Commands) -> None:
    about = "Bring a monitor up to date after its classifier was retrained."
    command = Command(commands, "refit", about, "monitors")
    command.add_monitor("the new classifier's name, folder, URL or TOML file, if that has changed")
    command.add_cap()
    command.add("file", "FILE", "some hundred clean texts that the classifier was not trained on")
    about = "clean text for detectors that must be fitted anew, such as rde; combined needs none"
    command.add("--reference", "FILE", about)
    command.add("--out", "DIR", "save here, and leave MONITOR as it is")
    command.add_text_columns()
    command.add_reading("file", "reference")


def _add_allow(commands: Commands) -> None:
    about = "Show or change the words that a monitor never suspects."
    command = Command(commands, "allow", about, "monitors")
    command.add("monitor", "MONITOR", "a folder that `fit` or `audit` wrote")
    command.add("words", "WORD", "to add; none: print the list", nargs="*")
    command.add("--file", "FILE", "more of them: one a line, or a table")
    command.add_switch("--remove", "take these off the list")
    command.add_text_columns()
    command.add_reading("file")


def _add_evaluate(commands: Commands) -> None:
    about = "Measure how detectable the attacks in existing logs are."
    command = Command(commands, "evaluate", about, "evaluate")
    command.add_monitor()
    command.add_cap()
    command.add("logs", "LOG", "attack logs: JSONL, CSV, txt, Parquet or .xlsx", nargs="+")
    choices = "; ".join(f"{name}: {meaning}" for name, meaning in _defaults.PROTOCOLS.items())
    command.add_default("--protocol", "NAME", _defaults.DEFAULT_PROTOCOL, choices)
    command.add("--label-map", "FROM:TO,...", "the logs' class numbers as the victim's")
    command.add("--clean", "FILE", "texts to measure false alarms on (default: the originals)")
    command.add("--seed", "SEED", "fixes the bootstrap and the split", type=int, default=0)
    command.add_styles("JSON", "CSV", "Markdown", "LaTeX", default="text")
    command.add_table()
    about = "also write the figures to a .json, .csv, .md, .tex or .txt file; repeatable"
    command.add_repeatable("--output", "FILE", about)
    command.add("--report", "FILE.html", "write a self-contained page")
    command.add("--examples", "FILE.csv", "write each text with its scores")
    command.add_reading("logs", "clean")


def _add_benchmark(commands: Commands) -> None:
    about = "Rank detectors over data sets, victims and attacks."
    command = Command(commands, "benchmark", about, "benchmark")
    command.add_cap()
    command.add("suite", "SUITE", "smoke, cpu, paper or a TOML file")
    command.add_default("--out", "DIR", "results", "for the results")
    about = "the suite's files, in place of hub data sets; beside published results, any copy"
    command.add("--data", "PATH", about)
    about = "score only --detector, and rank it beside these results (default for cpu: ours)"
    command.add("--beside", "DIR", about)
    command.add_switch("--controls", "score the honest control texts with every detector")
    about = "for attack shards and tuned models; all workers must see it (default: OUT-work)"
    command.add("--work", "DIR", about)
    about = "run only these, of the suite or not: a comma list of names and FILE.py:Class"
    command.add_repeatable("--detector", "NAMES", about)
    command.add_repeatable("--task", "NAMES", "run only these tasks")
    command.add_switch("--check", "check the resources, estimate the time, and stop")
    command.add_switch("--attacks-only", "make and judge the attacks, and fit no detector")
    about = "attack again where a stored attack's recipe, or the detector that it evades, changed"
    command.add_switch("--renew", about)
    backends = ["local", "ray"]
    command.parser.add_argument("--backend", type=str.lower, choices=backends, default="local")
    about = "jobs at a time, each on one thread (default: one for each core or GPU)"
    command.add("--workers", "N", about, type=int)
    command.add("--shard", "I/N", "do part I of N of the first unfinished stage; I starts at 1")


def _add_leaderboard(commands: Commands) -> None:
    about = "Show a benchmark's results as a page and as tables."
    command = Command(commands, "leaderboard", about, "leaderboard")
    command.add("results", "RESULTS", "the folder that `benchmark` wrote")
    command.add("--out", "DIR", "for the page and the tables (default: leaderboard)")
    command.add_repeatable("--task", "NAMES", "show only these tasks")
    command.add_styles("CSV", "Markdown", "LaTeX")
    command.add_table()
    about = "train what can learn on the same attack, or on the others (default: on no log)"
    regimes = ["same", "left-out"]
    command.parser.add_argument("--training", type=str.lower, choices=regimes, help=about)
    about = "count only the attacks that the suite's judge marks as keeping the meaning"
    command.add_switch("--keep-meaning", about)


def _add_attacks(commands: Commands) -> None:
    about = "Count a suite's stored attacks, or export a cell as a log."
    command = Command(commands, "attacks", about, "attacks")
    command.parser.add_argument("action", type=str.lower, choices=["list", "export"])
    about = "for list, a suite's results; for export, their TASK/seed-0/attacks/CELL.jsonl"
    command.add("path", "PATH", about)
    about = "your copy of the texts: a file, or the suite's data folder (default: the hub's copy)"
    command.add("--data", "PATH", about)
    command.add("--output", "FILE", "the log (default: standard output)")
    command.add_text_columns()
    command.add_reading("data")


def _add_cache(commands: Commands) -> None:
    command = Command(commands, "cache", "Show the size of the cache, or clear it.", "installation")
    command.parser.add_argument("action", nargs="?", type=str.lower, choices=["show", "clear"])
