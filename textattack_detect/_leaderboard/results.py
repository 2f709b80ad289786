"""A suite's result files, gathered by cell and averaged over seeds."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_detect._benchmark import result_files
from textattack_detect._benchmark.result_files import REGIMES
from textattack_detect._cache import code_digest
from textattack_detect._console import notice
from textattack_detect._errors import DetectError, first_line

Figures = dict[str, NDArray[np.float64]]
"""By metric: the value and its interval's ends, or the draws."""

METRICS = ("auroc", "tpr_at_1", "tpr_at_5", "tpr_at_10", "caught", "false_alarms", "pair_accuracy")


class Cell(NamedTuple):
    task: str
    attack: str

    def __str__(self) -> str:
        return f"{self.task} {self.attack}"


@dataclass
class Results:
    name: str
    tasks: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The content of task.json, for each seed."""
    detectors: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The content of each of a detector's files."""
    figures: dict[tuple[str, str], dict[Cell, Figures]] = field(default_factory=dict)
    """By detector and regime."""
    encoders: dict[tuple[str, str], dict[Cell, Figures]] = field(default_factory=dict)
    """By detector and encoder."""
    ablations: dict[tuple[str, str], dict[Cell, Figures]] = field(default_factory=dict)
    """By detector and the columns used."""
    repairs: dict[str, dict[Cell, Figures]] = field(default_factory=dict)
    accuracies: dict[str, dict[Cell, Figures]] = field(default_factory=dict)
    """By detector, with the shares that it catches."""
    transfers: dict[str, dict[Cell, Figures]] = field(default_factory=dict)
    controls: dict[str, dict[Cell, Figures]] = field(default_factory=dict)
    """By detector. A cell is a task and a kind of control."""
    stale: set[str] = field(default_factory=set)
    """The detectors and transfer models with figures from other code than is installed."""

    @property
    def cells(self) -> dict[Cell, dict[str, Any]]:
        """Each cell's facts under the first seed, with the fewest attacks of any seed."""
        return {
            Cell(name, attack): facts
            | {"attacks": min(seed["cells"].get(attack, facts)["attacks"] for seed in seeds)}
            for name, seeds in self.tasks.items()
            for attack, facts in seeds[0]["cells"].items()
        }


def read_suites(folder: Path) -> list[Results]:
    """`folder` holds one suite's results, or a folder for each suite."""
    suites = [folder] if any(_task_files(folder)) else sorted(folder.glob("*/"))
    found = [results for results in map(_read_suite, suites) if results.tasks]
    if not found:
        raise DetectError(
            f"{folder} holds no results. `textattack-detect benchmark SUITE --out DIR` writes them."
        )
    return found


def _task_files(suite: Path) -> list[Path]:
    return sorted(suite.glob("*/seed-*/task.json"))


def _listed(suite: Path) -> Iterator[Path]:
    """Without the tasks and seeds that have been taken out of the suite. Their files stay."""
    path = suite / result_files.SUITE_FILE
    listing = result_files.read(path) if path.exists() else None
    for file in _task_files(suite):
        task, seed = file.parts[-3:-1]
        seeds = listing and [f"seed-{number}" for number in listing.get("seeds", ())]
        if listing is None or (task in listing.get("tasks", ()) and seed in (seeds or ())):
            yield file
        else:
            notice(f"{file.parent} is left out: its suite no longer has that task and seed.")


def _read_suite(suite: Path) -> Results:
    results = Results(suite.resolve().name)
    by_seed: dict[tuple[str, Any, Cell], list[Figures]] = defaultdict(list)
    for task_file in _listed(suite):
        path, task = task_file, result_files.read(task_file)
        try:
            results.tasks.setdefault(task["task"], []).append(task)
            for path in sorted(task_file.parent.glob("*/*.json")):
                content = result_files.read(path)
                if result_files.kind_of(content) == "detector":
                    results.detectors.setdefault(content["detector"], []).append(content)
                if content.get("code") != code_digest():
                    results.stale.add(content.get("detector") or content["model"])
                for table, row, cell, figures in _entries(task, content, path):
                    by_seed[table, row, cell].append(figures)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, DetectError):
                raise
            raise DetectError(f"{path} is damaged ({first_line(error)}); run it again.") from error
    for (table, row, cell), seeds in by_seed.items():
        if len(seeds) == len(results.tasks[cell.task]):
            means = {key: np.mean([seed[key] for seed in seeds], axis=0) for key in seeds[0]}
            getattr(results, table).setdefault(row, {})[cell] = means
    return results


def _entries(
    task: dict[str, Any], content: dict[str, Any], path: Path
) -> Iterator[tuple[str, Any, Cell, Figures]]:
    if content["material"] != task["material"]:
        notice(f"{path} is left out: its victim, texts or threshold are not its task's any more.")
        return
    for kind, own in content.get("controls", {}).items():
        figures = _numbers(own, ("flagged",)) | {"texts": np.array(own["texts"], float)}
        yield "controls", content["detector"], Cell(task["task"], kind), figures
    for attack, own in content["cells"].items():
        cell = Cell(task["task"], attack)
        if result_files.kind_of(content) == "transfer":
            yield "transfers", content["model"], cell, _numbers(own, ("originals", "attacks"))
        else:
            for regime in filter(own.__contains__, REGIMES):
                figures = _numbers(own[regime], METRICS[:-1] if task.get("protect") else METRICS)
                figures["draws"] = np.array(own[regime]["auroc_draws"], float) / 1000
                yield "figures", (content["detector"], regime), cell, figures
            for key, table in (("encoders", "encoders"), ("ablation", "ablations")):
                for row, found in own.get(key, {}).items():
                    yield table, (content["detector"], row), cell, _numbers(found, tuple(found))
            if found := own.get("accuracy"):
                found = found | {k: v for k, v in own["default"].items() if k.startswith("caught")}
                yield "accuracies", content["detector"], cell, _numbers(found, tuple(found))
            if found := own.get("repair"):
                yield "repairs", content["detector"], cell, _numbers(found, tuple(found))


def _numbers(figures: dict[str, Any], keys: tuple[str, ...]) -> Figures:
    return {key: np.array(figures[key], float).reshape(3) for key in keys}
