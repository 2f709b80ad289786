"""A task's texts, and a fitted detector's figures on them."""

import copy
import dataclasses
import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from textattack_detect._benchmark.samples import Sample
from textattack_detect._benchmark.sources import public_name
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._evaluation import metrics
from textattack_detect._evaluation.accuracy import Answers, Trial, accuracies
from textattack_detect._evaluation.cross_fitting import (
    FOLDS,
    CellIndices,
    Indices,
    Learner,
    cross_fitted,
    weighing,
)
from textattack_detect._evaluation.metrics import BASELINE, Column, Flags, Floats, flags_at
from textattack_detect._models.batch import Batch
from textattack_detect._models.classes import Classes
from textattack_detect._monitor import calibration, fitting, registry, training, weights
from textattack_detect._monitor.fitted import Fitted, columns
from textattack_detect._monitor.splits import Splits
from textattack_detect._monitor.training_examples import TrainingExamples
from textattack_detect._monitor.verdicts import decide, explanations
from textattack_detect._monitor.weights import Columns
from textattack_detect._text import Text, digest, group_key, in_chunks
from textattack_detect._text.words import find_words
from textattack_detect.detectors._base import Detector

DRAWS = 200
_KEPT = ("auroc", "aupr", "tpr_at_1", "tpr_at_5", "tpr_at_10", "caught", "false_alarms")

_TIMED_TEXTS = 48
Choices = Mapping[str, Sequence[Any]]


class Judge:
    def __init__(self, groups: NDArray[np.uint64], seed: int, protects: bool) -> None:
        """`groups` holds a hash of each text's original."""
        self._groups, self._seed, self._protects = groups, seed, protects

    def figures(
        self, cell: CellIndices, scores: Floats, flagged: Flags, flagged_at: Mapping[str, Flags]
    ) -> dict[str, Any]:
        """Each figure is a value with the two ends of its interval."""
        column = Column(scores, flagged, np.nan, flagged_at)
        found = self._measured(cell.clean, cell.attacks, column, paired=False)
        others = (f"{key}_{end}" for end in flagged_at for key in ("caught", "false_alarms"))
        figures: dict[str, Any] = {key: found[key] for key in (*_KEPT, *others)}
        if self._protects:  # An original is blocked, so the victim alone tells it from its attack.
            return figures
        pairs = self._measured(cell.originals, cell.attacks, column, paired=True)
        return figures | {"pair_accuracy": pairs["tuned_accuracy"]}

    def draws(self, cell: CellIndices, scores: Floats, flagged: Flags) -> dict[str, list[int]]:
        """The AUROC and the share caught in each resample, in thousandths.

        A text's weights depend on its original alone. So draw n is the same resample in every
        cell, under every seed and for every detector, and result files can be compared in pairs.
        """
        rows = np.concatenate([cell.clean, cell.attacks])
        weights = np.stack(
            [np.random.default_rng(int(g)).exponential(size=DRAWS) for g in self._groups[rows]], 1
        )
        attacked = np.arange(len(rows)) >= len(cell.clean)
        found = {
            "auroc_draws": metrics.aurocs(scores[rows], attacked, weights),
            "caught_draws": weights @ (flagged[rows] & attacked) / (weights @ attacked),
        }
        return {key: np.round(1000 * own).astype(int).tolist() for key, own in found.items()}

    def _measured(
        self, clean: Indices, attacks: Indices, column: Column, *, paired: bool
    ) -> dict[str, list[float]]:
        rows = np.concatenate([clean, attacks])
        flagged_at = {end: own[rows] for end, own in column.flagged_at.items()}
        found = metrics.measure(
            {BASELINE: Column(column.scores[rows], column.flagged[rows], np.nan, flagged_at)},
            np.arange(len(rows)) >= len(clean),
            np.unique(self._groups[rows], return_inverse=True)[1],
            tuned_accuracy=paired,
            seed=self._seed,
        )[BASELINE]
        return {key: listed(interval) for key, interval in found.items()}


def share(cases: ArrayLike) -> list[float]:
    """With the ends of Wilson's 95% interval."""
    return listed(metrics.wilson(cases))


