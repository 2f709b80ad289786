"""Typo attacks after Pruthi, Dhingra & Lipton (2019)."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.constraints.pre_transformation import RepeatModification
from textattack.goal_function_results import GoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_detect._models import hub
from textattack_detect._settings import About
from textattack_detect._text.typos import KINDS, typos
from textattack_detect._text.words import can_misspell
from textattack_detect.recipes._base import (
    KeepLinks,
    Search,
    SkipStopWords,
    flips,
    link_limits,
    recipe,
    replace_words,
    seeded_by,
    word_limits,
)

_MaxWords = Annotated[int | None, About("most words changed", 1)]
_MaxShare = Annotated[float | None, About("largest share of words changed, rounded up", 0.001, 1)]
_LIU_SAMPLE = {"add": 10, "key": 10}
_BLACK_BOX_WINDOW = 512


class Typos(Transformation):
    """Offers swap, drop, add and keyboard edits. Of a kind with a limit, it offers a sample."""

    def __init__(self, limits: Mapping[str, int]) -> None:
        self.limits = dict(limits)

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        candidates = []
        for index in sorted(indices_to_modify):
            for variant, kind in self._variants(current_text.words[index]).items():
                candidate = replace_words(current_text, {index: variant})
                candidate.attack_attrs["typo_kind"] = kind
                candidates.append(candidate)
        return candidates

    def _variants(self, word: str) -> dict[str, str]:
        rng, variants = seeded_by(word), {}
        for kind in KINDS:
            choices = typos(word, kind)
            for choice in rng.permutation(len(choices))[: self.limits.get(kind)]:
                variants[choices[choice]] = kind
        return variants

    def extra_repr_keys(self) -> list[str]:
        return ["limits"]


class _TypoSearch(Search):
    def _editable(self, text: AttackedText) -> list[int]:
        _, indices = self.get_indices_to_order(text)
        return sorted(index for index in indices if can_misspell(text.words[index]))

    def _candidates(
        self, text: AttackedText, original: AttackedText, indices: Iterable[int]
    ) -> list[AttackedText]:
        return list(self.get_transformations(text, original, indices_to_modify=tuple(indices)))


class GreedyTypoSearch(_TypoSearch):
    """Each round tries edits of unedited words and keeps the one that hurts the victim most.

    With `words_per_round`, a round covers only that many words, ranked by one trial typo each.
    """

    def __init__(self, words_per_round: int | None) -> None:
        self.words_per_round = words_per_round

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        original, best = initial_result.attacked_text, initial_result
        waiting = self._editable(original)
        if self.words_per_round is not None:
            trials = self._trials(original, waiting)
            if flip := _strongest_flip(trials.values()):
                return flip
            waiting = sorted(trials, key=lambda index: -trials[index].score)
        while waiting:
            tried = waiting[: self.words_per_round]
            results, _ = self.get_goal_results(
                self._candidates(best.attacked_text, original, tried)
            )
            if flip := _strongest_flip(results):
                return flip
            if not results:  # The query budget, or the limit on changed words, is spent.
                break
            strongest = max(results, key=lambda result: result.score)
            spent = set(tried)
            if strongest.score > best.score:
                best = strongest
                spent = best.attacked_text.attack_attrs["newly_modified_indices"]
            waiting = [index for index in waiting if index not in spent]
        return best

    def _trials(self, text: AttackedText, indices: list[int]) -> dict[int, GoalFunctionResult]:
        """Return, by position, the result of one random typo in each of these words."""
        rng, trials = seeded_by(text.text), {}
        window = _window(self.goal_function.model) or len(indices)
        # Words past this many cannot be in the victim's window, or within the query budget.
        for index in indices[: int(min(self.goal_function.query_budget, window))]:
            if candidates := self._candidates(text, text, [index]):
                trials[index] = candidates[rng.integers(len(candidates))]
        results, _ = self.get_goal_results(list(trials.values()))
        return dict(zip(trials, results, strict=False))

    def extra_repr_keys(self) -> list[str]:
        return ["words_per_round"]


class RandomTypoWalk(_TypoSearch):
    """Makes random edits, never guided by scores, until one flips (Liu et al. 2022)."""

    def __init__(self, max_steps: int) -> None:
        self.max_steps = max_steps

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        original, current = initial_result.attacked_text, initial_result
        rng = seeded_by(original.text)
        for _ in range(self.max_steps):
            indices = self._editable(current.attacked_text)
            if not indices:
                break
            kind, index = KINDS[rng.integers(len(KINDS))], indices[rng.integers(len(indices))]
            candidates = [
                candidate
                for candidate in self._candidates(current.attacked_text, original, [index])
                if candidate.attack_attrs["typo_kind"] == kind
            ]
            results, budget_spent = self.get_goal_results(candidates)
            if flip := next(filter(flips, results), None):
                return flip
            if results:
                current = results[rng.integers(len(results))]
            if budget_spent:
                break
        return current

    def extra_repr_keys(self) -> list[str]:
        return ["max_steps"]


class PruthiGreedy(AttackRecipe):
    """Typos, chosen greedily by the victim's confidence (Pruthi et al. 2019).

    A word's first and last characters stay. Stop words, words with digits, and words of under 3 or
    over 40 letters are left alone. One trial typo for each word ranks the words. Each round then
    tries edits on the best unedited ones, and keeps the edit that lowers the confidence most.
    """

    @staticmethod
    @recipe("pruthi-greedy")
    def build(
        model_wrapper: Any,
        *,
        max_words: _MaxWords = None,
        max_share: _MaxShare = 0.25,
        words_per_round: Annotated[int, About("top-ranked words tried in a round", 1)] = 2,
        edits_per_kind: Annotated[int, About("edits of each kind tried on a word", 1)] = 4,
        exhaustive: Annotated[bool, About("try every edit of every word, as published")] = False,
        keep_links: KeepLinks = True,
    ) -> Attack:
        return Attack(
            UntargetedClassification(model_wrapper),
            [
                SkipStopWords(),
                RepeatModification(),
                *link_limits(keep_links),
                *word_limits(max_words, max_share),
            ],
            Typos({} if exhaustive else dict.fromkeys(KINDS, edits_per_kind)),
            GreedyTypoSearch(None if exhaustive else words_per_round),
        )


class PruthiRandom(AttackRecipe):
    """Typos, added at random until the prediction flips (Liu et al. 2022).

    Each step draws a kind of edit and a word, and tries all swaps or drops, or ten additions or key
    slips. Without a flip, it goes on from a random one. A word can be hit again and again.
    """

    @staticmethod
    @recipe("pruthi-random")
    def build(
        model_wrapper: Any,
        *,
        max_steps: Annotated[int | None, About("steps; none: half the victim's window", 1)] = None,
        max_words: _MaxWords = None,
        max_share: _MaxShare = None,
        keep_links: KeepLinks = True,
    ) -> Attack:
        return Attack(
            UntargetedClassification(model_wrapper),
            [SkipStopWords(), *link_limits(keep_links), *word_limits(max_words, max_share)],
            Typos(_LIU_SAMPLE),
            RandomTypoWalk(max_steps or (_window(model_wrapper) or _BLACK_BOX_WINDOW) // 2),
        )


def _window(model_wrapper: Any) -> int | None:
    model, tokenizer = model_wrapper.model, getattr(model_wrapper, "tokenizer", None)
    if hasattr(model, "config") and hasattr(tokenizer, "model_max_length"):
        return hub.window(model, tokenizer)
    return None


def _strongest_flip(results: Iterable[GoalFunctionResult]) -> GoalFunctionResult | None:
    return max(filter(flips, results), key=lambda result: result.score, default=None)
