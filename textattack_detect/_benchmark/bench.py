"""A task's texts, scored by one fitted detector, and the figures that its result file holds."""

import copy
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from textattack_detect._benchmark.cells import Sample
from textattack_detect._benchmark.sources import public_name
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._evaluation import figures
from textattack_detect._evaluation.cross_fitting import (
    FOLDS,
    CellIndices,
    Indices,
    Learner,
    cross_fitted,
    weighing,
)
from textattack_detect._evaluation.intervals import Interval, Share
from textattack_detect._evaluation.scored_texts import UNKNOWN, Flags, Floats, Role, ScoredTexts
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

Choices = Mapping[str, Sequence[Any]]
"""The values that each of a detector's tuned settings may take."""
_Scorings = dict[str, tuple[Floats, Floats]]
"""Ways to score the task's texts: by name, each text's score and p-value."""

_STORED = ("auroc", "aupr", "tpr_at_1", "tpr_at_5", "tpr_at_10", "caught", "false_alarms")
_TIMED_TEXTS = 48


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
    """The detector's time, with its pass of the victim."""
    plain: float
    """The time of the victim alone."""

    def cost(self) -> dict[str, float]:
        passes = self.own / max(self.plain, 1e-9)
        return {"milliseconds": round(1000 * self.own, 1), "victim_passes": round(passes, 2)}


class _Scored(NamedTuple):
    columns: Columns
    options: list[Columns]
    """The columns under each choice of tuned settings, if the detector can learn from attacks."""
    p_values: Floats
    flagged: Flags
    victim_sides: Indices
    robust_sides: Indices
    explanations: list[dict[str, Any]]
    """It is empty unless the suite measures repair."""


class _TextUse(NamedTuple):
    """A text's place in the task, and what it counts for. `ScoredTexts` explains the fields."""

    place: int
    role: Role
    true_side: int = UNKNOWN
    target: int = UNKNOWN


