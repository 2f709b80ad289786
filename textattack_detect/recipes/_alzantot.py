"""The genetic synonym attack of Alzantot et al. (2018), and its ranking by Transformer-XL."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from textattack import Attack
from textattack.attack_recipes import AttackRecipe
from textattack.constraints import PreTransformationConstraint
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText
from textattack.transformations import WordSwap

from textattack_detect._language.lm import LanguageModel, Slot, load_language_model
from textattack_detect._language.synonyms import HUB_SYNONYMS, Synonyms, load_synonyms
from textattack_detect._models import hub
from textattack_detect._settings import About
from textattack_detect._text import Text, fields
from textattack_detect._text.words import Word, in_case_of, is_stop_word
from textattack_detect.recipes._base import (
    HubOnly,
    KeepLinks,
    SkipStopWords,
    all_of,
    link_limits,
    located_words,
    recipe,
    replace_words,
    word_limits,
)
from textattack_detect.recipes._genetic import GeneticSearch
from textattack_detect.recipes._victim import FastModelWrapper

_SYNONYMS = "counter-fitted"
_LANGUAGE_MODEL = "transfo-xl/transfo-xl-wt103"
_SMALL_MODEL = "distilbert/distilgpt2"


class AlzantotTXL(AttackRecipe):
    """Synonyms that a language model finds likely, chosen by a genetic search (Liu et al. 2022).

    Each content word's synonyms are ranked once, by their likelihood after the original text before
    it, so a replacement never gets a synonym of its own. Synonyms ignore sense and inflection;
    `right_context` and `max_share` make the attack stricter.

    With `guided=false` the search is the published one. It tries every replacement at `population`
    random positions. It then draws parents with odds exp(score / temperature), crosses them, and
    tries every replacement at one more random position of each child.

    Blind draws keep returning to words that do nothing. So by default one trial at each position
    orders them, each child has the best text's changes and a mate's, and positions take their turns
    in that order until a round gains nothing. After a flip, only the changes that it needs are
    kept.

    It departs from Liu et al. in these ways:

    - A share of a word's synonyms is kept, where they drop the four least likely.
    - A synonym is any single content word that the language model knows, and not one of the data
      set's 20,000 commonest.
    - One position with candidates is enough, where they need three.
    - Word i is ranked by the model's prediction for word i, and not for word i + 1.
    - Generations and changed words have separate limits.
    - Texts are ranked by the goal function's score, and not by their gain in any wrong class.
    """

    HUB_ONLY: ClassVar[HubOnly] = {
        "synonyms": ("hub", "counter-fitted vectors", HUB_SYNONYMS),
        "language_model": (_SMALL_MODEL, "Transformer-XL", _SMALL_MODEL),
    }

    @staticmethod
    @recipe("alzantot-txl")
    def build(
        model_wrapper: Any,
        *,
        synonyms: Annotated[str, About("counter-fitted, wordnet, hub or a file")] = _SYNONYMS,
        language_model: Annotated[str, About("hub name or folder")] = _LANGUAGE_MODEL,
        keep_share: Annotated[
            float, About("likeliest share of a word's synonyms kept, rounded up", 0.001, 1)
        ] = 0.8,
        right_context: Annotated[int, About("following words scored with a synonym", 0, 20)] = 0,
        population: Annotated[int, About("texts in a generation; Liu et al. use 20", 2)] = 3,
        generations: Annotated[int, About("most generations after the single swaps", 0)] = 100,
        temperature: Annotated[float, About("lower favours better parents more", 0.001)] = 0.3,
        guided: Annotated[bool, About("mutate by earlier scores; false: as published")] = True,
        max_words: Annotated[int | None, About("most words changed", 1)] = None,
        max_share: Annotated[
            float | None, About("largest share of words changed, rounded up", 0.001, 1)
        ] = None,
        keep_links: KeepLinks = True,
    ) -> Attack:
        source, model = all_of(
            "alzantot-txl",
            lambda: load_synonyms(synonyms, "--synonyms"),
            lambda: load_language_model(language_model, "--language-model"),
            advise_hub_only=synonyms == _SYNONYMS or language_model == _LANGUAGE_MODEL,
        )
        swaps = RankedSynonyms(source, model, keep_share, right_context)
        constraints = [
            SkipStopWords(),
            *link_limits(keep_links),
            *word_limits(max_words, max_share),
        ]
        # Another wrapper may truncate in a way that we do not know.
        if isinstance(model_wrapper, FastModelWrapper) and model_wrapper.tokenizer.is_fast:
            window = hub.window(model_wrapper.model, model_wrapper.tokenizer)
            constraints.append(SkipUnreadWords(model_wrapper.tokenizer, window))
        search = GeneticSearch(swaps, population, generations, temperature, guided)
        return Attack(UntargetedClassification(model_wrapper), constraints, swaps, search)


class RankedSynonyms(WordSwap):
    """Offers the synonyms of each word that a language model finds likeliest.

    Candidates always come from the original text, so a synonym's synonym is never offered.
    """

    def __init__(
        self,
        synonyms: Synonyms,
        language_model: LanguageModel,
        keep_share: float,
        right_context: int,
    ) -> None:
        super().__init__()
        self.synonyms = synonyms
        self.language_model = language_model
        self.keep_share = keep_share
        self.right_context = right_context
        self._ranked_text: Text | None = None
        self._ranked: dict[int, list[str]] = {}

    def candidates(self, original: AttackedText, indices: Iterable[int]) -> dict[int, list[str]]:
        """Return the replacements, likeliest first, for those of these words that have any."""
        if not self.synonyms.suits(original.tokenizer_input):
            return {}
        if original.tokenizer_input != self._ranked_text:
            self._ranked_text, self._ranked = original.tokenizer_input, {}
        wanted = sorted(index for index in indices if index < original.num_words)
        if new := [index for index in wanted if index not in self._ranked]:
            words = located_words(original)
            ranked = self._rank(original.tokenizer_input, [words[index] for index in new])
            self._ranked |= {index: ranked[words[index]] for index in new}
        return {index: self._ranked[index] for index in wanted if self._ranked[index]}

    def _rank(self, text: Text, words: Sequence[Word]) -> dict[Word, list[str]]:
        neighbours = self.synonyms.neighbours(sorted({word.text.lower() for word in words}))
        ranked = {}
        for field, part in enumerate(fields(text)):
            slots = {
                word: Slot(word.start, word.end, _usable(word.text, neighbours))
                for word in words
                if word.field == field
            }
            losses = self.language_model.slot_losses(part, [*slots.values()], self.right_context)
            for (word, slot), values in zip(slots.items(), losses, strict=True):
                # The product is rounded first, because 0.28 * 25 is a little over 7.
                count = math.ceil(round(self.keep_share * len(values), 6))
                best = np.argsort(values, kind="stable")[:count]
                ranked[word] = [slot.words[i] for i in best if np.isfinite(values[i])]
        return ranked

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        original = current_text
        while (previous := original.attack_attrs.get("previous_attacked_text")) is not None:
            original = previous
        return [
            replace_words(current_text, {index: word})
            for index, words in self.candidates(original, indices_to_modify).items()
            for word in words
            if word != current_text.words[index]
        ]

    def extra_repr_keys(self) -> list[str]:
        return ["keep_share", "right_context"]


def _usable(word: str, neighbours: dict[str, list[str]]) -> list[str]:
    """Return the word's neighbours that are single content words, in its letter case."""
    others = neighbours.get(word.lower(), [])
    return [
        in_case_of(word, other) for other in others if other.isalpha() and not is_stop_word(other)
    ]


class SkipUnreadWords(PreTransformationConstraint):
    """Shields the words that truncation hides from the victim: changing them wastes queries."""

    def __init__(self, tokenizer: Any, window: int) -> None:
        self.tokenizer = tokenizer
        self.window = window

    def _get_modifiable_indices(self, current_text: AttackedText) -> set[int]:
        parts = fields(current_text.tokenizer_input)
        encoded = self.tokenizer(*parts, truncation=True, max_length=self.window)
        return {
            index
            for index, word in enumerate(located_words(current_text))
            if encoded.char_to_token(word.start, sequence_index=word.field) is not None
        }

    def extra_repr_keys(self) -> list[str]:
        return ["window"]
