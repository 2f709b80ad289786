"""The content of audit.json: figures from the logs in an audit's folder, and what to do next."""

import itertools
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from textattack_detect._audit.budget import QUERIES
from textattack_detect._audit.folder import GUARD, LOGS, Folder
from textattack_detect._defaults import AUDIT_FAMILIES, FEW_ATTACKS
from textattack_detect._evaluation import figures
from textattack_detect._evaluation.from_verdicts import table_of_attack_run, table_of_unattacked
from textattack_detect._evaluation.intervals import Share
from textattack_detect._evaluation.scored_texts import Role, ScoredTexts
from textattack_detect._io.records import AttackRecord
from textattack_detect._monitor.identity import library_versions
from textattack_detect._monitor.monitor import Monitor

FORMAT = "textattack-detect/audit"
VERSION = 1
CLEAN = "clean"
"""The name of the log of texts that nobody attacked."""

_MOST_EXAMPLES = 10
# The guard is weak against an attack that still costs this much accuracy.
_WEAK_LOSS = 0.15
# A model that is this accurate, on at least this many texts, was probably trained on them.
_TOO_GOOD = 0.995
_TOO_GOOD_FROM = 200


def findings(
    about: Mapping[str, Any], monitor: Monitor, families: Sequence[str], pool: int, folder: Folder
) -> dict[str, Any]:
    """Return the content of audit.json, without the next steps.

    `about` describes the data and the options, and `pool` is the number of texts that each family
    of attacks could try.
    """
    guard = monitor.describe()
    attacks = {name: _family(name, folder.logged(name), monitor, pool) for name in families}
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
        "clean": _clean(folder.logged(CLEAN), monitor),
        "attacks": attacks,
        "weakest": {key: weakest(key) for key in ("attacked", "attacked_guarded")},
        "guard": guard | {"cut_for_time": folder.progress.sizes.is_cut},
        "versions": library_versions(),
    }


def _clean(records: Sequence[AttackRecord], monitor: Monitor) -> dict[str, Any]:
    texts = table_of_unattacked(records, monitor)
    return {
        "texts": len(records),
        "accuracy": {k: v for k, v in _accuracy(texts).items() if k.startswith("clean")},
        "false_alarms": _stored(figures.false_alarms(texts)),
        "changed": _stored(figures.answers_changed(texts)),
    }


def _family(
    name: str, logged: Sequence[AttackRecord], monitor: Monitor, pool: int
) -> dict[str, Any]:
    records = [record for record in logged if record.outcome != "error"]
    won = [record for record in records if record.outcome == "successful"]
    texts = table_of_attack_run(records, monitor)
    through = list(itertools.compress(won, figures.gets_through(texts.having(Role.ATTACK))))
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
        "accuracy": _accuracy(texts),
        "caught": _stored(figures.caught(texts)),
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


def _accuracy(texts: ScoredTexts) -> dict[str, Any]:
    return {key: own.as_dict() for key, own in figures.accuracies(texts).items()}


def _stored(share: Share) -> dict[str, float] | None:
    return share.interval().as_dict() if share.total else None


class _Advice(NamedTuple):
    text: str
    command: str | None = None


def next_steps(audit: Mapping[str, Any], folder: Path) -> list[dict[str, Any]]:
    steps = [*_to_serve(audit, folder), *_on_weak_spots(audit, folder), *_on_evidence(audit)]
    return [step._asdict() for step in steps]


def _to_serve(audit: Mapping[str, Any], folder: Path) -> Iterator[_Advice]:
    clean, guard = audit["clean"], str(folder / GUARD)
    accuracies = [own["accuracy"] for own in audit["attacks"].values() if own["accuracy"]]
    helps = any(own["attacked_guarded"]["value"] > own["attacked"]["value"] for own in accuracies)
    yield _Advice(
        "Serve the guard, and act on its robust prediction."
        if helps
        else "The guard corrected none of these attacks, so serve it only for its flags.",
        shlex.join(["textattack-detect", "serve", guard]),
    )
    if alarms := clean["false_alarms"]:
        kind = "clean texts that the model allows" if audit["guard"]["protect"] else "clean texts"
        yield _Advice(
            f"Expect about {1000 * alarms['value']:.0f} flags in 1,000 {kind}. Send flagged texts "
            "to a review, and do not take a flag as proof."
        )
    is_too_good = clean["texts"] >= _TOO_GOOD_FROM and audit["labelled"]
    is_too_good &= clean["accuracy"]["clean"]["value"] >= _TOO_GOOD
    yield _Advice(
        "The model is right on nearly every clean text, so it may have been trained on them. If it "
        "was, real traffic will get more flags: set the threshold on text that it has not seen."
        if is_too_good
        else "The threshold holds for text like this data, if the model was not trained on it. "
        "When the service reports drift, set it again on recent clean text.",
        shlex.join(["textattack-detect", "recalibrate", guard, "recent.csv"]),
    )


def _on_weak_spots(audit: Mapping[str, Any], folder: Path) -> Iterator[_Advice]:
    weak = [
        name
        for name, own in audit["attacks"].items()
        if name in audit["counted"]
        and (found := own["accuracy"])
        and found["attacked_guarded"]["value"] < found["clean"]["value"] - _WEAK_LOSS
    ]
    if weak:
        yield _Advice(
            f"The guard is not enough against {_listed(weak)}. Read what got through, since some "
            "attacks change the meaning. Add the others to the model's training data, with the "
            f"labels of their originals. They are all in {folder / LOGS}."
        )
    yield _Advice(
        "These attacks did not know of the guard, and one that can query it does better. Give "
        "callers no scores, and limit how often they may ask."
    )


def _on_evidence(audit: Mapping[str, Any]) -> Iterator[_Advice]:
    few = {name: own for name, own in audit["attacks"].items() if own["texts"] < FEW_ATTACKS}
    if short := [name for name, own in few.items() if own["stopped_by"] == "time"]:
        yield _Advice(
            f"The time allowed under {FEW_ATTACKS} texts for {_listed(short)}, so those figures "
            f"are rough. The same command with --minutes {2 * audit['minutes']:g} adds more."
        )
    if len(short) < len(few):
        yield _Advice("The data has few texts to attack, so the figures are rough. Audit on more.")
    if audit["guard"]["cut_for_time"]:
        yield _Advice(
            "To save time, the guard learned from less than it could have. The command fit, "
            "or an audit with more --minutes and a new --out, gives a better one."
        )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
