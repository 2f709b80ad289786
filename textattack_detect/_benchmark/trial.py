"""Estimate the time of a detector whose work is not known, from a trial on a few texts."""

import time
from collections.abc import Callable

from textattack_detect._benchmark.cross_fitting import FOLDS
from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry, training
from textattack_detect._monitor.fitted import columns
from textattack_detect._monitor.splits import MIN_REFERENCE, Splits
from textattack_detect.detectors._base import Detector

_TRIAL_TEXTS = 8
_TIMED_TEXTS = 16
# Each training text comes as it is, attacked, and harmlessly changed.
_EXAMPLES_PER_TEXT = 3
_PASSES_TO_ATTACK = 16


def pass_seconds(victim: Victim, splits: Splits) -> float:
    sample = splits.fit[:_TIMED_TEXTS]
    return _each(lambda: victim.probabilities(sample), len(sample))


def search_seconds(victim: Victim, splits: Splits) -> float:
    """Of making the adversaries that a detector trains on when it has no log."""
    return _PASSES_TO_ATTACK * len(splits.training) * pass_seconds(victim, splits)


def measured_seconds(
    name: str, detector: Detector, victim: Victim, splits: Splits, judged: int, cells: int
) -> float | None:
    """For a prepared detector, which is spoilt. None if it cannot work on so little."""
    reference = Batch(splits.fit[:MIN_REFERENCE], victim)
    first, second, third = (
        Batch(splits.calibration[n::3][:_TRIAL_TEXTS], victim) for n in range(3)
    )

    def teach() -> None:
        detector.train(first.of(first.texts), second.of(second.texts))

    def score() -> None:
        columns(name, detector, third.of(third.texts))

    # The victim's answers are remembered, so a text can cost far less the second time.
    try:
        with registry.blaming(name):
            fitting = _each(lambda: detector.fit(reference), len(reference))
            teaching, teaching_again = (_each(teach, len(first) + len(second)) for _ in range(2))
            choices = max(1, sum(map(len, detector.choices().values())))
        # The first texts also pay for whatever is loaded late.
        is_weighed = columns(name, detector, first).shape[1] > 1 or choices > 1
        scoring, scoring_again = (_each(score, len(third)) for _ in range(2))
    except DetectError:  # If it is not the sample's size, the real fit will say what is wrong.
        return None
    learns = training.trains_itself(detector)
    examples = _EXAMPLES_PER_TEXT * len(splits.training)
    scored = judged + examples * is_weighed
    seconds = fitting * len(splits.fit) + (scoring + scoring_again * (choices - 1)) * scored
    if learns or detector.self_trains:
        seconds += search_seconds(victim, splits)
    if learns:  # It is trained anew for each fold of each cell: on that cell, and on the others.
        seconds += teaching * examples + teaching_again * (FOLDS - 1) * judged * cells
        seconds += scoring_again * 2 * cells * (judged + FOLDS * len(splits.calibration))
    return seconds


def _each(work: Callable[[], object], texts: int) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) / max(1, texts)
