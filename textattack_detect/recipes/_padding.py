"""Leave a text as it is, and bury it in harmless writing."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_function_results import GoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_detect._settings import About
from textattack_detect._text.contacts import MARKUP
from textattack_detect._text.hiding import HIDINGS
from textattack_detect.recipes._base import Search, flips, recipe, rewrite, seeded_by
from textattack_detect.recipes._filler import PLACES, Filler, FillerSetting, padded

_FIRST_WORDS = 8
_GROWTH = 2
# This share of the texts is padded with loose words, and the rest with sentences.
_LOOSE_SHARE = 0.25
_Hide = Literal["in-html", "always", "never"]


class Paddings(Transformation):
    def __init__(self, filler: Filler, max_words: int, hide: _Hide) -> None:
        self.filler, self.max_words, self.hide = filler, max_words, hide

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        return list(self.growing(current_text))

    def growing(self, text: AttackedText) -> Iterator[AttackedText]:
        """Yield the text padded in each place, with twice as much filler in each round."""
        rng, own = seeded_by(text.text), text.tokenizer_input
        is_loose, hiding = rng.random() < _LOOSE_SHARE, None
        if self.hide == "always" or (self.hide == "in-html" and MARKUP.search(text.text)):
            hiding = list(HIDINGS)[seeded_by("hiding", text.text).integers(len(HIDINGS))]
        size = min(_FIRST_WORDS, self.max_words)
        while self.filler.suits(own):
            for place in (PLACES[number] for number in rng.permutation(len(PLACES))):
                pieces = self.filler.pieces(size, rng, loose=is_loose)
                found = rewrite(text, padded(own, pieces, place, hiding))
                details = {"padding": place, "loose_words": is_loose}
                found.attack_attrs["details"] = details | ({"hidden": hiding} if hiding else {})
                yield found
            if size == self.max_words:
                return
            size = min(size * _GROWTH, self.max_words)

    def extra_repr_keys(self) -> list[str]:
        return ["max_words", "hide"]


class PaddingSearch(Search):
    def __init__(self, paddings: Paddings) -> None:
        self.paddings = paddings

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        best = initial_result
        for text in self.paddings.growing(initial_result.attacked_text):
            results, is_spent = self.get_goal_results([text])
            best = max([best, *results], key=lambda result: (flips(result), result.score))
            if flips(best) or is_spent:
                break
        return best


class Padding(AttackRecipe):
    """Harmless sentences or words around the unchanged text, until the victim gives way.

    It adds 8 words, and twice as many in each round: before, after and around the text, or a pair's
    second text. Three texts in four get whole sentences, and the others loose words. In a text that
    has HTML tags, the filler is hidden in a comment, a style or an attribute.

    With protected classes, the commands draw the filler from the data's own allowed texts. In
    Python, give those as `filler`. The built-in small talk is English, and pads no other language.
    """

    @staticmethod
    @recipe("padding")
    def build(
        model_wrapper: Any,
        *,
        filler: FillerSetting = None,
        max_words: Annotated[int, About("most words added", 1, 20_000)] = 600,
        hide: Annotated[_Hide, About("hide it in markup: in-html, always or never")] = "in-html",
    ) -> Attack:
        own = Paddings(Filler(filler), max_words, hide)
        return Attack(UntargetedClassification(model_wrapper), [], own, PaddingSearch(own))
