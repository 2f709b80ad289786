"""The figures of audit.json, from the logs in an audit's folder."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from textattack_detect._audit.attacking import QUERIES
from textattack_detect._audit.folder import Folder
from textattack_detect._defaults import AUDIT_FAMILIES
from textattack_detect._evaluation.accuracy import Trial, accuracies, trial_of
from textattack_detect._evaluation.metrics import wilson
from textattack_detect._io.records import AttackRecord
from textattack_detect._models.classes import Classes
from textattack_detect._monitor.identity import library_versions
from textattack_detect._monitor.monitor import Monitor

FORMAT = "textattack-detect/audit"
VERSION = 1
CLEAN = "clean"
_MOST_EXAMPLES = 10


def findings(
    about: Mapping[str, Any], monitor: Monitor, families: Sequence[str], pool: int, folder: Folder
) -> dict[str, Any]:
    classes, guard = monitor.victim.classes, monitor.describe()
    attacks = {name: _family(name, folder.logged(name), classes, pool) for name in families}
    measured = [name for name in about["counted"] if attacks[name]["accuracy"]]

    def weakest(key: str) -> str | None:
        return min(measured, key=lambda n: attacks[n]["accuracy"][key]["value"], default=None)

    return {
        "format": FORMAT,
        "version": VERSION,
        "model": guard["victim"],
        **about,
        "seconds": round(sum(folder.progress.seconds.values())),
        "query_budget": QUERIES,
        "clean": _clean(folder.logged(CLEAN), classes),
        "attacks": attacks,
        "weakest": {key: weakest(key) for key in ("attacked", "attacked_guarded")},
        "guard": guard | {"cut_for_time": folder.progress.sizes.is_cut},
        "versions": library_versions(),
    }


def _clean(records: Sequence[AttackRecord], classes: Classes) -> dict[str, Any]:
    trials = [trial_of(record, classes) for record in records]
    verdicts = [record.detections["original"] for record in records]
    return {
        "texts": len(records),
        "accuracy": {k: v for k, v in _accuracy(trials).items() if k.startswith("clean")},
        "false_alarms": _share([own["flagged"] for own in verdicts if not own["blocked"]]),
        "changed": _share([trial.original.own != trial.original.robust for trial in trials]),
    }


def _family(
    name: str, logged: Sequence[AttackRecord], classes: Classes, pool: int
) -> dict[str, Any]:
    records = [record for record in logged if record.outcome != "error"]
    won = [record for record in records if record.outcome == "successful"]
    through = [
        record
        for record, trial in ((record, trial_of(record, classes)) for record in won)
        if trial.attacks[0].robust != trial.truth
    ]
    # The least suspect come first.
    through.sort(key=lambda record: -record.detections["perturbed"]["p_value"])
    errors = Counter(record.error for record in logged if record.outcome == "error")
    return {
        "recipe": AUDIT_FAMILIES[name],
        "stand_ins": dict(logged[0].run.get("stand_ins", {})) if logged else {},
        "texts": len(records),
        "stopped_by": "texts" if len(logged) >= pool else "time",
        "errors": dict(errors),
        "successes": len(won),
        "accuracy": _accuracy([trial_of(record, classes) for record in records]),
        "caught": _share([record.detections["perturbed"]["flagged"] for record in won]),
        "got_through": len(through),
        "examples": list(map(_example, through[:_MOST_EXAMPLES])),
    }


def _example(record: AttackRecord) -> dict[str, Any]:
    return {
        "original": record.original,
        "attack": record.perturbed,
        "label": record.label,
        "prediction": record.perturbed_prediction,
        "flagged": record.detections["perturbed"]["flagged"],
    }


def _accuracy(trials: Sequence[Trial]) -> dict[str, Any]:
    return {key: dataclasses.asdict(own) for key, own in accuracies(trials).items()}


def _share(cases: Sequence[bool]) -> dict[str, float] | None:
    return dataclasses.asdict(wilson(cases)) if cases else None
