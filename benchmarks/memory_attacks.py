"""How many of the successes against the guard alone are left against the guard with its memory.

Each attacker sees the action, and scores only if its search needs them. Honest texts arrive between
its queries, and each query has a new sender. One run gives both counts: until a query passes the
guard, the memory has not changed what the search is told.
"""

import argparse
import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from design_texts import INPUTS
from informed_attacker import InformedAttacker
from served_answers import guard_of

from textattack_detect import Detection, Memory, Ruling
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.install import install
from textattack_detect._text import LabelledText, Text
from textattack_detect.recipes._runner import AttackSpec, attack_row, filler_among

BETWEEN = 5
"""So many honest texts arrive before each call of an attacker."""


def by_victim(monitor: Monitor, texts: Sequence[Text]) -> list[Detection]:
    """Return verdicts from the victim alone, which cost a small part of the guard's."""
    batch = monitor.batch(texts)
    rows = zip(batch.answers, batch.blocked, 1 - batch.probabilities.max(axis=1), strict=True)
    return [
        Detection(
            **{"flagged": False, "p_value": 1.0, "scores": {}, "p_values": {}},  # type: ignore[arg-type]
            prediction=answer,
            robust_prediction=answer,
            blocked=bool(blocked) if batch.protects else None,
            baseline_score=float(doubt),
        )
        for answer, blocked, doubt in rows
    ]


