"""A cell is one attack on one task. This kind is made by a recipe, once, and serves every seed.

It gives a `Sample`, the texts that detectors are measured on.
"""

import functools
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from textattack_detect._benchmark import attack_keys, stored_attacks
from textattack_detect._benchmark.corpus import is_short
from textattack_detect._benchmark.layout import Sample
from textattack_detect._benchmark.shards import (
    EvadedMonitor,
    JudgingJob,
    ShardJob,
    Shards,
)
from textattack_detect._benchmark.sources import each_name, public_name
from textattack_detect._benchmark.suite import TUNED
from textattack_detect._benchmark.task_models import new_detector
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._defaults import BEFORE_LINKS, RECIPE_METHODS
from textattack_detect._errors import DetectError, unknown
from textattack_detect._io.records import UNEDITABLE, AttackRecord
from textattack_detect._language.languages import is_english
from textattack_detect._monitor import registry
from textattack_detect._text import LabelledText
from textattack_detect._text.contacts import fixed_parts
from textattack_detect.recipes._runner import AttackSpec, filler_among

_ROWS_PER_SUCCESS = 2


class RecipeCell:
    def __init__(self, setup: Setup, name: str, renew: bool = False) -> None:
        """With `renew`, the stored rows that today's recipe or detector would change are remade."""
        self.setup, self.name, self._renew = setup, name, renew
        self.title = f"{setup.title}/{name}"
        self.attack = setup.task.attacks[name]
        self._rows = [row for row in setup.corpus.test if is_short(row.text, self.attack.max_words)]
        protected = setup.classes.protected
        self.pool = [row for row in self._rows if not protected or row.label in protected]
        if self._rows and not self.pool:
            raise DetectError("no test text is of a protected class.")
        if not self.pool:
            raise DetectError(f"no test text has at most {self.attack.max_words} words.")
        self._judge = setup.suite.judge if self.attack.judged else None
        self._edits = setup.results / "attacks" / f"{name}.jsonl"

    @property
    def spec(self) -> AttackSpec:
        attack, recipe = self.attack, self.attack.recipe or ""
        is_script = recipe.endswith(".py")
        return AttackSpec(
            self.setup.located(recipe) if is_script else recipe,
            self.setup.located(attack.settings),
            is_script=is_script,
            hub_only=attack.hub_only,
            query_budget=attack.query_budget,
            min_confidence=attack.min_confidence,
            evade_answer=attack.evade_answer,
            honest=self._honest,
        )

    @functools.cached_property
    def _honest(self) -> tuple[str, ...]:
        return filler_among(self.setup.corpus.test, self.setup.classes.protected)

    @property
    def filler(self) -> tuple[str, ...]:
        """Return the texts of the data that its attacks may hold besides their originals."""
        return self._honest if self.spec.pads else ()

    @property
    def expected_queries(self) -> int:
        rows = min(len(self.pool), _ROWS_PER_SUCCESS * (self.attack.successes or len(self.pool)))
        return rows * self.spec.usual_queries

    @functools.cached_property
    def evaded(self) -> EvadedMonitor | None:
        """Return the monitor that the attack must get past, if it has one."""
        setup, name = self.setup, self.attack.evade
        if name is None:
            return None
        listed = setup.detectors({})
        if name.lower() not in listed:
            raise unknown("detector of the suite to evade", name, listed)
        entry, fpr = listed[name.lower()], setup.suite.fpr
        seed = setup.seed if self.attack.evade_seed is None else self.attack.evade_seed
        splits, located = setup.corpus.splits(fpr, seed), setup.located_detector(entry)
        kind, settings = registry.detector_class(located.use), setup.identified(entry.settings)
        key = attack_keys.evaded_key(entry.use, kind, settings, splits, fpr)
        return EvadedMonitor(key, located, splits, fpr, seed, new_detector(located).method_version)

    @functools.cached_property
    def shards(self) -> Shards:
        suite = self.setup.suite
        limits = self.attack.successes, suite.cell_minutes
        shards = Shards(
            self._folder(self._key), len(self.pool), suite.shard_size, *limits, self._holds
        )
        if self._edits.is_file():
            shards.adopt(self._stored())
        return shards

    def _holds(self, record: AttackRecord) -> bool:
        return not self._renew or (self.is_current(record) and self._evades_current(record))

    def _evades_current(self, record: AttackRecord) -> bool:
        method = record.run.get(stored_attacks.EVADED_METHOD, 1)
        return self.evaded is None or bool(method == self.evaded.method_version)

    def _stored(self) -> list[AttackRecord]:
        """Return the rows of the published file if they are this cell's.

        A file with another key is refused, unless the work folder still has its shards.
        """
        with stored_attacks.opened(self._edits) as (header, rows):
            # Earlier releases did not count a script's files in its key.
            keys = self._key, self._key_for(self.setup.outputs_key)
            if header["key"] in keys or header.get("made_for", "") == self._made_for:
                filler = stored_attacks.by_hash(self._honest)
                return [
                    stored_attacks.record_of_row(header, row, self.pool[row["index"]], filler)
                    for row in rows
                ]
            if self._folder(header["key"]).is_dir():
                return []
        raise DetectError(
            f"{self._edits} holds attacks on other texts, or of another victim, recipe or "
            "evaded detector, and they would be lost. Check --data, give another --out, "
            "or delete that file."
        )

    def _folder(self, key: str) -> Path:
        return self.setup.folders.work / "attacks" / f"{self.setup.name}-{self.name}-{key}"

    def is_done(self) -> bool:
        ready = self.setup.is_ready(self.setup.task.victim)
        return ready and next(self.shards.missing(), None) is None

    def is_judged(self) -> bool:
        return not self._judge or (self.is_done() and not self.judging_jobs())

    def judging_jobs(self) -> dict[int, JudgingJob]:
        """Return, by shard, a job for the successes that the judge has not marked."""
        if self._judge is None:
            return {}
        judge = self.setup.located(self._judge)
        counted = self.shards.counted().items()
        jobs = {n: JudgingJob(self.shards.path(n), judge, records) for n, records in counted}
        return {number: job for number, job in jobs.items() if any(map(job.is_due, job.records))}

    def job(self, number: int) -> ShardJob:
        rows = [self.order[place] for place in self.shards.places(number)]
        return ShardJob(
            self.shards.path(number),
            self.setup.victim_name,
            self.spec,
            {index: self.pool[index] for index in rows},
            self.setup.seed,
            self.evaded,
            self.shards.holding(number),
        )

    @functools.cached_property
    def order(self) -> list[int]:
        """Return the pool's places in the order in which they are attacked."""
        if not self.attack.unsure_first:
            return list(range(len(self.pool)))
        confidences = self.setup.probabilities([row.text for row in self.pool]).max(axis=1)
        unsure = np.argsort(confidences.round(6), kind="stable").tolist()
        # The stored rows may be in the order of a victim that was tuned elsewhere.
        return list(dict.fromkeys([*(r.index or 0 for r in self.shards.finished()), *unsure]))

    def publish(self) -> None:
        if self._renew and self._edits.is_file() and not self.is_done():
            return  # The file's later rows are still of use.
        task, attack = self.setup.task, self.attack
        records, stopped = self.shards.cell()
        test = task.test.model_dump(exclude_defaults=True)
        header = {
            "key": self._key,
            "made_for": self._made_for,
            "victim": public_name(task.victim),
            "protect": self.setup.classes.head.protect,
            "recipe": public_name(attack.recipe or ""),
            "settings": each_name(attack.settings, public_name),
            "min_confidence": attack.min_confidence,
            "evade": attack.evade,
            **self.attack.evasion,
            "data": test | {"file": public_name(task.test.file or "") or None},
            "rows": len(records),  # The file holds whole shards, and so may go on past these.
            "stopped_by": self.is_done() and stopped,
        }
        said = {key: own for key, own in header.items() if own}
        stored_attacks.save(self._edits, said, self.shards.finished(), self.filler)

    def sample(self) -> Sample:
        records, stopped = self.shards.cell()
        found = [record for record in records if record.outcome == "successful"]
        may_differ = self._made_for or self.setup.victim_name.is_black_box
        won = self._still_won(found) if may_differ else found
        facts = {
            "recipe": public_name(self.attack.recipe or ""),
            "settings": each_name(self.attack.settings, public_name),
            "query_budget": self.attack.query_budget,
            "max_words": self.attack.max_words or self.setup.task.max_words,
            "unsure_first": self.attack.unsure_first,
            "pool": len(self.pool),
            "outcomes": dict(sorted(Counter(record.outcome for record in records).items())),
            "wanted": self.attack.successes,
            "stopped_by": stopped,
            "mean_queries": round(sum(r.queries or 0 for r in won) / max(1, len(won)), 1),
            "seconds": round(sum(record.run["seconds"] for record in records)),
        }
        if self.attack.min_confidence or self.attack.evade:
            facts |= {"min_confidence": self.attack.min_confidence, "evade": self.attack.evade}
        facts |= self.attack.evasion | ({"design": True} if self.attack.design else {})
        if not all(map(self._evades_current, records)):
            facts["evaded_earlier_method"] = True
        if not all(map(self.is_current, records)):
            facts["earlier_method"] = True
        if uneditable := sum(record.error == UNEDITABLE for record in records):
            facts["uneditable"] = uneditable
        if stand_ins := records[0].run.get(stored_attacks.STAND_INS):
            facts["stand_ins"] = stand_ins
        if len(won) < len(found):
            facts["no_longer_fool"] = len(found) - len(won)
        if judge := self._judge:
            kept = sum(record.run[stored_attacks.KEEPS_MEANING] for record in won)
            facts |= {"judge": public_name(judge), "keep_meaning": kept}
        labels = dict(self._rows[: self.setup.task.clean_size])
        clean, fooled = self.setup.allowed(list(labels)), {record.index for record in won}
        unfooled = [
            LabelledText(record.original, record.label or 0)
            for record in records
            if record.outcome != "error" and record.index not in fooled
        ]
        return Sample(
            clean,
            [record.perturbed for record in won],
            [record.original for record in won],
            [record.label or 0 for record in won],
            facts,
            [labels[text] for text in clean],
            # Under a harder goal, a failed attack may have fooled the victim too.
            None if self.attack.min_confidence or self.attack.evade else unfooled,
            [record.run[stored_attacks.KEEPS_MEANING] for record in won] if self._judge else None,
        )

    def is_current(self, record: AttackRecord) -> bool:
        """Tell whether today's recipe would attack this text as the record's did."""
        recipe, method = (
            (self.attack.recipe or "").lower(),
            record.run.get(stored_attacks.METHOD, 1),
        )
        if method == RECIPE_METHODS.get(recipe, 1):
            return True
        was_edited = record.outcome != "failed" or (record.queries or 0) > 1
        is_plain = not fixed_parts(record.original) and is_english(record.original)
        return method == BEFORE_LINKS.get(recipe) and was_edited and is_plain

    def _still_won(self, records: list[AttackRecord]) -> list[AttackRecord]:
        """Return the records whose two predictions the victim still gives.

        A victim that is tuned on another processor, or is a script, may have changed.
        """
        if not records:
            return []
        texts = [text for record in records for text in (record.original, record.perturbed)]
        found = self.setup.probabilities(texts)
        predicted = (
            np.where(np.isnan(found[:, 0]), -1, found.argmax(axis=1)).reshape(-1, 2).tolist()
        )
        return [
            record
            for record, pair in zip(records, predicted, strict=True)
            if pair == [record.original_prediction, record.perturbed_prediction]
        ]

    @functools.cached_property
    def _key(self) -> str:
        return self._key_for(self.setup.victim_key)

    @functools.cached_property
    def _made_for(self) -> str | None:
        """Return the key by how a tuned victim is made and not by its weights, or else None."""
        task = self.setup.task
        if not task.victim.startswith(TUNED):
            return None
        return self._key_for([self.setup.identified(task.victim), task.stated.model_dump()])

    def _key_for(self, victim: Any) -> str:
        attack, setup = self.attack, self.setup
        evaded = self.evaded.key if self.evaded else None
        return attack_keys.cell_key(victim, attack, setup.identified, self.pool, setup.seed, evaded)