class Bench:
    """A task's distinct texts, each at one place. Detectors share the victim's pass over them."""

    def __init__(self, data: TaskData) -> None:
        self._data, seed = data, data.seed
        self._victim = data.victim.load()
        self.fitter = fitting.Fitter(self._victim, data.splits, fpr=data.fpr, seed=seed, cache=True)
        self._places: dict[tuple[Text, str], int] = {}
        self._cells = {
            name: CellIndices(
                self._numbered(sample.clean),
                self._numbered(sample.attacks, sample.originals),
                self._numbered(sample.originals),
            )
            for name, sample in data.samples.items()
            if sample.attacks
        }
        self._controls = {kind: self._numbered(texts) for kind, texts in data.controls.items()}
        self._unfooled = {
            name: self._numbered([row.text for row in data.samples[name].unfooled or ()])
            for name in self._cells
        }
        self._test_size = len(self._places)
        self._calibration = self._numbered(self.fitter.splits.calibration)
        self._folds = np.array([digest(str(seed), group) % FOLDS for _, group in self._places])
        self._groups = np.array([digest(group) for _, group in self._places], np.uint64)
        self._all = Batch([text for text, _ in self._places], self._victim)
        self.doing = ""
        """What it is doing now, for a line of progress."""

    def times(self, fitted: Fitted) -> Times:
        samples = self._data.samples.values()
        texts = next(sample.clean for sample in samples if sample.attacks)[:_TIMED_TEXTS]
        # This warms the detector's caches alike, whether it was just fitted or read from disk.
        fitted.scores(Batch(self._data.splits.calibration[:_TIMED_TEXTS], self._victim))
        plain = min(_seconds(lambda: self._victim.probabilities(texts)) for _ in range(2))
        own = _seconds(lambda: fitted.scores(Batch(texts, self._victim)))
        return Times(own / len(texts), plain / len(texts))

    def measure(self, fitted: Fitted, known: Floats, choices: Choices) -> dict[str, Any]:
        """Return the figures of a detector's result file. `known` are its calibration scores."""
        scored = self._scored(fitted, known, choices)
        default = {"default": (fitted.weights(scored.columns), scored.p_values)}
        learn = self._retraining(fitted) or (
            weighing(scored.options, fitted.detector.rising) if scored.options else None
        )
        encoders, ablated = self._encoders(fitted, scored.columns), self._ablated(fitted, scored)
        seed, protects = self._data.seed, self._victim.protects
        cells: dict[str, dict[str, Any]] = {}
        for name, cell in self._cells.items():
            self.doing = f"is being judged on {name}"
            sample, rows = self._data.samples[name], self._cell_rows(name)
            regimes = default | (self._cross_fitted(learn, name) if learn else {})
            texts = self._table(rows, scored, regimes)
            found = cells[name] = _detector_figures(texts, seed, protects)
            for regime in regimes:
                for key, draws in figures.stored_draws(texts, regime).items():
                    found[regime][f"{key}_draws"] = np.round(1000 * draws).astype(int).tolist()
            found |= guard_figures(texts, sample)
            for key, scorings, kept in (
                ("encoders", encoders, ("auroc", "pair_accuracy")),
                ("ablation", ablated, ("auroc", "caught")),
            ):
                if scorings:
                    each = _detector_figures(self._table(rows, scored, scorings), seed, protects)
                    found[key] = {
                        title: {k: own[k] for k in kept if k in own} for title, own in each.items()
                    }
            if scored.explanations:
                found["repair"] = _repair_figures(sample, cell, scored, self._victim.classes)
        result = {"cells": cells, **self._on_clean(scored)}
        if self._controls:
            result["controls"] = {kind: self._on_control(kind, scored) for kind in self._controls}
        return result

    def _table(self, rows: Sequence[_TextUse], scored: _Scored, scorings: _Scorings) -> ScoredTexts:
        places, roles, true_sides, targets = np.array(rows, np.intp).T
        return ScoredTexts(
            roles=roles,
            groups=self._groups[places],
            targets=targets,
            true_sides=true_sides,
            victim_sides=scored.victim_sides[places],
            robust_sides=scored.robust_sides[places],
            flagged=scored.flagged[places],
            scores={name: scores[places] for name, (scores, _) in scorings.items()},
            p_values={name: p_values[places] for name, (_, p_values) in scorings.items()},
            fpr=self._data.fpr,
            calibration_size=len(self._calibration),
        )

    def _cell_rows(self, name: str) -> list[_TextUse]:
        """Return a cell's clean texts, its attacks, and every text that its attack was run on."""
        sample, cell = self._data.samples[name], self._cells[name]
        labels = [*sample.labels, *(row.label for row in sample.unfooled or ())]
        sides = list(map(self._victim.classes.side, labels))
        targets = [*cell.originals, *self._unfooled[name]]
        return [
            *(_TextUse(place, Role.CLEAN) for place in cell.clean),
            *(_TextUse(place, Role.ATTACK, sides[n], n) for n, place in enumerate(cell.attacks)),
            *(_TextUse(place, Role.TARGET, sides[n], n) for n, place in enumerate(targets)),
        ]

    def _on_clean(self, scored: _Scored) -> dict[str, Any]:
        labels: dict[int, int] = {}
        for name, cell in self._cells.items():
            if (own := self._data.samples[name].clean_labels) is not None:
                labels.update(zip(cell.clean.tolist(), own, strict=True))
        if not labels:
            return {}
        side = self._victim.classes.side
        rows = [_TextUse(place, Role.TARGET, side(label), place) for place, label in labels.items()]
        texts = self._table(rows, scored, {})
        accuracies = figures.accuracies(texts)
        found = {key: accuracies[key] for key in ("clean", "clean_guarded")}
        found["changed"] = figures.answers_changed(texts).interval()
        return {"accuracy": {"texts": len(texts), **_stored(found)}}

    def _on_control(self, kind: str, scored: _Scored) -> dict[str, Any]:
        places = self._controls[kind]
        texts = self._table([_TextUse(place, Role.CLEAN) for place in places], scored, {})
        found = {"texts": len(texts), "flagged": figures.false_alarms(texts).interval().as_list()}
        return found | _rewritten(self._data.controls[kind], places, scored.explanations)

    def _cross_fitted(self, learn: Learner, name: str) -> _Scorings:
        """Return the scores after training on the cell's own attacks, and on the other cells'.

        A cell that evades a detector trains no other cell's.
        """
        others = [
            cell
            for other, cell in self._cells.items()
            if other != name and not self._data.samples[other].facts.get("evade")
        ]
        regimes = {}
        for regime, cells in (("same", [self._cells[name]]), ("left_out", others)):
            if cells:
                rows = CellIndices.joined(cells), self._folds, self._calibration
                if found := cross_fitted(learn, *rows, protects=self._victim.protects):
                    regimes[regime] = found
        return regimes

    def _encoders(self, fitted: Fitted, own: Columns) -> _Scorings:
        """Return each of MDRE's encoders alone, as in Liu et al.'s table. They flag no text."""
        names = fitted.detector.column_names() if fitted.name == "mdre" else ()
        if len(names) != own.shape[1]:
            return {}
        return {public_name(name): (own[:, n], np.ones(len(own))) for n, name in enumerate(names)}

    def _ablated(self, fitted: Fitted, scored: _Scored) -> _Scorings:
        detector, own = fitted.detector, scored.columns
        if not self._data.ablation or own.shape[1] == 1 or training.trains_itself(detector):
            return {}
        examples = self.fitter.example_source.for_detector(detector, needs_attacks=False)
        if examples is None:
            return {}
        clean, attacked = training.example_columns(fitted.name, detector, examples)
        numbers = range(own.shape[1])
        names = list(map(public_name, detector.column_names()))
        names = names or [f"column {number + 1}" for number in numbers]
        designs = {
            f"without {name}": [i for i in numbers if i != n] for n, name in enumerate(names)
        }
        designs |= {f"{name} alone": [number] for number, name in enumerate(names)}
        scorings = {}
        for title, kept in designs.items():
            weigh = weights.trained(clean[:, kept], attacked[:, kept], detector.rising)
            scores = weigh(own[:, kept])
            p_values = calibration.p_values(scores[self._calibration, None], scores[:, None])
            scorings[title] = scores, p_values[:, 0]
        return scorings

    def _retraining(self, fitted: Fitted) -> Learner | None:
        """Return a learner that trains the detector's own model anew, or None if it has none."""
        if not training.trains_itself(fitted.detector):
            return None
        name, everything = fitted.name, self._all
        untrained = registry.configured(fitted.detector, {})
        with registry.blaming(name):
            untrained.prepare(self.fitter.sample)
            untrained.fit(self.fitter.reference)

        def learn(cell: CellIndices) -> Callable[[Indices], Columns]:
            twin: Detector = registry.configured(untrained, {})
            twin.state = copy.deepcopy(untrained.state)
            parts = everything.part(cell.clean), everything.part(cell.attacks)
            examples = TrainingExamples(*parts, cell.clean, cell.originals, "")
            combine, _ = training.train_on(name, twin, examples, self.fitter.probes)
            return lambda rows: combine(columns(name, twin, everything.part(rows)))

        return learn

    def _scored(self, fitted: Fitted, known: Floats, choices: Choices) -> _Scored:
        """Run the detector on the task's texts, and decide on each as a monitor would."""
        detector = fitted.detector
        supervised = bool(choices) or len(fitted.weights.slopes) > 1
        tuned = {key: getattr(detector, key) for key in choices}
        others = [
            dict(zip(choices, v, strict=True)) for v in itertools.product(*choices.values()) if v
        ]
        parts: list[list[Columns]] = [[] for _ in (tuned, *others)]
        explained: list[dict[str, Any]] = []
        verdicts: list[tuple[Any, ...]] = []
        done = 0
        # Training needs the calibration texts' columns, which come last. Nothing else does.
        texts = self._all.texts[: None if supervised else self._test_size]
        for chunk in in_chunks(texts):
            self.doing = f"has scored {done:,} of {len(texts):,} texts"
            batch = self._all.of(chunk)
            # The fitted settings come last, so that the detector is left as it was.
            for values, part in reversed(list(zip((tuned, *others), parts, strict=True))):
                vars(detector).update(values)
                part.append(columns(fitted.name, detector, batch))
            scores = fitted.weights(parts[0][-1])[:, None]
            found = decide(batch, [fitted], scores, known[:, None], self._data.fpr)
            verdicts.append((found.p_values, found.flagged, batch.predictions, found.robust_sides))
            done += len(chunk)
            if self._data.repair:
                explained += explanations([fitted], batch, found.flagged)
        own, *options = map(np.concatenate, parts)
        options = options or ([own] if supervised else [])
        p_values, flagged, sides, robust_sides = map(np.concatenate, zip(*verdicts, strict=True))
        return _Scored(own, options, p_values, flagged, sides, robust_sides, explained)

    def _numbered(self, texts: Sequence[Text], originals: Sequence[Text] = ()) -> Indices:
        """Return each text's place among the task's texts, and add those that are new."""
        keys = zip(texts, map(group_key, originals or texts), strict=True)
        return np.array([self._places.setdefault(key, len(self._places)) for key in keys], np.intp)


