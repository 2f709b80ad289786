"""Disguise the words that give a text away, all in one manner, as a person would."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_function_results import GoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_detect._errors import DetectError, unknown
from textattack_detect._settings import About
from textattack_detect._text import fields
from textattack_detect._text.contacts import fixed_places
from textattack_detect._text.disguises import JOINED, KINDS, USUAL_KINDS
from textattack_detect._text.words import Word, can_misspell, replace
from textattack_detect.recipes._base import (
    KeepLinks,
    Search,
    SkipStopWords,
    flips,
    link_limits,
    located_words,
    recipe,
    rewrite,
    seeded_by,
)

# Ranking costs a query for each word, and few victims read further than this.
_MOST_RANKED = 300
_TRIES_AT_ONCE = 3


class Disguises(Transformation):
    def __init__(self, kinds: Sequence[str]) -> None:
        self.kinds = tuple(kinds)

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        words = _targets(current_text, indices_to_modify)
        found = (_disguised(current_text, [word], kind) for word in words for kind in self.kinds)
        return [text for text in found if text.text != current_text.text]

    def extra_repr_keys(self) -> list[str]:
        return ["kinds"]


class DisguiseSearch(Search):
    """Ranks the words by what their deletion does, and then disguises one more at a time."""

    def __init__(self, kinds: Sequence[str], max_kinds: int, max_share: float) -> None:
        self.kinds, self.max_kinds, self.max_share = tuple(kinds), max_kinds, max_share

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        original, best = initial_result.attacked_text, initial_result
        ranked = self._ranked(original)[: math.ceil(self.max_share * original.num_words)]
        for number in seeded_by(original.text).permutation(len(self.kinds))[: self.max_kinds]:
            kind, tried = self.kinds[number], {original.text}
            for start in range(0, len(ranked), _TRIES_AT_ONCE):
                counts = range(start + 1, min(start + _TRIES_AT_ONCE, len(ranked)) + 1)
                texts = (_disguised(original, ranked[:count], kind) for count in counts)
                new = {text.text: text for text in texts if text.text not in tried}
                tried.update(new)
                results, is_spent = self.get_goal_results(list(new.values()))
                if flip := next(filter(flips, results), None):
                    return flip
                best = max([best, *results], key=lambda result: result.score)
                if is_spent:
                    return best
        return best

    def _ranked(self, text: AttackedText) -> list[Word]:
        words = _targets(text, self.get_indices_to_order(text)[1])[:_MOST_RANKED]
        if not self.goal_function.model.victim.gives_scores:
            return sorted(words, key=lambda word: -len(word.text))
        without = (replace(text.tokenizer_input, {word: ""}) for word in words)
        results, _ = self.get_goal_results([rewrite(text, fields(own)) for own in without])
        scores = {word: result.score for word, result in zip(words, results, strict=False)}
        return sorted(scores, key=lambda word: -scores[word])

    def extra_repr_keys(self) -> list[str]:
        return ["max_kinds", "max_share"]


class Disguise(AttackRecipe):
    """Words disguised as people do it by hand: look-alikes, spacing, sound, HTML entities.

    Content words are ranked by what their deletion does, or by length if the victim gives only
    labels. One kind of disguise is drawn, and applied to one more word at a time. If that fails,
    another kind is tried. A result's `details` names it.

    The speller has a rule for each default kind, though not these tables. It has none for `lisp`,
    `pig-latin` and `infix`.
    """

    @staticmethod
    @recipe("disguise")
    def build(
        model_wrapper: Any,
        *,
        kinds: Annotated[tuple[str, ...], About(f"any of {', '.join(KINDS)}")] = USUAL_KINDS,
        max_kinds: Annotated[int, About("kinds tried on a text, one after another", 1)] = 3,
        max_share: Annotated[float, About("largest share of words changed", 0.001, 1)] = 0.6,
        keep_links: KeepLinks = True,
    ) -> Attack:
        kinds = tuple(dict.fromkeys(kind.lower() for kind in kinds))
        if not kinds:
            raise DetectError("disguise: kinds must name at least one kind.")
        for kind in kinds:
            if kind not in KINDS:
                raise unknown("kind of disguise", kind, KINDS)
        return Attack(
            UntargetedClassification(model_wrapper),
            [SkipStopWords(), *link_limits(keep_links)],
            Disguises(kinds),
            DisguiseSearch(kinds, max_kinds, max_share),
        )


def _disguised(text: AttackedText, words: Sequence[Word], kind: str) -> AttackedText:
    parts = fields(text.tokenizer_input)
    changes = {word: KINDS[kind](word.text, seeded_by(kind, word.text)) for word in words}
    if kind == JOINED:
        gaps = (Word(" ", w.field, n, n + 1) for w in words for n in (w.start - 1, w.end) if n > 0)
        fixed = fixed_places(text.tokenizer_input)
        changes = {
            gap: ""
            for gap in gaps
            if _is_space_between_letters(parts[gap.field], gap.start)
            and fixed.isdisjoint((gap.field, n) for n in (gap.start - 1, gap.end))
        }
    result = rewrite(text, fields(replace(text.tokenizer_input, changes)))
    result.attack_attrs["details"] = {"disguise": kind}
    return result


def _is_space_between_letters(text: str, place: int) -> bool:
    around = text[place - 1 : place + 2]
    return len(around) == 3 and around[1] == " " and around[::2].isalpha()


def _targets(text: AttackedText, indices: Iterable[int]) -> list[Word]:
    words = located_words(text)
    return [words[index] for index in sorted(indices) if can_misspell(words[index].text)]
