"""A transformer's view of a text: the part that it reads, and the tokens that it leans on."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from textattack_detect._models.encoder import Encoder
from textattack_detect._text import Text, fields, from_fields
from textattack_detect._text.words import Word

_NO_WORD = re.compile(r"\W")


class Gradients(NamedTuple):
    """Of one text."""

    tokens: dict[str, Any]
    norms: NDArray[np.float32]
    """-1 at special tokens."""

    def of_words(self, words: Sequence[Word]) -> NDArray[np.float64]:
        """Each word's largest token norm; 0 past the window."""
        places = zip(self.tokens["fields"], self.tokens["offset_mapping"], self.norms, strict=False)
        by_last = {(field, end - 1): float(norm) for field, (_, end), norm in places if norm >= 0}
        return np.array(
            [max(by_last.get((w.field, i), 0.0) for i in range(w.start, w.end)) for w in words]
        )


def gradients(
    encoder: Encoder, texts: Sequence[Text], decisions: Callable[[torch.Tensor], torch.Tensor]
) -> list[Gradients]:
    tokens, found = encoder.tokens(texts, spans=True), []
    for row, norms in enumerate(encoder.saliency(tokens, decisions)):
        norms[[field is None for field in tokens["fields"][row] or [None]]] = -1
        found.append(Gradients({name: rows[row] for name, rows in tokens.items()}, norms))
    return found


def read_parts(encoder: Encoder, texts: Sequence[Text]) -> list[Text]:
    tokens, kept = encoder.tokens(texts, spans=True), []
    for text, spans, owners in zip(texts, tokens["offset_mapping"], tokens["fields"], strict=True):
        parts = list(fields(text))
        for number, part in enumerate(parts if len(spans) == encoder.reading.window else ()):
            own = [span for span, owner in zip(spans, owners, strict=True) if owner == number]
            start, end = (own[0][0], own[-1][1]) if own else (0, 0)
            # The rest of a word that the window cuts belongs to it. Blanks keep the places.
            parts[number] = " " * start + part[start:end] + _NO_WORD.split(part[end:], 1)[0]
        kept.append(from_fields(parts))
    return kept
