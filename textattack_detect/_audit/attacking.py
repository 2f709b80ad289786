"""Run a family of attacks until its time is up, and log each result with the guard's verdicts."""

import dataclasses
import logging
import time
from collections.abc import Sequence
from typing import Any

from textattack_detect._audit.folder import Folder
from textattack_detect._console import say
from textattack_detect._defaults import AUDIT_FAMILIES
from textattack_detect._errors import DetectError, without_advice
from textattack_detect._io.records import AttackRecord
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.install import install
from textattack_detect._text import LabelledText, Text
from textattack_detect.recipes._runner import AttackSpec, attack_row

QUERIES = 1000
# The guard's verdicts are made at each save, so frequent saves also count their time early.
_SECONDS_BETWEEN_SAVES = 15
_MOST_UNSAVED = 64


class _TimeUp(BaseException):
    """Ends an attack in mid-text. An Exception would be logged as the attack's own error."""


class GuardVerdicts:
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
        return [
            dataclasses.replace(
                record,
                perturbed=text,
                detections={
                    "original": self._known[record.original],
                    "perturbed": self._known[text],
                },
            )
            for record, text in zip(records, sent, strict=True)
        ]


def attack_of(family: str, victim: Victim) -> Any:
    """Build the attack of a family, on models from the hub alone."""

    def explain(error: DetectError) -> str:
        problem = without_advice(str(error), "--[a-z]")
        advice = "To leave this family out, name the others with --attack."
        return f"cannot attack with {family}: {problem} {advice}"

    install()
    # The host would log for each attack whether the goal suits the model, and it always does.
    logging.getLogger("textattack.shared.utils.install").setLevel(logging.ERROR)
    spec = AttackSpec(AUDIT_FAMILIES[family], hub_only=True, query_budget=QUERIES)
    return spec.build(victim, explain=explain)


def run_family(
    family: str,
    victim: Victim,
    rows: Sequence[LabelledText],
    seconds: float,
    folder: Folder,
    verdicts: GuardVerdicts,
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
    attack = attack_of(family, victim)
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
