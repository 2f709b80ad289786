"""TextAttack's masked-LM word swap, with the same candidates for a fraction of the work."""

import itertools
from typing import Any

import torch
from textattack.shared import AttackedText, utils
from textattack.transformations import WordSwapMaskedLM

from textattack_detect._models.products import packed_products

# Those of a word of six pieces, which take the host some minutes.
_MOST_SPELLINGS = 8**6


class MaskedLM(torch.nn.Module):
    """A masked language model that never changes, and that remembers its last answer.

    BERT-Attack asks about the same text until a swap is kept.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.config = model, model.config
        self._products = packed_products(model)
        self._last: tuple[list[list[int]], Any] = [], None

    def forward(self, **inputs: torch.Tensor) -> Any:
        if (ids := inputs["input_ids"].tolist()) != self._last[0]:
            with self._products:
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
