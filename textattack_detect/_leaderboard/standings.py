"""Rank the detectors over the cells, and find those that the data cannot tell apart."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textattack_detect._benchmark.result_files import REGIMES
from textattack_detect._leaderboard.results import Cell, Figures, Results

# With fewer, a fold of the cross-fitting may have too few attacks to train on.
MIN_ATTACKS = 20
_Z_95 = 1.96


@dataclass(frozen=True)
class Standing:
    detector: str
    regime: str
    supervised: bool
    cells: dict[Cell, Figures]
    milliseconds: float
    victim_passes: float
    access: str

    @property
    def training(self) -> str:
        return REGIMES[self.regime] if self.supervised else ""

    @property
    def title(self) -> str:
        return self.detector if self.regime == "default" else f"{self.detector} ({self.training})"

    def mean(self, metric: str) -> float:
        return float(np.mean([figures[metric][0] for figures in self.cells.values()]))

    @property
    def draws(self) -> NDArray[np.float64]:
        return np.asarray(np.mean([figures["draws"] for figures in self.cells.values()], axis=0))

    @property
    def margin(self) -> float:
        """Half the width of the mean AUROC's 95% interval."""
        return _Z_95 * float(self.draws.std())

    @property
    def worst(self) -> Cell:
        return min(self.cells, key=lambda cell: self.cells[cell]["auroc"][0])

    def ties_with(self, other: "Standing") -> bool:
        """Paired: both were judged on the same resamples of the same texts."""
        gap = abs(self.mean("auroc") - other.mean("auroc"))
        return gap <= _Z_95 * float((self.draws - other.draws).std())


def ranked_cells(results: Results) -> list[Cell]:
    # An attack that is aimed at one detector is no fair test of it against the others.
    cells = {cell: facts for cell, facts in results.cells.items() if not facts.get("evade")}
    enough = [cell for cell, facts in cells.items() if facts["attacks"] >= MIN_ATTACKS]
    return enough or [cell for cell, facts in cells.items() if facts["attacks"]]


def standings(results: Results) -> list[Standing]:
    """Best first. A row that lacks a cell is not ranked: its mean would be of other things."""
    cells, rows = ranked_cells(results), []
    for (detector, regime), figures in results.figures.items():
        if cells and all(cell in figures for cell in cells):
            files = results.detectors[detector]
            costs = [[f["cost"]["milliseconds"], f["cost"]["victim_passes"]] for f in files]
            milliseconds, passes = np.mean(costs, axis=0).tolist()
            supervised = (detector, "same") in results.figures
            own = {cell: figures[cell] for cell in cells}
            access = str(files[0]["access"])
            rows.append(Standing(detector, regime, supervised, own, milliseconds, passes, access))
    return sorted(rows, key=lambda row: (-row.mean("auroc"), row.title))
