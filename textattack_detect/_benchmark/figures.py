"""A cell's figures from every text's score."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from textattack_detect._benchmark.cross_fitting import CellRows, Rows
from textattack_detect._evaluation import metrics
from textattack_detect._evaluation.metrics import BASELINE, Column, Flags, Floats

DRAWS = 200
_KEPT = ("auroc", "aupr", "tpr_at_1", "tpr_at_5", "tpr_at_10", "caught", "false_alarms")


class Judge:
    def __init__(self, groups: NDArray[np.uint64], seed: int, protects: bool) -> None:
        """`groups` holds a hash of each text's original."""
        self._groups, self._seed, self._protects = groups, seed, protects

    def figures(
        self, cell: CellRows, scores: Floats, flagged: Flags, flagged_at: Mapping[str, Flags]
    ) -> dict[str, Any]:
        """Each figure is a value with the two ends of its interval."""
        column = Column(scores, flagged, np.nan, flagged_at)
        found = self._measured(cell.clean, cell.attacks, column, paired=False)
        others = (f"{key}_{end}" for end in flagged_at for key in ("caught", "false_alarms"))
        figures: dict[str, Any] = {key: found[key] for key in (*_KEPT, *others)}
        if self._protects:  # An original is blocked, so the victim alone tells it from its attack.
            return figures
        pairs = self._measured(cell.originals, cell.attacks, column, paired=True)
        return figures | {"pair_accuracy": pairs["tuned_accuracy"]}

    def draws(self, cell: CellRows, scores: Floats, flagged: Flags) -> dict[str, list[int]]:
        """The AUROC and the share caught in each resample, in thousandths.

        A text's weights depend on its original alone. So draw n is the same resample in every
        cell, under every seed and for every detector, and result files can be compared in pairs.
        """
        rows = np.concatenate([cell.clean, cell.attacks])
        weights = np.stack(
            [np.random.default_rng(int(g)).exponential(size=DRAWS) for g in self._groups[rows]], 1
        )
        attacked = np.arange(len(rows)) >= len(cell.clean)
        found = {
            "auroc_draws": metrics.aurocs(scores[rows], attacked, weights),
            "caught_draws": weights @ (flagged[rows] & attacked) / (weights @ attacked),
        }
        return {key: np.round(1000 * own).astype(int).tolist() for key, own in found.items()}

    def _measured(
        self, clean: Rows, attacks: Rows, column: Column, *, paired: bool
    ) -> dict[str, list[float]]:
        rows = np.concatenate([clean, attacks])
        flagged_at = {end: own[rows] for end, own in column.flagged_at.items()}
        found = metrics.measure(
            {BASELINE: Column(column.scores[rows], column.flagged[rows], np.nan, flagged_at)},
            np.arange(len(rows)) >= len(clean),
            np.unique(self._groups[rows], return_inverse=True)[1],
            tuned_accuracy=paired,
            seed=self._seed,
        )[BASELINE]
        return {key: listed(interval) for key, interval in found.items()}


def share(cases: ArrayLike) -> list[float]:
    """With the ends of Wilson's 95% interval."""
    return listed(metrics.wilson(cases))


def listed(interval: metrics.Interval) -> list[float]:
    return [round(end, 4) for end in dataclasses.astuple(interval)]
