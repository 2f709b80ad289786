"""Teach a fitted detector on attacks: its own model, its tuned settings and its column weights."""

import copy
import itertools

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import progress
from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._monitor import weights
from textattack_detect._monitor.fitted import Fitted, columns
from textattack_detect._monitor.registry import blaming
from textattack_detect._monitor.training_examples import ExampleSource, TrainingExamples
from textattack_detect.detectors._base import Detector


def trains_itself(detector: Detector) -> bool:
    return type(detector).train is not Detector.train


def trained(name: str, detector: Detector, example_source: ExampleSource, probes: Batch) -> Fitted:
    """Finish a detector that has seen the reference: train it on attacks, and weigh its columns."""
    learns = trains_itself(detector)
    examples = None
    if learns or _is_weighed(name, detector, probes):
        with blaming(name):
            examples = example_source.for_detector(detector, needs_attacks=learns)
            if learns and examples is None:
                raise DetectError("it trains on attacks, and too few were found. Give a log.")
    combined, training = weights.UNCHANGED, ""
    if examples is not None:
        combined, training = train_on(name, detector, examples, probes)
    elif columns(name, detector, probes).shape[1] > 1:
        combined = weights.equal(columns(name, detector, example_source.clean))
        training = "mean of standardised columns, without labels"
    # The batch may remember what the detector made of it before its training.
    return Fitted(
        name, detector, combined, training, columns(name, detector, probes.of(probes.texts))
    )


def train_on(
    name: str, detector: Detector, examples: TrainingExamples, probes: Batch
) -> tuple[weights.Weights, str]:
    """Train, tune and weigh on these examples. Return the weights, and what was done in words."""
    steps, combined, source = [], weights.UNCHANGED, examples.source
    if trains_itself(detector):
        untrained = copy.deepcopy(detector.state)
        _train(name, detector, examples)
        steps.append("its own model")
        if _is_weighed(name, detector, probes.of(probes.texts)):
            # Its columns flatter it on its own training texts, so the weights get the other half.
            first, examples = examples.halves()
            detector.state = untrained
            _train(name, detector, first)
    steps += _tune(name, detector, examples)
    if columns(name, detector, probes.of(probes.texts)).shape[1] > 1:
        clean, attacked = example_columns(name, detector, examples)
        combined = weights.trained(clean, attacked, detector.rising)
        steps.append("logistic regression")
    return combined, f"{', '.join(steps)} on {source}"


def example_columns(
    name: str, detector: Detector, examples: TrainingExamples
) -> list[NDArray[np.float64]]:
    return [columns(name, detector, batch) for batch in (examples.clean, examples.attacked)]


def _train(name: str, detector: Detector, examples: TrainingExamples) -> None:
    with blaming(name):
        detector.train(*(batch.of(batch.texts) for batch in (examples.clean, examples.attacked)))


def _is_weighed(name: str, detector: Detector, probes: Batch) -> bool:
    with blaming(name):
        tunes = bool(detector.choices())
    return tunes or columns(name, detector, probes).shape[1] > 1


def _tune(name: str, detector: Detector, examples: TrainingExamples) -> list[str]:
    if not (choices := detector.choices()):
        return []

    def quality(values: tuple[object, ...]) -> float:
        vars(detector).update(zip(choices, values, strict=True))
        clean, attacked = example_columns(name, detector, examples)
        return weights.validated_auroc(clean, attacked, examples.clean_origins, examples.origins)

    best = max(progress(list(itertools.product(*choices.values())), "Tuning"), key=quality)
    vars(detector).update(zip(choices, best, strict=True))
    return [f"{key}={getattr(detector, key)} by cross-validation" for key in choices]
