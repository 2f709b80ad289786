"""The search of an attacker who can ask the monitor.

A recipe's own search ends when it has used up the words, and never takes an edit back. So it gets
a part of the budget, and an evolution over the same word swaps and constraints spends the rest:
it adds, changes, undoes and crosses swaps until the victim is fooled and the monitor is silent.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from textattack import Attack
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import PopulationBasedSearch, SearchMethod
from textattack.shared import AttackedText, validators

from textattack_detect.recipes._base import flips, replace_words, seeded_by
from textattack_detect.recipes._genetic import Evolution, GeneticSearch, Genome
from textattack_detect.recipes._pruthi import Typos

_RECIPE_SHARE = 0.2
_PARENTS = 4
_TIERS = 3
_RANDOM_DRAWS = 30
_MOVES = {"start": 0.1, "add": 0.35, "change": 0.15, "shift": 0.1, "undo": 0.1, "cross": 0.2}
# After this many draws in a row give nothing new, the allowed texts count as used up.
_PATIENCE = 400


class _Swaps(NamedTuple):
    makers: dict[str, Any]
    """This maps each replacement to the transformation that offers it, which constraints need."""
    tiers: tuple[list[str], list[str], list[str]]
    """Tier 0 has every replacement, tier 1 those that no detector turns back into the old word,
    and tier 2 those of tier 1 that are whole words in the victim's vocabulary."""


def swaps_words(transformation: Any) -> bool:
    return isinstance(transformation, Typos) or bool(
        validators.transformation_consists_of_word_swaps(transformation)
    )


class EvasiveSearch(SearchMethod):
    """Runs the recipe's own search on a share of the budget, and then the evolution."""

    def __init__(self, recipe: Attack) -> None:
        self.recipe = recipe

    @property
    def is_black_box(self) -> bool:
        return bool(self.recipe.search_method.is_black_box)

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        goal, budget = self.goal_function, self.goal_function.query_budget
        if goal.num_queries >= budget:
            return initial_result
        search, evolution = self.recipe.search_method, _Evading(self.recipe, initial_result)
        share = max(goal.num_queries + 1, math.ceil(_RECIPE_SHARE * budget))

        def ask(texts: Sequence[AttackedText], **options: Any) -> Any:
            results = evolution.ask(texts, **options)
            if goal.fools(torch.as_tensor(evolution.best.raw_output)):
                goal.query_budget = max(goal.num_queries, share)
            return results, goal.num_queries >= goal.query_budget

        search.get_goal_results = ask
        try:
            # A population search would spend the whole budget, so it is held to its share at once.
            # Any other search is held to it only after it has fooled the victim.
            if isinstance(search, GeneticSearch | PopulationBasedSearch):
                goal.query_budget = share
            found = search(initial_result)
            goal.query_budget = budget
            return evolution.run(found)
        finally:
            goal.query_budget = budget
            self.recipe.clear_cache(recursive=False)


