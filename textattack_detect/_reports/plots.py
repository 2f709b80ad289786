"""The evaluation page's pictures: ROC curves, score spreads, and Devineau & Majka's Gaussians.

The Gaussians are fitted on the log's clean texts, so they need no particular detector, and no
figure depends on them.
"""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import NullLocator, PercentFormatter
from numpy.typing import NDArray
from scipy.stats import multivariate_normal
from sklearn.covariance import EmpiricalCovariance, MinCovDet
from sklearn.decomposition import PCA, KernelPCA

from textattack_detect._evaluation import figures
from textattack_detect._evaluation.results import LogResult
from textattack_detect._evaluation.scored_texts import BASELINE, TOGETHER, Flags, Floats
from textattack_detect._evaluation.screening import Case
from textattack_detect._reports.drawing import ATTACK, CLEAN, INK, MUTED, Picture, drawing

_COLOURS = ("#2a78c5", "#e0622b", "#1b9e77", "#9457c9", "#d4a017", "#d6457f", "#17b0c7", "#8a5a33")
_CURVE_POINTS = 500
# Scores that span this factor are drawn on a logarithmic axis.
_WIDE_RANGE = 30

MIN_CLASS_SIZE = 8
"""A class needs this many distinct clean texts to get a Gaussian."""
_MOST_POINTS = 600
_RIDGE = 1e-9


def colours(result: LogResult) -> dict[str, str]:
    fixed, others = {BASELINE: MUTED, TOGETHER: INK}, itertools.cycle(_COLOURS)
    return {name: fixed.get(name) or next(others) for name in result.figures}


def roc_curves(result: LogResult) -> list[Picture]:
    texts, pictures = result.texts.clean_and_attacks(), []
    for title, limit in (("The whole curve", 1.0), ("Up to 20% false alarms", 0.2)):
        picture = Picture(title, "ROC curves: attacks caught against false alarms, by detector.")
        with drawing(picture, 4.8, 3.7) as axes:
            axes.plot([0, 1], [0, 1], color="#d9dee5", linewidth=1)
            for name, colour in colours(result).items():
                false, true = figures.roc(texts, name)
                # Points are picked evenly along the curve, so a long log draws no more of them.
                length = false / limit + true
                steps = np.linspace(0, length[np.searchsorted(false, limit)], _CURVE_POINTS)
                kept = np.unique(np.searchsorted(length, steps))
                style = "--" if name == BASELINE else "-"
                width = 2.4 if name == result.deciding else 1.5
                axes.plot(false[kept], true[kept], style, color=colour, linewidth=width)
                flags = texts.flags(name)
                met = flags[~texts.is_attack].mean(), flags[texts.is_attack].mean()
                axes.plot(*met, "o", color=colour, markeredgecolor="white", markersize=7, zorder=3)
            axes.set(xlim=(-0.01 * limit, limit), ylim=(0, 1.02))
            axes.set(xlabel="Clean texts flagged", ylabel="Attacks caught")
            axes.set_xticks(np.linspace(0, limit, 5))
            axes.grid(color="#eef1f5")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(PercentFormatter(1, decimals=0))
        pictures.append(picture)
    return pictures


def score_densities(result: LogResult) -> list[Picture]:
    texts = result.texts.clean_and_attacks()
    return [
        _density(name, own, result.thresholds[name], texts.is_attack)
        for name, own in texts.scores.items()
    ]


def _density(name: str, scores: Floats, threshold: float, attacked: Flags) -> Picture:
    low, high = np.quantile(scores, [0.005, 0.995])
    low, high = min(low, threshold), max(high, threshold)
    logarithmic = name != TOGETHER and low > 0 and high > _WIDE_RANGE * low
    if high - low <= 1e-9 * max(abs(high), 1):
        low, high = low - 0.5, high + 0.5
    bins = int(np.clip(2 * np.sqrt(min(attacked.sum(), (~attacked).sum())), 10, 40))
    edges = (np.geomspace if logarithmic else np.linspace)(low, high, bins + 1)
    picture = Picture(name, f"Histograms of {name} scores for clean and attacked texts.")
    with drawing(picture, 3.3, 2.1) as axes:
        for rows, colour in ((~attacked, CLEAN), (attacked, ATTACK)):
            counts, _ = np.histogram(scores[rows].clip(edges[0], edges[-1]), edges)
            axes.stairs(counts / rows.sum(), edges, fill=True, color=colour, alpha=0.25)
            axes.stairs(counts / rows.sum(), edges, color=colour, linewidth=1.4)
        axes.axvline(threshold, color=INK, linestyle=":", linewidth=1.3)
        axes.set(xlabel="\N{MINUS SIGN}log10 of the p-value" if name == TOGETHER else "Score")
        axes.locator_params(nbins=5)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if logarithmic:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
    return picture


