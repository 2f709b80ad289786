"""Fit one detector on one task, judge it on every cell, and write its result file."""

import copy
import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textattack_detect._benchmark import result_files
from textattack_detect._benchmark.cells import Sample
from textattack_detect._benchmark.cross_fitting import FOLDS, Lesson, Rows, cross_fitted
from textattack_detect._benchmark.entries import new_detector
from textattack_detect._benchmark.figures import Judge, flag_rate
from textattack_detect._benchmark.resources import each_name, machine, public_name
from textattack_detect._benchmark.suite import Entry
from textattack_detect._benchmark.workers import kept
from textattack_detect._cache import code_digest
from textattack_detect._io import storage
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import calibration, fitting, registry
from textattack_detect._monitor.fitted import Fitted, columns
from textattack_detect._monitor.identity import library_versions
from textattack_detect._monitor.splits import Splits
from textattack_detect._monitor.weights import Columns
from textattack_detect._text import CHUNK_TEXTS, Text, digest, group_key
from textattack_detect.detectors import MDRE

_TIMED_TEXTS = 48
_Choices = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Material:
    """What all the detectors of a task share."""

    key: str
    victim: str
    splits: Splits
    samples: dict[str, Sample]
    controls: dict[str, list[Text]]
    fpr: float
    seed: int


@dataclass(frozen=True)
class ScoringJob:
    path: Path
    key: str
    name: str
    entry: Entry
    material: Material

    def __call__(self) -> None:
        bench = kept(self.material.key, lambda: _Bench(self.material))
        detector = new_detector(self.entry)
        bench.fitter.prepare(self.name, detector)
        fitted, known = bench.fitter.fitted(detector.name, detector)
        kind, choices = type(fitted.detector), _choices(self.entry, fitted)
        result = {
            "key": self.key,
            "material": self.material.key,
            "code": code_digest(),
            "detector": self.name,
            "method_version": kind.method_version,
            "about": (kind.__doc__ or "").strip().partition("\n")[0],
            "access": kind.needs,
            "settings": each_name(registry.settings_of(fitted.detector), public_name),
            "training": fitted.training,
            "cost": bench.cost(fitted),
            "machine": machine(),
            "versions": library_versions(),
            **bench.judged(fitted, known, choices),
        }
        storage.write_whole(self.path, result_files.as_json("detector", result))


