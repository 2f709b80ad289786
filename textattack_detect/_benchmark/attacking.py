"""Attack one shard. Each text has a seed of its own, so no result depends on what ran before."""

import dataclasses
import json
import operator
import runpy
import time
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textattack_detect._benchmark import shards
from textattack_detect._benchmark.corpus import Row
from textattack_detect._benchmark.edits import EVADED_METHOD
from textattack_detect._benchmark.entries import new_detector
from textattack_detect._benchmark.suite import Entry
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._benchmark.workers import kept
from textattack_detect._errors import DetectError, first_line, unknown
from textattack_detect._io.records import AttackRecord, error_record, record_of
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import fitting
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._monitor.splits import Splits
from textattack_detect._text import digest, fields

# The host's constraints find a pair's parts by these names.
_COLUMNS = {1: ("text",), 2: ("premise", "hypothesis")}


@dataclass(frozen=True)
class Recipe:
    name: str
    """Ours, TextAttack's, or a script with a function `attack`, as for --attack-from-file."""
    settings: dict[str, Any]
    query_budget: int | None
    min_confidence: float | None = None

    def build(self, victim: Victim, monitor: Monitor | None = None) -> Any:
        """`monitor` is the one to evade."""
        from textattack_detect._plugin.install import install

        install()
        from textattack_detect.recipes._goals import aim, require_class_change
        from textattack_detect.recipes._harder import harder
        from textattack_detect.recipes._wrapper import wrapper_of

        try:
            attack = self._builder()(wrapper_of(victim), **self.settings)
        except DetectError as error:
            raise DetectError(
                f"{error} In a suite, these go in the attack's `settings`."
            ) from error
        except Exception as error:  # A stock recipe's downloads fail in many ways.
            raise DetectError(
                f"cannot build {self.name} ({first_line(error)}). Pick another `recipe`."
            ) from error
        require_class_change(attack)
        aim(attack.goal_function)
        if self.query_budget:
            attack.goal_function.query_budget = self.query_budget
        if self.min_confidence or monitor:
            return harder(attack, min_confidence=self.min_confidence, evade=monitor)
        return attack

    def _builder(self) -> Any:
        import textattack

        if self.name.endswith(".py"):
            return runpy.run_path(self.name)["attack"]
        known = textattack.attack_args.ATTACK_RECIPE_NAMES
        if self.name.lower() not in known:
            raise unknown("recipe", self.name, known)
        path = known[self.name.lower()].removeprefix("textattack.")
        return operator.attrgetter(path)(textattack).build


@dataclass(frozen=True)
class Defence:
    """The monitor that an attack evades: one row of the leaderboard, fitted as for its scoring."""

    key: str
    entry: Entry
    splits: Splits
    fpr: float
    method_version: int

    def monitor(self, victim: Victim, seed: int) -> Monitor:
        detector = new_detector(self.entry)
        chosen = {detector.name: detector}
        return Monitor(fitting.fit(victim, chosen, self.splits, fpr=self.fpr, seed=seed))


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
        key = [
            repr(self.victim),
            dataclasses.asdict(self.recipe),
            self.defence and self.defence.key,
        ]
        attack = kept(json.dumps(key), self._attack)
        noted = {EVADED_METHOD: self.defence.method_version} if self.defence else {}
        records = (attacked(attack, *item, self.seed) for item in self.rows.items())
        shards.write(self.path, [dataclasses.replace(r, run={**r.run, **noted}) for r in records])

    def _attack(self) -> Any:
        victim = self.victim.load()
        monitor = self.defence.monitor(victim, self.seed) if self.defence else None
        return self.recipe.build(victim, monitor)


def attacked(attack: Any, index: int, row: Row, seed: int) -> AttackRecord:
    from textattack.shared import utils

    parts = fields(row.text)
    utils.set_seed(digest(str(seed), *parts) % 2**32)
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
