"""A victim's view of a text: the part that it reads, the words that it loses or leans on."""

import functools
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


def lost_to_unknown_token(
    encoder: Encoder, texts: Sequence[Text], words: Sequence[list[Word]]
) -> list[list[Word]]:
    tokens, unknown, found = encoder.tokens(texts, spans=True), encoder.tokenizer.unk_token_id, []
    rows = zip(tokens["input_ids"], tokens["fields"], tokens["offset_mapping"], strict=True)
    for row, own in zip(rows, words, strict=True):
        lost = {
            (field, place)
            for one, field, span in zip(*row, strict=False)
            if one == unknown
            for place in range(*span)
        }
        found.append(
            [
                word
                for word in (own if lost else ())
                if any((word.field, place) in lost for place in range(word.start, word.end))
            ]
        )
    return found


def lost_to_vocabulary(vectorisers: Sequence[Any], words: Sequence[list[Word]]) -> list[list[Word]]:
    """A word that a vectoriser drops on purpose, such as a stop word, is not lost."""
    readers = [(each.build_analyzer(), each.vocabulary_) for each in vectorisers]

    @functools.cache
    def is_lost(word: str) -> bool:
        known = [feature in vocabulary for cut, vocabulary in readers for feature in cut(word)]
        return bool(known) and not any(known)

    return [[word for word in own if is_lost(word.text)] for own in words]
