"""Train a supervised detector on attacks, and score each text with a model that never saw it.

Texts fall into folds by their original. A fold is scored by weights, and tuned settings, that
come from the other folds alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textattack_detect._monitor import calibration, weights
from textattack_detect._monitor.splits import MIN_ATTACKS
from textattack_detect._monitor.weights import Columns

FOLDS = 5
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class CellIndices:
    clean: Indices
    attacks: Indices
    originals: Indices
    """The original of each attack."""

    @classmethod
    def joined(cls, cells: Sequence["CellIndices"]) -> "CellIndices":
        parts = ((each.clean, each.attacks, each.originals) for each in cells)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


Learner = Callable[[CellIndices], Callable[[Indices], NDArray[np.float64]]]
"""A function that learns from some texts, and returns a function that scores any."""


def cross_fitted(
    learn: Learner,
    cell: CellIndices,
    folds: Indices,
    calibration_rows: Indices,
    tested: Indices,
    *,
    protects: bool = False,
) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
    """Return each text's score and p-value, or None if a fold has too few attacks to learn from.

    Both are NaN for a text that is not among the `tested`.
    """
    scores, p_values = np.full((2, len(folds)), np.nan)
    for fold in range(FOLDS):
        usable = folds[cell.attacks] != fold
        attacks, originals = cell.attacks[usable], cell.originals[usable]
        if len(set(originals)) < MIN_ATTACKS:
            return None
        # A blocked original is no example of an allowed text.
        clean = np.union1d(
            cell.clean[folds[cell.clean] != fold], originals[:0] if protects else originals
        )
        if not len(rows := tested[folds[tested] == fold]):
            continue
        score = learn(CellIndices(clean, attacks, originals))
        known, own = score(calibration_rows), score(rows)
        p_values[rows] = calibration.p_values(known[:, None], own[:, None])[:, 0]
        # The folds' scores differ in scale, so texts are ranked by p-value, and then by score.
        finer = np.arctan((own - known.mean()) / (known.std() or 1)) / np.pi
        scores[rows] = finer / (len(known) + 1) - p_values[rows]
    return scores, p_values


def weighing(options: Sequence[Columns], rising: bool = False) -> Learner:
    """Return a learner that picks the best of `options`, and trains weights for its columns.

    Each option holds every text's columns under one choice of the detector's tuned settings.
    """

    def learn(cell: CellIndices) -> Callable[[Indices], NDArray[np.float64]]:
        def quality(own: Columns) -> float:
            return weights.validated_auroc(
                own[cell.clean], own[cell.attacks], cell.clean, cell.originals
            )

        columns = max(options, key=quality) if options[1:] else options[0]
        combine = weights.trained(columns[cell.clean], columns[cell.attacks], rising)
        return lambda rows: combine(columns[rows])

    return learn
