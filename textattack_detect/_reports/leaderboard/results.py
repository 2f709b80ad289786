"""A suite's result files, gathered by cell and averaged over seeds."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textattack_detect._console import notice
from textattack_detect._defaults import FIGURES
from textattack_detect._errors import DetectError, first_line, unknown
from textattack_detect._evaluation.intervals import Interval, over_seeds
from textattack_detect._io import result_files
from textattack_detect._io.result_files import REGIMES
from textattack_detect._reports.by_attack import Figures

_REQUIRED = ("auroc", "caught", "false_alarms")


class Cell(NamedTuple):
    task: str
    attack: str

    def __str__(self) -> str:
        return f"{self.task} {self.attack}".strip()


@dataclass
class Results:
    """One suite's results. Each figure is a mean over the seeds."""

    name: str
    tasks: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The content of task.json, for each seed."""
    detectors: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The content of each of a detector's files."""
    figures: dict[tuple[str, str], dict[Cell, Figures]] = field(default_factory=dict)
    """Each cell's figures, by detector and regime."""
    keeping_meaning: dict[tuple[str, str], dict[Cell, Figures]] = field(default_factory=dict)
    """The same, for the attacks that keep their text's meaning."""
    encoders: dict[tuple[str, str], dict[Cell, Figures]] = field(default_factory=dict)
    """The figures of each encoder alone, by detector and encoder."""
    ablations: dict[tuple[str, str], dict[Cell, Figures]] = field(default_factory=dict)
    """The figures with some columns only, by detector and the columns used."""
    repairs: dict[str, dict[Cell, Figures]] = field(default_factory=dict)
    clean: dict[str, dict[Cell, Figures]] = field(default_factory=dict)
    """By detector, the accuracy on each task's clean texts."""
    transfers: dict[str, dict[Cell, Figures]] = field(default_factory=dict)
    controls: dict[str, dict[Cell, Figures]] = field(default_factory=dict)
    """The share flagged, by detector. Here a cell is a task and a kind of control."""
    control_sizes: dict[Cell, int] = field(default_factory=dict)
    costs: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """The times by detector and task, where a task's detectors were timed in one run."""
    stale_tasks: dict[str, set[str]] = field(default_factory=dict)
    """By task, the detectors and transfer models whose figures are from another version."""
    understated: set[tuple[str, str]] = field(default_factory=set)
    """Each detector and task whose guarded accuracy an earlier release put too low."""

    @property
    def fpr(self) -> float:
        return float(next(iter(self.tasks.values()))[0]["fpr"])

    @property
    def stale(self) -> set[str]:
        return {name for task in self.tasks for name in self.stale_tasks.get(task, ())}

    @property
    def about(self) -> str:
        """The suite's description. A stale task may hold an earlier one."""
        return str(self.tasks[min(self.tasks, key=self.stale_tasks.__contains__)][0]["about"])

    def of_task(self, task: str) -> "Results":
        """Return what a ranking of that task alone needs."""
        figures = {
            row: own
            for row, cells in self.figures.items()
            if (own := {cell: found for cell, found in cells.items() if cell.task == task})
        }
        detectors = {name: self.detectors[name] for name, _ in figures}
        tasks, understated = {task: self.tasks[task]}, {p for p in self.understated if p[1] == task}
        return replace(
            self, tasks=tasks, figures=figures, detectors=detectors, understated=understated
        )

    def training(self, detector: str, regime: str) -> str:
        """Return the regime in words, or "" for a detector that cannot learn from attacks."""
        return REGIMES[regime] if (detector, "same") in self.figures else ""

    @functools.cached_property
    def cells(self) -> dict[Cell, dict[str, Any]]:
        """Each cell's facts under the first seed, with the fewest attacks of any seed."""
        return {
            Cell(name, attack): facts
            | {"attacks": min(seed["cells"].get(attack, facts)["attacks"] for seed in seeds)}
            for name, seeds in self.tasks.items()
            for attack, facts in seeds[0]["cells"].items()
        }


def read_suites(folder: Path, tasks: Sequence[str] = ()) -> list[Results]:
    """Return the results in a folder that holds one suite's, or a folder for each suite."""
    if not folder.is_dir():
        raise DetectError(f"no such folder of results: {folder}.")
    suites = [folder] if any(_task_files(folder)) else sorted(folder.glob("*/"))
    known = {file.parts[-3] for suite in suites for file in _task_files(suite)}
    for name in sorted(set(tasks) - known) if known else ():
        raise unknown("task", name, known)
    found = [results for suite in suites if (results := _read_suite(suite, tasks)).tasks]
    if not found:
        raise DetectError(
            f"{folder} holds no results. `textattack-detect benchmark SUITE --out DIR` writes them."
        )
    return found


def _task_files(suite: Path) -> list[Path]:
    return sorted(suite.glob("*/seed-*/task.json"))


def _listed(suite: Path) -> Iterator[Path]:
    """Yield the task files, except those of tasks and seeds that have left the suite."""
    path = suite / result_files.SUITE_FILE
    listing = result_files.read(path) if path.exists() else None
    for file in _task_files(suite):
        task, seed = file.parts[-3:-1]
        seeds = listing and [f"seed-{number}" for number in listing.get("seeds", ())]
        if listing is None or (task in listing.get("tasks", ()) and seed in (seeds or ())):
            yield file
        else:
            notice(f"{file.parent} is left out: its suite no longer has that task and seed.")