def _detector_figures(texts: ScoredTexts, seed: int, protects: bool) -> dict[str, Any]:
    """Return the figures that a result file keeps for each of the table's ways to score."""
    at_rates = [f"{k}_{end}" for end in texts.standard_rates for k in ("caught", "false_alarms")]
    found = {
        name: {key: own[key] for key in (*_STORED, *at_rates)}
        for name, own in figures.detection_figures(texts, seed).items()
    }
    # Under protection an original is blocked, so the victim alone tells it from its attack.
    if not protects:
        pairs = figures.detection_figures(texts.against_originals(), seed, tuned_accuracy=True)
        for name, own in pairs.items():
            found[name]["pair_accuracy"] = own["tuned_accuracy"]
    return {name: _stored(own) for name, own in found.items()}


def guard_figures(texts: ScoredTexts, sample: Sample) -> dict[str, Any]:
    """Return a cell's accuracies, and its figures if attacks that change the meaning had failed."""

    def accuracy(own: ScoredTexts) -> dict[str, list[float]]:
        found = _stored(figures.accuracies(own))
        # The other accuracies need every text that the attack was run on.
        return found if sample.unfooled is not None else {"corrected": found["corrected"]}

    found: dict[str, Any] = {"accuracy": accuracy(texts)}
    if sample.keeps_meaning and any(sample.keeps_meaning):
        counts = ~texts.is_attack
        counts[texts.is_attack] = sample.keeps_meaning
        kept = texts.where(counts)
        shares = {"caught": figures.caught(kept)}
        for end, rate in kept.standard_rates.items():
            shares[f"caught_{end}"] = figures.caught(kept, "default", rate)
        found["keeping_meaning"] = {
            "attacks": shares["caught"].total,
            **{key: own.interval().as_list() for key, own in shares.items()},
            "accuracy": accuracy(kept),
        }
    return found


def _repair_figures(
    sample: Sample, cell: CellIndices, scored: _Scored, classes: Classes
) -> dict[str, list[float]]:
    """Return how often the top suspect is a changed word, and the accuracies after repair."""
    explained = scored.explanations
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
            before = scored.victim_sides[cell.clean] == list(map(classes.side, sample.clean_labels))
            found["clean"] = share(before)
            found["clean_repaired"] = right(cell.clean.tolist(), sample.clean_labels)
    return found


def _rewritten(
    texts: Sequence[Text], rows: Indices, explained: Sequence[Mapping[str, Any]]
) -> dict[str, list[float]]:
    """Return the share of words that get a replacement, whether or not their text is flagged."""
    if not explained or "repaired" not in explained[0]:
        return {}
    suspects = (word for row in rows for word in explained[row]["suspect_words"])
    count = sum(len(find_words(word.word)) for word in suspects if word.replacement is not None)
    words = max(1, sum(len(find_words(text)) for text in texts))
    return {"rewritten": share(np.arange(words) < count)}


def share(cases: ArrayLike) -> list[float]:
    return Share.of(cases).interval().as_list()


def _stored(found: Mapping[str, Interval]) -> dict[str, list[float]]:
    return {key: own.as_list() for key, own in found.items()}


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
