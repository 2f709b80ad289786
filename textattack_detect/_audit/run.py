"""An audit's stages. Each skips what an earlier run has left in the folder."""

import dataclasses
import json
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textattack_detect._audit import data, summary
from textattack_detect._audit.budget import QUERIES, affordable
from textattack_detect._audit.folder import Folder
from textattack_detect._cache import key_of
from textattack_detect._console import notice, say
from textattack_detect._defaults import AUDIT_FAMILIES, AUDIT_MINUTES
from textattack_detect._errors import DetectError, without_advice
from textattack_detect._io.datasets import Examples
from textattack_detect._io.records import AttackRecord
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry, splits
from textattack_detect._monitor.calibration_texts import HeldOut
from textattack_detect._monitor.identity import reactions
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.install import install
from textattack_detect._settings import comma_list
from textattack_detect._text import LabelledText, Text
from textattack_detect.recipes._runner import AttackSpec, attack_row

_TEXTS_PER_FAMILY = 200
# Each family gets at least this share of the budget, however long the fit has taken.
_LEAST_SHARE = 0.03
# This share of the guard's texts is searched for allowed ones to calibrate on.
_MOST_TRIED = 0.6
# The guard's verdicts are made at each save, so frequent saves also count their time early.
_SECONDS_BETWEEN_SAVES = 15
_MOST_UNSAVED = 64


@dataclass(frozen=True)
class AuditRequest:
    source: str
    """This is the path of the data file."""
    examples: Examples
    label_map: Mapping[str, str] | None
    guesses_protection: bool
    families: Sequence[str]
    detectors: str
    settings: Mapping[str, Any]
    fpr: float
    seed: int
    minutes: float


def audit(victim: Victim, request: AuditRequest, folder: Folder) -> dict[str, Any]:
    """Fit the guard, run the attacks, and return the content of audit.json without its advice."""
    found = data.for_victim(request.examples, victim, request.label_map, request.seed)
    notes = list(found.notes)
    if request.guesses_protection:
        victim, guessed = data.with_likely_protection(victim, found)
        notes += guessed
    if victim.classes.protected and len(victim.classes.labels or ()) > 2:
        notes.append("An answer counts as right if it rightly blocks or allows the text.")
    counted = list(request.families)
    if "padding" in counted and counted[1:] and not victim.classes.protected:
        counted.remove("padding")
        notes.append(
            "No class is protected, so a padded text may really be of another class. Padding is "
            "shown, but does not count as the worst attack or for --fail-under."
        )
    for note in notes:
        notice(note[0].lower() + note[1:])
    test, others = found.parted()
    is_resumed = folder.resume(key := _key(victim, found, request))
    reacted = reactions(victim, found.texts) if victim.black_box else []
    if is_resumed:
        folder.require_same_victim(victim, reacted)
    else:
        sizes = affordable(victim, others, 60 * request.minutes, request.fpr)
        folder.begin(key, sizes, victim, reacted)
    most = int(_TEXTS_PER_FAMILY * max(1, request.minutes / AUDIT_MINUTES))
    rows = data.labelled(test, found, victim)
    targets = data.targets(rows, victim)[:most]
    if is_resumed:
        say(f"Continuing the audit in {folder.path}.")
        own = [use for use in comma_list(request.detectors) if ":" in use]
        monitor = Monitor.load(folder.guard, victim, detectors=own)
        folder.skip_time()
    else:
        say("Loading each attack's models, to see that they can be had.")
        for family in request.families:
            _attack_of(family, victim)
        folder.charge("start")
        monitor = _fitted(victim, others, request, folder)
    folder.note_guard()
    folder.charge("guard")
    verdicts = _GuardVerdicts(monitor)
    if not folder.logged(summary.CLEAN):
        say("Scoring clean texts.")
        clean = map(_unattacked, rows[: folder.progress.sizes.clean])
        folder.log(summary.CLEAN, verdicts.added(list(clean)))
        folder.charge(summary.CLEAN)
    for number, family in enumerate(request.families):
        seconds = _allowance(request, number, folder.progress.seconds)
        _run_family(family, victim, targets, seconds, folder, verdicts, request.seed)
    about = {
        "data": Path(request.source).name,
        "texts": len(found.texts),
        "labelled": found.classes is not None,
        "classes": found.names,
        "notes": notes,
        "counted": counted,
        "minutes": request.minutes,
    }
    return summary.findings(about, monitor, request.families, len(targets), folder)


def _fitted(victim: Victim, texts: list[Text], request: AuditRequest, folder: Folder) -> Monitor:
    own = folder.progress.sizes
    calibration = data.allowed(texts[: int(_MOST_TRIED * len(texts))], own.calibration, victim)
    reference = splits.without(texts, calibration)[: own.reference]
    say(
        f"Fitting the guard on {len(reference):,} texts, and calibrating it on "
        f"{len(calibration):,}. This is the longest step."
    )
    is_combined = "combined" in registry.chosen(request.detectors, request.settings)
    given = {name.lower().replace("-", "_") for name in request.settings}
    words = {"combined.training_words": own.training_words} if is_combined else {}
    monitor = Monitor.fit(
        victim,
        reference,
        request.detectors,
        calibration=HeldOut(calibration, f"a part of {Path(request.source).name}"),
        fpr=request.fpr,
        settings={**{k: v for k, v in words.items() if k not in given}, **request.settings},
        seed=request.seed,
    )
    monitor.save(folder.guard)
    return monitor


