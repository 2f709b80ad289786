"""MLE and RDE: suspect texts that lie far from the Gaussian of their predicted class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.stats import chi2
from sklearn.covariance import empirical_covariance, ledoit_wolf
from sklearn.decomposition import KernelPCA

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._settings import About
from textattack_detect.detectors._base import Detector
from textattack_detect.detectors._geometry import Floats, class_members, joined, squared_distances

# With fewer texts per dimension, a covariance's small directions are noise.
_TEXTS_PER_DIMENSION = 2
_MAX_STEPS = 100
_KEPT_QUANTILE = 0.975
# This share of the mean variance is added, to keep the covariance of flat points invertible.
_RIDGE = 1e-12
# The robust estimate rests on half of a class, and is silently wrong when that half is too few.
_TEXTS_PER_COMPONENT = 5
_BLOCK = 1024

Gaussian = tuple[Floats, Floats]
"""A mean and a covariance."""


@dataclass
class MLE(Detector):
    """Mahalanobis distance in the last layer (Lee et al. 2018, as in Yoo et al. 2022).

    score(x) = (z - m)' S^-1 (z - m), where z is the text's last layer, and m and S are the mean and
    covariance of the reference texts with the same prediction.

    Lee, Lee, Lee & Shin, "A Simple Unified Framework for Detecting Out-of-Distribution Samples and
    Adversarial Attacks", NeurIPS 2018.
    """

    needs = "the victim's last layer"
    cost = "the shared victim pass"
    needs_layers = True

    def prepare(self, sample: Batch) -> None:
        _ = sample.layers

    def fit(self, reference: Batch) -> None:
        points = reference.embeddings.astype(np.float64)
        members, note = class_members(reference, self.name)
        groups = [points[rows] for rows in members]
        shrink = min(map(len, groups)) < _TEXTS_PER_DIMENSION * points.shape[1]
        estimates = [
            (group.mean(axis=0), ledoit_wolf(group)[0] if shrink else empirical_covariance(group))
            for group in groups
        ]
        note = joined("Ledoit-Wolf shrinkage, as a class is small" if shrink else "", note)
        self.state = _as_state(estimates) | {"note": note}

    def score(self, batch: Batch) -> Floats:
        return _distances(batch.embeddings, batch.predictions, self.state)


@dataclass
class RDE(Detector):
    """Robust Mahalanobis distance after kernel PCA (Yoo et al. 2022).

    score(x) = (z - m)' S^-1 (z - m), where z is the last layer after kernel PCA with the kernel
    exp(-|a - b|^2 / width), and m and S are the minimum covariance determinant estimates for the
    reference texts with the same prediction.

    The estimate is the reweighted one, found from three fixed starts on all points. scikit-learn
    draws 500 at random, which is slower and ranks texts alike.

    Yoo, Kim, Jang & Kwak, "Detection of Adversarial Examples in Text Classification: Benchmark and
    Baseline via Robust Density Estimation", Findings of ACL 2022.
    """

    needs = "the victim's last layer"
    cost = "the shared victim pass"
    needs_layers = True

    components: Annotated[int, About("kernel PCA dimensions", 1)] = 100
    kernel_texts: Annotated[int, About("most texts that the kernel is built on", 10, 20000)] = 8000

    def prepare(self, sample: Batch) -> None:
        _ = sample.layers

    def fit(self, reference: Batch) -> None:
        members, note = class_members(reference, self.name)
        groups = [np.unique(reference.embeddings[rows], axis=0) for rows in members]
        smallest = min(map(len, groups))
        if smallest < _TEXTS_PER_COMPONENT:
            raise DetectError(f"a class has only {smallest} distinct embeddings in the reference.")
        order = np.random.default_rng(self.seed).permutation(len(reference))
        self._fit_projection(
            reference.embeddings[order[: self.kernel_texts]],
            min(self.components, smallest // _TEXTS_PER_COMPONENT),
        )
        estimates = [robust_gaussian(self._projected(group)) for group in groups]
        kept = self.state["axes"].shape[1]
        fewer = f"{kept} components, as a class is small" if kept < self.components else ""
        self.state |= _as_state(estimates) | {"note": joined(fewer, note)}

    def score(self, batch: Batch) -> Floats:
        return _distances(self._projected(batch.embeddings), batch.predictions, self.state)

    def _fit_projection(self, points: Floats, components: int) -> None:
        kernel = _kernel(points, points)
        self.state = {"points": points, "kernel_means": kernel.mean(axis=0)}
        analysis = KernelPCA(
            components,
            kernel="precomputed",
            eigen_solver="randomized",
            remove_zero_eig=True,
            random_state=self.seed,
            copy_X=False,
        ).fit(kernel)
        # Unit variance on each axis changes no Mahalanobis distance, and conditions the estimate.
        self.state["axes"] = analysis.eigenvectors_ / analysis.eigenvalues_ * np.sqrt(len(points))

    def _projected(self, embeddings: Floats) -> Floats:
        parts = []
        for start in range(0, len(embeddings), _BLOCK):
            kernel = _kernel(embeddings[start : start + _BLOCK], self.state["points"])
            kernel -= self.state["kernel_means"]
            parts.append((kernel - kernel.mean(axis=1, keepdims=True)) @ self.state["axes"])
        return np.vstack(parts)


def _as_state(gaussians: Sequence[Gaussian]) -> dict[str, Any]:
    return {
        "means": np.stack([mean for mean, _ in gaussians]),
        "whitenings": np.stack([_whitening(covariance) for _, covariance in gaussians]),
    }


def _whitening(covariance: Floats) -> NDArray[np.float64]:
    """Return W such that |(z - mean) W|^2 is the Mahalanobis distance, as by a pseudo-inverse."""
    variances, axes = np.linalg.eigh(covariance.astype(np.float64))
    # Layer normalisation leaves a direction with no variance, only rounding noise.
    kept = variances > max(variances[-1] * 1e-10, 1e-30)
    return np.asarray(axes * np.where(kept, 1 / np.sqrt(np.where(kept, variances, 1)), 0))


def _distances(points: Floats, classes: NDArray[np.intp], state: Mapping[str, Any]) -> Floats:
    means, whitenings = state["means"], state["whitenings"]
    distances = np.empty(len(points))
    for label in np.unique(classes):
        rows = classes == label
        distances[rows] = np.square((points[rows] - means[label]) @ whitenings[label]).sum(axis=1)
    return distances


def _kernel(queries: Floats, points: Floats) -> Floats:
    squares = squared_distances(queries, points)
    squares /= -points.shape[1]
    return np.asarray(np.exp(squares, out=squares))


class _Core(NamedTuple):
    log_determinant: float
    distances: Floats
    """The squared Mahalanobis distance of every point, also of those outside the core."""


def robust_gaussian(points: Floats) -> Gaussian:
    """Return the reweighted minimum covariance determinant estimate.

    scikit-learn tries 500 random starts on subsets of 300 points, which in 100 dimensions hardly
    tell good starts from bad. A few fixed ones, concentrated on all points, do as well in far less
    time.
    """
    count, width = points.shape
    half = min(count, (count + width + 2) // 2)
    cores = (_concentrated(points, start, half) for start in _starts(points))
    best = min(cores, key=lambda core: core.log_determinant)
    kept = best.distances / _consistency(width, half / count) < chi2.ppf(_KEPT_QUANTILE, width)
    mean, covariance = _gaussian(points[kept])
    return mean, covariance * _consistency(width, _KEPT_QUANTILE)


def _starts(points: Floats) -> list[Floats]:
    """Return three rankings of the points: by the plain estimate, and by two around the median."""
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
    return points.mean(axis=0), np.atleast_2d(np.cov(points, rowvar=False, bias=True))


def _consistency(width: int, share: float) -> float:
    """Return the factor that restores a Gaussian's covariance from that of its central share."""
    return float(share / chi2.cdf(chi2.ppf(share, width), width + 2))