class _Evading(Evolution):
    """Adds, changes, moves, undoes and crosses the recipe's swaps."""

    def __init__(self, recipe: Attack, initial: GoalFunctionResult) -> None:
        rng = seeded_by("evasion", initial.attacked_text.text)
        super().__init__(recipe.goal_function.get_results, initial, rng)
        self.recipe, self.goal, self.best = recipe, recipe.goal_function, initial
        self.positions = sorted(recipe.get_indices_to_order(self.original)[1])
        self.swaps: dict[int, _Swaps] = {}
        self.tiers: dict[Genome, int] = {}

    def ask(self, texts: Sequence[AttackedText], **options: Any) -> Any:
        """Answer the recipe's own search, and add the texts that it tried to the population."""
        results = self.goal.get_results(texts, **options)[0]
        for result in results:
            self._learn_swap(result.attacked_text)
            # A search also asks about texts that it may not return, such as with a word deleted.
            genome = self._genome(result.attacked_text)
            if genome is not None and self._text(genome) is not None:
                self.note(genome, result)
        return results

    def note(self, genome: Genome, result: GoalFunctionResult) -> None:
        super().note(genome, result)
        self.best = max(self.best, result, key=lambda each: each.score)

    def generations(self) -> Iterator[list[Genome]]:
        return iter(self._children, [])

    def run(self, found: GoalFunctionResult) -> GoalFunctionResult:
        """Continue from the result of the recipe's own search, and return the best result."""
        self.best = max(found, self.best, key=lambda each: each.score)
        if not flips(self.best) and self.goal.num_queries < self.goal.query_budget:
            self.evolve()
        return self.best

    def _learn_swap(self, text: AttackedText) -> None:
        """Note the swaps in a text, since a random transformation may not offer them again."""
        maker = text.attack_attrs.get("last_transformation")
        if maker is not None and not maker.deterministic:
            for position, word in self._genome(text) or ():
                if position in text.attack_attrs["newly_modified_indices"]:
                    self._swaps(position).makers.setdefault(word, maker)

    def _children(self) -> list[Genome]:
        ranked = sorted(self.results, key=self.score, reverse=True)
        # Each tier has its own parents. In one pool, the swaps that hurt the victim most would
        # crowd out weaker ones that the monitor does not notice.
        pools = [[g for g in ranked if self._tier(g) >= tier] for tier in range(_TIERS)]
        children: dict[Genome, None] = {}
        misses = 0
        while self.positions and len(children) < self.batch and misses < _PATIENCE:
            tier = int(self.rng.integers(_TIERS))
            # Once the best texts' neighbours are used up, the parents come from further down.
            changes = self._child(pools[tier], tier, _PARENTS * (1 + misses / 8))
            child = tuple(sorted(changes.items()))
            if child in self.results or child in children or self._text(child) is None:
                misses += 1
            else:
                children[child], misses = None, 0
        return list(children)

    def _child(self, pool: list[Genome], tier: int, reach: float) -> dict[int, str]:
        move = self.rng.choice(list(_MOVES), p=list(_MOVES.values()))
        child = {} if move == "start" else dict(self._drawn(pool, reach))
        if move == "cross":
            return child | {i: w for i, w in self._drawn(pool, 3 * reach) if self.rng.integers(2)}
        position = self._any(self.positions)
        if child and move in ("undo", "change", "shift"):
            undone = self._any(list(child))
            del child[undone]
            position = undone if move == "change" else position
        if move != "undo" and (words := self._swaps(position).tiers[tier]):
            child[position] = self._any(words)
        return child

    def _tier(self, genome: Genome) -> int:
        """Return the highest tier that holds every swap of the genome."""
        if genome not in self.tiers:
            levels = (sum(word in own for own in self._swaps(i).tiers) - 1 for i, word in genome)
            self.tiers[genome] = max(0, min(levels, default=_TIERS))
        return self.tiers[genome]

    def _drawn(self, ranked: list[Genome], reach: float) -> Genome:
        """Draw a parent from a ranking. `reach` is the mean rank that is drawn."""
        return ranked[int(self.rng.exponential(reach)) % len(ranked)]

    def _any(self, items: list[Any]) -> Any:
        return items[self.rng.integers(len(items))]

    def _swaps(self, position: int) -> _Swaps:
        if position not in self.swaps:
            transformation = self.recipe.transformation
            if isinstance(transformation, Typos):  # The recipe tries only a sample of the typos.
                transformation = Typos({})
            constraints = self.recipe.pre_transformation_constraints
            parts = getattr(transformation, "transformations", [transformation])
            makers = {
                genome[0][1]: text.attack_attrs["last_transformation"]
                for _ in range(1 if all(part.deterministic for part in parts) else _RANDOM_DRAWS)
                for text in transformation(self.original, constraints, [position])
                if (genome := self._genome(text)) and [i for i, _ in genome] == [position]
            }
            makers = dict(sorted(makers.items()))  # The host gathers some in sets, in any order.
            old = self.original.words[position]
            lasting = [word for word in makers if not self.goal.monitor.undoes(old, word)]
            tiers = (list(makers), lasting, list(filter(self._is_whole, lasting)))
            self.swaps[position] = _Swaps(makers, tiers)
        return self.swaps[position]

    def _is_whole(self, word: str) -> bool:
        tokenize = getattr(getattr(self.goal.model, "tokenizer", None), "tokenize", None)
        return tokenize is None or len(tokenize(f" {word}")) == 1

    def _genome(self, text: AttackedText) -> Genome | None:
        if text.num_words != self.original.num_words:
            return None
        pairs = enumerate(zip(self.original.words, text.words, strict=True))
        return tuple((position, new) for position, (old, new) in pairs if old != new)

    def _text(self, genome: Genome) -> AttackedText | None:
        """Return the genome's text, or None if any one swap on the way breaks a constraint."""
        if genome not in self.texts:
            before, (position, word) = self._text(genome[:-1]), genome[-1]
            self.texts[genome] = before and self._step(before, position, word)
        return self.texts[genome]

    def _step(self, before: AttackedText, position: int, word: str) -> AttackedText | None:
        maker = self._swaps(position).makers.get(word)
        if maker is None or position not in self.recipe.get_indices_to_order(before)[1]:
            return None
        text = replace_words(before, {position: word})
        text.attack_attrs["last_transformation"] = maker
        if text.num_words != before.num_words:
            return None
        return next(iter(self.recipe.filter_transformations([text], before, self.original)), None)
