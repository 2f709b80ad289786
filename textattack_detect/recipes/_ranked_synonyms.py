"""Synonyms of the original's words, cut down to those that a language model finds likely."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from textattack.shared import AttackedText
from textattack.transformations import WordSwap

from textattack_detect._language.lm import LanguageModel, Slot
from textattack_detect._language.synonyms import Synonyms
from textattack_detect._text import Text, fields
from textattack_detect._text.words import Word, in_case_of, is_stop_word
from textattack_detect.recipes._base import located_words, replace_words


class RankedSynonyms(WordSwap):
    """Candidates always come from the original text, so a synonym's synonym is never offered."""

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
        """The replacements, likeliest first, for those of these words that have any."""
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
                # Rounded first, because 0.28 * 25 is a little over 7.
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
    """Single content words, in the original's letter case."""
    others = neighbours.get(word.lower(), [])
    return [
        in_case_of(word, other) for other in others if other.isalpha() and not is_stop_word(other)
    ]
