"""A task's texts, and the scores and answers that one fitted detector gives them."""

import contextlib
import copy
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl
import torch
from numpy.typing import ArrayLike, NDArray

from textattack_detect._benchmark.layout import Layout
from textattack_detect._benchmark.sources import public_name
from textattack_detect._benchmark.stored_scores import Scorings, as_arrays
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._evaluation.cross_fitting import (
    CellIndices,
    Indices,
    Learner,
    cross_fitted,
    weighing,
)
from textattack_detect._evaluation.scored_texts import UNKNOWN, Floats
from textattack_detect._io.storage import Arrays
from textattack_detect._models import queries
from textattack_detect._models.batch import Batch
from textattack_detect._monitor import calibration, fitting, registry, training, weights
from textattack_detect._monitor.fitted import Fitted, columns
from textattack_detect._monitor.splits import Splits
from textattack_detect._monitor.training_examples import TrainingExamples
from textattack_detect._monitor.verdicts import decide, explanations
from textattack_detect._monitor.weights import Columns
from textattack_detect._text import Text, in_chunks
from textattack_detect._text.words import find_words
from textattack_detect.detectors._base import Detector

Choices = Mapping[str, Sequence[Any]]
"""The values that each of a detector's tuned settings may take."""

_TIMED_TEXTS = 48


@dataclass(frozen=True)
class TaskData:
    """What all the detectors of a task share."""

    key: str
    victim: VictimName
    splits: Splits
    layout: Layout
    texts: dict[int, Text]
    """The text at each of the layout's places that is at hand."""
    texts_key: str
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
    """Each array has an entry for each place, and the calibration texts' places come last."""

    answers: Arrays
    columns: Columns
    options: list[Columns]
    """The columns under each choice of tuned settings, if the detector can learn from attacks."""
    explanations: dict[int, dict[str, Any]]
    """By place. It is empty unless the suite measures repair."""


