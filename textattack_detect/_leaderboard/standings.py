"""Rank the detectors over the cells, and find those that the data cannot tell apart."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from textattack_detect._benchmark.result_files import REGIMES
from textattack_detect._leaderboard.results import Cell, Results
from textattack_detect._tables.by_attack import Figures
from textattack_detect._tables.figure import Figure, difference, over_cells

# With fewer, a fold of the cross-fitting may have too few attacks to train on.
MIN_ATTACKS = 20
_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Standing:
    detector: str
    regime: str
    supervised: bool
    cells: dict[Cell, Figures]
    auroc: Figure
    victim_passes: float
    milliseconds: float | None
    """Only if it was timed in one run with the others."""

    @property
    def training(self) -> str:
        return REGIMES[self.regime] if self.supervised else ""

    @property
    def worst(self) -> Cell:
        return min(self.cells, key=lambda cell: self.cells[cell]["auroc"].value)

    def ties_with(self, other: "Standing") -> bool:
        found = difference(self.auroc, other.auroc)
        return found is not None and found.p_value >= _SIGNIFICANT


def mean_of(figures: Mapping[Cell, Figures], key: str, cells: Iterable[Cell]) -> Figure | None:
    """Over those of `cells` that have this figure."""
    having = sorted(cell for cell in cells if key in figures[cell])
    by_task = itertools.groupby(having, lambda cell: cell.task)
    return over_cells([figures[c][key] for c in own] for _, own in by_task) if having else None


def cells_with(key: str, rows: Iterable[Standing]) -> set[Cell]:
    """Where all the rows that ever have this figure have it, so that their means compare."""
    having = [{cell for cell, own in row.cells.items() if key in own} for row in rows]
    return set.intersection(*filter(None, having)) if any(having) else set()


def tasks_apart(results: Results) -> list[str]:
    """Those whose victim has no layers, where a mean over them would unrank some detector."""
    closed = {name for name, seeds in results.tasks.items() if not seeds[0].get("has_layers", True)}
    judged_on = [
        {cell.task for cell in cells}
        for (_, regime), cells in results.figures.items()
        if regime == "default"
    ]
    return sorted(closed) if results.tasks.keys() - closed in judged_on else []


def ranked_cells(results: Results) -> list[Cell]:
    apart = tasks_apart(results)
    # An attack that is aimed at one detector is no fair test of it against the others.
    cells = {
        cell: facts
        for cell, facts in results.cells.items()
        if not (facts.get("evade") or cell.task in apart)
    }
    enough = [cell for cell, facts in cells.items() if facts["attacks"] >= MIN_ATTACKS]
    return enough or [cell for cell, facts in cells.items() if facts["attacks"]]


def standings(results: Results) -> list[Standing]:
    """Best first. A row that lacks a cell is not ranked: its mean would be of other things."""
    cells, rows = ranked_cells(results), []
    for (detector, regime), figures in results.figures.items():
        own = {cell: figures[cell] for cell in cells if cell in figures}
        if len(own) == len(cells) and (auroc := mean_of(own, "auroc", cells)):
            supervised = (detector, "same") in results.figures
            rows.append(
                Standing(detector, regime, supervised, own, auroc, *_cost(results, detector))
            )
    return sorted(rows, key=lambda row: (-row.auroc.value, row.detector, row.regime))


def _cost(results: Results, detector: str) -> tuple[float, float | None]:
    """The median over the ranked tasks, since a pass of a linear victim takes next to no time."""
    tasks, timed = {cell.task for cell in ranked_cells(results)}, results.costs.get(detector, {})
    if timed.keys() >= tasks:
        pairs = [[timed[task]["victim_passes"], timed[task]["milliseconds"]] for task in tasks]
        passes, milliseconds = np.median(pairs, axis=0).tolist()
        return passes, milliseconds
    materials = {seed["material"] for task in tasks for seed in results.tasks[task]}
    files = (file for file in results.detectors[detector] if file["material"] in materials)
    return float(np.median([file["cost"]["victim_passes"] for file in files])), None
