"""ROC curves, and how each detector's scores are spread."""

import itertools

import numpy as np
from matplotlib.ticker import NullLocator, PercentFormatter

from textattack_detect._evaluation.metrics import BASELINE, Column, Flags, roc
from textattack_detect._evaluation.results import TOGETHER, LogResult
from textattack_detect._report.drawing import ATTACK, CLEAN, INK, MUTED, Picture, drawing

_COLOURS = ("#2a78c5", "#e0622b", "#1b9e77", "#9457c9", "#d4a017", "#d6457f", "#17b0c7", "#8a5a33")
_CURVE_POINTS = 500
# Scores that span this factor are drawn on a logarithmic axis.
_WIDE_RANGE = 30


def colours(result: LogResult) -> dict[str, str]:
    fixed, others = {BASELINE: MUTED, TOGETHER: INK}, itertools.cycle(_COLOURS)
    return {name: fixed.get(name) or next(others) for name in result.columns}


def roc_curves(result: LogResult) -> list[Picture]:
    pictures = []
    for title, limit in (("The whole curve", 1.0), ("Up to 20% false alarms", 0.2)):
        picture = Picture(title, "ROC curves: attacks caught against false alarms, by detector.")
        with drawing(picture, 4.8, 3.7) as axes:
            axes.plot([0, 1], [0, 1], color="#d9dee5", linewidth=1)
            for name, colour in colours(result).items():
                column, attacked = result.columns[name], result.attacked
                false, true = roc(column.scores, attacked)
                # Evenly along the curve, so a long log draws no more points than a short one.
                length = false / limit + true
                steps = np.linspace(0, length[np.searchsorted(false, limit)], _CURVE_POINTS)
                kept = np.unique(np.searchsorted(length, steps))
                style = "--" if name == BASELINE else "-"
                width = 2.4 if name == result.guard else 1.5
                axes.plot(false[kept], true[kept], style, color=colour, linewidth=width)
                met = column.flagged[~attacked].mean(), column.flagged[attacked].mean()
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
    return [_density(name, column, result.attacked) for name, column in result.columns.items()]


def _density(name: str, column: Column, attacked: Flags) -> Picture:
    low, high = np.quantile(column.scores, [0.005, 0.995])
    low, high = min(low, column.threshold), max(high, column.threshold)
    logarithmic = name != TOGETHER and low > 0 and high > _WIDE_RANGE * low
    if high - low <= 1e-9 * max(abs(high), 1):
        low, high = low - 0.5, high + 0.5
    bins = int(np.clip(2 * np.sqrt(min(attacked.sum(), (~attacked).sum())), 10, 40))
    edges = (np.geomspace if logarithmic else np.linspace)(low, high, bins + 1)
    picture = Picture(name, f"Histograms of {name} scores for clean and attacked texts.")
    with drawing(picture, 3.3, 2.1) as axes:
        for rows, colour in ((~attacked, CLEAN), (attacked, ATTACK)):
            counts, _ = np.histogram(column.scores[rows].clip(edges[0], edges[-1]), edges)
            axes.stairs(counts / rows.sum(), edges, fill=True, color=colour, alpha=0.25)
            axes.stairs(counts / rows.sum(), edges, color=colour, linewidth=1.4)
        axes.axvline(column.threshold, color=INK, linestyle=":", linewidth=1.3)
        axes.set(xlabel="\N{MINUS SIGN}log10 of the p-value" if name == TOGETHER else "Score")
        axes.locator_params(nbins=5)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if logarithmic:
            axes.set_xscale("log")
            axes.xaxis.set_minor_locator(NullLocator())
    return picture