class Bench:
    """Scores a task's texts. Detectors share the victim's pass over them."""

    def __init__(self, data: TaskData) -> None:
        self._data, self._layout = data, data.layout
        self._victim = data.victim.load()
        fpr, seed, size = self._layout.fpr, self._layout.seed, len(self._layout.groups)
        self.fitter = fitting.Fitter(self._victim, data.splits, fpr=fpr, seed=seed, cache=True)
        known = dict(enumerate(self.fitter.splits.calibration, size))
        self._calibration = np.array(list(known), np.intp)
        self._texts = data.texts | known
        self._all = Batch(list(self._texts.values()), self._victim)
        self.doing = ""
        """What it is doing now, for a line of progress."""

    def victim_sides(self) -> Indices:
        """Return the victim's answer at each place, or UNKNOWN where no text is at hand."""
        sides = self._spread(list(self._texts), self._all.predictions)
        return sides[: len(self._layout.groups)]

    def times(self, fitted: Fitted) -> Times:
        first = next(iter(self._layout.cells.values()))
        texts = [self._texts[place] for place in first.clean[:_TIMED_TEXTS]]

        def seconds(work: Callable[[], object]) -> float:
            # A remembered answer would take no time. An endpoint's costs money, and no processor.
            with contextlib.nullcontext() if self._victim.is_remote else queries.asking_again():
                return _seconds(work)

        with one_thread():
            # This warms the detector's caches alike, whether it was just fitted or read from disk.
            fitted.scores(Batch(self._data.splits.calibration[:_TIMED_TEXTS], self._victim))
            plain = min(seconds(lambda: self._victim.probabilities(texts)) for _ in range(2))
            own = seconds(lambda: fitted.scores(Batch(texts, self._victim)))
        return Times(own / len(texts), plain / len(texts))

    def arrays(self, fitted: Fitted, known: Floats, choices: Choices, *, controls: bool) -> Arrays:
        """Return what a detector's file of scores holds. `known` are its calibration scores."""
        scored = self._scored(fitted, known, choices, self._layout.places(controls=controls))
        found = scored.answers | self._repairs(scored.explanations)
        found |= as_arrays("encoders", self._encoders(fitted, scored.columns))
        found |= as_arrays("ablation", self._ablated(fitted, scored.columns))
        learn = self._retraining(fitted) or (
            weighing(scored.options, fitted.detector.rising) if scored.options else None
        )
        for name in self._layout.cells:
            self.doing = f"is being judged on {name}"
            found |= as_arrays(f"cells/{name}", self._cross_fitted(learn, name) if learn else {})
        size = len(self._layout.groups)
        return {name: own[:size] for name, own in found.items()} | {"calibration_scores": known}

    def _cross_fitted(self, learn: Learner, name: str) -> Scorings:
        """Return the scores after training on the cell's own attacks, and on the other cells'."""
        layout, own = self._layout, self._layout.cells[name]
        others = [cell for cell in layout.cells.values() if cell is not own and cell.teaches]
        folds, regimes = np.array(layout.folds), {}
        for regime, cells in (("same", [own]), ("left_out", others)):
            if cells:
                lesson = CellIndices.joined([cell.indices for cell in cells])
                rows = lesson, folds, self._calibration, own.places
                if found := cross_fitted(learn, *rows, protects=layout.protects):
                    regimes[regime] = found
        return regimes

    def _encoders(self, fitted: Fitted, own: Columns) -> Scorings:
        """Return each of MDRE's encoders alone, as in Liu et al.'s table. They flag no text."""
        names = fitted.detector.column_names() if fitted.name == "mdre" else ()
        if len(names) != own.shape[1]:
            return {}
        return {public_name(name): (own[:, n], np.ones(len(own))) for n, name in enumerate(names)}

    def _ablated(self, fitted: Fitted, own: Columns) -> Scorings:
        detector = fitted.detector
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

    def _repairs(self, explained: Mapping[int, Mapping[str, Any]]) -> Arrays:
        """Return, by place, what the explanations found and what the repairs did."""
        if not any(explained.values()):
            return {}
        is_changed = {}
        for cell in self._layout.cells.values():
            for attack, original in zip(cell.attacks, cell.originals, strict=True):
                words = {word.text for word in find_words(self._texts[original])}
                top = explained[attack]["suspect_words"][:1]
                is_changed[attack] = any(suspect.word not in words for suspect in top)
        found = {"top_suspect_is_changed": self._spread(list(is_changed), [*is_changed.values()])}
        if "repaired" not in next(iter(explained.values())):
            return found
        side_of, rows = self._victim.classes.side_of, []
        for place, own in explained.items():
            replaced = (word.word for word in own["suspect_words"] if word.replacement is not None)
            counts = len(find_words(self._texts[place])), sum(map(len, map(find_words, replaced)))
            rows.append((side_of(own["repaired_prediction"]), *counts))
        names = "repaired_sides", "words", "replaced_words"
        return found | dict(zip(names, self._spread(list(explained), rows).T, strict=True))

    def _retraining(self, fitted: Fitted) -> Learner | None:
        """Return a learner that trains the detector's own model anew, or None if it has none."""
        if not training.trains_itself(fitted.detector):
            return None
        name, untrained = fitted.name, registry.configured(fitted.detector, {})
        with registry.blaming(name):
            untrained.prepare(self.fitter.sample)
            untrained.fit(self.fitter.reference)

        def learn(cell: CellIndices) -> Callable[[Indices], Columns]:
            twin: Detector = registry.configured(untrained, {})
            twin.state = copy.deepcopy(untrained.state)
            parts = self._batch(cell.clean), self._batch(cell.attacks)
            examples = TrainingExamples(*parts, cell.clean, cell.originals, "")
            combine, _ = training.train_on(name, twin, examples, self.fitter.probes)
            return lambda places: combine(columns(name, twin, self._batch(places)))

        return learn

    def _scored(self, fitted: Fitted, known: Floats, choices: Choices, tested: Indices) -> _Scored:
        """Run the detector on the texts at these places, and decide on each as a monitor would."""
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
        # Only training needs the calibration texts' columns.
        places = [*tested.tolist(), *(self._calibration.tolist() if supervised else ())]
        for chunk in in_chunks(self._texts[place] for place in places):
            self.doing = f"has scored {done:,} of {len(places):,} texts"
            batch = self._all.of(chunk)
            # The fitted settings come last, so that the detector is left as it was.
            for values, part in reversed(list(zip((tuned, *others), parts, strict=True))):
                vars(detector).update(values)
                part.append(columns(fitted.name, detector, batch))
            scores = fitted.weights(parts[0][-1])
            found = decide(batch, [fitted], scores[:, None], known[:, None], self._layout.fpr)
            verdicts.append(
                (scores, found.p_values, found.flagged, batch.predictions, found.robust_sides)
            )
            done += len(chunk)
            if self._data.repair:
                explained += explanations([fitted], batch, found.flagged)
        own, *options = (self._spread(places, np.concatenate(part)) for part in parts)
        names = "scores", "p_values", "flagged", "victim_sides", "robust_sides"
        answers = {
            name: self._spread(places, np.concatenate(part))
            for name, part in zip(names, zip(*verdicts, strict=True), strict=True)
        }
        options = options or ([own] if supervised else [])
        return _Scored(answers, own, options, dict(zip(places, explained, strict=False)))

    def _batch(self, places: Iterable[int]) -> Batch:
        return self._all.of(self._texts[place] for place in places)

    def _spread(self, places: Sequence[int], values: ArrayLike) -> NDArray[Any]:
        """Return an array over all places, with these values and with blanks at the others."""
        given = np.asarray(values)
        blank = {"f": np.nan, "b": False}.get(given.dtype.kind, UNKNOWN)
        whole = np.full((self._calibration[-1] + 1, *given.shape[1:]), blank, given.dtype)
        whole[places] = given
        return whole


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Limit torch and BLAS to one thread, as in a worker."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpoolctl.threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
