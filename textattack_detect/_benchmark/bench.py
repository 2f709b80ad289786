"""A task's texts, and a fitted detector's figures on them."""

import copy
import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from textattack_detect._benchmark import analyses, guarding
from textattack_detect._benchmark.cross_fitting import (
    FOLDS,
    CellRows,
    Learner,
    Rows,
    cross_fitted,
    weighing,
)
from textattack_detect._benchmark.figures import Judge, share
from textattack_detect._benchmark.resources import public_name
from textattack_detect._benchmark.samples import Sample
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._evaluation.accuracy import Answers
from textattack_detect._evaluation.metrics import flags_at
from textattack_detect._models.batch import Batch
from textattack_detect._monitor import calibration, fitting, registry, training
from textattack_detect._monitor.examples import Examples
from textattack_detect._monitor.explaining import explanations
from textattack_detect._monitor.fitted import Fitted, columns
from textattack_detect._monitor.splits import Splits
from textattack_detect._monitor.verdicts import decide
from textattack_detect._monitor.weights import Columns
from textattack_detect._text import Text, digest, group_key, in_chunks
from textattack_detect.detectors._base import Detector

_TIMED_TEXTS = 48
Choices = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Material:
    """What all the detectors of a task share."""

    key: str
    victim: VictimName
    splits: Splits
    samples: dict[str, Sample]
    controls: dict[str, list[Text]]
    fpr: float
    seed: int
    ablation: bool
    repair: bool


class Times(NamedTuple):
    """Processor seconds for a clean text that is new to the detector."""

    own: float
    """The detector's, with its pass of the victim."""
    plain: float

    def cost(self) -> dict[str, float]:
        passes = self.own / max(self.plain, 1e-9)
        return {"milliseconds": round(1000 * self.own, 1), "victim_passes": round(passes, 2)}


