"""Which tokens and words the victim's prediction leans on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._text.words import Word


@dataclass(frozen=True)
class Saliency:
    tokens: dict[str, Any]
    norms: list[NDArray[np.float32]]
    """Per text and token; -1 at special tokens."""

    def span(self, row: int, token: int) -> tuple[int, int, int]:
        """A token's field, start and end."""
        return (self.tokens["fields"][row][token], *self.tokens["offset_mapping"][row][token])

    def of_words(self, row: int, words: list[Word]) -> list[float]:
        """Each word's largest token norm; 0 past the victim's window."""
        by_character: dict[tuple[int, int], float] = {}
        for token in np.flatnonzero(self.norms[row] >= 0):
            field, _, end = self.span(row, int(token))
            by_character[field, end - 1] = float(self.norms[row][token])
        return [
            max(by_character.get((word.field, place), 0) for place in range(word.start, word.end))
            for word in words
        ]


def has_gradients(batch: Batch) -> bool:
    encoder = batch._victim.encoder
    return encoder is not None and encoder.classifies and bool(encoder.tokenizer.is_fast)


def saliency(batch: Batch) -> Saliency:
    encoder = batch._encoder()
    if not encoder.classifies:
        raise DetectError("it needs gradients, and the wrapper's model has no standard head.")
    if not has_gradients(batch):
        raise DetectError("it needs the victim's fast tokenizer; load that with use_fast=True.")

    def compute() -> Saliency:
        tokens = encoder.tokens(batch.texts, spans=True)
        norms = encoder.saliency(tokens)
        for row, fields in zip(norms, tokens["fields"], strict=True):
            row[[field is None for field in fields or [None]]] = -1
        return Saliency(tokens, norms)

    return batch.remember("saliency", compute)
