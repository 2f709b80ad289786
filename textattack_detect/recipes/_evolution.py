"""The loop of an evolution over word swaps. Each search that uses it brings its own operators."""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from textattack.goal_function_results import GoalFunctionResult
from textattack.shared import AttackedText

from textattack_detect.recipes._base import flips

Genome = tuple[tuple[int, str], ...]
"""A member of the population: its replacements in the original, in order of position."""

Ask = Callable[[list[Any]], tuple[list[GoalFunctionResult], bool]]
"""Gives the results for some texts, and whether the budget is spent."""


class Evolution(abc.ABC):
    """The state of the search on one text. It never pays for a text twice."""

    batch = 16
    """The search ends with the first batch that succeeds, not with that generation."""

    def __init__(self, ask: Ask, initial: GoalFunctionResult, rng: np.random.Generator) -> None:
        self._ask, self.original, self.rng = ask, initial.attacked_text, rng
        self.results: dict[Genome, GoalFunctionResult] = {(): initial}
        self.texts: dict[Genome, AttackedText | None] = {(): self.original}
        """None for one that breaks a constraint."""
        self.generation = 0

    def evolve(self) -> None:
        """Until a text succeeds, the budget is spent, or the operators have nothing more."""
        for self.generation, pool in enumerate(self.generations()):  # noqa: B020
            new = [genome for genome in dict.fromkeys(pool) if genome not in self.results]
            starts = range(0, len(new), self.batch)
            if any(self.ends_with(new[first : first + self.batch]) for first in starts):
                return

    def ends_with(self, genomes: Sequence[Genome]) -> bool:
        """Score those that are new. True if one succeeds, or the budget is spent."""
        new = [genome for genome in genomes if genome not in self.results]
        results, is_spent = self._ask([self.texts[genome] for genome in new])
        for genome, result in zip(new, results, strict=False):
            self.note(genome, result)
        return is_spent or any(map(flips, results))

    def note(self, genome: Genome, result: GoalFunctionResult) -> None:
        self.results[genome] = result

    def score(self, genome: Genome) -> float:
        return float(self.results[genome].score)

    @abc.abstractmethod
    def generations(self) -> Iterator[Sequence[Genome]]:
        """Pools of genomes that have a text. Each is scored before the next is drawn."""
