"""Score clean texts and run the attacks, sharing out the time and the queries that are left."""

import abc
import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Sequence
from typing import Any

from textattack_detect._audit import remembering
from textattack_detect._audit.folder import CLEAN, ON_GUARD, ON_MEMORY, Folder
from textattack_detect._console import counted, say
from textattack_detect._defaults import AUDIT_FAMILIES, FEW_ATTACKS, RECIPE_METHODS
from textattack_detect._io.records import AttackRecord
from textattack_detect._memory.memory import Memory
from textattack_detect._models import queries
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.families import QUERIES, attack_of
from textattack_detect._text import LabelledText, Text
from textattack_detect.recipes._runner import AttackSpec, attack_row, recall

# In the first round a family stops at this many texts, of which it may be unable to edit a few.
_FIRST_TEXTS = FEW_ATTACKS + 5
_FIRST_SHARE = 1 / 3
# Each family gets at least this share of the budget, however long the fit has taken.
_LEAST_SHARE = 0.03
# The guard's verdicts are made at each save, so frequent saves also count their cost early.
_SECONDS_BETWEEN_SAVES = 15
_MOST_UNSAVED = 64
_MOST_UNSAVED_UNDER_A_CAP = 4


class _Spent(BaseException):
    """Ends an attack in mid-text. An Exception would be logged as the attack's own error."""


