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
# Each training text comes as it is, attacked, and harmlessly changed.
_EXAMPLES_PER_TEXT = 3


def measured_seconds(
    name: str, detector: Detector, victim: Victim, splits: Splits, judged: int, cells: int
) -> float | None:
    """For a prepared detector, which is spoilt. None if it cannot work on so little."""
    reference = Batch(splits.fit[:MIN_REFERENCE], victim)
    first, second, third = (
        Batch(splits.calibration[n::3][:_TRIAL_TEXTS], victim) for n in range(3)
    )
    learns = training.trains_itself(detector)
    try:
        with registry.blaming(name):
            fitting = _each(lambda: detector.fit(reference), len(reference))
            teaching = _each(lambda: detector.train(first, second), len(first) + len(second))
            choices = max(1, sum(map(len, detector.choices().values())))
        # The first texts also pay for whatever is loaded late.
        is_weighed = columns(name, detector, first).shape[1] > 1 or choices > 1
        scoring = _each(lambda: columns(name, detector, third), len(third))
    except DetectError:  # If it is not the sample's size, the real fit will say what is wrong.
        return None
    examples = _EXAMPLES_PER_TEXT * len(splits.training) * (is_weighed or learns)
    seconds = fitting * len(splits.fit) + teaching * examples
    seconds += scoring * choices * (judged + examples)
    if learns:  # It is trained anew for each fold of each cell: on that cell, and on the others.
        seconds += teaching * (FOLDS - 1) * judged * cells
        seconds += scoring * 2 * cells * (judged + FOLDS * len(splits.calibration))
    return seconds


def _each(work: Callable[[], object], texts: int) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) / max(1, texts)