def listed(interval: metrics.Interval) -> list[float]:
    return [round(end, 4) for end in dataclasses.astuple(interval)]


def guarded(
    sample: Sample,
    cell: CellIndices,
    unfooled: Indices,
    answers: Sequence[Answers],
    flags: Mapping[str, Flags],
    classes: Classes,
) -> dict[str, Any]:
    """`answers` holds each text's, and `flags` each text's by the key of a share caught."""

    def accuracy(counts: Sequence[bool]) -> dict[str, list[float]]:
        """An attack that does not count is taken as failed."""
        attacked = zip(sample.labels, cell.originals, cell.attacks, counts, strict=True)
        trials = [
            Trial(classes.side(label), answers[original], [answers[attack]] * count)
            for label, original, attack, count in attacked
        ]
        others = zip(sample.unfooled or (), unfooled, strict=True)
        trials += [Trial(classes.side(row.label), answers[number]) for row, number in others]
        found = {key: listed(own) for key, own in accuracies(trials).items()}
        return found if sample.unfooled is not None else {"corrected": found["corrected"]}

    found: dict[str, Any] = {"accuracy": accuracy([True] * len(cell.attacks))}
    if sample.keeps_meaning and any(sample.keeps_meaning):
        kept = cell.attacks[np.array(sample.keeps_meaning)]
        found["keeping_meaning"] = {
            "attacks": len(kept),
            **{key: share(own[kept]) for key, own in flags.items()},
            "accuracy": accuracy(sample.keeps_meaning),
        }
    return found


def on_clean(
    samples: Sequence[Sample],
    cells: Sequence[CellIndices],
    answers: Sequence[Answers],
    classes: Classes,
) -> dict[str, Any]:
    """What the guard costs on the task's labelled clean texts."""
    labels = {
        row: label
        for sample, cell in zip(samples, cells, strict=True)
        if sample.clean_labels is not None
        for row, label in zip(cell.clean.tolist(), sample.clean_labels, strict=True)
    }
    found = accuracies([Trial(classes.side(label), answers[row]) for row, label in labels.items()])
    if not found:
        return {}
    figures = {key: listed(found[key]) for key in ("clean", "clean_guarded")}
    changed = share([answers[row].own != answers[row].robust for row in labels])
    return {"accuracy": {"texts": len(labels), **figures, "changed": changed}}


def _ablation_scores(
    names: Sequence[str], clean: Columns, attacked: Columns, columns: Columns, rising: bool
) -> dict[str, Columns]:
    """Every text's score with a column left out or alone, weighed anew on the same examples."""
    numbers = range(columns.shape[1])
    names = names or [f"column {number + 1}" for number in numbers]
    designs = {f"without {name}": [i for i in numbers if i != n] for n, name in enumerate(names)}
    designs |= {f"{name} alone": [number] for number, name in enumerate(names)}
    return {
        title: weights.trained(clean[:, kept], attacked[:, kept], rising)(columns[:, kept])
        for title, kept in designs.items()
    }


def _repair_figures(
    sample: Sample,
    cell: CellIndices,
    explained: Sequence[Mapping[str, Any]],
    sides: Sequence[int],
    classes: Classes,
) -> dict[str, list[float]]:
    """`explained` holds each text's explanation, and `sides` its class before any repair."""
    if not explained[0]:
        return {}

    def right(rows: Sequence[int], labels: Sequence[int]) -> list[float]:
        after = (classes.side_of(explained[row]["repaired_prediction"]) for row in rows)
        return share([a == classes.side(b) for a, b in zip(after, labels, strict=True)])

    hits = [
        any(
            top.word not in {word.text for word in find_words(original)}
            for top in explained[row]["suspect_words"][:1]
        )
        for row, original in zip(cell.attacks, sample.originals, strict=True)
    ]
    found = {"top_suspect": share(hits)}
    if "repaired" in explained[0]:
        found["attacks_repaired"] = right(cell.attacks.tolist(), sample.labels)
        if sample.clean_labels is not None:
            before = np.take(sides, cell.clean) == list(map(classes.side, sample.clean_labels))
            found |= {
                "clean": share(before),
                "clean_repaired": right(cell.clean.tolist(), sample.clean_labels),
            }
    return found


