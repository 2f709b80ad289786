"""Two small heads on the reader's frozen states: which words were swapped, and the class.

Both learn from one pass over reference texts with random swaps. The class is the one that the
victim gave before the swaps, so that head learns to look past them.
"""

import itertools
import math
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import Ridge
from sklearn.metrics import cohen_kappa_score

from textattack_detect._errors import DetectError
from textattack_detect._language.corruption import Corrupter
from textattack_detect._language.passages import BLOCK_PASSAGES, Cut, Passage
from textattack_detect._language.synonyms import forms_of
from textattack_detect._models.acceleration import fast_matmul
from textattack_detect._models.batch import Batch
from textattack_detect._text import fields
from textattack_detect._text.words import Word
from textattack_detect.detectors._combined.reader import Reader
from textattack_detect.detectors._geometry import Floats, log_of

Probabilities = NDArray[np.float32]

_MAX_ROUNDS = 4
_TYPO_SHARE = 0.07
# This share of passages gets errors of grammar. Those are no attack, so they count as the writer's
# own words.
_CLUMSY_SHARE = 0.4
_TAGGER_WIDTH = 128
_EPOCHS = 3
_STEP_WORDS = 256
_LEARNING_RATE = 1e-3
_DROPOUT = 0.15
_MIN_STEPS = 200
_RIDGE_PER_FEATURE = 2.0
_FOLDS = 4


class Tagged(NamedTuple):
    words: list[list[Word]]
    swapped: list[Probabilities]
    """Per text and word, the probability that the word is not the writer's."""
    votes: list[Floats]
    """Per text, words x classes: what each word adds. The linear head can so score any part."""
    intercepts: Floats

    def class_scores(self, counted: Sequence[NDArray[np.bool_]] | None = None) -> Floats:
        """Return the class head's texts x classes, from each text's `counted` words or from all."""
        found = np.tile(self.intercepts, (len(self.words), 1))
        for row, (words, votes) in enumerate(zip(self.words, self.votes, strict=True)):
            for field in (0, 1):
                own = np.array([word.field == field for word in words], bool)
                own &= True if counted is None else counted[row]
                found[row] += votes[own].sum(0) / max(1, own.sum())
        return found


def tag(
    reader: Reader, heads: Mapping[str, Any], cuts: Sequence[Cut], vouched: Container[str] = ()
) -> Tagged:
    layers = [torch.tensor(heads[name]) for name in ("hidden", "hidden_bias", "out", "out_bias")]
    classes = len(heads["class_slopes"])
    slopes = heads["class_slopes"].reshape(classes, -1, reader.width)
    parts = [part for cut in cuts for part in cut]
    found = {}
    for start in range(0, len(parts), BLOCK_PASSAGES):
        block = parts[start : start + BLOCK_PASSAGES]
        for number, states in reader.states([passage for passage, _ in block]):
            words = block[number][1]
            probabilities = _swap_logits(torch.from_numpy(states), *layers).sigmoid().numpy()
            probabilities[[word.text in vouched for word in words]] = 0
            found[start + number] = np.c_[probabilities, states @ slopes[:, words[0].field].T]
    numbers = itertools.count()
    tables = [
        np.concatenate([np.empty((0, 1 + classes)), *(found[next(numbers)] for _ in cut)])
        for cut in cuts
    ]
    return Tagged(
        [[word for _, own in cut for word in own] for cut in cuts],
        [table[:, 0].astype(np.float32) for table in tables],
        [table[:, 1:] for table in tables],
        heads["class_intercepts"],
    )


def train(
    reader: Reader, corrupter: Corrupter, reference: Batch, cuts: list[Cut], words: int, seed: int
) -> dict[str, Any]:
    """Train both heads, and return their arrays with the class head's "agreement".

    About `words` words are read, in shuffled rounds over `cuts`, the reference's passages.
    """
    rng = np.random.default_rng([seed, 1])
    order = np.concatenate([rng.permutation(len(cuts)) for _ in range(_MAX_ROUNDS)])
    sizes = np.array([sum(len(own) for _, own in cuts[row]) for row in order])
    rows = order[: np.searchsorted(sizes.cumsum(), words) + 1]
    drawn = [cuts[row] for row in rows]
    passages = [passage for cut in drawn for passage, _ in cut]
    edits = [corrupter.at_random(passage.words, _TYPO_SHARE) for passage in passages]
    if not any(edits):
        raise DetectError("the reference holds too few words.")
    labels = [
        i in edit and edit[i] not in forms_of(word)
        for passage, edit in zip(passages, edits, strict=True)
        for i, word in enumerate(passage.words)
    ]
    for number in np.flatnonzero(rng.random(len(passages)) < _CLUMSY_SHARE).tolist():
        edits[number] = corrupter.blunders(passages[number].words) | edits[number]
    starts = np.cumsum([0, *(len(passage.words) for passage in passages)])
    states = torch.empty(len(labels), reader.width, dtype=torch.float16)
    # The class head reads each text's mean word state, side by side for the sentences of a pair.
    places = [(row, own[0].field) for row, cut in enumerate(drawn) for _, own in cut]
    sums = np.zeros((len(drawn), len(fields(reference.texts[0])), reader.width))
    counts = np.zeros_like(sums[..., :1])
    for number, array in reader.states(list(map(Passage.edited, passages, edits))):
        own = torch.from_numpy(array)
        sums[places[number]] += own.sum(0).numpy()
        counts[places[number]] += len(own)
        states[starts[number] : starts[number + 1]] = own
    means = (sums / np.maximum(counts, 1)).reshape(len(drawn), -1)
    tagger = _trained_tagger(states, torch.tensor(labels, dtype=torch.float32), seed)
    outputs, is_held_out = log_of(reference.probabilities)[rows], rows % _FOLDS == 0
    return tagger | _class_head(means, outputs) | {"agreement": _kappa(means, outputs, is_held_out)}


