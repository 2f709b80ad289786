"""The search of an attacker who can ask the monitor.

A recipe's own search ends when it has used up the words, and never takes an edit back. So it gets
a part of the budget, and an evolution over the same word swaps and constraints spends the rest:
it adds, changes, undoes and crosses swaps until the victim is fooled and the monitor is silent.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from textattack import Attack
from textattack.goal_function_results import GoalFunctionResult
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText, validators

from textattack_detect.recipes._base import flips, seeded_by
from textattack_detect.recipes._edits import replace_words
from textattack_detect.recipes._pruthi import Typos

DEFAULT_BUDGET = 2000
_RECIPE_SHARE = 0.2
_BATCH = 16
_PARENTS = 12
# Draws in a row that give nothing new, after which the allowed texts count as used up.
_PATIENCE = 400

_Genome = tuple[tuple[int, str], ...]


class _Swaps(NamedTuple):
    makers: dict[str, Any]
    """Each replacement, with the transformation that offers it: constraints ask for that."""
    plain: list[str]
    """Those that the victim's vocabulary holds whole, which detectors notice least."""


def swaps_words(transformation: Any) -> bool:
    return isinstance(transformation, Typos) or bool(
        validators.transformation_consists_of_word_swaps(transformation)
    )


class EvasiveSearch(SearchMethod):
    def __init__(self, recipe: Attack) -> None:
        self.recipe = recipe

    @property
    def is_black_box(self) -> bool:
        return bool(self.recipe.search_method.is_black_box)

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        goal, given = self.goal_function, self.goal_function.query_budget
        budget = DEFAULT_BUDGET if math.isinf(given) else given
        if goal.num_queries >= budget:
            return initial_result
        evolution = _Evolution(self.recipe, initial_result)
        self.recipe.search_method.get_goal_results = evolution.ask
        try:
            goal.query_budget = max(goal.num_queries + 1, math.ceil(_RECIPE_SHARE * budget))
            found = self.recipe.search_method(initial_result)
            goal.query_budget = budget
            return evolution.run(found)
        finally:
            goal.query_budget = given


class _Evolution:
    """The state of the search on one text."""

    def __init__(self, recipe: Attack, initial: GoalFunctionResult) -> None:
        self.recipe, self.goal = recipe, recipe.goal_function
        self.original = initial.attacked_text
        self.rng = seeded_by("evasion", self.original.text)
        self.best = initial
        self.scores: dict[_Genome, float] = {(): initial.score}
        self.texts: dict[_Genome, AttackedText | None] = {(): self.original}
        """None for one that breaks a constraint."""
        self.positions = sorted(recipe.get_indices_to_order(self.original)[1])
        self.swaps: dict[int, _Swaps] = {}

    def ask(self, texts: Sequence[AttackedText], **options: Any) -> Any:
        """The goal's answer, remembered."""
        results, budget_spent = self.goal.get_results(texts, **options)
        for result in results:
            # A search also asks about texts that it may not return, such as with a word deleted.
            genome = self._genome(result.attacked_text)
            if genome is not None and self._text(genome) is not None:
                self.scores[genome] = result.score
                self.best = max(self.best, result, key=lambda each: each.score)
        return results, budget_spent

    def run(self, found: GoalFunctionResult) -> GoalFunctionResult:
        """Go on from the recipe's result."""
        self.best = max(found, self.best, key=lambda each: each.score)
        while not flips(self.best) and self.goal.num_queries < self.goal.query_budget:
            if not (children := self._children()):
                break
            self.ask([self._text(genome) for genome in children])
        return self.best

    def _children(self) -> list[_Genome]:
        ranked = sorted(self.scores, key=self.scores.__getitem__, reverse=True)
        plain = [g for g in ranked if all(word in self._swaps(i).plain for i, word in g)]
        singles = [genome for genome in ranked if len(genome) == 1] or [()]
        children: dict[_Genome, None] = {}
        misses = 0
        while self.positions and len(children) < _BATCH and misses < _PATIENCE:
            # Plain swaps breed apart, or bolder ones that are caught would crowd them out.
            only_plain = bool(self.rng.integers(2))
            child = self._child(plain if only_plain else ranked, singles, only_plain, misses)
            if child in self.scores or child in children or self._text(child) is None:
                misses += 1
            else:
                children[child], misses = None, 0
        return list(children)

    def _child(
        self, ranked: list[_Genome], singles: list[_Genome], only_plain: bool, misses: int
    ) -> _Genome:
        # Once the best texts' neighbours are used up, the parents come from further down.
        reach = _PARENTS * (1 + misses / 8)
        child, move = dict(self._drawn(ranked, reach)), self.rng.random()
        if move < 0.1:
            child = {}
        elif move < 0.4:
            donors = ranked if move < 0.25 or only_plain else singles
            donor = self._drawn(donors, 3 * reach)
            child |= {i: word for i, word in donor if len(donor) == 1 or self.rng.integers(2)}
            return tuple(sorted(child.items()))
        elif move < 0.7 and child:
            position = self._any(list(child))
            del child[position]
            if move < 0.5:
                return tuple(sorted(child.items()))
            if move < 0.6:
                return self._with_swap(child, position, only_plain)
        return self._with_swap(child, self._any(self.positions), only_plain)

    def _with_swap(self, changes: dict[int, str], position: int, only_plain: bool) -> _Genome:
        swaps = self._swaps(position)
        plain = only_plain or (swaps.plain and self.rng.random() < 0.25)
        if words := swaps.plain if plain else list(swaps.makers):
            changes[position] = self._any(words)
        return tuple(sorted(changes.items()))

    def _drawn(self, ranked: list[_Genome], reach: float) -> _Genome:
        return ranked[int(self.rng.exponential(reach / 3)) % len(ranked)]

    def _any(self, items: Sequence[Any]) -> Any:
        return items[self.rng.integers(len(items))]

    def _swaps(self, position: int) -> _Swaps:
        if position not in self.swaps:
            transformation = self.recipe.transformation
            if isinstance(transformation, Typos):  # Every typo, where the recipe tries a sample.
                transformation = Typos({})
            constraints = self.recipe.pre_transformation_constraints
            makers = {
                genome[0][1]: text.attack_attrs["last_transformation"]
                for text in transformation(self.original, constraints, [position])
                if (genome := self._genome(text)) and [i for i, _ in genome] == [position]
            }
            makers = dict(sorted(makers.items()))  # The host gathers some in sets.
            self.swaps[position] = _Swaps(makers, list(filter(self._is_plain, makers)))
        return self.swaps[position]

    def _is_plain(self, word: str) -> bool:
        tokenize = getattr(getattr(self.goal.model, "tokenizer", None), "tokenize", None)
        return tokenize is None or len(tokenize(f" {word}")) == 1

    def _genome(self, text: AttackedText) -> _Genome | None:
        if text.num_words != self.original.num_words:
            return None
        pairs = enumerate(zip(self.original.words, text.words, strict=True))
        return tuple((position, new) for position, (old, new) in pairs if old != new)

    def _text(self, genome: _Genome) -> AttackedText | None:
        """Built a swap at a time, so that each step passes the recipe's constraints."""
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
