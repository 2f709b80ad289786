"""Train a supervised detector on attacks, and judge each text by a model that never saw it.

Texts fall into folds by their original. A fold is scored by weights, and tuned settings, that
come from the other folds alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textattack_detect._monitor import calibration, weights
from textattack_detect._monitor.splits import MIN_ATTACKS
from textattack_detect._monitor.weights import Columns

FOLDS = 5
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Lesson:
    """What to train on, as rows of the task's texts."""

    clean: Rows
    attacks: Rows
    originals: Rows
    """Of the attacks, in their order."""

    @classmethod
    def joined(cls, lessons: Sequence["Lesson"]) -> "Lesson":
        parts = ((each.clean, each.attacks, each.originals) for each in lessons)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def cross_fitted(
    options: Sequence[Columns], lesson: Lesson, folds: Rows, calibration_rows: Rows
) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """Each text's score and p-value, or None if some fold would have too few attacks to learn from.

    `options` holds every text's columns under each choice of the detector's tuned settings.
    """
    scores, p_values = np.empty(len(folds)), np.empty(len(folds))
    for fold in range(FOLDS):
        usable = folds[lesson.attacks] != fold
        attacks, originals = lesson.attacks[usable], lesson.originals[usable]
        if len(set(originals)) < MIN_ATTACKS:
            return None
        clean = np.union1d(lesson.clean[folds[lesson.clean] != fold], originals)
        columns = _best(options, clean, attacks, np.searchsorted(clean, originals))
        combine = weights.trained(columns[clean], columns[attacks])
        known, own = combine(columns[calibration_rows]), combine(columns[folds == fold])
        p_values[folds == fold] = calibration.p_values(known[:, None], own[:, None])[:, 0]
        # The folds' scores differ in scale, so they meet as p-values. The score breaks ties.
        finer = np.arctan((own - known.mean()) / (known.std() or 1)) / np.pi
        scores[folds == fold] = finer / (len(known) + 1) - p_values[folds == fold]
    return scores, p_values


def _best(options: Sequence[Columns], clean: Rows, attacks: Rows, origins: Rows) -> Columns:
    if len(options) == 1:
        return options[0]
    return max(options, key=lambda c: weights.validated_auroc(c[clean], c[attacks], origins))
