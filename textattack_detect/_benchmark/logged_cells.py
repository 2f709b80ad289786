"""A cell whose attacks come from a ready log, and are checked against the task's victim."""

import dataclasses
import itertools
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._benchmark.corpus import is_in_half, is_short
from textattack_detect._benchmark.layout import Sample
from textattack_detect._benchmark.shards import JUDGE_FLAG
from textattack_detect._benchmark.sources import public_name
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._cache import code_digest, key_of
from textattack_detect._console import counted, progress, say
from textattack_detect._evaluation.screening import Scorer, Screening
from textattack_detect._io import storage
from textattack_detect._io.labels import parse_label_map
from textattack_detect._io.records import Log
from textattack_detect._language.meaning import Judge
from textattack_detect._monitor import fitting
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text, as_text
from textattack_detect.detectors import Softmax


def log_sample(setup: Setup, name: str) -> Sample:
    """Return the logged attacks that fool this victim, with the log's originals as clean texts."""
    attack = setup.task.attacks[name]
    max_words = attack.max_words or setup.task.max_words
    log = Log()
    short = (record for record in setup.logs[name] if is_short(record.original, max_words))
    log.extend(record for record in short if is_in_half(record.original, attack.half))
    rows = [(r.original, r.perturbed, r.outcome, r.label, r.original_prediction) for r in log]
    splits = dataclasses.astuple(setup.splits)
    key = key_of([setup.victim_key, rows, attack.label_map, splits, code_digest()])
    path = setup.folders.work / "logs" / f"{key}.json"
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        say(f"{setup.title}/{name}: checking {counted(len(log), 'logged row')} on the victim.")
        found = _screened(setup, name, log)
        storage.write_whole(path, json.dumps(found))
    clean, attacks, originals = (list(map(as_text, texts)) for texts in found["texts"])
    if not clean and setup.classes.protected:  # The log holds only texts to be blocked.
        texts = (row.text for row in setup.corpus.test if is_short(row.text, max_words))
        clean = setup.allowed(list(texts)[: setup.task.clean_size])
    facts = {"log": public_name(attack.log or ""), "max_words": max_words, **found["facts"]}
    facts |= {"design": True} if attack.design else {}
    columns = attacks, originals, found["labels"]
    if attack.keep_meaning:
        marks = _keeping_meaning(setup, originals, attacks)
        attacks, originals, labels = (list(itertools.compress(own, marks)) for own in columns)
        columns = attacks, originals, labels
        facts["changed_meaning"] = len(marks) - len(attacks)
    return Sample(clean[: setup.task.clean_size], *columns, facts)


def _keeping_meaning(setup: Setup, originals: list[Text], attacks: list[Text]) -> list[bool]:
    name = setup.located(setup.suite.judge)

    def judged() -> NDArray[np.bool_]:
        say(f"{setup.title}: judging the meaning of {counted(len(attacks), 'logged attack')}.")
        judge, pairs = Judge(name, JUDGE_FLAG), list(zip(originals, attacks, strict=True))
        return np.array([judge.keeps_meaning(*pair) for pair in progress(pairs, "Judging")], bool)

    key = key_of([setup.identified(setup.suite.judge), originals, attacks])
    return list(storage.cached_array(setup.folders.work / "logs" / f"meaning-{key}", judged))


def _screened(setup: Setup, name: str, log: Log) -> dict[str, Any]:
    """Check a log against the victim as `evaluate` does, and return what is left, as JSON."""
    label_map = setup.task.attacks[name].label_map
    baseline = fitting.fit(
        setup.victim(), {"softmax": Softmax()}, setup.splits, fpr=0.5, seed=setup.seed
    )
    scorer = Scorer(Monitor(baseline))
    found = Screening(name, log, scorer, parse_label_map(label_map) if label_map else None).run()
    clean, attacks = ([case.text for case in own] for own in (found.originals, found.attacks))
    originals = [case.original for case in found.attacks]
    return {
        "texts": [clean, attacks, originals],
        "labels": [setup.classes.class_of(c.detection.prediction) for c in scorer.clean(originals)],
        "facts": {
            "rows": found.rows,
            "origin": found.origin,
            "left_out": {reason: count for reason, count in found.left_out.items() if count},
            "notes": found.notes,
        },
    }