class _Bench:
    """A task's distinct texts, each with one row. Detectors share the victim's pass over them."""

    def __init__(self, material: Material) -> None:
        self._material = material
        self._victim = Victim.of(material.victim)
        self.fitter = fitting.Fitter(self._victim, material.splits, material.seed, cache=True)
        self._rows: dict[tuple[Text, str], int] = {}
        self._cells = {
            name: Lesson(
                self._numbered(sample.clean, sample.clean),
                self._numbered(sample.attacks, sample.originals),
                self._numbered(sample.originals, sample.originals),
            )
            for name, sample in material.samples.items()
            if sample.attacks
        }
        self._controls = {
            kind: self._numbered(texts, texts) for kind, texts in material.controls.items()
        }
        self._judged_rows = len(self._rows)
        self._calibration = self._numbered(material.splits.calibration, material.splits.calibration)
        self._folds = np.array([digest(str(material.seed), g) % FOLDS for _, g in self._rows])
        self._judge = Judge(np.array([digest(g) for _, g in self._rows], np.uint64), material.seed)
        self._batches = [
            Batch([text for text, _ in itertools.islice(self._rows, start, stop)], self._victim)
            for part in (range(self._judged_rows), range(self._judged_rows, len(self._rows)))
            for start, stop in itertools.pairwise([*part[::CHUNK_TEXTS], part.stop])
        ]

    def cost(self, fitted: Fitted) -> dict[str, float]:
        """Processor time for clean texts that are new to the detector, its victim pass included."""
        samples = self._material.samples.values()
        texts = next(sample.clean for sample in samples if sample.attacks)[:_TIMED_TEXTS]
        # What a detector remembers between texts is then the same, whether or not it was cached.
        fitted.scores(Batch(self._material.splits.calibration[:_TIMED_TEXTS], self._victim))
        plain = min(_seconds(lambda: self._victim.probabilities(texts)) for _ in range(2))
        own = _seconds(lambda: fitted.scores(Batch(texts, self._victim)))
        return {
            "milliseconds": round(1000 * own / len(texts), 1),
            "victim_passes": round(own / max(plain, 1e-6), 2),
        }

    def judged(
        self, fitted: Fitted, known: calibration.Scores, choices: _Choices
    ) -> dict[str, Any]:
        own, options = self._columns(fitted, choices)
        scores = fitted.weights(own)
        p_values = calibration.p_values(known[:, None], scores[:, None])[:, 0]
        fair = [name for name in self._cells if not self._material.samples[name].facts.get("evade")]
        cells = {}
        for name, cell in self._cells.items():
            answers = {"default": (scores, p_values)}
            others = [self._cells[other] for other in fair if other != name]
            for regime, lessons in (("same", [cell]), ("left_out", others)):
                if options and lessons:
                    lesson = Lesson.joined(lessons)
                    if found := cross_fitted(options, lesson, self._folds, self._calibration):
                        answers[regime] = found
            cells[name] = {
                regime: self._judge.figures(cell, values, chances <= self._material.fpr)
                | {"auroc_draws": self._judge.draws(cell, values)}
                for regime, (values, chances) in answers.items()
            }
            if isinstance(fitted.detector, MDRE):
                encoders = map(public_name, fitted.detector.encoders)
                cells[name]["encoders"] = {
                    encoder: self._alone(cell, column)
                    for encoder, column in zip(encoders, own.T, strict=True)
                }
        flagged = p_values <= self._material.fpr
        controls = {kind: flag_rate(flagged[rows]) for kind, rows in self._controls.items()}
        return {"cells": cells} | ({"controls": controls} if controls else {})

    def _alone(self, cell: Lesson, column: calibration.Scores) -> dict[str, Any]:
        figures = self._judge.figures(cell, column, np.zeros(len(column), bool))
        return {key: figures[key] for key in ("auroc", "pair_accuracy")}

    def _columns(self, fitted: Fitted, choices: _Choices) -> tuple[Columns, list[Columns]]:
        """As fitted; and, if it can learn from attacks, under each choice of its tuned settings."""
        detector = fitted.detector
        supervised = bool(choices) or len(fitted.weights.slopes) > 1
        settings = [
            {key: getattr(detector, key) for key in choices},
            *(
                dict(zip(choices, v, strict=True))
                for v in itertools.product(*choices.values())
                if v
            ),
        ]
        parts: list[list[Columns]] = [[] for _ in settings]
        for shared in self._batches:
            # Training needs the calibration texts' columns, which come last. Nothing else does.
            if not supervised and sum(map(len, parts[0])) >= self._judged_rows:
                break
            batch = shared._part(range(len(shared)))
            for values, part in zip(settings, parts, strict=True):
                vars(detector).update(values)
                part.append(columns(fitted.name, detector, batch))
        own, *options = (np.concatenate(part or [np.empty((0, 1))]) for part in parts)
        return own, options or ([own] if supervised else [])

    def _numbered(self, texts: Iterable[Text], originals: Iterable[Text]) -> Rows:
        keys = zip(texts, map(group_key, originals), strict=True)
        return np.array([self._rows.setdefault(key, len(self._rows)) for key in keys], np.intp)


def _choices(entry: Entry, fitted: Fitted) -> _Choices:
    """Asked of a twin with the suite's settings: one that is tuned has no choice left."""
    untuned = copy.copy(fitted.detector)
    vars(untuned).update(registry.settings_of(new_detector(entry)))
    with registry.blaming(fitted.name):
        return untuned.choices()


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