def _kappa(means: Floats, outputs: Floats, is_held_out: NDArray[np.bool_]) -> float:
    """Return how far a class head agrees with the victim on held-out texts, beyond chance."""
    sides = outputs[is_held_out].argmax(axis=1)
    if is_held_out.all() or not is_held_out.any():
        return 0
    head = _class_head(means[~is_held_out], outputs[~is_held_out])
    scores = means[is_held_out] @ head["class_slopes"].T + head["class_intercepts"]
    return agreement(sides, scores.argmax(axis=1), 0, fewest=1)


def agreement(
    sides: NDArray[np.intp], seconds: NDArray[np.intp], otherwise: float, fewest: int = 10
) -> float:
    """Return Cohen's kappa, or `otherwise` unless the victim gives two classes `fewest` times."""
    if np.sum(np.bincount(sides) >= fewest) < 2:
        return otherwise
    return round(float(cohen_kappa_score(sides, seconds)), 3)


def _class_head(means: Floats, log_probabilities: Floats) -> dict[str, NDArray[Any]]:
    """Fit a ridge regression from the texts' mean states to the victim's log-probabilities."""
    centre, spread = means.mean(axis=0), means.std(axis=0) + 1e-6
    targets = log_probabilities - log_probabilities.mean(axis=1, keepdims=True)
    ridge = Ridge(_RIDGE_PER_FEATURE * means.shape[1]).fit((means - centre) / spread, targets)
    slopes = np.ascontiguousarray(ridge.coef_ / spread)
    return {"class_slopes": slopes, "class_intercepts": ridge.intercept_ - slopes @ centre}


def _swap_logits(states: torch.Tensor, *layers: torch.Tensor) -> torch.Tensor:
    linear = torch.nn.functional.linear
    return linear(torch.nn.functional.gelu(linear(states, *layers[:2])), *layers[2:])[:, 0]


def _trained_tagger(
    states: torch.Tensor, labels: torch.Tensor, seed: int
) -> dict[str, NDArray[Any]]:
    """Train a network with one hidden layer. The inputs' scaling is folded into its weights."""
    generator = torch.Generator().manual_seed(seed)
    sample = states[torch.randperm(len(states), generator=generator)[:10_000]].float()
    centre, spread = sample.mean(0), sample.std(0, correction=0) + 1e-3
    layers = [
        torch.nn.Parameter(start)
        for rows, width in ((_TAGGER_WIDTH, states.shape[1]), (1, _TAGGER_WIDTH))
        for start in (
            torch.randn(rows, width, generator=generator) / math.sqrt(3 * width),
            torch.zeros(rows),
        )
    ]
    epochs = max(_EPOCHS, math.ceil(_MIN_STEPS / math.ceil(len(states) / _STEP_WORDS)))
    steps = [
        step
        for _ in range(epochs)
        for step in torch.randperm(len(states), generator=generator).split(_STEP_WORDS)
    ]
    optimiser = torch.optim.AdamW(layers, weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, total_steps=len(steps)
    )
    with torch.enable_grad(), fast_matmul(learning=True):
        for step in steps:
            inputs = (states[step].float() - centre) / spread
            kept = torch.rand(inputs.shape, generator=generator) > _DROPOUT
            logits = _swap_logits(inputs * kept / (1 - _DROPOUT), *layers)
            torch.nn.functional.binary_cross_entropy_with_logits(logits, labels[step]).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    hidden, bias, out, out_bias = (layer.detach() for layer in layers)
    folded = {"hidden": hidden / spread, "hidden_bias": bias - (hidden / spread) @ centre}
    return {k: v.numpy() for k, v in (folded | {"out": out, "out_bias": out_bias}).items()}