class Bench:
    """A task's distinct texts, each with one row. Detectors share the victim's pass over them."""

    def __init__(self, material: Material) -> None:
        self._material, seed = material, material.seed
        self._victim = material.victim.load()
        self.fitter = fitting.Fitter(
            self._victim, material.splits, fpr=material.fpr, seed=seed, cache=True
        )
        self._rows: dict[tuple[Text, str], int] = {}
        self._cells = {
            name: CellRows(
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
        unfooled = {
            name: [row.text for row in material.samples[name].unfooled or ()]
            for name in self._cells
        }
        self._unfooled = {name: self._numbered(own, own) for name, own in unfooled.items()}
        self._judged_rows = len(self._rows)
        self._calibration = self._numbered(
            self.fitter.splits.calibration, self.fitter.splits.calibration
        )
        self._folds = np.array([digest(str(seed), group) % FOLDS for _, group in self._rows])
        groups = np.array([digest(group) for _, group in self._rows], np.uint64)
        self._judge = Judge(groups, seed, self._victim.protects)
        self._all = Batch([text for text, _ in self._rows], self._victim)
        self.doing = ""
        """For a line of progress."""

    def times(self, fitted: Fitted) -> Times:
        samples = self._material.samples.values()
        texts = next(sample.clean for sample in samples if sample.attacks)[:_TIMED_TEXTS]
        # What a detector remembers between texts is then the same, whether or not it was cached.
        fitted.scores(Batch(self._material.splits.calibration[:_TIMED_TEXTS], self._victim))
        plain = min(_seconds(lambda: self._victim.probabilities(texts)) for _ in range(2))
        own = _seconds(lambda: fitted.scores(Batch(texts, self._victim)))
        return Times(own / len(texts), plain / len(texts))

    def judged(self, fitted: Fitted, known: calibration.Scores, choices: Choices) -> dict[str, Any]:
        own, options, p_values, explained, served = self._columns(fitted, known, choices)
        scores, fpr, samples = fitted.weights(own), self._material.fpr, self._material.samples
        classes = self._victim.classes
        flags = {f"caught_{end}": each for end, each in flags_at(p_values, len(known)).items()}
        flags = {"caught": p_values <= fpr, **flags}
        learn = self._retraining(fitted) or (
            weighing(options, fitted.detector.rising) if options else None
        )
        ablated = self._ablated(fitted, own)
        encoders = fitted.detector.column_names() if fitted.name == "mdre" else ()
        fair = [name for name in self._cells if not samples[name].facts.get("evade")]
        cells: dict[str, dict[str, Any]] = {}
        for name, cell in self._cells.items():
            self.doing = f"is being judged on {name}"
            answers = {"default": (scores, p_values)}
            others = [self._cells[other] for other in fair if other != name]
            for regime, taught_on in (("same", [cell]), ("left_out", others)):
                if learn and taught_on:
                    rows = CellRows.joined(taught_on), self._folds, self._calibration
                    if found := cross_fitted(learn, *rows, protects=self._victim.protects):
                        answers[regime] = found
            cells[name] = {
                regime: self._judge.figures(
                    cell, values, chances <= fpr, flags_at(chances, len(known))
                )
                | self._judge.draws(cell, values, chances <= fpr)
                for regime, (values, chances) in answers.items()
            }
            cells[name] |= guarding.guarded(
                samples[name], cell, self._unfooled[name], served, flags, classes
            )
            if len(encoders) == own.shape[1]:  # For Liu et al.'s table of encoders.
                alone = zip(map(public_name, encoders), own.T, strict=True)
                cells[name]["encoders"] = self._in_brief(cell, dict(alone), "pair_accuracy")
            if ablated:
                cells[name]["ablation"] = self._in_brief(cell, ablated, "caught")
            if explained:
                sides = self._all.predictions.tolist()
                cells[name]["repair"] = analyses.repair(
                    samples[name], cell, explained, sides, classes
                )
        controls = {
            kind: {"texts": len(rows), "flagged": share(p_values[rows] <= fpr)}
            | analyses.rewritten(self._material.controls[kind], rows, explained)
            for kind, rows in self._controls.items()
        }
        attacked = [samples[name] for name in self._cells], list(self._cells.values())
        clean = guarding.on_clean(*attacked, served, classes)
        return {"cells": cells, **clean} | ({"controls": controls} if controls else {})

    def _in_brief(self, cell: CellRows, designs: dict[str, Columns], metric: str) -> dict[str, Any]:
        found = {}
        for title, scores in designs.items():
            flagged = np.zeros(len(scores), bool)
            if metric == "caught":
                flagged = _p_values(scores[self._calibration], scores) <= self._material.fpr
            figures = self._judge.figures(cell, scores, flagged, {})
            found[title] = {key: figures[key] for key in ("auroc", metric) if key in figures}
        return found

    def _ablated(self, fitted: Fitted, own: Columns) -> dict[str, Columns]:
        detector = fitted.detector
        if not self._material.ablation or own.shape[1] == 1 or training.trains_itself(detector):
            return {}
        if (examples := self.fitter.supply.for_detector(detector, needs_attacks=False)) is None:
            return {}
        clean, attacked = training.sides(fitted.name, detector, examples)
        names = list(map(public_name, detector.column_names()))
        return analyses.ablated(names, clean, attacked, own, detector.rising)

    def _retraining(self, fitted: Fitted) -> Learner | None:
        """A detector with a model of its own is trained anew for each fold."""
        if not training.trains_itself(fitted.detector):
            return None
        name, everything = fitted.name, self._all
        untrained = registry.configured(fitted.detector, {})
        with registry.blaming(name):
            untrained.prepare(self.fitter.probes)
            untrained.fit(self.fitter.reference)

        def learn(cell: CellRows) -> Callable[[Rows], Columns]:
            twin: Detector = registry.configured(untrained, {})
            twin.state = copy.deepcopy(untrained.state)
            parts = everything.part(cell.clean), everything.part(cell.attacks)
            examples = Examples(*parts, cell.clean, cell.originals, "")
            combine, _ = training.taught(name, twin, examples, self.fitter.probes)
            return lambda rows: combine(columns(name, twin, everything.part(rows)))

        return learn

    def _columns(
        self, fitted: Fitted, known: calibration.Scores, choices: Choices
    ) -> tuple[Columns, list[Columns], calibration.Scores, list[dict[str, Any]], list[Answers]]:
        """As fitted, and under each choice of tuned settings; then the monitor's verdicts."""
        detector = fitted.detector
        supervised = bool(choices) or len(fitted.weights.slopes) > 1
        tuned = {key: getattr(detector, key) for key in choices}
        others = [
            dict(zip(choices, v, strict=True)) for v in itertools.product(*choices.values()) if v
        ]
        parts: list[list[Columns]] = [[] for _ in (tuned, *others)]
        explained: list[dict[str, Any]] = []
        served: list[Answers] = []
        p_values: list[calibration.Scores] = []
        # Training needs the calibration texts' columns, which come last. Nothing else does.
        texts = self._all.texts[: None if supervised else self._judged_rows]
        for chunk in in_chunks(texts):
            self.doing = f"has scored {len(served):,} of {len(texts):,} texts"
            batch = self._all.of(chunk)
            for values, part in reversed(list(zip((tuned, *others), parts, strict=True))):
                vars(detector).update(values)
                part.append(columns(fitted.name, detector, batch))
            scores = fitted.weights(parts[0][-1])[:, None]
            found = decide(batch, [fitted], scores, known[:, None], self._material.fpr)
            p_values.append(found.p_values)
            served += map(Answers, batch.predictions.tolist(), found.robust_sides.tolist())
            if self._material.repair:
                explained += explanations([fitted], batch, found.flagged)
        own, *options = map(np.concatenate, parts)
        options = options or ([own] if supervised else [])
        return own, options, np.concatenate(p_values), explained, served

    def _numbered(self, texts: Iterable[Text], originals: Iterable[Text]) -> Rows:
        keys = zip(texts, map(group_key, originals), strict=True)
        return np.array([self._rows.setdefault(key, len(self._rows)) for key in keys], np.intp)


def _p_values(known: calibration.Scores, scores: calibration.Scores) -> calibration.Scores:
    return calibration.p_values(known[:, None], scores[:, None])[:, 0]


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