def rewritten(
    texts: Sequence[Text], rows: Indices, explained: Sequence[Mapping[str, Any]]
) -> dict[str, list[float]]:
    """The share of words with a replacement, whether or not their text is flagged."""
    if not explained or "repaired" not in explained[0]:
        return {}
    suspects = (word for row in rows for word in explained[row]["suspect_words"])
    count = sum(len(find_words(word.word)) for word in suspects if word.replacement is not None)
    words = max(1, sum(len(find_words(text)) for text in texts))
    return {"rewritten": share(np.arange(words) < count)}


@dataclass(frozen=True)
class TaskData:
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

    def __init__(self, material: TaskData) -> None:
        self._material, seed = material, material.seed
        self._victim = material.victim.load()
        self.fitter = fitting.Fitter(
            self._victim, material.splits, fpr=material.fpr, seed=seed, cache=True
        )
        self._rows: dict[tuple[Text, str], int] = {}
        self._cells = {
            name: CellIndices(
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
                    rows = CellIndices.joined(taught_on), self._folds, self._calibration
                    if found := cross_fitted(learn, *rows, protects=self._victim.protects):
                        answers[regime] = found
            cells[name] = {
                regime: self._judge.figures(
                    cell, values, chances <= fpr, flags_at(chances, len(known))
                )
                | self._judge.draws(cell, values, chances <= fpr)
                for regime, (values, chances) in answers.items()
            }
            cells[name] |= guarded(
                samples[name], cell, self._unfooled[name], served, flags, classes
            )
            if len(encoders) == own.shape[1]:  # For Liu et al.'s table of encoders.
                alone = zip(map(public_name, encoders), own.T, strict=True)
                cells[name]["encoders"] = self._in_brief(cell, dict(alone), "pair_accuracy")
            if ablated:
                cells[name]["ablation"] = self._in_brief(cell, ablated, "caught")
            if explained:
                sides = self._all.predictions.tolist()
                cells[name]["repair"] = _repair_figures(
                    samples[name], cell, explained, sides, classes
                )
        controls = {
            kind: {"texts": len(rows), "flagged": share(p_values[rows] <= fpr)}
            | rewritten(self._material.controls[kind], rows, explained)
            for kind, rows in self._controls.items()
        }
        attacked = [samples[name] for name in self._cells], list(self._cells.values())
        clean = on_clean(*attacked, served, classes)
        return {"cells": cells, **clean} | ({"controls": controls} if controls else {})

    def _in_brief(
        self, cell: CellIndices, designs: dict[str, Columns], metric: str
    ) -> dict[str, Any]:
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
        if (
            examples := self.fitter.example_source.for_detector(detector, needs_attacks=False)
        ) is None:
            return {}
        clean, attacked = training.example_columns(fitted.name, detector, examples)
        names = list(map(public_name, detector.column_names()))
        return _ablation_scores(names, clean, attacked, own, detector.rising)

    def _retraining(self, fitted: Fitted) -> Learner | None:
        """A detector with a model of its own is trained anew for each fold."""
        if not training.trains_itself(fitted.detector):
            return None
        name, everything = fitted.name, self._all
        untrained = registry.configured(fitted.detector, {})
        with registry.blaming(name):
            untrained.prepare(self.fitter.probes)
            untrained.fit(self.fitter.reference)

        def learn(cell: CellIndices) -> Callable[[Indices], Columns]:
            twin: Detector = registry.configured(untrained, {})
            twin.state = copy.deepcopy(untrained.state)
            parts = everything.part(cell.clean), everything.part(cell.attacks)
            examples = TrainingExamples(*parts, cell.clean, cell.originals, "")
            combine, _ = training.train_on(name, twin, examples, self.fitter.probes)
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

    def _numbered(self, texts: Iterable[Text], originals: Iterable[Text]) -> Indices:
        keys = zip(texts, map(group_key, originals), strict=True)
        return np.array([self._rows.setdefault(key, len(self._rows)) for key in keys], np.intp)


def _p_values(known: calibration.Scores, scores: calibration.Scores) -> calibration.Scores:
    return calibration.p_values(known[:, None], scores[:, None])[:, 0]


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