def _allowance(request: AuditRequest, number: int, spent: Mapping[str, float]) -> float:
    """Return the seconds for family `number`: an equal part of what earlier stages have left."""
    budget, later = 60 * request.minutes, request.families[number:]
    left = budget - sum(seconds for stage, seconds in spent.items() if stage not in later)
    return max(left / len(later), _LEAST_SHARE * budget)


def _unattacked(row: LabelledText) -> AttackRecord:
    return AttackRecord(original=row.text, perturbed=row.text, outcome="skipped", label=row.label)


def _key(victim: Victim, found: data.Data, request: AuditRequest) -> str:
    """Return the key of all that decides the results.

    A black box has no weights to put in it, so `Folder.require_same_victim` checks that one.
    """
    labels = [(found.classes or {}).get(text) for text in found.texts]
    options = [request.detectors.lower(), json.dumps(request.settings), request.fpr, request.seed]
    weights = victim.encoder and victim.encoder.fingerprint()
    return key_of([weights, victim.classes.head.model_dump(), found.texts, labels, options])


class _TimeUp(BaseException):
    """Ends an attack in mid-text. An Exception would be logged as the attack's own error."""


class _GuardVerdicts:
    """Scores each text once with the guard, since every family attacks the same originals."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._known: dict[Text, Any] = {}

    def added(self, records: Sequence[AttackRecord]) -> list[AttackRecord]:
        """Return the records with their verdicts. A failed attack counts as its original text."""
        sent = [r.perturbed if r.outcome == "successful" else r.original for r in records]
        texts = dict.fromkeys([*(record.original for record in records), *sent])
        new = [text for text in texts if text not in self._known]
        found = self._monitor.score(new, strict=True)
        self._known.update(zip(new, map(dataclasses.asdict, found), strict=True))
        return list(map(self._with_verdicts, records, sent))

    def _with_verdicts(self, record: AttackRecord, sent: Text) -> AttackRecord:
        detections = {"original": self._known[record.original], "perturbed": self._known[sent]}
        return dataclasses.replace(record, perturbed=sent, detections=detections)


def _attack_of(family: str, victim: Victim) -> Any:
    def explain(error: DetectError) -> str:
        problem = without_advice(str(error), "--[a-z]")
        advice = "To leave this family out, name the others with --attack."
        return f"cannot attack with {family}: {problem} {advice}"

    install()
    # The host would log for each attack whether the goal suits the model, and it always does.
    logging.getLogger("textattack.shared.utils.install").setLevel(logging.ERROR)
    spec = AttackSpec(AUDIT_FAMILIES[family], hub_only=True, query_budget=QUERIES)
    return spec.build(victim, explain=explain)


def _run_family(
    family: str,
    victim: Victim,
    rows: Sequence[LabelledText],
    seconds: float,
    folder: Folder,
    verdicts: _GuardVerdicts,
    seed: int,
) -> None:
    """Attack the rows that the family's log lacks, until it has had `seconds` over all runs.

    The text that is being attacked when the time ends is not logged.
    """
    from textattack_detect.recipes._base import provenance_of

    done = folder.logged(family)
    if len(done) >= len(rows) or folder.progress.seconds.get(family, 0) >= seconds:
        return
    say(f"Attacking with {family}.")
    attack = _attack_of(family, victim)
    new: list[AttackRecord] = []
    folder.charge(f"loading {family}")
    saved = time.monotonic()
    deadline = saved + seconds - folder.progress.seconds.get(family, 0)
    _stop_at(deadline, attack.goal_function)
    run = provenance_of(attack) | {"model": victim.name, "query_budget": QUERIES, "seed": seed}

    def save() -> None:
        done.extend(verdicts.added(new))
        new.clear()
        folder.log(family, done)
        folder.charge(family)
        fooled = sum(record.outcome == "successful" for record in done)
        left = max(0, round(deadline - time.monotonic())) if len(done) < len(rows) else 0
        state = f"; at most {left} seconds to go" if left else ""
        say(f"  {len(done):,} texts, and {fooled:,} fooled the model{state}.")

    for row in rows[len(done) :]:
        try:
            record = attack_row(attack, row, seed)
        except _TimeUp:
            break
        new.append(dataclasses.replace(record, run={**run, **record.run}))
        if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES or len(new) >= _MOST_UNSAVED:
            save()
            saved = time.monotonic()
    save()


def _stop_at(deadline: float, goal: Any) -> None:
    """Make the goal raise _TimeUp when it is about to ask the victim after the deadline."""
    ask = goal._call_model

    def ask_in_time(texts: Any) -> Any:
        if time.monotonic() > deadline:
            raise _TimeUp
        return ask(texts)

    goal._call_model = ask_in_time
