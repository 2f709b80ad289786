"""All logs in one table: a figure of every detector, or two detectors against each other."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from textattack_detect._errors import DetectError, unknown
from textattack_detect._evaluation.metrics import BASELINE, resampled
from textattack_detect._evaluation.results import TOGETHER, LogResult
from textattack_detect._tables import by_attack
from textattack_detect._tables.by_attack import Attack, Figures
from textattack_detect._tables.figure import Figure
from textattack_detect._tables.table import Entry, Table

Training = Mapping[str, str]
"""By detector, what it was trained on, in words."""


def of_figure(results: Sequence[LogResult], key: str, training: Training) -> Table:
    results = [result for result in results if result.figures]
    rows = (
        (Entry(name, hint=training.get(name, "")), [_figures(result, name) for result in results])
        for name in dict.fromkeys(name for result in results for name in result.figures)
    )
    return by_attack.by_attack(key, list(map(_attack, results)), rows, _notes(results, training))


def compared_names(detectors: Sequence[str], names: Sequence[str]) -> list[str]:
    """As the monitor with these detectors writes them."""
    known = {n.lower(): n for n in (BASELINE, *detectors, *[TOGETHER] * (len(detectors) > 1))}
    for name in names:
        if name.lower() not in known:
            raise unknown("detector of this monitor", name, known.values())
    return [known[name.lower()] for name in names]


def compared(
    results: Sequence[LogResult], names: Sequence[str], training: Training, seed: int
) -> Table:
    def drawn(result: LogResult, name: str) -> Figures:
        found = resampled(result.columns[name], result.attacked, result.groups, seed)
        own = _figures(result, name)
        return {
            key: dataclasses.replace(own[key], draws=found[key][1:]) for key in own.keys() & found
        }

    rows = [(_attack(r), drawn(r, names[0]), drawn(r, names[1])) for r in results if r.figures]
    if not rows:
        raise DetectError("no log has an attack to compare the detectors on.")
    own = training if TOGETHER in names else {name: training.get(name, "") for name in names}
    return by_attack.comparison(names, rows, _notes(results, own))


def training_of(monitor: Mapping[str, Any]) -> Training:
    """From a monitor's description."""
    return {name: own["training"] for name, own in monitor["detectors"].items()}


def training_notes(training: Training) -> list[str]:
    return [f"Training of {name}: {how}." for name, how in training.items() if how]


def _notes(results: Sequence[LogResult], training: Training) -> list[str]:
    of_logs = (f"{result.name}: {note}" for result in results for note in result.screened.notes)
    return [*training_notes(training), *of_logs]


def _attack(result: LogResult) -> Attack:
    kind = "transferred" * (result.screened.origin == "transferred")
    return Attack(result.name, len(result.attacks), result.clean_count, result.fpr, kind=kind)


def _figures(result: LogResult, name: str) -> Figures:
    found = result.figures[name] | (result.accuracy if name == result.guard else {})
    if "tuned_accuracy" in found:
        found["pair_accuracy"] = found["tuned_accuracy"]
    return {key: Figure(*dataclasses.astuple(interval)) for key, interval in found.items()}
