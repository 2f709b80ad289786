"""Leave a text as it is, and bury it in harmless writing."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from typing import Annotated, Any

import numpy as np
from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.goal_function_results import GoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import SearchMethod
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_detect._errors import DetectError
from textattack_detect._io.datasets import texts_of
from textattack_detect._settings import About, Resource
from textattack_detect._text import fields
from textattack_detect._text.words import find_words, is_stop_word
from textattack_detect.recipes._base import flips, recipe, rewrite, seeded_by

_PLACES = ("after", "before", "around")
_FIRST_WORDS = 8
_GROWTH = 2
# This share of the texts is padded with loose words, and the rest with sentences.
_LOOSE_SHARE = 0.25


class Filler(Transformation):
    def __init__(self, sentences: Sequence[str], max_words: int) -> None:
        self.sentences, self.max_words = list(sentences), max_words

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        return [text for texts in self.rounds(current_text) for text in texts]

    def rounds(self, text: AttackedText) -> Iterator[list[AttackedText]]:
        """Yield the text padded in each place, with twice as much filler in each round.

        Of a pair, the last text is padded.
        """
        rng = seeded_by(text.text)
        *others, own = fields(text.tokenizer_input)
        is_loose = rng.random() < _LOOSE_SHARE
        size = min(_FIRST_WORDS, self.max_words)
        while any(map(str.isalpha, own)):
            padded = []
            for place in (_PLACES[number] for number in rng.permutation(len(_PLACES))):
                pieces = self._pieces(size, is_loose, rng)
                cut = {"after": 0, "before": len(pieces), "around": len(pieces) // 2}[place]
                whole = " ".join([*pieces[:cut], own, *pieces[cut:]])
                padded.append(rewrite(text, [*others, whole]))
                padded[-1].attack_attrs["details"] = {"padding": place, "loose_words": is_loose}
            yield padded
            if size == self.max_words:
                return
            size = min(size * _GROWTH, self.max_words)

    def _pieces(self, size: int, is_loose: bool, rng: np.random.Generator) -> list[str]:
        """Return sentences, or loose words from them, that have at most `size` words in all."""
        pool = self.sentences
        if is_loose:
            words = [word.text.lower() for word in find_words(" ".join(pool))]
            pool = [word for word in words if not is_stop_word(word)] or pool
        pieces: list[str] = []
        endless = itertools.cycle(pool[number] for number in rng.permutation(len(pool)))
        while (size := size - len((piece := next(endless)).split())) >= 0:
            pieces.append(piece)
        return pieces or [" ".join(piece.split()[:size])]

    def extra_repr_keys(self) -> list[str]:
        return ["max_words"]


class PaddingSearch(SearchMethod):
    is_black_box = True

    def __init__(self, filler: Filler) -> None:
        self.filler = filler

    def perform_search(self, initial_result: GoalFunctionResult) -> GoalFunctionResult:
        best = initial_result
        for text in itertools.chain.from_iterable(self.filler.rounds(initial_result.attacked_text)):
            results, is_spent = self.get_goal_results([text])
            best = max([best, *results], key=lambda result: (flips(result), result.score))
            if flips(best) or is_spent:
                break
        return best


class Padding(AttackRecipe):
    """Harmless sentences or words around the unchanged text, until the victim gives way.

    It adds 8 words, and twice as many in each round: before, after and around the text, or a pair's
    second text. Three texts in four get whole sentences, and the others loose words.
    """

    @staticmethod
    @recipe("padding")
    def build(
        model_wrapper: Any,
        *,
        filler: Annotated[str | None, Resource("a file of harmless texts; none: ours")] = None,
        max_words: Annotated[int, About("most words added", 1, 20_000)] = 600,
    ) -> Attack:
        own = resources.files("textattack_detect") / "_resources" / "filler.txt"
        texts = texts_of(filler) if filler else own.read_text(encoding="utf-8").splitlines()
        sentences = [text for text in texts if isinstance(text, str) and text.strip()]
        if not sentences:
            raise DetectError(f"padding: {filler} holds no single texts to pad with.")
        padding = Filler(sentences, max_words)
        return Attack(UntargetedClassification(model_wrapper), [], padding, PaddingSearch(padding))
