"""Turn scores into p-values, which hold their false-alarm rate on text like the calibration set."""

import math

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]


def texts_needed(fpr: float) -> int:
    """The fewest calibration texts with which a p-value can be as low as `fpr`."""
    return math.ceil(1 / fpr - 1 - 1e-9)


def p_values(calibration: Scores, scores: Scores) -> Scores:
    """Texts x detectors: the share of clean scores at least as high, the text's own included."""
    return (1 + _at_least(calibration, scores)) / (len(calibration) + 1)


def threshold(calibration: Scores, fpr: float) -> float:
    """Return the score of one detector above which a text is flagged."""
    ranks = np.arange(1, len(calibration) + 1)
    return float(np.sort(calibration)[-np.count_nonzero(ranks / (len(calibration) + 1) <= fpr)])


def joint_p_values(calibration: Scores, scores: Scores) -> Scores:
    """One p-value per text, from Fisher's sum of the detectors' log p-values.

    Detectors are correlated, so the sum is itself ranked among the calibration texts' sums.
    Ranking each new text together with them treats all alike, which keeps the rate exact.
    """
    if scores.shape[1] == 1:
        return p_values(calibration, scores)[:, 0]
    counts = _at_least(calibration, calibration)
    own_sums = np.log(1 + _at_least(calibration, scores)).sum(axis=1)
    alone, outscored = np.log(counts), np.log(counts + 1)
    as_extreme = [
        # Equal products can differ in their last digit as sums of logarithms.
        np.count_nonzero(np.where(row >= calibration, outscored, alone).sum(axis=1) <= own + 1e-9)
        for row, own in zip(scores, own_sums, strict=True)
    ]
    return (1 + np.array(as_extreme, dtype=np.float64)) / (len(calibration) + 1)


def _at_least(calibration: Scores, scores: Scores) -> Scores:
    below = [
        np.searchsorted(np.sort(clean), column, side="left")
        for clean, column in zip(calibration.T, scores.T, strict=True)
    ]
    return len(calibration) - np.stack(below, axis=1).astype(np.float64)
