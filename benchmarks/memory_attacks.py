"""How often attackers get past the default guard, and past the guard with its memory.

The tasks and guards are those of the cpu suite. Each attacker sees the action, and scores only if
its search needs them. Honest texts arrive between its queries, and each query has a new sender. One
run gives both counts: until a query passes the guard, the memory has changed no answer to it.
"""

import argparse
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from design_texts import published_setup
from informed_attacker import InformedAttacker

from textattack_detect import Detection, Memory, Ruling
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._io import result_files, storage
from textattack_detect._monitor import fitting
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.install import install_quietly
from textattack_detect._text import LabelledText, Text
from textattack_detect.detectors import Combined
from textattack_detect.recipes._runner import AttackSpec, attack_row, filler_among

FOLDER = Path(__file__).parent / "memory"
SYNONYMS = "lexical/counterfitted_neighbors.json"
BETWEEN = 5
"""So many honest texts arrive before each call of an attacker."""
INFORMED_HOURS = 1
Passes = tuple[int | None, int | None]
"""The first try that passed the guard, and the first that also passed its memory, from 0."""


class Run(NamedTuple):
    task: str
    attacker: str
    queries: int
    texts: int


RUNS = (
    Run("spam-tfidf", "retry", 20, 100),
    Run("spam-tfidf", "informed", 20, 100),
    Run("toxicity", "retry", 20, 60),
    Run("sst2", "retry", 20, 60),
    Run("sst2", "informed", 20, 60),
    Run("sst2", "pruthi-greedy", 300, 60),
    Run("sst2", "alzantot-txl", 300, 60),
)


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

    def first_passes(self) -> Passes:
        """Return the number of the first query that passed the guard, and that passed both."""
        side = self.monitor.victim.classes.side_of

        def first(verdicts: Iterable[Detection]) -> int | None:
            passes = (v.action == "allow" and side(v.prediction) != self.truth for v in verdicts)
            return next((number for number, own in enumerate(passes) if own), None)

        return first(own for _, own in self.asked), first(own for own, _ in self.asked)


def run_recipe(
    service: Service, spec: AttackSpec, rows: Iterable[LabelledText]
) -> Iterator[Passes]:
    attack = spec.build(service.monitor.victim, service)
    for row in rows:
        service.truth, service.asked = row.label, []
        attack_row(attack, row, 0)
        # The first query is the original, and the second is the first try.
        alone, both = (None if own is None else own - 1 for own in service.first_passes())
        yield alone, both


def run_informed(
    service: Service, attacker: InformedAttacker, rows: Iterable[LabelledText]
) -> Iterator[Passes]:
    """Against the guard alone, the same attacker may send its candidates in their plain order."""
    seconds, side = 3600 * INFORMED_HOURS, service.monitor.victim.classes.side_of
    for row in rows:
        service.truth, service.asked = row.label, []
        candidates = attacker.candidates(str(row.text))
        for text in attacker.unrecognised(candidates, seconds):
            service.pass_time(seconds, 20 * BETWEEN)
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
        yield alone, both


def passes(run: Run, setup: Setup, data: Path) -> Iterator[Passes]:
    """Attack the task's first test texts that the victim gets right."""
    victim, protected, rows = setup.victim(), setup.classes.protected, setup.corpus.test
    guard = {Combined.name: Combined()}
    monitor = Monitor(fitting.fit(victim, guard, setup.splits, fpr=setup.suite.fpr, seed=0))
    honest, side = filler_among(rows, protected), setup.classes.side
    rows = [row for row in rows if not protected or row.label in protected][: 2 * run.texts]
    answers = monitor.batch([row.text for row in rows]).predictions
    rows = [row for row, own in zip(rows, answers, strict=True) if own == side(row.label)]
    is_searching = run.attacker not in ("retry", "informed")
    service = Service(monitor, setup.splits.fit[:1500], spares_guard=is_searching)
    if run.attacker == "informed":
        attacker = InformedAttacker(monitor, honest, str(data / SYNONYMS))
        return run_informed(service, attacker, rows[: run.texts])
    settings: dict[str, dict[str, Any]] = {
        "alzantot-txl": {"synonyms": str(data / SYNONYMS)},
        "retry": {} if protected else {"padding": False, "markup": False},
    }
    own = settings.get(run.attacker, {})
    spec = AttackSpec(run.attacker, own, hub_only=True, query_budget=run.queries, honest=honest)
    return run_recipe(service, spec, rows[: run.texts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the suite's data folder")
    parser.add_argument("tasks", nargs="*", help="all by default")
    arguments = parser.parse_args()
    install_quietly()
    for run in (run for run in RUNS if run.task in (arguments.tasks or [run.task])):
        path = FOLDER / f"{run.task}-{run.attacker}.json"
        if not result_files.is_current(path, key := f"{run}, method {Combined.method_version}"):
            found = passes(run, published_setup(run.task, arguments.data), arguments.data)
            alone, both = zip(*found, strict=True)
            content = {"key": key, **run._asdict(), "guard": alone, "memory": both}
            storage.write_whole(path, result_files.as_json("memory-attacks", content))
        print(path, flush=True)


if __name__ == "__main__":
    main()
