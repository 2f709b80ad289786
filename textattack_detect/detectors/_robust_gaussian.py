"""The minimum covariance determinant estimate (Rousseeuw & Van Driessen 1999), reweighted.

scikit-learn tries 500 random starts on subsets of 300 points, which in 100 dimensions hardly tell
good starts from bad. A few fixed ones, concentrated on all points, do as well in far less time.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.stats import chi2

from textattack_detect.detectors._geometry import Floats

_MAX_STEPS = 100
_KEPT_QUANTILE = 0.975
# Of the points' mean variance. Keeps a covariance invertible when its points lie on a plane.
_RIDGE = 1e-12


class Gaussian(NamedTuple):
    mean: Floats
    covariance: Floats


class _Core(NamedTuple):
    log_determinant: float
    distances: Floats
    """Of all points, squared."""


def robust_gaussian(points: Floats) -> Gaussian:
    count, width = points.shape
    half = min(count, (count + width + 2) // 2)
    cores = (_concentrated(points, start, half) for start in _starts(points))
    best = min(cores, key=lambda core: core.log_determinant)
    kept = best.distances / _consistency(width, half / count) < chi2.ppf(_KEPT_QUANTILE, width)
    mean, covariance = _gaussian(points[kept])
    return Gaussian(mean, covariance * _consistency(width, _KEPT_QUANTILE))


def _starts(points: Floats) -> list[Floats]:
    """Three rankings of the points: by the plain estimate, and around the median in two scales."""
    offsets = np.abs(points - np.median(points, axis=0))
    scales = np.maximum([offsets.mean(axis=0), np.median(offsets, axis=0)], _RIDGE)
    plain = _core(points, np.arange(len(points))).distances
    return [plain, *(np.square(offsets / scale).sum(axis=1) for scale in scales)]


def _concentrated(points: Floats, distances: Floats, half: int) -> _Core:
    """Refit on the nearest half until that no longer shrinks the determinant."""
    core = _Core(np.inf, distances)
    for _ in range(_MAX_STEPS):
        better = _core(points, np.sort(np.argpartition(core.distances, half - 1)[:half]))
        if better.log_determinant >= core.log_determinant:
            break
        core = better
    return core


def _core(points: Floats, rows: np.ndarray) -> _Core:
    mean, covariance = _gaussian(points[rows])
    ridge = _RIDGE * max(covariance.diagonal().mean(), _RIDGE) * np.eye(len(mean))
    factor = linalg.cholesky(covariance + ridge, lower=True)
    whitened = (points - mean) @ np.linalg.inv(factor).T
    return _Core(2 * np.log(factor.diagonal()).sum(), np.einsum("ij,ij->i", whitened, whitened))


def _gaussian(points: Floats) -> Gaussian:
    return Gaussian(points.mean(axis=0), np.atleast_2d(np.cov(points, rowvar=False, bias=True)))


def _consistency(width: int, share: float) -> float:
    """Undoes the shrinking of a Gaussian's covariance when only its central share is used."""
    return float(share / chi2.cdf(chi2.ppf(share, width), width + 2))