@dataclass(frozen=True)
class _Plane:
    points: Floats
    gaussians: dict[int, tuple[Floats, Floats]]
    """The mean and the covariance of each class."""

    def log_densities(self, classes: NDArray[np.intp]) -> Floats:
        """Return each text's log-density under its class, or NaN if that has no Gaussian."""
        values = np.full(len(classes), np.nan)
        for label, (mean, covariance) in self.gaussians.items():
            rows = classes == label
            values[rows] = multivariate_normal.logpdf(self.points[rows], mean, covariance)
        return values


def density_pictures(clean: Sequence[Case], attacks: Sequence[Case]) -> list[Picture]:
    """Return the pictures of the Gaussians. A black box, or too few clean texts, give none."""
    clean, attacks = _drawable(clean), _drawable(attacks)
    cases = [*clean, *attacks]
    embeddings = np.array([case.embedding for case in cases], np.float64)
    classes = np.array([case.side for case in cases], np.intp)
    attacked = np.arange(len(cases)) >= len(clean)
    members = {label: ~attacked & (classes == label) for label in sorted(set(classes.tolist()))}
    members = {
        label: rows
        for label, rows in members.items()
        if rows.any() and len(np.unique(embeddings[rows], axis=0)) >= MIN_CLASS_SIZE
    }
    if not members:
        return []

    def plane(projection: PCA | KernelPCA, estimator: EmpiricalCovariance) -> _Plane:
        points = projection.fit(embeddings[~attacked]).transform(embeddings)
        points /= points[~attacked].std() or 1
        gaussians = {}
        for label, rows in members.items():
            estimator.fit(np.unique(points[rows], axis=0))
            gaussians[label] = estimator.location_, estimator.covariance_ + _RIDGE * np.eye(2)
        return _Plane(points, gaussians)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # MinCovDet complains of tight clusters, and copes.
        plain = plane(PCA(2, random_state=0), EmpiricalCovariance())
        robust = plane(KernelPCA(2, kernel="rbf", random_state=0), MinCovDet(random_state=0))
    return [
        _gaussians("MLE", "Principal component", plain, attacked),
        _gaussians("RDE", "Kernel principal component", robust, attacked),
        _comparison(plain.log_densities(classes), robust.log_densities(classes), attacked),
    ]


def _drawable(cases: Sequence[Case]) -> list[Case]:
    distinct = {case.text: case for case in cases if case.embedding is not None}
    return list(distinct.values())[:_MOST_POINTS]


def _gaussians(method: str, axis: str, plane: _Plane, attacked: Flags) -> Picture:
    picture = Picture(method, f"Clean and attacked texts, with each class's {method} Gaussian.")
    with drawing(picture, 3.6, 3.2) as axes:
        _scatter(axes, plane.points, attacked)
        for mean, covariance in plane.gaussians.values():
            variances, directions = np.linalg.eigh(covariance)
            angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
            for deviations in (1, 2, 3):
                width, height = 2 * deviations * np.sqrt(variances)
                outline = Ellipse(tuple(mean), width, height, angle=angle, fill=False, zorder=3)
                outline.set(edgecolor=INK, linewidth=1, alpha=1.1 - 0.25 * deviations)
                axes.add_patch(outline)
        axes.set(xlabel=f"{axis} 1", ylabel=f"{axis} 2", xticks=[], yticks=[])
    return picture


def _comparison(plain: Floats, robust: Floats, attacked: Flags) -> Picture:
    picture = Picture("Each text under both", "Each text's log-density under MLE and under RDE.")
    with drawing(picture, 3.6, 3.2) as axes:
        axes.set_xscale("symlog", linthresh=10, linscale=2)
        axes.set_yscale("symlog", linthresh=10, linscale=2)
        _scatter(axes, np.stack([plain, robust], axis=1), attacked)
        for axis, values in ((axes.xaxis, plain), (axes.yaxis, robust)):
            marks = np.array([5, 0, -5, *-np.logspace(1, 9, 9)])
            marks = marks[(marks >= np.nanmin(values) - 1) & (marks <= np.nanmax(values) + 1)]
            axis.set_ticks(marks, [f"{mark:g}".replace("-", "\N{MINUS SIGN}") for mark in marks])
        axes.set(xlabel="Log-density under MLE", ylabel="Log-density under RDE")
    return picture


def _scatter(axes: Axes, points: Floats, attacked: Flags) -> None:
    size = 22 if len(points) < 200 else 10
    for rows, colour, marker in ((~attacked, CLEAN, "o"), (attacked, ATTACK, "^")):
        x, y = points[rows].T
        axes.scatter(x, y, size, colour, marker=marker, alpha=0.55, linewidths=0)
