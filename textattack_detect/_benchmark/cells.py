"""A cell is one attack on one task. It ends as a sample: the texts that detectors are judged on."""

import contextlib
import dataclasses
import functools
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textattack_detect._benchmark import edits, entries
from textattack_detect._benchmark.attacking import Defence, Recipe, ShardJob
from textattack_detect._benchmark.corpus import is_short
from textattack_detect._benchmark.resources import each_name, public_name
from textattack_detect._benchmark.shards import Shards
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._cache import code_digest, key_of
from textattack_detect._errors import DetectError, unknown
from textattack_detect._evaluation.cases import Scorer
from textattack_detect._evaluation.screening import Screening
from textattack_detect._io import storage
from textattack_detect._io.labels import parse_label_map
from textattack_detect._io.records import Log
from textattack_detect._monitor import fitting
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text, as_text
from textattack_detect.detectors import Softmax

# Raise this when a change to one of our recipes makes its earlier results stale.
_RECIPES_VERSION = 1


@dataclass(frozen=True)
class Sample:
    clean: list[Text]
    attacks: list[Text]
    originals: list[Text]
    """Of the attacks, in their order."""
    labels: list[int]
    facts: dict[str, Any]
    """How it came about, for the results."""
    clean_labels: list[int] | None = None

    @functools.cached_property
    def key(self) -> str:
        return key_of([self.clean, self.attacks, self.originals])


class RecipeCell:
    def __init__(self, setup: Setup, name: str) -> None:
        self.setup, self.name = setup, name
        self.title = f"{setup.title}/{name}"
        self.attack = setup.task.attacks[name]
        self._rows = [row for row in setup.corpus.test if is_short(row.text, self.attack.max_words)]
        protected = setup.corpus.classes.protected
        self.pool = [row for row in self._rows if not protected or row.label in protected]
        if self._rows and not self.pool:
            raise DetectError("no test text is of a protected class.")
        if not self.pool:
            raise DetectError(f"no test text has at most {self.attack.max_words} words.")
        self._edits = setup.results / "attacks" / f"{name}.jsonl"

    @property
    def recipe(self) -> Recipe:
        name, located = self.attack.recipe or "", self.setup.located
        name = located(name) if name.endswith(".py") else name
        attack = self.attack
        return Recipe(name, located(attack.settings), attack.query_budget, attack.min_confidence)

    @functools.cached_property
    def defence(self) -> Defence | None:
        setup, name = self.setup, self.attack.evade
        if name is None:
            return None
        listed = entries.entries_of(setup, {})
        if name.lower() not in listed:
            raise unknown("detector of the suite to evade", name, listed)
        entry, fpr = listed[name.lower()], setup.suite.fpr
        key = key_of([entries.evaded(entry, setup), dataclasses.astuple(setup.splits), fpr])
        entry = entries.located(entry, setup)
        return Defence(key, entry, setup.splits, fpr, entries.new_detector(entry).method_version)

    @functools.cached_property
    def shards(self) -> Shards:
        suite = self.setup.suite
        shards = Shards(
            self._folder(self._key),
            len(self.pool),
            suite.shard_size,
            self.attack.successes,
            suite.cell_minutes,
        )
        if self._edits.is_file():
            key, rows = edits.load(self._edits, self._key, self.pool)
            if key != self._key and not self._folder(key).is_dir():
                raise DetectError(
                    f"{self._edits} holds attacks on other texts, or of another victim, recipe or "
                    "evaded detector, and they would be lost. Check --data, give another --out, "
                    "or delete that file."
                )
            shards.adopt(rows)
        return shards

    def _folder(self, key: str) -> Path:
        return self.setup.folders.work / "attacks" / f"{self.setup.name}-{self.name}-{key}"

    def is_done(self) -> bool:
        ready = self.setup.is_ready(self.setup.task.victim)
        return ready and next(self.shards.missing(), None) is None

    def job(self, number: int) -> ShardJob:
        rows = [self.order[place] for place in self.shards.places(number)]
        return ShardJob(
            self.shards.path(number),
            self.setup.victim_name,
            self.recipe,
            {index: self.pool[index] for index in rows},
            self.setup.seed,
            self.defence,
        )

    @functools.cached_property
    def order(self) -> list[int]:
        if not self.attack.unsure_first:
            return list(range(len(self.pool)))
        confidences = self.setup.probabilities([row.text for row in self.pool]).max(axis=1)
        return list(np.argsort(confidences.round(6), kind="stable").tolist())

    def publish(self) -> None:
        edits.save(self._edits, self._key, self.shards.finished())

    def sample(self) -> Sample:
        records, stopped = self.shards.cell()
        won = [record for record in records if record.outcome == "successful"]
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
        methods = {record.run.get(edits.EVADED_METHOD, 1) for record in records}
        if self.defence and methods != {self.defence.method_version}:
            facts["evaded_earlier_method"] = True
        labels = dict(self._rows[: self.setup.task.clean_size])
        clean = self.setup.allowed(list(labels))
        return Sample(
            clean,
            [record.perturbed for record in won],
            [record.original for record in won],
            [record.label or 0 for record in won],
            facts,
            [labels[text] for text in clean],
        )

    @functools.cached_property
    def _key(self) -> str:
        attack, setup = self.attack, self.setup
        recipe = setup.identified([attack.recipe, attack.settings, attack.query_budget])
        order = [self.pool, attack.unsure_first, setup.seed]
        goal = [attack.min_confidence, self.defence and self.defence.key]
        return key_of([_RECIPES_VERSION, setup.victim_key, recipe, order, *filter(None, goal)])