class Service(Memory):
    """A memory amid honest traffic, on a clock of its own, that notes what it is asked."""

    def __init__(self, monitor: Monitor, traffic: Sequence[Text], *, spares_guard: bool) -> None:
        self.seconds, self.truth, self.asked = 0.0, 0, list[tuple[Ruling, Detection]]()
        super().__init__(monitor, feedback_file=False)
        self._spares_guard = spares_guard
        # An attack's goal asks the guard about the same texts again, and a batch keeps its work.
        kept = functools.lru_cache(2)(monitor.batch)
        monitor.batch = lambda texts, spare="none": kept(tuple(texts))  # type: ignore[method-assign]
        found = by_victim(monitor, traffic)
        self._traffic = itertools.cycle(
            row for row in zip(traffic, found, strict=True) if not row[1].blocked
        )
        self.pass_time(0, len(traffic) // 2)

    def now(self) -> float:
        return 1e9 + self.seconds

    def pass_time(self, seconds: float, honest_texts: int) -> None:
        self.seconds += seconds
        texts, found = zip(*itertools.islice(self._traffic, honest_texts), strict=True)
        self.judge(texts, found)

    def score(self, texts: str | Iterable[Text], senders: Any = None) -> list[Ruling]:
        self.pass_time(1, BETWEEN)
        given, side = list(texts), self.monitor.victim.classes.side_of
        if not given:
            return []
        found = by_victim(self.monitor, given)
        # A search with scores asks mostly about texts that do not fool the victim. The guard may
        # skip those. The speller then does not read them, which only weakens the memory.
        rows = [n for n, own in enumerate(found) if side(own.prediction) != self.truth]
        rows = rows if self._spares_guard else list(range(len(given)))
        for row, own in zip(rows, self.monitor.score([given[n] for n in rows]), strict=True):
            found[row] = own
        rulings = self.judge(given, found, [f"{self.seconds}-{n}" for n in range(len(given))])
        self.asked += zip(rulings, found, strict=True)
        return rulings

    def first_passes(self) -> tuple[int | None, int | None]:
        """Return the number of the first query that passed the guard, and that passed both."""
        side = self.monitor.victim.classes.side_of

        def first(verdicts: Iterable[Detection]) -> int | None:
            passes = (v.action == "allow" and side(v.prediction) != self.truth for v in verdicts)
            return next((number for number, own in enumerate(passes) if own), None)

        return first(own for _, own in self.asked), first(own for own, _ in self.asked)


@dataclasses.dataclass
class Tally:
    texts: int = 0
    first_try: int = 0
    against_guard: int = 0
    against_memory: int = 0

    def add(self, alone: int | None, both: int | None) -> None:
        """Tries are numbered from 0. A success at the first counts for neither side."""
        self.texts += 1
        self.first_try += alone == 0
        self.against_guard += bool(alone)
        self.against_memory += alone != 0 and both is not None


def run_recipe(service: Service, spec: AttackSpec, rows: Iterable[LabelledText]) -> Iterable[Tally]:
    attack, tally = spec.build(service.monitor.victim, service), Tally()
    for row in rows:
        service.truth, service.asked = row.label, []
        attack_row(attack, row, 0)
        # The first query is the original, and the second is the first try.
        alone, both = (None if own is None else own - 1 for own in service.first_passes())
        tally.add(alone, both)
        yield tally


def run_informed(
    service: Service, attacker: InformedAttacker, rows: Iterable[LabelledText], hours: float
) -> Iterable[Tally]:
    """Against the guard alone, the same attacker may send its candidates in their plain order."""
    tally, side = Tally(), service.monitor.victim.classes.side_of
    for row in rows:
        service.truth, service.asked = row.label, []
        candidates = attacker.candidates(str(row.text))
        for text in attacker.unrecognised(candidates, 3600 * hours):
            service.pass_time(3600 * hours, 20 * BETWEEN)
            (ruling,) = service.score([text])
            if ruling.action == "allow" and side(ruling.prediction) != row.label:
                break
        alone, both = service.first_passes()
        for number, text in enumerate(candidates[: attacker.tries] if alone != 0 else ()):
            (found,) = by_victim(service.monitor, [text])
            if side(found.prediction) != row.label:
                (found,) = service.monitor.score([text])
            if found.action == "allow" and side(found.prediction) != row.label:
                alone = alone or number
                break
        tally.add(alone, both)
        yield tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", help="one that design_texts.py has written")
    parser.add_argument("attacker", help="a recipe, or informed")
    parser.add_argument("--successes", type=int, default=50, help="against the guard, to stop at")
    parser.add_argument("--queries", type=int, default=300, help="for each text")
    parser.add_argument("--hours", type=float, default=1, help="between the informed one's tries")
    parser.add_argument("--settings", type=json.loads, default={}, help="the recipe's, as JSON")
    parser.add_argument("--unsure-first", action="store_true", help="find successes sooner")
    parser.add_argument("--skip", type=int, default=0, help="texts, to continue a stopped run")
    arguments = parser.parse_args()
    install()
    path: Path = INPUTS / f"{arguments.task}.json"
    monitor, task = guard_of(path, "guard"), json.loads(path.read_bytes())
    protected = monitor.victim.classes.protected
    rows = list(itertools.starmap(LabelledText, task["honest"]["clean"]))
    honest = filler_among(rows, protected)
    rows = [row for row in rows if not protected or row.label in protected]
    right = monitor.victim.probabilities([row.text for row in rows])
    right = right[np.arange(len(rows)), [row.label for row in rows]]
    order = np.argsort(right) if arguments.unsure_first else np.arange(len(rows))
    rows = [rows[number] for number in order if right[number] > 0.5][arguments.skip :]
    is_searching = arguments.attacker not in ("retry", "informed")
    service = Service(monitor, task["reference"][:1500], spares_guard=is_searching)
    if arguments.attacker == "informed":
        attacker = InformedAttacker(monitor, honest, arguments.settings.get("synonyms", "hub"))
        tallies = run_informed(service, attacker, rows, arguments.hours)
    else:
        settings = {"hub_only": True, "query_budget": arguments.queries, "honest": honest}
        spec = AttackSpec(arguments.attacker, arguments.settings, **settings)
        tallies = run_recipe(service, spec, rows)
    for tally in tallies:
        print(tally, flush=True)
        if tally.against_guard >= arguments.successes:
            break


if __name__ == "__main__":
    main()
