"""Attack one shard. Each text has a seed of its own, so no result depends on what ran before."""

import dataclasses
import json
import runpy
import time
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textattack_detect._benchmark import shards
from textattack_detect._benchmark.edits import EVADED_METHOD, METHOD, STAND_INS
from textattack_detect._benchmark.entries import new_detector
from textattack_detect._benchmark.rows import Row
from textattack_detect._benchmark.suite import Entry
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._benchmark.workers import kept
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io.records import AttackRecord, error_record, record_of
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import fitting
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._monitor.splits import Splits
from textattack_detect._text import fields

# The host's constraints find a pair's parts by these names.
_COLUMNS = {1: ("text",), 2: ("premise", "hypothesis")}


@dataclass(frozen=True)
class Recipe:
    name: str
    """Ours, TextAttack's, or a script with a function `attack`, as for --attack-from-file."""
    settings: dict[str, Any]
    query_budget: int | None
    min_confidence: float | None = None
    hub_only: bool = False
    evade_answer: bool = False

    def build(self, victim: Victim, monitor: Monitor | None = None) -> Any:
        """`monitor` is the one to evade."""
        from textattack_detect._plugin.install import install

        install()
        from textattack_detect.recipes._goals import aim, require_class_change
        from textattack_detect.recipes._harder import harder
        from textattack_detect.recipes._wrapper import freeze

        try:
            attack = self._built(victim)
        except DetectError as error:
            raise DetectError(
                f"{error} In a suite, options are the attack's `settings` and `hub_only`."
            ) from error
        require_class_change(attack)
        aim(attack.goal_function)
        freeze(attack)
        if self.query_budget:
            attack.goal_function.query_budget = self.query_budget
        if self.min_confidence or monitor:
            return harder(
                attack,
                min_confidence=self.min_confidence,
                evade=monitor,
                evade_answer=self.evade_answer and monitor is not None,
            )
        return attack

    def _built(self, victim: Victim) -> Any:
        from textattack_detect.recipes._named import build, require_stand_ins
        from textattack_detect.recipes._wrapper import wrapper_of

        if not self.name.endswith(".py"):
            return build(self.name, victim, hub_only=self.hub_only, **self.settings)
        if self.hub_only:
            require_stand_ins(None)
        try:
            return runpy.run_path(self.name)["attack"](wrapper_of(victim), **self.settings)
        except DetectError:
            raise
        except Exception as error:
            raise DetectError(f"cannot build {self.name} ({first_line(error)}).") from error


@dataclass(frozen=True)
class Defence:
    """The monitor that an attack evades: one row of the leaderboard, fitted under some seed."""

    key: str
    entry: Entry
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
    recipe: Recipe
    rows: dict[int, Row]
    """By their place in the attack's pool."""
    seed: int
    defence: Defence | None = None

    def __call__(self) -> None:
        from textattack_detect.recipes._base import provenance_of

        key = [
            repr(self.victim),
            dataclasses.asdict(self.recipe),
            self.defence and self.defence.key,
        ]
        attack = kept(json.dumps(key), self._attack)
        provenance = provenance_of(attack)
        noted = {key: provenance[key] for key in provenance.keys() & {METHOD, STAND_INS}}
        noted |= {EVADED_METHOD: self.defence.method_version} if self.defence else {}
        records = (attacked(attack, *item, self.seed) for item in self.rows.items())
        shards.write(self.path, [dataclasses.replace(r, run={**r.run, **noted}) for r in records])

    def _attack(self) -> Any:
        victim = self.victim.load()
        monitor = self.defence.monitor(victim) if self.defence else None
        return self.recipe.build(victim, monitor)


def attacked(attack: Any, index: int, row: Row, seed: int) -> AttackRecord:
    from textattack_detect.recipes._base import seed_for

    parts = fields(row.text)
    seed_for(row.text, seed)
    attack.clear_cache()
    start = time.perf_counter()
    try:
        example = OrderedDict(zip(_COLUMNS[len(parts)], parts, strict=True))
        record = record_of(attack.attack(example, row.label))
    except Exception as error:
        record = error_record(row.text, row.label, error)
    return dataclasses.replace(
        record, index=index, run={"seconds": round(time.perf_counter() - start, 2)}
    )
