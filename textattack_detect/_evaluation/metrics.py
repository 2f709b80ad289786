"""Detection metrics with bootstrap intervals. An attack is the positive class.

Each metric takes a weight per text, so a resample costs a cumulative sum and no new sort.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import scipy.stats
from numpy.typing import ArrayLike, NDArray

from textattack_detect._monitor.calibration import texts_needed

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

BASELINE = "softmax"
RESAMPLES = 1000
CALIBRATED = {"at_1": 0.01, "at_5": 0.05}
"""False-alarm rates that are reported beside a monitor's own, by the end of their figures' keys."""
_TAIL = 0.025
_BLOCK_CELLS = 2_000_000
_FOLDS = 5
_RATES = {"tpr_at_1": 0.01, "tpr_at_5": 0.05, "tpr_at_10": 0.1}


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Column:
    """One detector's answers on the evaluated texts."""

    scores: Floats
    flagged: Flags
    threshold: float
    flagged_at: Mapping[str, Flags] = field(default_factory=dict)
    """By the keys of `CALIBRATED`."""


def flags_at(p_values: Floats, calibration_size: int) -> dict[str, Flags]:
    """Without a rate that this calibration set is too small for."""
    rates = CALIBRATED.items()
    return {key: p_values <= rate for key, rate in rates if calibration_size >= texts_needed(rate)}


def wilson(cases: ArrayLike) -> Interval:
    """The share of independent cases that are true."""
    test = scipy.stats.binomtest(int(np.sum(cases)), np.size(cases))
    return Interval(*map(float, (test.statistic, *test.proportion_ci(method="wilson"))))


def measure(
    columns: Mapping[str, Column],
    attacked: Flags,
    groups: NDArray[np.intp],
    *,
    tuned_accuracy: bool,
    seed: int,
) -> dict[str, dict[str, Interval]]:
    """By detector and metric. Texts of one group are resampled together, alike for all detectors.

    With `tuned_accuracy`, Liu's accuracy takes the place of Yoo's F1 at 10% false positives.
    """
    figures = {}
    draws: dict[str, dict[str, Floats]] = {}
    for name, column in columns.items():
        right = _right_when_tuned(column.scores, attacked, groups) if tuned_accuracy else None
        draws[name] = resampled(column, attacked, groups, seed, right)
    sides = {True: len(set(groups[attacked])), False: len(set(groups[~attacked]))}
    trials = dict.fromkeys([*_RATES, "caught"], sides[True]) | {"false_alarms": sides[False]}
    trials |= {f"{k}_{end}": trials[k] for k in ("caught", "false_alarms") for end in CALIBRATED}
    for name, own in draws.items():
        own["auroc_gain"] = own["auroc"] - draws[BASELINE]["auroc"]
        figures[name] = {key: _interval(values, trials.get(key)) for key, values in own.items()}
    return figures


def resampled(
    column: Column, attacked: Flags, groups: NDArray[np.intp], seed: int, right: Flags | None = None
) -> dict[str, Floats]:
    """By metric, its value and then its draws. They are the same resamples for every column."""
    order = np.argsort(-column.scores, kind="stable")
    blocks = [
        _metrics(column, order, attacked, right, weights)
        for weights in _weights(attacked, groups, seed)
    ]
    return {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}


def roc(scores: Floats, attacked: Flags) -> tuple[Floats, Floats]:
    """False and true positive rates."""
    order = np.argsort(-scores, kind="stable")
    false, true = _counts(scores, order, attacked, np.ones((1, len(scores))))
    return false[0] / false[0, -1], true[0] / true[0, -1]


def aurocs(scores: Floats, attacked: Flags, weights: Floats) -> Floats:
    """One for each row of weights."""
    return _area(*_counts(scores, np.argsort(-scores, kind="stable"), attacked, weights))


def _area(false: Floats, true: Floats) -> Floats:
    doubled = (np.diff(false) * (true[:, 1:] + true[:, :-1])).sum(1)
    return np.asarray(doubled / (2 * false[:, -1] * true[:, -1]))


