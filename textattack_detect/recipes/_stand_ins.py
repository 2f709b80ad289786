"""Parts for TextAttack's recipes that need only the model hub, or do the same work faster."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from textattack.constraints import Constraint
from textattack.constraints.semantics.sentence_encoders import SentenceEncoder
from textattack.shared import AttackedText, utils
from textattack.shared.validators import transformation_consists_of_word_swaps
from textattack.transformations import WordSwap, WordSwapMaskedLM

from textattack_detect._language.synonyms import Synonyms, word_classes
from textattack_detect._models.acceleration import packed_matmul
from textattack_detect._models.frozen import FrozenTextEncoder
from textattack_detect._text.words import in_case_of, is_stop_word

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# Its cosine distances against the Universal Sentence Encoder's. See benchmarks/stand_ins.py.
DISTANCE_RATIO = 2.5

# Those of a word of six pieces, which take the host some minutes.
_MOST_SPELLINGS = 8**6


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
        self, encoder: FrozenTextEncoder, threshold: float, metric: str = "angular", **settings: Any
    ) -> None:
        distance = 1 - as_cosine(threshold, metric)
        super().__init__(round(max(-1, 1 - DISTANCE_RATIO * distance), 3), "cosine", **settings)
        self._encoder = encoder

    def encode(self, sentences: Sequence[str]) -> torch.Tensor:
        """The host gives the original once for each candidate."""
        rows = {sentence: row for row, sentence in enumerate(dict.fromkeys(sentences))}
        vectors = torch.from_numpy(self._encoder.embeddings(self._encoder.tokens(list(rows))))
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


class MaskedLM(torch.nn.Module):
    """A masked language model that never changes, and that remembers its last answer.

    BERT-Attack asks about the same text until a swap is kept.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.config = model, model.config
        self._matmul = packed_matmul(model)
        self._last: tuple[list[list[int]], Any] = [], None

    def forward(self, **inputs: torch.Tensor) -> Any:
        if (ids := inputs["input_ids"].tolist()) != self._last[0]:
            with self._matmul:
                self._last = ids, self.model(**inputs)
        return self._last[1]


class UnpaddedMaskedSwap(WordSwapMaskedLM):
    def __init__(self, model: Any, tokenizer: Any, **settings: Any) -> None:
        super().__init__(masked_language_model=MaskedLM(model), tokenizer=tokenizer, **settings)
        self.masked_lm_name = type(model).__name__

    def _encode_text(self, text: str | list[str]) -> Any:
        """The host pads every text to 512 tokens."""
        encoded = self._lm_tokenizer(
            text, max_length=self.max_length, truncation=True, padding=True, return_tensors="pt"
        )
        return encoded.to(utils.device)

    def _bert_attack_replacement_words(
        self, current_text: AttackedText, index: int, id_preds: torch.Tensor, **logits: Any
    ) -> list[str]:
        """The host scores all 8**n spellings of a word of n pieces, then keeps the first few."""
        tokenizer = self._lm_tokenizer
        masked = current_text.replace_word_at_index(index, tokenizer.mask_token)
        ids = self._encode_text(masked.text)["input_ids"][0].tolist()
        if tokenizer.mask_token_id not in ids:
            return []
        count = len(tokenizer.tokenize(current_text.words[index]))
        predicted = id_preds[ids.index(tokenizer.mask_token_id) :][:count].tolist()
        if len(predicted) < 2:
            return list(
                super()._bert_attack_replacement_words(current_text, index, id_preds, **logits)
            )
        pieces = [tokenizer.convert_ids_to_tokens(row) for row in predicted]
        spellings = itertools.islice(itertools.product(*pieces), _MOST_SPELLINGS)
        words = ("".join(spelling).replace("##", "") for spelling in spellings)
        return list(itertools.islice(filter(utils.is_one_word, words), self.max_candidates))
