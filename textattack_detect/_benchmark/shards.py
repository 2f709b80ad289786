"""The files of a cell's shards, and the jobs that attack a shard and judge its successes."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textattack_detect._benchmark import stored_attacks
from textattack_detect._benchmark.sources import public_name
from textattack_detect._benchmark.stored_attacks import JUDGE, KEEPS_MEANING
from textattack_detect._benchmark.suite import DetectorSpec
from textattack_detect._benchmark.task_models import new_detector
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._benchmark.workers import kept
from textattack_detect._io import records, storage
from textattack_detect._io.records import AttackRecord
from textattack_detect._language.meaning import Judge
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import fitting
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._monitor.splits import Splits
from textattack_detect._plugin.install import install_quietly
from textattack_detect._text import LabelledText
from textattack_detect.recipes._runner import AttackSpec, attack_row, recall

JUDGE_FLAG = "the suite's `judge`"


class Shards:
    """Reads a cell's shard files. Shard n holds the rows from `n * size` on.

    The cell consists of the first rows, up to the wanted successes or the time limit. A shard
    counts as missing while it has a row that `holds` rejects.
    """

    def __init__(
        self,
        folder: Path,
        rows: int,
        size: int,
        successes: int | None,
        minutes: float | None,
        holds: Callable[[AttackRecord], bool] = lambda _: True,
    ) -> None:
        self.folder, self._holds = folder, holds
        self._rows, self._size = rows, size
        self._successes = successes or float("inf")
        self._seconds = float("inf") if minutes is None else 60 * minutes
        self._read: dict[int, list[AttackRecord]] = {}

    def places(self, number: int) -> range:
        return range(number * self._size, min((number + 1) * self._size, self._rows))

    def path(self, number: int) -> Path:
        places = self.places(number)
        return self.folder / f"{places[0]:06}-{places[-1]:06}.jsonl"

    def missing(self) -> Iterator[int]:
        """Yield the shards left to do. It stops early if those finished meanwhile are enough."""
        return (number for number in self._needed() if self._records(number) is None)

    def finished(self) -> list[AttackRecord]:
        """Return every row of the needed shards, up to the first gap."""
        shards = itertools.takewhile(bool, map(self._records, self._needed()))
        return [record for found in shards for record in found or ()]

    def cell(self) -> tuple[list[AttackRecord], str]:
        """Return the rows that count, and what ended them: "successes", "time" or "texts"."""
        rows, successes, seconds = self.finished(), 0, 0.0
        for count, record in enumerate(rows, 1):
            successes += record.outcome == "successful"
            seconds += record.run["seconds"]
            if successes >= self._successes or seconds >= self._seconds:
                return rows[:count], "successes" if successes >= self._successes else "time"
        return rows, "texts"

    def counted(self) -> dict[int, list[AttackRecord]]:
        """Return, by number, the shards that hold rows of the cell."""
        count = -(-len(self.cell()[0]) // self._size)
        return {number: self._records(number) or [] for number in range(count)}

    def holding(self, number: int) -> list[AttackRecord]:
        """Return the rows of a shard's file that need no new attack."""
        return list(filter(self._holds, self._in_file(number)))

    def forget(self, number: int) -> None:
        """Drop what was read of a shard, since it has been written again."""
        self._read.pop(number, None)

    def adopt(self, rows: Sequence[AttackRecord]) -> None:
        """Take over the first rows of an earlier run."""
        for number in range(len(rows) // self._size + 1):
            places = self.places(number)
            if places and places[-1] < len(rows) and not self._in_file(number):
                write(self.path(number), [rows[place] for place in places])

    def _needed(self) -> Iterator[int]:
        """Yield shard numbers until the finished ones suffice. A missing one adds no success."""
        successes, seconds = 0, 0.0
        uncounted: list[int] = []
        for number in range(-(-self._rows // self._size)):
            yield number
            found = {earlier: self._records(earlier) for earlier in (*uncounted, number)}
            uncounted = [earlier for earlier, rows in found.items() if rows is None]
            for record in (record for rows in found.values() for record in rows or ()):
                successes += record.outcome == "successful"
                seconds += record.run["seconds"]
            if successes >= self._successes or seconds >= self._seconds:
                return

    def _records(self, number: int) -> list[AttackRecord] | None:
        if number not in self._read:
            if len(found := self.holding(number)) != len(self.places(number)):
                return None
            self._read[number] = found
        return self._read[number]

    def _in_file(self, number: int) -> list[AttackRecord]:
        try:
            lines = self.path(number).read_bytes().splitlines()
            found = [records.from_object(json.loads(line)) for line in lines]
        except (OSError, ValueError):  # A missing or damaged shard is made again.
            return []
        return found if len(found) == len(self.places(number)) else []


def write(path: Path, rows: Sequence[AttackRecord]) -> None:
    storage.write_whole(path, "".join(map(records.to_line, rows)))


@dataclass(frozen=True)
class EvadedMonitor:
    """Describes the monitor that an attack evades: one of the suite's detectors, and its fit."""

    key: str
    entry: DetectorSpec
    splits: Splits
    fpr: float
    seed: int
    method_version: int

    def monitor(self, victim: Victim) -> Monitor:
        detector = new_detector(self.entry)
        chosen = {detector.name: detector}
        return Monitor(fitting.fit(victim, chosen, self.splits, fpr=self.fpr, seed=self.seed))


@dataclass(frozen=True)
class ShardJob:
    path: Path
    victim: VictimName
    spec: AttackSpec
    rows: dict[int, LabelledText]
    """The keys are places in the cell's pool."""
    seed: int
    evaded: EvadedMonitor | None = None
    known: Sequence[AttackRecord] = ()
    """These rows are kept as they are."""

    def __call__(self) -> None:
        from textattack_detect.recipes._base import provenance_of

        key = [repr(self.victim), dataclasses.asdict(self.spec), self.evaded and self.evaded.key]
        attack = kept(json.dumps(key), self._attack)
        provenance = provenance_of(attack)
        keys = provenance.keys() & {stored_attacks.METHOD, stored_attacks.STAND_INS}
        noted = {key: provenance[key] for key in keys}
        if self.evaded:
            noted[stored_attacks.EVADED_METHOD] = self.evaded.method_version
        recall(attack, [])  # A shard must not depend on those that this worker did before.
        made = {record.index: record for record in self.known}
        for index, row in self.rows.items():
            if index not in made:
                record = attack_row(attack, row, self.seed, index)
                made[index] = dataclasses.replace(record, run={**record.run, **noted})
        write(self.path, [made[index] for index in self.rows])

    def _attack(self) -> Any:
        victim = self.victim.load()
        monitor = self.evaded.monitor(victim) if self.evaded else None
        return suite_attack(self.spec, victim, monitor)


def suite_attack(spec: AttackSpec, victim: Victim, evade: Monitor | None = None) -> Any:
    """Build a suite's attack. A message that names flags also says what a suite calls them."""
    install_quietly()
    advice = "In a suite, options are the attack's `settings` and `hub_only`."
    return spec.build(victim, evade, explain=lambda error: f"{error} {advice}")


@dataclass(frozen=True)
class JudgingJob:
    """Writes a shard again, with a mark on each success that says if it keeps the meaning."""

    path: Path
    judge: str
    records: list[AttackRecord]

    def __call__(self) -> None:
        judge = kept((JUDGE, self.judge), lambda: Judge(self.judge, JUDGE_FLAG))

        def judged(record: AttackRecord) -> AttackRecord:
            if not self.is_due(record):
                return record
            keeps = judge.keeps_meaning(record.original, record.perturbed)
            marks = {JUDGE: public_name(self.judge), KEEPS_MEANING: keeps}
            return dataclasses.replace(record, run={**record.run, **marks})

        write(self.path, list(map(judged, self.records)))

    def is_due(self, record: AttackRecord) -> bool:
        return record.outcome == "successful" and record.run.get(JUDGE) != public_name(self.judge)
