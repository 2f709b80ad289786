"""The content of audit.json: figures from the logs in an audit's folder, and what to do next."""

import dataclasses
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from textattack_detect._audit.attacking import QUERIES
from textattack_detect._audit.folder import GUARD, LOGS, Folder
from textattack_detect._defaults import AUDIT_FAMILIES, FEW_ATTACKS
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

_WEAK_BELOW = 0.15
_TOO_GOOD, _TOO_GOOD_FROM = 0.995, 200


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


class Step(NamedTuple):
    text: str
    command: str | None = None


def next_steps(audit: Mapping[str, Any], folder: Path) -> list[dict[str, Any]]:
    steps = [*_to_serve(audit, folder), *_on_weak_spots(audit, folder), *_on_evidence(audit)]
    return [step._asdict() for step in steps]


def _to_serve(audit: Mapping[str, Any], folder: Path) -> Iterator[Step]:
    clean, guard = audit["clean"], str(folder / GUARD)
    accuracies = [own["accuracy"] for own in audit["attacks"].values() if own["accuracy"]]
    helps = any(own["attacked_guarded"]["value"] > own["attacked"]["value"] for own in accuracies)
    yield Step(
        "Serve the guard, and act on its robust prediction."
        if helps
        else "The guard corrected none of these attacks, so serve it only for its flags.",
        shlex.join(["textattack-detect", "serve", guard]),
    )
    if alarms := clean["false_alarms"]:
        kind = "clean texts that the model allows" if audit["guard"]["protect"] else "clean texts"
        yield Step(
            f"Expect about {1000 * alarms['value']:.0f} flags in 1,000 {kind}. Send flagged texts "
            "to a review, and do not take a flag as proof."
        )
    is_too_good = clean["texts"] >= _TOO_GOOD_FROM and audit["labelled"]
    is_too_good &= clean["accuracy"]["clean"]["value"] >= _TOO_GOOD
    yield Step(
        "The model is right on nearly every clean text, so it may have been trained on them. If it "
        "was, real traffic will get more flags: set the threshold on text that it has not seen."
        if is_too_good
        else "The threshold holds for text like this data, if the model was not trained on it. "
        "When the service reports drift, set it again on recent clean text.",
        shlex.join(["textattack-detect", "recalibrate", guard, "recent.csv"]),
    )


def _on_weak_spots(audit: Mapping[str, Any], folder: Path) -> Iterator[Step]:
    weak = [
        name
        for name, own in audit["attacks"].items()
        if name in audit["counted"]
        and (found := own["accuracy"])
        and found["attacked_guarded"]["value"] < found["clean"]["value"] - _WEAK_BELOW
    ]
    if weak:
        yield Step(
            f"The guard is not enough against {_listed(weak)}. Read what got through, since some "
            "attacks change the meaning. Add the others to the model's training data, with the "
            f"labels of their originals. They are all in {folder / LOGS}."
        )
    yield Step(
        "These attacks did not know of the guard, and one that can query it does better. Give "
        "callers no scores, and limit how often they may ask."
    )


def _on_evidence(audit: Mapping[str, Any]) -> Iterator[Step]:
    few = {name: own for name, own in audit["attacks"].items() if own["texts"] < FEW_ATTACKS}
    if short := [name for name, own in few.items() if own["stopped_by"] == "time"]:
        yield Step(
            f"The time allowed under {FEW_ATTACKS} texts for {_listed(short)}, so those figures "
            f"are rough. The same command with --minutes {2 * audit['minutes']:g} adds more."
        )
    if len(short) < len(few):
        yield Step("The data has few texts to attack, so the figures are rough. Audit on more.")
    if audit["guard"]["cut_for_time"]:
        yield Step(
            "To save time, the guard learned from less than it could have. The command fit, "
            "or an audit with more --minutes and a new --out, gives a better one."
        )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
