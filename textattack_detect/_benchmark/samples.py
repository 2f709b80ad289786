"""The texts of a cell that detectors are judged on, and those of a cell that is a ready log."""

import contextlib
import dataclasses
import functools
import json
from dataclasses import dataclass
from typing import Any

from textattack_detect._benchmark.corpus import is_in_half, is_short
from textattack_detect._benchmark.sources import public_name
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._cache import code_digest, key_of
from textattack_detect._evaluation.screening import Scorer, Screening
from textattack_detect._io import storage
from textattack_detect._io.labels import parse_label_map
from textattack_detect._io.records import Log
from textattack_detect._monitor import fitting
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import LabelledText, Text, as_text
from textattack_detect.detectors import Softmax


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
    unfooled: list[LabelledText] | None = None
    """The other texts that it was run on, if it is known that they did not fool the victim."""
    keeps_meaning: list[bool] | None = None
    """The judge's mark for each attack."""

    @functools.cached_property
    def key(self) -> str:
        return key_of([self.clean, self.attacks, self.originals])


def log_sample(setup: Setup, name: str) -> Sample:
    """The logged attacks that fool this victim, against the log's own originals."""
    attack = setup.task.attacks[name]
    max_words = attack.max_words or setup.task.max_words
    log = Log()
    short = (record for record in setup.logs[name] if is_short(record.original, max_words))
    log.extend(record for record in short if is_in_half(record.original, attack.half))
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
        texts = (row.text for row in setup.corpus.test if is_short(row.text, max_words))
        clean = setup.allowed(list(texts)[: setup.task.clean_size])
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