class Verdicts:
    """Scores each text once with the guard, since every family attacks the same originals."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self._known: dict[Text, Any] = {}

    def added(self, records: Sequence[AttackRecord], keeps_tries: bool) -> list[AttackRecord]:
        """Return the records with their verdicts. A failed attack counts as its original text.

        With `keeps_tries` it counts as its best try, which the guard may have held for review.
        """
        sent = [
            r.perturbed if r.outcome == "successful" or keeps_tries else r.original for r in records
        ]
        pairs = ((r.original, own) for r, own in zip(records, sent, strict=True) if not r.error)
        new = [text for text in dict.fromkeys(sum(pairs, ())) if text not in self._known]
        found = self.monitor.score(new, strict=True)
        self._known.update(zip(new, map(dataclasses.asdict, found), strict=True))
        return list(map(self._with_verdicts, records, sent))

    def _with_verdicts(self, record: AttackRecord, sent: Text) -> AttackRecord:
        if record.error:
            return record
        detections = {"original": self._known[record.original], "perturbed": self._known[sent]}
        return dataclasses.replace(record, perturbed=sent, detections=detections)


class Stage(abc.ABC):
    """Fills one log of the folder, a text at a time."""

    def __init__(
        self, name: str, rows: Sequence[LabelledText], folder: Folder, verdicts: Verdicts
    ) -> None:
        self.name, self.rows, self.folder, self.verdicts = name, rows, folder, verdicts
        self.done = folder.logged(name)
        self._deadline = self._last_query = math.inf

    def run(self, most: float, seconds: float, query_count: float) -> None:
        """Go on until the log has `most` texts, or the seconds or the queries are used up.

        The text that is being attacked at that moment is not logged.
        """
        rows = self.rows[len(self.done) : int(min(most, len(self.rows)))]
        if not rows or seconds <= 0 or query_count < 1:
            return
        self._prepare(query_count)
        self.folder.charge(f"loading {self.name}")
        saved, new = time.monotonic(), []
        self._deadline, self._last_query = saved + seconds, queries.spent() + query_count
        most_unsaved = _MOST_UNSAVED if query_count == math.inf else _MOST_UNSAVED_UNDER_A_CAP
        with contextlib.suppress(_Spent, queries.OutOfQueries):
            for row in rows:
                self._require_budget()
                new.append(self._record(row))
                if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES or len(new) >= most_unsaved:
                    self._save(new)
                    saved, new = time.monotonic(), []
        with contextlib.suppress(queries.OutOfQueries):
            self._save(new)
        self.folder.charge(self.name)
        say(f"  {self._state()}.")

    @abc.abstractmethod
    def _prepare(self, query_count: float) -> None: ...

    @abc.abstractmethod
    def _record(self, row: LabelledText) -> AttackRecord: ...

    def _state(self) -> str:
        return counted(len(self.done), "text")

    def _require_budget(self) -> None:
        if time.monotonic() > self._deadline or queries.spent() >= self._last_query:
            raise _Spent

    def _save(self, new: list[AttackRecord]) -> None:
        self.done += self.verdicts.added(new, keeps_tries=self.name.endswith((ON_GUARD, ON_MEMORY)))
        self.folder.log(self.name, self.done)
        self.folder.charge(self.name)


class CleanStage(Stage):
    def _prepare(self, query_count: float) -> None:
        say("Scoring clean texts.")

    def _record(self, row: LabelledText) -> AttackRecord:
        text, label = row
        return AttackRecord(original=text, perturbed=text, outcome="skipped", label=label)


class AttackStage(Stage):
    def __init__(self, *arguments: Any, honest: tuple[str, ...], seed: int) -> None:
        super().__init__(*arguments)
        self._family = self.name.removesuffix(ON_GUARD).removesuffix(ON_MEMORY)
        self._honest, self._seed = honest, seed
        method = RECIPE_METHODS.get(AUDIT_FAMILIES[self._family], 1)
        if any(record.run.get("recipe_method", 1) != method for record in self.done):
            say(f"{self.name} has a new method, so its earlier log is set aside.")
            self.folder.set_aside(self.name)
            self.done = []

    @functools.cached_property
    def _attack(self) -> Any:
        monitor = self.verdicts.monitor
        evade: Monitor | Memory | None = monitor if self.name.endswith(ON_GUARD) else None
        if self.name.endswith(ON_MEMORY):
            evade = remembering.amid_traffic(monitor, self.folder.logged(CLEAN))
        attack = attack_of(self._family, monitor.victim, self._honest, evade)
        recall(attack, self.done)
        ask = attack.goal_function._call_model

        def ask_within_budget(texts: Any) -> Any:
            self._require_budget()
            return ask(texts)

        attack.goal_function._call_model = ask_within_budget
        return attack

    def _prepare(self, query_count: float) -> None:
        from textattack_detect.recipes._base import provenance_of

        aims = {ON_GUARD: " the guard", ON_MEMORY: " the guard and its memory"}
        aim = aims.get(self.name.removeprefix(self._family), "")
        say(f"Attacking{aim} with {self._family}.")
        # Under a cap, a few hard texts must not take the queries of all the others.
        usual = AttackSpec(AUDIT_FAMILIES[self._family]).usual_queries
        budget = int(min(QUERIES, max(3 * usual, query_count / FEW_ATTACKS)))
        budget = self.done[0].run["query_budget"] if self.done else budget
        self._attack.goal_function.query_budget = budget
        own = {"model": self.verdicts.monitor.victim.name, "query_budget": budget}
        self._run = provenance_of(self._attack) | own | {"seed": self._seed}

    def _record(self, row: LabelledText) -> AttackRecord:
        record = attack_row(self._attack, row, self._seed)
        return dataclasses.replace(record, run={**self._run, **record.run})

    def _state(self) -> str:
        fooled = sum(record.outcome == "successful" for record in self.done)
        return f"{super()._state()}, and {fooled:,} successes"


def measure(clean: Stage, attacks: Sequence[Stage], budget: float, is_remote: bool) -> None:
    """Run the stages in rounds, until all texts are done or `budget` seconds or the cap are spent.

    First each family in turn may take a large part of what is left, to reach enough texts to tell.
    So the quickest should come first. Later rounds give equal parts to all that can use them.
    """
    progress = clean.folder.progress
    seconds, stages = progress.seconds, [clean, *attacks]
    clean.run(progress.sizes.clean, math.inf, queries.left(is_remote) / len(stages))
    for stage in attacks:
        least = _LEAST_SHARE * budget - seconds.get(stage.name, 0)
        share = max(least, _FIRST_SHARE * (budget - sum(seconds.values())))
        stage.run(_FIRST_TEXTS, share, _FIRST_SHARE * queries.left(is_remote))
    while stages := [own for own in stages if len(own.done) < len(own.rows)]:
        before = [len(own.done) for own in stages]
        for number, stage in enumerate(stages):
            waiting, left = len(stages) - number, budget - sum(seconds.values())
            stage.run(math.inf, left / waiting, queries.left(is_remote) / waiting)
        # A stage that cannot finish one text in its part leaves the next round to the others.
        stages = [own for own, count in zip(stages, before, strict=True) if len(own.done) > count]
