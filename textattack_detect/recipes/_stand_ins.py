"""Parts of TextAttack's recipes that need only the model hub and installed packages."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from textattack.constraints import Constraint
from textattack.constraints.semantics.sentence_encoders import SentenceEncoder
from textattack.shared import AttackedText
from textattack.shared.validators import transformation_consists_of_word_swaps
from textattack.transformations import WordSwap

from textattack_detect._language.synonyms import Synonyms
from textattack_detect._language.word_classes import word_classes
from textattack_detect._models.encoder import Encoder
from textattack_detect._text.words import in_case_of, is_stop_word

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# Its cosine distances against the Universal Sentence Encoder's. See benchmarks/stand_ins.py.
DISTANCE_RATIO = 2.5


class SynonymSwap(WordSwap):
    def __init__(self, synonyms: Synonyms, max_candidates: int | None = None) -> None:
        super().__init__()
        self.synonyms, self.max_candidates = synonyms, max_candidates

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Iterable[int]
    ) -> list[AttackedText]:
        # A search asks for one word at a time, and a whole text's cost little more.
        words = (word.lower() for word in current_text.words if not is_stop_word(word))
        self.synonyms.proposals(list(words), None)
        return list(super()._get_transformations(current_text, indices_to_modify))

    def _get_replacement_words(self, word: str) -> list[str]:
        others = self.synonyms.neighbours([word.lower()])[word.lower()]
        return [in_case_of(word, other) for other in others[: self.max_candidates]]

    def extra_repr_keys(self) -> list[str]:
        return ["max_candidates"]


class SameWordClass(Constraint):
    """A dictionary must allow the new word one of the old word's parts of speech."""

    def __init__(self, allow_verb_noun_swap: bool) -> None:
        super().__init__(compare_against_original=True)
        self.allow_verb_noun_swap = allow_verb_noun_swap

    def allows(self, old: str, new: str) -> bool:
        pair = word_classes(old), word_classes(new)
        swaps = self.allow_verb_noun_swap and all(own & {"NOUN", "VERB"} for own in pair)
        return swaps or bool(pair[0] & pair[1])

    def _check_constraint(self, transformed: AttackedText, reference: AttackedText) -> bool:
        changed = transformed.attack_attrs["newly_modified_indices"]
        return all(self.allows(reference.words[i], transformed.words[i]) for i in changed)

    def check_compatibility(self, transformation: Any) -> bool:
        return bool(transformation_consists_of_word_swaps(transformation))

    def extra_repr_keys(self) -> list[str]:
        return ["allow_verb_noun_swap"]


class SimilarSentence(SentenceEncoder):
    """Takes the arguments of the host's UniversalSentenceEncoder, and converts its threshold."""

    def __init__(
        self, encoder: Encoder, threshold: float, metric: str = "angular", **settings: Any
    ) -> None:
        distance = 1 - as_cosine(threshold, metric)
        super().__init__(round(max(-1, 1 - DISTANCE_RATIO * distance), 3), "cosine", **settings)
        self._encoder = encoder

    def encode(self, sentences: Sequence[str]) -> torch.Tensor:
        """The host gives the original once for each candidate."""
        rows = {sentence: row for row, sentence in enumerate(dict.fromkeys(sentences))}
        vectors = torch.from_numpy(self._encoder.encode(list(rows))[1][:, -1])
        return vectors[[rows[sentence] for sentence in sentences]]

    def _score_list(self, original: AttackedText, texts: Sequence[AttackedText]) -> Any:
        if self.skip_text_shorter_than_window and all(
            t.num_words < self.window_size for t in texts
        ):
            return torch.ones(len(texts))
        return super()._score_list(original, texts)

    def _sim_score(self, original: AttackedText, text: AttackedText) -> Any:
        return self._score_list(original, [text])


def as_cosine(threshold: float, metric: str) -> float:
    return math.cos(math.pi * (1 - threshold)) if metric == "angular" else threshold