def _weights(attacked: Flags, groups: NDArray[np.intp], seed: int) -> Iterator[Floats]:
    """Blocks of resamples x texts. The very first row is the sample itself."""
    yield np.ones((1, len(groups)))
    rng, count = np.random.default_rng(seed), groups.max() + 1
    size = max(1, _BLOCK_CELLS // len(groups))
    for start in range(0, RESAMPLES, size):
        drawn = rng.integers(count, size=(min(size, RESAMPLES - start), count))
        weights = np.array([np.bincount(row, minlength=count) for row in drawn], float)[:, groups]
        yield weights[(weights @ attacked > 0) & (weights @ ~attacked > 0)]


def _counts(
    scores: Floats, order: NDArray[np.intp], attacked: Flags, weights: Floats
) -> tuple[Floats, Floats]:
    """Clean and attacked weight at or above each distinct score, from the top, after a zero."""
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    ranked = weights[:, order]
    false, true = (
        np.pad((ranked * side[order]).cumsum(axis=1)[:, ends], ((0, 0), (1, 0)))
        for side in (~attacked, attacked)
    )
    return false, true


def _metrics(
    column: Column, order: NDArray[np.intp], attacked: Flags, right: Flags | None, weights: Floats
) -> dict[str, Floats]:
    false, true = _counts(column.scores, order, attacked, weights)
    clean, attacks = false[:, -1], true[:, -1]
    precision = true / np.maximum(true + false, 1)
    found = {
        "auroc": _area(false, true),
        "aupr": (np.diff(true) * precision[:, 1:]).sum(axis=1) / attacks,
    }
    rows = np.arange(len(weights))
    best = {
        key: np.where(false <= rate * clean[:, None] + 1e-9, true, 0).argmax(axis=1)
        for key, rate in _RATES.items()
    }
    found |= {key: true[rows, place] / attacks for key, place in best.items()}
    if right is None:
        hits, alarms = true[rows, best["tpr_at_10"]], false[rows, best["tpr_at_10"]]
        found["f1_at_10"] = 2 * hits / (hits + alarms + attacks)
    else:
        found["tuned_accuracy"] = weights @ right / (clean + attacks)
    for end, flagged in column.flagged_at.items():
        found[f"caught_{end}"] = weights @ (flagged & attacked) / attacks
        found[f"false_alarms_{end}"] = weights @ (flagged & ~attacked) / clean
    hits, alarms = weights @ (column.flagged & attacked), weights @ (column.flagged & ~attacked)
    return found | {
        "caught": hits / attacks,
        "false_alarms": alarms / clean,
        "f1": 2 * hits / (hits + alarms + attacks),
        "accuracy": (hits + clean - alarms) / (clean + attacks),
    }


def _right_when_tuned(scores: Floats, attacked: Flags, groups: NDArray[np.intp]) -> Flags:
    """Each fifth of the groups is judged by the most accurate threshold of the other four."""
    flagged = np.zeros(len(scores), bool)
    for fold in range(_FOLDS):
        held = groups % _FOLDS == fold
        if held.all():
            continue
        others, ones = scores[~held], np.ones((1, np.sum(~held)))
        false, true = _counts(others, np.argsort(-others), attacked[~held], ones)
        levels = np.unique(others)[::-1]
        cuts = np.concatenate([[np.inf], (levels[:-1] + levels[1:]) / 2, [-np.inf]])
        flagged[held] = scores[held] > cuts[(true - false)[0].argmax()]
    return np.asarray(flagged == attacked)


def _interval(draws: Floats, trials: int | None) -> Interval:
    value, (low, high) = draws[0], np.quantile(draws[1:], [_TAIL, 1 - _TAIL])
    # Resampling none of n, or all of n, gives no width; the exact binomial bound has some.
    if trials and value == 0:
        high = max(high, 1 - _TAIL ** (1 / trials))
    if trials and value == 1:
        low = min(low, _TAIL ** (1 / trials))
    return Interval(float(value), float(min(low, value)), float(max(high, value)))
