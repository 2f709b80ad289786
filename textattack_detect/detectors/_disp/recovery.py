"""DISP's estimator and recovery: from a masked word's context to the nearest vocabulary words."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA
from sklearn.linear_model import RidgeCV

from textattack_detect._console import counter
from textattack_detect._errors import DetectError
from textattack_detect._language.passages import Passage, word_tokens
from textattack_detect._language.word_vectors import WordVectors
from textattack_detect._models.frozen import FrozenWordEncoder
from textattack_detect._models.pauses import pause_point
from textattack_detect._text.words import is_stop_word

_MASKED_SHARE = 0.3
_MIN_EXAMPLES = 10

# A candidate scores its cosines with the estimate and with the word as written, plus these.
_FREQUENCY_BONUS = 0.04
_ONE_EDIT_BONUS = 0.8
_TWO_EDITS_BONUS = 0.35
_SAME_ENDS_BONUS = 0.1
# An estimate made with little context lies nearest to function words.
_STOP_WORD_COST = 0.3
# A real word is less often a typo than an unknown one is.
_KNOWN_WORD_SPELLING = 0.3
_TWO_EDIT_LETTERS = 7
_BLOCK = 128


def fit_projection(
    encoder: FrozenWordEncoder,
    passages: Sequence[Passage],
    vectors: WordVectors,
    rng: np.random.Generator,
) -> NDArray[np.float32]:
    """Return the least-squares map, bias last, from a masked word's state to its vector."""

    def is_drawn(word: str) -> bool:
        is_usable = word.lower() in vectors.rows and not is_stop_word(word)
        return is_usable and rng.random() < _MASKED_SHARE

    masked = [[i for i, word in enumerate(p.words) if is_drawn(word)] for p in passages]
    words = [p.words[i].lower() for p, own in zip(passages, masked, strict=True) for i in own]
    if len(words) < _MIN_EXAMPLES:
        raise DetectError("its word vectors cover almost none of the reference's words.")
    ridge = RidgeCV(alphas=np.logspace(0, 4, 9), gcv_mode="svd")
    ridge.fit(_contexts(encoder, passages, masked), vectors.of(words).unit)
    return np.vstack([ridge.coef_.T, ridge.intercept_]).astype(np.float32)


def estimates(
    encoder: FrozenWordEncoder,
    projection: NDArray[np.float32],
    passages: Sequence[Passage],
    masked: Sequence[Sequence[int]],
) -> NDArray[np.float32]:
    """Return the estimated vector of each masked word, in order."""
    return np.asarray(_contexts(encoder, passages, masked) @ projection[:-1] + projection[-1])


def _contexts(
    encoder: FrozenWordEncoder, passages: Sequence[Passage], masked: Sequence[Collection[int]]
) -> NDArray[np.float32]:
    """Mask these words of each passage, and return the encoder's states at them, in order."""
    wanted = [(p, list(numbers)) for p, numbers in zip(passages, masked, strict=True) if numbers]
    mask = encoder.tokenizer.mask_token
    hidden = [passage.edited(dict.fromkeys(numbers, mask)) for passage, numbers in wanted]
    found = {}
    with counter("Reading contexts", len(hidden)) as bar:
        for row, states in encoder.word_states(word_tokens(encoder, hidden)):
            found[row] = states[wanted[row][1]]
            bar.update(1)
    return np.concatenate([found[row] for row in range(len(hidden))])


class Originals(NamedTuple):
    words: list[str]
    """The words that it may have been, the likeliest first."""
    misspelled: bool
    """Whether the word is unknown, and its likeliest original is one edit away."""


class Recovery:
    """Finds the `kept` words of the vocabulary that a corrupted word most likely was."""

    def __init__(self, vocabulary: WordVectors, counts: Mapping[str, int], kept: int) -> None:
        self._vocabulary = vocabulary
        self._kept = kept
        self._frequencies = np.log1p([counts.get(word, 0) for word in vocabulary.words])
        self._stop_words = np.array(list(map(is_stop_word, vocabulary.words)))

    def __call__(
        self, words: Sequence[str], estimates: NDArray[np.float32], written: WordVectors
    ) -> list[Originals]:
        """Return each word's originals. `words` are in lower case; `written` has their vectors."""
        queries = WordVectors(list(words), estimates).unit
        for row, word in enumerate(words):
            if word in written.rows:
                queries[row] += written.unit[written.rows[word]]
        recovered: list[Originals] = []
        for start in range(0, len(words), _BLOCK):
            pause_point()
            block = words[start : start + _BLOCK]
            nearness = queries[start : start + _BLOCK] @ self._vocabulary.unit.T
            edits = process.cdist(
                block, self._vocabulary.words, scorer=OSA.distance, score_cutoff=2, dtype=np.uint8
            )
            recovered += map(self._best, block, nearness, edits)
        return recovered

    def _best(
        self, word: str, nearness: NDArray[np.float32], edits: NDArray[np.uint8]
    ) -> Originals:
        scores, candidates = nearness + _FREQUENCY_BONUS * self._frequencies, self._vocabulary.words
        if not is_stop_word(word):
            scores[self._stop_words] -= _STOP_WORD_COST
        known = word in self._vocabulary.rows
        for row in np.flatnonzero(edits <= (2 if len(word) >= _TWO_EDIT_LETTERS else 1)):
            same_ends = (candidates[row][0], candidates[row][-1]) == (word[0], word[-1])
            edit_bonus = _ONE_EDIT_BONUS if edits[row] == 1 else _TWO_EDITS_BONUS
            spelling = edit_bonus + _SAME_ENDS_BONUS * same_ends
            scores[row] += spelling * (_KNOWN_WORD_SPELLING if known else 1)
        scores[edits == 0] = -np.inf
        # To sort the whole vocabulary would take longer than all the rest.
        least = np.partition(scores, -min(self._kept, len(scores)))[-self._kept :].min()
        top = np.flatnonzero(scores >= least)
        best = top[np.argsort(-scores[top], kind="stable")[: self._kept]]
        return Originals([candidates[row] for row in best], not known and edits[best[0]] == 1)
