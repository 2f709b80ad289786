"""A figure with its 95% interval, its means over seeds and cells, and paired differences."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy  # It loads `stats` only on first use, which spares the leaderboard that time.
from numpy.typing import ArrayLike

from textattack_detect._evaluation.scored_texts import Floats

TAIL = 0.025
"""The probability that lies beyond each end of an interval."""
_Z_95 = 1.96


@dataclass(frozen=True)
class Interval:
    """A figure, as a fraction, with the ends of its 95% interval."""

    value: float
    low: float
    high: float
    parts: Sequence[Floats] = field(default=(), compare=False)
    """For each task, what it adds to the value under each of its seeds."""
    draws: Floats | None = field(default=None, compare=False, repr=False)
    """The value in resamples of the texts. Draw n is the same resample for every detector."""

    @property
    def seeds(self) -> list[float]:
        """The value under each seed. It is empty unless all tasks have equally many seeds."""
        return np.sum(self.parts, axis=0).tolist() if len({*map(len, self.parts)}) == 1 else []

    def as_dict(self) -> dict[str, float]:
        return {"value": self.value, "low": self.low, "high": self.high}

    def as_list(self, digits: int = 4) -> list[float]:
        return [round(end, digits) for end in (self.value, self.low, self.high)]


class Share(NamedTuple):
    """How many of some independent cases are true."""

    hits: int
    total: int

    @classmethod
    def of(cls, cases: ArrayLike) -> "Share":
        return cls(int(np.sum(cases)), np.size(cases))

    def interval(self) -> Interval:
        """Return the share with Wilson's interval. There must be at least one case."""
        test = scipy.stats.binomtest(self.hits, self.total)
        low, high = test.proportion_ci(method="wilson")
        return Interval(float(test.statistic), float(low), float(high))


class Difference(NamedTuple):
    interval: Interval
    p_value: float
    """The p-value of a two-sided test."""


def over_seeds(figures: Sequence[Interval]) -> Interval:
    """Return the mean of one figure over seeds.

    The seeds share their test texts, so they do not narrow the interval. Their spread widens it.
    """
    values = np.array([figure.value for figure in figures])
    margins = np.mean(list(map(_margins, figures)), axis=0)
    return _widened(float(values.mean()), margins, [values], _mean_draws(figures))


def over_cells(by_task: Iterable[Sequence[Interval]]) -> Interval:
    """Return the mean over the cells of several tasks, in which each cell has the same weight."""
    tasks = list(by_task)
    figures = [figure for task in tasks for figure in task]
    value, draws = statistics.fmean(figure.value for figure in figures), _mean_draws(figures)
    parts = [np.sum([f.seeds or [f.value] for f in task], axis=0) / len(figures) for task in tasks]
    # Resampling shows no spread where all or none were caught.
    if draws is not None and np.ptp(draws):
        return _widened(value, [_Z_95 * draws.std()] * 2, parts, draws)
    # A task's cells share texts and seeds, so assume the worst: that their errors are the same.
    sums = [np.sum(list(map(_margins, task)), axis=0) for task in tasks]
    below, above = np.linalg.norm(sums, axis=0) / len(figures)
    return Interval(value, value - below, value + above, parts, draws)


def difference(one: Interval, other: Interval) -> Difference | None:
    """Return `one` minus `other` with a paired test, or None if either has no draws."""
    if one.draws is None or other.draws is None:
        return None
    gap = one.value - other.value
    parts = [ours - theirs for ours, theirs in zip(one.parts, other.parts, strict=True)]
    error = float((one.draws - other.draws).std())
    if not (np.ptp(one.draws) or np.ptp(other.draws)):
        error = math.hypot(max(_margins(one)), max(_margins(other))) / _Z_95
    error, freedom = _with_seeds(error, parts)
    p_value = 2 * scipy.special.stdtr(freedom, -abs(gap) / error) if error else gap == 0
    margin = _margin(error, freedom)
    return Difference(
        Interval(gap, max(-1, gap - margin), min(1, gap + margin), parts), float(p_value)
    )


def _widened(
    value: float, margins: ArrayLike, parts: list[Floats], draws: Floats | None
) -> Interval:
    """Return the interval with these margins below and above, plus the spread of the seeds."""
    below, above = (_margin(*_with_seeds(m / _Z_95, parts)) for m in np.asarray(margins).tolist())
    return Interval(value, max(0, value - below), min(1, value + above), parts, draws)


def _with_seeds(error: float, parts: Sequence[Floats]) -> tuple[float, float]:
    """Add the seeds' spread to a standard error, and return it with its degrees of freedom.

    Those are approximated after Welch and Satterthwaite.
    """
    own = [(float(part.var(ddof=1)) / len(part), len(part) - 1) for part in parts if len(part) > 1]
    variance = error**2 + sum(added for added, _ in own)
    unsure = sum((added / variance) ** 2 / freedom for added, freedom in own if added)
    return math.sqrt(variance), 1 / unsure if unsure else math.inf


def _margin(error: float, freedom: float) -> float:
    return error * (float(scipy.special.stdtrit(freedom, 1 - TAIL)) if freedom < 1e6 else _Z_95)


def _margins(figure: Interval) -> tuple[float, float]:
    return figure.value - figure.low, figure.high - figure.value


def _mean_draws(figures: Sequence[Interval]) -> Floats | None:
    draws = [figure.draws for figure in figures if figure.draws is not None]
    return np.asarray(np.mean(draws, axis=0)) if len(draws) == len(figures) else None


def lacks_clean_texts(key: str, clean: int, fpr: float) -> bool:
    """Return whether this figure rests on a false-alarm rate that so few texts cannot show."""
    start, _, percent = key.partition("_at_")
    rate = int(percent) / 100 if percent else fpr
    return start in ("tpr", "f1", "false_alarms") and key != "f1" and clean * rate < 1
