"""An evolution over word swaps, and Alzantot et al.'s (2018) form of it that Liu et al. (2022) ran.

Unlike the host's, it favours the better parent, puts every text through the constraints before
the victim sees it, counts the last generation, and never pays for a text twice. Guided, it also
spends its queries by what the earlier ones showed.
"""

import abc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from textattack.goal_function_results import GoalFunctionResult
from textattack.shared import AttackedText
from textattack.transformations import WordSwap

from textattack_detect.recipes._base import Search, flips, replace_words, seeded_by

Genome = tuple[tuple[int, str], ...]
"""A member of the population lists its replacements in the original, in order of position."""

Ask = Callable[[list[Any]], tuple[list[GoalFunctionResult], bool]]
"""This returns the results for some texts, and whether the budget is spent."""


class Evolution(abc.ABC):
    """Holds the state of the search on one text, and never asks about a text twice."""

    batch = 16
    """The search ends with the first batch that succeeds, not with that generation."""

    def __init__(self, ask: Ask, initial: GoalFunctionResult, rng: np.random.Generator) -> None:
        self._ask, self.original, self.rng = ask, initial.attacked_text, rng
        self.results: dict[Genome, GoalFunctionResult] = {(): initial}
        self.texts: dict[Genome, AttackedText | None] = {(): self.original}
        """A genome that breaks a constraint has None."""
        self.generation = 0

    def evolve(self) -> None:
        """Score generations until a text succeeds, the budget is spent, or nothing new is bred."""
        for self.generation, pool in enumerate(self.generations()):  # noqa: B020
            new = [genome for genome in dict.fromkeys(pool) if genome not in self.results]
            starts = range(0, len(new), self.batch)
            if any(self.ends_with(new[first : first + self.batch]) for first in starts):
                return

    def ends_with(self, genomes: Sequence[Genome]) -> bool:
        """Score the new genomes, and tell whether one succeeds or the budget is spent."""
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
        """Yield pools of genomes that have a text. Each is scored before the next is drawn."""


@dataclass(eq=False, repr=False)
class GeneticSearch(Search):
    """Breeds texts from the synonyms that `swaps`, a `RankedSynonyms`, has for the original."""

    swaps: WordSwap
    population: int
    generations: int
    temperature: float
    guided: bool

    def check_transformation_compatibility(self, transformation: Any) -> bool:
        return transformation is self.swaps

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        if not self.queries_left:
            return initial_result
        original = initial_result.attacked_text
        candidates = self.swaps.candidates(original, self.get_indices_to_order(original)[1])
        breeding = _GuidedBreeding if self.guided else _Breeding
        return breeding(self, initial_result, candidates).run() if candidates else initial_result

    def extra_repr_keys(self) -> list[str]:
        return ["population", "generations", "temperature", "guided"]


def parent_odds(scores: Sequence[float], temperature: float) -> NDArray[np.float64]:
    weights = np.exp((np.array(scores) - max(scores)) / temperature)
    return np.asarray(weights / weights.sum())


