"""What `combined` asks of the victim: margins, and how much each word matters to it."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from textattack_detect._models.batch import Batch
from textattack_detect._models.saliency import has_gradients, saliency
from textattack_detect._text import Text, fields, from_fields
from textattack_detect._text.words import Word
from textattack_detect.detectors._geometry import Floats

# A black box may round a probability to zero.
_LEAST_PROBABILITY = 1e-6
_NO_WORD = re.compile(r"\W")


def log_of(probabilities: Floats) -> Floats:
    return np.asarray(np.log(probabilities + _LEAST_PROBABILITY))


def margins(scores: Floats, classes: NDArray[np.intp]) -> Floats:
    """How far each row's class leads the best other one."""
    own = np.arange(scores.shape[1]) == classes[:, None]
    return np.asarray(scores[own] - np.where(own, -np.inf, scores).max(axis=1))


def read_part(batch: Batch) -> list[Text]:
    """Without the ends that the victim cuts off, which an attacker could fill with anything."""
    encoder, texts = batch._victim.encoder, batch.texts
    if encoder is None or not encoder.tokenizer.is_fast:
        return list(texts)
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


def word_weights(batch: Batch, words: Sequence[list[Word]]) -> list[Floats]:
    """Gradient norms, which are 0 past the victim's window; equal weights for a black box."""
    if not has_gradients(batch):
        return [np.ones(len(own)) for own in words]
    found = saliency(batch)
    return [np.array(found.of_words(row, own)) for row, own in enumerate(words)]


def mask_of(batch: Batch) -> str:
    """What hides a word from the victim: its mask token, or else nothing."""
    encoder = batch._victim.encoder
    return "" if encoder is None else encoder.tokenizer.mask_token or ""