def _of_one_rate(files: list[Path]) -> Iterator[Path]:
    """Yield the task files that have the latest one's `fpr`. The others were not run again."""
    rates = {file: result_files.read(file).get("fpr") for file in files}
    for file, rate in rates.items():
        if rate == rates[max(files, key=lambda other: other.stat().st_mtime)]:
            yield file
        else:
            notice(f"{file.parent} is left out: the latest results are for another `fpr`.")


def _read_suite(suite: Path, tasks: Sequence[str]) -> Results:
    results = Results(suite.resolve().name)
    by_seed: dict[tuple[str, Any, Cell], list[Figures]] = defaultdict(list)
    listed = [file for file in _listed(suite) if not tasks or file.parts[-3] in tasks]
    for task_file in _of_one_rate(listed):
        path, task = task_file, result_files.read(task_file)
        try:
            results.tasks.setdefault(task["task"], []).append(task)
            path = task_file.with_name(result_files.COSTS_FILE)
            timed = result_files.read(path)["detectors"] if path.exists() else {}
            for path in sorted(task_file.parent.glob("*/*.json")):
                content = result_files.read(path)
                if result_files.kind_of(content) == "detector":
                    _note_detector(results, task["task"], content, timed)
                    if result_files.is_understated(content, "protect" in task):
                        results.understated.add((content["detector"], task["task"]))
                if result_files.is_stale(content):
                    name = content.get("detector") or content["model"]
                    results.stale_tasks.setdefault(task["task"], set()).add(name)
                for table, row, cell, figures in _file_figures(task, content, path):
                    by_seed[table, row, cell].append(figures)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, DetectError):
                raise
            raise DetectError(f"{path} is damaged ({first_line(error)}); run it again.") from error
    lacking: dict[tuple[str, str], None] = {}
    for (table, row, cell), seeds in by_seed.items():
        if len(seeds) == len(results.tasks[cell.task]):
            keys = [key for key in seeds[0] if all(key in seed for seed in seeds)]
            means = {key: over_seeds([seed[key] for seed in seeds]) for key in keys}
            getattr(results, table).setdefault(row, {})[cell] = means
        elif table == "figures" and row[1] == "default":
            lacking[row[0], cell.task] = None
    for detector, task_name in lacking:
        notice(f"{detector} is left out on {task_name}, where some seeds have no result for it.")
    return results


def _note_detector(
    results: Results, task: str, content: dict[str, Any], timed: dict[str, Any]
) -> None:
    name = content["detector"]
    results.detectors.setdefault(name, []).append(content)
    if name in timed and timed[name]["key"] == content["key"]:
        results.costs.setdefault(name, {})[task] = timed[name]
    for kind, own in content.get("controls", {}).items():
        results.control_sizes[Cell(task, kind)] = int(own["texts"])


def _file_figures(
    task: dict[str, Any], content: dict[str, Any], path: Path
) -> Iterator[tuple[str, Any, Cell, Figures]]:
    """Yield a result file's figures, each with its field of `Results`, its row and its cell."""
    if content["material"] != task["material"]:
        notice(f"{path} is left out: its victim, texts or threshold are not its task's any more.")
        return
    cells = {Cell(task["task"], attack): own for attack, own in content["cells"].items()}
    if result_files.kind_of(content) == "transfer":
        for cell, own in cells.items():
            yield "transfers", content["model"], cell, _figures(own, ("originals", "attacks"))
        return
    name = content["detector"]
    for kind, own in content.get("controls", {}).items():
        yield "controls", name, Cell(task["task"], kind), _figures(own, ("flagged",))
    if own := content.get("accuracy"):
        yield "clean", name, Cell(task["task"], ""), _figures(own, own.keys() - {"texts"})
    for cell, own in cells.items():
        for regime in filter(own.__contains__, REGIMES):
            found = own[regime] | (own.get("accuracy", {}) if regime == "default" else {})
            yield "figures", (name, regime), cell, _shown(found, task["fpr"], _REQUIRED)
        if found := own.get("keeping_meaning"):
            found = found | found["accuracy"]
            yield "keeping_meaning", (name, "default"), cell, _shown(found, task["fpr"])
        for key, table in (("encoders", "encoders"), ("ablation", "ablations")):
            for row, found in own.get(key, {}).items():
                yield table, (name, row), cell, _figures(found, found)
        if found := own.get("repair"):
            yield "repairs", name, cell, _figures(found, found)


def _shown(found: dict[str, Any], fpr: float, required: Sequence[str] = ()) -> Figures:
    """Return the figures that a table can show.

    The share caught also stands under the suite's own rate, which may be 1% or 5%.
    """
    figures = _figures(found, {*required, *(found.keys() & FIGURES.keys())})
    return figures | {f"caught_at_{100 * fpr:g}": figures["caught"]}


def _figures(found: dict[str, Any], keys: Iterable[str]) -> dict[str, Interval]:
    figures = {}
    for key in keys:
        value, low, high = map(float, found[key])
        draws = found.get(f"{key}_draws")
        figures[key] = Interval(value, low, high, draws=draws and np.array(draws, float) / 1000)
    return figures