def log_sample(setup: Setup, name: str) -> Sample:
    """The logged attacks that fool this victim, against the log's own originals."""
    attack = setup.task.attacks[name]
    max_words = attack.max_words or setup.task.max_words
    log = Log()
    log.extend(record for record in setup.logs[name] if is_short(record.original, max_words))
    rows = [(r.original, r.perturbed, r.outcome, r.label, r.original_prediction) for r in log]
    splits = dataclasses.astuple(setup.splits)
    key = key_of([setup.victim_key, rows, attack.label_map, splits, code_digest()])
    path = setup.folders.work / "logs" / f"{key}.json"
    found = None
    with contextlib.suppress(OSError, ValueError):
        found = json.loads(path.read_bytes())
    if found is None:
        found = _screened(setup, name, log)
        storage.write_whole(path, json.dumps(found))
    clean, attacks, originals = (list(map(as_text, texts)) for texts in found["texts"])
    if not clean and setup.corpus.classes.protected:  # The log holds only texts to be blocked.
        short = (row.text for row in setup.corpus.test if is_short(row.text, max_words))
        clean = setup.allowed(list(short)[: setup.task.clean_size])
    facts = {"log": public_name(attack.log or ""), "max_words": max_words, **found["facts"]}
    return Sample(clean[: setup.task.clean_size], attacks, originals, found["labels"], facts)


def _screened(setup: Setup, name: str, log: Log) -> dict[str, Any]:
    label_map = setup.task.attacks[name].label_map
    baseline = fitting.fit(
        setup.victim(), {"softmax": Softmax()}, setup.splits, fpr=0.5, seed=setup.seed
    )
    scorer = Scorer(Monitor(baseline))
    found = Screening(name, log, scorer, parse_label_map(label_map) if label_map else None).run()
    originals = [case.original for case in found.attacks]
    return {
        "texts": [
            [case.text for case in found.originals],
            [case.text for case in found.attacks],
            originals,
        ],
        "labels": [
            setup.corpus.classes.class_of(c.detection.prediction) for c in scorer.clean(originals)
        ],
        "facts": {
            "rows": found.rows,
            "origin": found.origin,
            "left_out": {reason: count for reason, count in found.left_out.items() if count},
            "notes": found.notes,
        },
    }