class _Breeding(Evolution):
    """Crosses good parents, and then tries every synonym at one more position, as published."""

    def __init__(
        self,
        search: GeneticSearch,
        initial: GoalFunctionResult,
        candidates: Mapping[int, Sequence[str]],
    ) -> None:
        super().__init__(search.get_goal_results, initial, seeded_by(initial.attacked_text.text))
        self.search, self.candidates = search, candidates

    def run(self) -> GoalFunctionResult:
        self.evolve()
        return self.results[self._fittest()]

    def _fittest(self) -> Genome:
        return max(self.results, key=self._merit)

    def generations(self) -> Iterator[list[Genome]]:
        size = self.search.population
        positions = self._draw_positions(list(self.candidates), size)
        pool = [mutant for position in positions for mutant in self._mutants((), position)]
        elite: list[Genome] = []
        yield pool
        for _ in range(self.search.generations):
            ranked = sorted(dict.fromkeys([*elite, *pool]), key=self.score, reverse=True)[:size]
            # A member that does no better than the original would only hand on useless changes.
            members = [g if self.score(g) > self.score(()) else () for g in ranked] or [()]
            elite, pool = members[:1], self._offspring(members)
            yield pool

    def note(self, genome: Genome, result: GoalFunctionResult) -> None:
        result.attacked_text.attack_attrs["details"] = {"generation": self.generation}
        super().note(genome, result)

    def _offspring(self, members: Sequence[Genome]) -> list[Genome]:
        odds = parent_odds([self.score(member) for member in members], self.search.temperature)
        pool = []
        for pair in self.rng.choice(len(members), (self.search.population - 1, 2), p=odds):
            parents = [dict(members[i]) for i in pair]
            child = {}
            for position in sorted(parents[0] | parents[1]):
                if word := parents[self.rng.integers(2)].get(position):
                    child[position] = word
            unchanged = [position for position in self.candidates if position not in child]
            (position,) = self._draw_positions(unchanged or list(child), 1)
            pool += self._mutants(child.items(), position)
        return pool

    def _draw_positions(self, positions: Sequence[int], count: int) -> list[int]:
        weights = np.array([len(self.candidates[position]) for position in positions])
        odds = weights / weights.sum()
        return list(map(int, self.rng.choice(positions, min(count, len(odds)), False, odds)))

    def _mutants(self, changes: Iterable[tuple[int, str]], position: int) -> list[Genome]:
        """Return a genome for each replacement at `position`, on top of `changes`.

        Random ones of those changes are undone until the constraints hold.
        """
        kept = [change for change in changes if change[0] != position]
        while True:
            mutants = [tuple(sorted([*kept, (position, w)])) for w in self.candidates[position]]
            if (allowed := self._allowed(mutants)) or not kept:
                return allowed
            del kept[self.rng.integers(len(kept))]

    def _allowed(self, genomes: Sequence[Genome]) -> list[Genome]:
        new = {g: replace_words(self.original, dict(g)) for g in genomes if g not in self.texts}
        for text in new.values():
            text.attack_attrs["last_transformation"] = self.search.swaps
        passed = self.search.filter_transformations([*new.values()], self.original, self.original)
        self.texts |= {genome: text if text in passed else None for genome, text in new.items()}
        return [genome for genome in genomes if self.texts[genome] is not None]

    def _merit(self, genome: Genome) -> tuple[bool, int, float]:
        """Return a sort key. Of the texts that flip the victim, the least changed is best."""
        flipping = flips(self.results[genome])
        return flipping, -len(genome) if flipping else 0, self.score(genome)


class _GuidedBreeding(_Breeding):
    """Mutates first the words that move the victim most, and keeps the best text's changes.

    Each position has all its synonyms tried only once. Blind draws would return to positions that
    are known to do nothing, until the generations run out.
    """

    batch = 8

    def run(self) -> GoalFunctionResult:
        self.evolve()
        if flips(self.results[best := self._fittest()]):
            # Crossover keeps every change that helped at all, and the flip may need few of them.
            changes = sorted(best, key=lambda change: -self._sensitivity(change[0]))
            self.ends_with(
                self._allowed([tuple(sorted(changes[:n])) for n in range(1, len(changes))])
            )
        return self.results[self._fittest()]

    def generations(self) -> Iterator[list[Genome]]:
        probes = self._allowed([((position, own[0]),) for position, own in self.candidates.items()])
        yield probes
        harmful = {change for g in probes if self.score(g) < self.score(()) for change in g}
        self.candidates = {
            position: [word for word in own if (position, word) not in harmful]
            for position, own in self.candidates.items()
        }
        members = sorted([(), *probes], key=self.score, reverse=True)[: self.search.population]
        waiting, score_before = self._open(()), -np.inf
        for _ in range(self.search.generations):
            elite = members[0]
            if not waiting and self.score(elite) > score_before:
                score_before = self.score(elite)
                waiting = self._open(elite)
            if not waiting:
                return
            positions = [waiting.pop() for _ in waiting[: self.search.population - 1]]
            children = self._children(members, len(positions))
            families = list(map(self._mutants, children, positions))
            yield [mutant for family in families for mutant in family]
            members = [elite]
            for position, family in zip(positions, families, strict=True):
                if family:
                    members.append(best := max(family, key=self.score))
                    self.candidates = {**self.candidates, position: [dict(best)[position]]}
            members = [g for g in members if self.score(g) >= self.score(elite)]
            members.sort(key=self.score, reverse=True)

    def _open(self, genome: Genome) -> list[int]:
        """Return the unchanged positions that have a word to try, with the most sensitive last."""
        left = self.candidates.keys() - dict(genome)
        return sorted(filter(self.candidates.get, sorted(left)), key=self._sensitivity)

    def _children(self, members: Sequence[Genome], count: int) -> list[Genome]:
        """Return children that have the best member's changes, and a mate's at other positions."""
        elite, mates = members[0], members[1:] or members
        odds = parent_odds([self.score(mate) for mate in mates], self.search.temperature)
        drawn = self.rng.choice(len(mates), count, p=odds)
        return [tuple((dict(mates[mate]) | dict(elite)).items()) for mate in drawn]

    def _sensitivity(self, position: int) -> float:
        """Return the most that one swap at this position has moved the log-odds, either way."""
        singles = (g for g in self.results if len(g) == 1 and g[0][0] == position)
        base, *others = logit(np.clip([*map(self.score, [(), *singles])], 1e-9, 1 - 1e-9))
        return float(max((abs(other - base) for other in others), default=0))
