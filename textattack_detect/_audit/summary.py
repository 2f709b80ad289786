"""The figures of audit.json, from the logs in an audit's folder."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from textattack_detect._audit import outcomes, remembering
from textattack_detect._audit.folder import CLEAN, ON_GUARD, ON_MEMORY, Folder
from textattack_detect._defaults import AUDIT_FAMILIES, FEW_ATTACKS
from textattack_detect._evaluation import figures
from textattack_detect._evaluation.from_verdicts import table_of_attack_run, table_of_unattacked
from textattack_detect._evaluation.intervals import Share
from textattack_detect._evaluation.scored_texts import ScoredTexts
from textattack_detect._io.records import UNANSWERED, UNEDITABLE, AttackRecord
from textattack_detect._monitor.identity import library_versions
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.families import QUERIES, RETRIES

FORMAT = "textattack-detect/audit"
VERSION = 2
SIDES = {
    "attacked": "without_guard",
    "attacked_guarded": "with_guard",
    "attacked_remembered": "with_memory",
}
"""This maps each key of `weakest` to the outcomes that it goes by."""

_MOST_EXAMPLES = 10


def findings(
    about: Mapping[str, Any], monitor: Monitor, families: Sequence[str], pool: int, folder: Folder
) -> dict[str, Any]:
    """Return the content of audit.json, without the next steps.

    `about` describes the data and the options, and `pool` is the number of texts that each family
    of attacks could try.
    """
    guard = monitor.describe()
    attacks = {name: _family(name, folder, monitor, pool, about["limit"]) for name in families}
    harmful, held, _ = outcomes.names_of(bool(guard["protect"]))

    def weakest(side: str) -> str | None:
        found = {name: attacks[name][side] for name in about["counted"]}
        harms = {
            name: (own[harmful]["value"], own[held]["value"])
            for name, own in found.items()
            if own and own["texts"] >= FEW_ATTACKS
        }
        return max(harms, key=harms.__getitem__, default=None)

    worst = weakest("with_guard")
    bar = attacks[worst]["with_guard"][harmful]["value"] if worst else 1
    guarded = ((name, attacks[name]["with_guard"]) for name in about["counted"])
    # Leaving these out of the headline without a word would flatter the guard.
    worse = [name for name, own in guarded if own and own[harmful]["low"] > bar]
    worse.sort(key=lambda name: -attacks[name]["with_guard"][harmful]["low"])
    return {
        "format": FORMAT,
        "version": VERSION,
        "model": guard["victim"],
        **about,
        "seconds": round(sum(folder.progress.seconds.values())),
        "query_budget": QUERIES,
        "clean": _clean(folder.logged(CLEAN), monitor),
        "attacks": attacks,
        "weakest": {key: weakest(side) for key, side in SIDES.items()},
        "worse_on_few_texts": worse,
        "guard": guard | {"cut_for_time": folder.progress.sizes.is_cut},
        "versions": library_versions(),
    }


def _clean(records: Sequence[AttackRecord], monitor: Monitor) -> dict[str, Any]:
    classes, texts = monitor.victim.classes, table_of_unattacked(records, monitor)
    # A flag on spam that the model has missed is a catch, and no false alarm.
    honest = [record for record in records if record.label not in classes.protected]
    remembered = [
        record
        for record in remembering.replayed(monitor, records)
        if record.label not in classes.protected
    ]
    return {
        "texts": len(records),
        "without_guard": outcomes.shares(honest, classes, guarded=False),
        "with_guard": outcomes.shares(honest, classes, guarded=True),
        "with_memory": outcomes.shares(remembered, classes, guarded=True),
        "accuracy": {k: v for k, v in _accuracy(texts).items() if k.startswith("clean")},
        "false_alarms": _stored(figures.false_alarms(table_of_unattacked(honest, monitor))),
        "changed": _stored(figures.answers_changed(texts)),
    }


def _family(name: str, folder: Folder, monitor: Monitor, pool: int, limit: str) -> dict[str, Any]:
    """Return a family's figures. Those with the guard are of attacks on it, if there are any."""
    logged, aimed = folder.logged(name), folder.logged(name + ON_GUARD)
    knows_guard = name == RETRIES
    records, guarded = (
        [record for record in own if record.outcome != "error"]
        for own in (logged, aimed if knows_guard else logged)
    )
    classes, texts = monitor.victim.classes, table_of_attack_run(records, monitor)
    accuracy, on_memory = _accuracy(texts), folder.logged(name + ON_MEMORY)
    if knows_guard:
        remembered = [remembering.as_attacked(own) for own in on_memory if own.outcome != "error"]
        own = _accuracy(table_of_attack_run(guarded, monitor))
        accuracy |= {key: own.get(key) for key in ("attacked_guarded", "corrected")}
        accuracy = {key: value for key, value in accuracy.items() if value}
    else:
        remembered = remembering.replayed(monitor, records)
    harmful = outcomes.names_of(bool(classes.protected))[0]
    through = [
        record
        for record in guarded
        if record.outcome == "successful"
        and outcomes.outcome_of(record, classes, guarded=True) == harmful
    ]
    # The least suspect come first.
    through.sort(key=lambda record: -record.detections["perturbed"]["p_value"])
    errors = Counter(record.error for record in logged if record.outcome == "error")
    is_whole = min(map(len, (logged, aimed, on_memory) if knows_guard else [logged])) >= pool
    run = logged[0].run if logged else {}
    return {
        "recipe": AUDIT_FAMILIES[name],
        "stand_ins": dict(run.get("stand_ins", {})),
        "query_budget": run.get("query_budget"),
        "knows_guard": knows_guard,
        "texts": len(records),
        "stopped_by": "texts" if is_whole else limit,
        "uneditable": errors.pop(UNEDITABLE, 0),
        "errors": dict(errors),
        "unanswered": sum(record.details.get(UNANSWERED, 0) for record in records),
        "successes": sum(record.outcome == "successful" for record in records),
        "without_guard": outcomes.shares(records, classes, guarded=False),
        "with_guard": outcomes.shares(guarded, classes, guarded=True),
        "with_memory": outcomes.shares(remembered, classes, guarded=True),
        "accuracy": accuracy,
        "caught": _stored(figures.caught(texts)),
        "got_through": len(through),
        "got_through_hidden": sum("hidden" in record.details for record in through),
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


def _accuracy(texts: ScoredTexts) -> dict[str, Any]:
    return {key: own.as_dict() for key, own in figures.accuracies(texts).items()}


def _stored(share: Share) -> dict[str, float] | None:
    return share.interval().as_dict() if share.total else None
