"""A share with its 95% interval, its means over seeds and cells, and paired differences."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Z_95 = 1.96


@dataclass(frozen=True)
class Figure:
    value: float
    low: float
    high: float
    seeds: tuple[float, ...] = ()
    """The value under each seed."""
    draws: NDArray[np.float64] | None = None
    """The value in resamples of the texts. Draw n is the same resample for every detector."""


class Difference(NamedTuple):
    figure: Figure
    p_value: float
    """Two-sided."""


def over_seeds(figures: Sequence[Figure]) -> Figure:
    """The seeds share their test texts, so their own spread is all that they add."""
    values = tuple(figure.value for figure in figures)
    return _widened(values, np.mean(list(map(_margins, figures)), axis=0), _mean_draws(figures))


def over_cells(by_task: Iterable[Sequence[Figure]]) -> Figure:
    """Each cell has the same weight."""
    tasks = list(by_task)
    figures = [figure for task in tasks for figure in task]
    value = statistics.fmean(figure.value for figure in figures)
    seeds: tuple[float, ...] = ()
    if len({len(figure.seeds) for figure in figures}) == 1:
        seeds = tuple(np.mean([figure.seeds for figure in figures], axis=0).tolist())
    if (draws := _mean_draws(figures)) is not None:
        return _widened(seeds or (value,), np.full(2, _Z_95 * draws.std()), draws)
    # Without draws, take the worst case: a task's cells share texts, and err all alike.
    sums = [np.sum(list(map(_margins, task)), axis=0) for task in tasks if task]
    below, above = np.linalg.norm(sums, axis=0) / len(figures)
    return Figure(value, value - below, value + above, seeds)


def difference(one: Figure, other: Figure) -> Difference | None:
    """None if either has no draws."""
    if one.draws is None or other.draws is None:
        return None
    gap, seeds = one.value - other.value, tuple(np.subtract(one.seeds, other.seeds).tolist())
    error = math.hypot(float((one.draws - other.draws).std()), _seed_error(seeds))
    p_value = math.erfc(abs(gap) / error / math.sqrt(2)) if error else float(gap == 0)
    ends = max(-1, gap - _Z_95 * error), min(1, gap + _Z_95 * error)
    return Difference(Figure(gap, *ends, seeds), p_value)


def _widened(
    seeds: tuple[float, ...], margins: NDArray[np.float64], draws: NDArray[np.float64] | None
) -> Figure:
    value = statistics.fmean(seeds)
    below, above = np.hypot(margins, _Z_95 * _seed_error(seeds)).tolist()
    return Figure(value, max(0, value - below), min(1, value + above), seeds, draws)


def _margins(figure: Figure) -> tuple[float, float]:
    return figure.value - figure.low, figure.high - figure.value


def _seed_error(seeds: Sequence[float]) -> float:
    return statistics.stdev(seeds) / math.sqrt(len(seeds)) if len(seeds) > 1 else 0


def _mean_draws(figures: Sequence[Figure]) -> NDArray[np.float64] | None:
    draws = [figure.draws for figure in figures if figure.draws is not None]
    return np.asarray(np.mean(draws, axis=0)) if len(draws) == len(figures) else None
