"""DISP's second part: from a masked word's context to an estimate of its vector."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import RidgeCV

from textattack_detect._console import counter
from textattack_detect._errors import DetectError
from textattack_detect._language.passages import Passage, per_passage, word_states
from textattack_detect._language.word_vectors import WordVectors
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.products import fast_products
from textattack_detect._text.words import is_stop_word

_MASKED_SHARE = 0.3
_MIN_EXAMPLES = 10


def fit_projection(
    encoder: Encoder, passages: Sequence[Passage], vectors: WordVectors, rng: np.random.Generator
) -> NDArray[np.float32]:
    """The linear layer, bias last, with the least squared error. The encoder stays as it is."""
    masked = [
        [
            number
            for number, word in enumerate(passage.words)
            if word.lower() in vectors.rows
            and not is_stop_word(word)
            and rng.random() < _MASKED_SHARE
        ]
        for passage in passages
    ]
    words = [
        p.words[i].lower() for p, numbers in zip(passages, masked, strict=True) for i in numbers
    ]
    if len(words) < _MIN_EXAMPLES:
        raise DetectError("its word vectors cover almost none of the reference's words.")
    ridge = RidgeCV(alphas=np.logspace(0, 4, 9), gcv_mode="svd")
    ridge.fit(_contexts(encoder, passages, masked), vectors.of(words).unit)
    return np.vstack([ridge.coef_.T, ridge.intercept_]).astype(np.float32)


def estimates(
    encoder: Encoder,
    projection: NDArray[np.float32],
    passages: Sequence[Passage],
    masked: Sequence[Sequence[int]],
) -> NDArray[np.float32]:
    """One vector for each masked word, in order."""
    return np.asarray(_contexts(encoder, passages, masked) @ projection[:-1] + projection[-1])


def _contexts(
    encoder: Encoder, passages: Sequence[Passage], masked: Sequence[Collection[int]]
) -> NDArray[np.float32]:
    wanted = [(p, list(numbers)) for p, numbers in zip(passages, masked, strict=True) if numbers]
    mask = encoder.tokenizer.mask_token
    hidden = [passage.edited(dict.fromkeys(numbers, mask)) for passage, numbers in wanted]
    found = {}
    with torch.no_grad(), fast_products(), counter("Reading contexts", len(hidden)) as bar:
        for rows, states, _ in word_states(encoder, hidden):
            for row, own in per_passage(states.float(), rows, hidden).items():
                found[row] = own[wanted[row][1]]
            bar.update(len(rows))
    return torch.cat([found[row] for row in range(len(hidden))]).numpy()
