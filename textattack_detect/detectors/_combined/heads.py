"""Two small heads on the reader's frozen states: which words were swapped, and the class.

Both learn from one pass over reference texts with random swaps. The class is the one that the
victim gave before the swaps, so that head learns to look past them.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import Ridge

from textattack_detect._errors import DetectError
from textattack_detect._language.corruption import Corrupter
from textattack_detect._language.passages import BLOCK_PASSAGES, Passage
from textattack_detect._models.products import fast_products
from textattack_detect._text.words import Word
from textattack_detect.detectors._combined.reader import Reader
from textattack_detect.detectors._geometry import Floats

Cut = list[tuple[Passage, list[Word]]]
"""A text's passages, each with its words."""
Chances = NDArray[np.float32]

_MAX_ROUNDS = 4
_TYPO_SHARE = 0.07
_HIDDEN, _EPOCHS, _STEP_WORDS, _RATE, _DROPOUT = 128, 3, 256, 1e-3, 0.15
_MIN_STEPS = 200
_RIDGE_PER_FEATURE = 2.0


class Texts(NamedTuple):
    cuts: Sequence[Cut]
    log_probabilities: Floats
    """The victim's."""
    fields: int


class Reading(NamedTuple):
    swapped: list[Chances]
    """Per text and word, the probability that the word is not the writer's."""
    class_scores: Floats


def read(reader: Reader, heads: Mapping[str, Any], cuts: Sequence[Cut]) -> Reading:
    means = _Means(cuts, heads["class_slopes"].shape[1] // reader.width, reader.width)
    layers = [torch.tensor(heads[name]) for name in ("hidden", "hidden_bias", "out", "out_bias")]
    chances = {}
    passages = [passage for cut in cuts for passage, _ in cut]
    for start in range(0, len(passages), BLOCK_PASSAGES):
        for number, states in reader.states(passages[start : start + BLOCK_PASSAGES]):
            means.add(start + number, states)
            chances[start + number] = _swap_logits(states, *layers).sigmoid().numpy()
    numbers = itertools.count()
    swapped = [
        np.concatenate([np.empty(0, np.float32), *(chances[next(numbers)] for _ in cut)])
        for cut in cuts
    ]
    return Reading(swapped, means.rows() @ heads["class_slopes"].T + heads["class_intercepts"])


def train(
    reader: Reader,
    corrupter: Corrupter,
    texts: Texts,
    words: int,
    seed: int,
) -> dict[str, NDArray[Any]]:
    """`words` bounds how many words are read, in shuffled rounds over the texts."""
    rng, cuts = np.random.default_rng([seed, 1]), texts.cuts
    order = np.concatenate([rng.permutation(len(cuts)) for _ in range(_MAX_ROUNDS)])
    sizes = np.array([sum(len(own) for _, own in cuts[row]) for row in order])
    rows = order[: np.searchsorted(sizes.cumsum(), words) + 1]
    drawn = [cuts[row] for row in rows]
    passages = [passage for cut in drawn for passage, _ in cut]
    edits = [corrupter.at_random(passage.words, _TYPO_SHARE) for passage in passages]
    if not any(edits):
        raise DetectError("the reference holds too few words.")
    labels = [
        i in edit for p, edit in zip(passages, edits, strict=True) for i in range(len(p.words))
    ]
    starts = np.cumsum([0, *(len(passage.words) for passage in passages)])
    states = torch.empty(len(labels), reader.width, dtype=torch.float16)
    means = _Means(drawn, texts.fields, reader.width)
    for number, own in reader.states(list(map(Passage.edited, passages, edits))):
        means.add(number, own)
        states[starts[number] : starts[number + 1]] = own
    tagger = _trained_tagger(states, torch.tensor(labels, dtype=torch.float32), seed)
    return tagger | _class_head(means.rows(), texts.log_probabilities[rows])


class _Means:
    """Each text's mean word state, side by side for the two sentences of a pair."""

    def __init__(self, cuts: Sequence[Cut], fields: int, width: int) -> None:
        self._places = [(row, own[0].field) for row, cut in enumerate(cuts) for _, own in cut]
        self._sums = np.zeros((len(cuts), fields, width))
        self._counts = np.zeros((len(cuts), fields, 1))

    def add(self, passage: int, states: torch.Tensor) -> None:
        self._sums[self._places[passage]] += states.sum(0).numpy()
        self._counts[self._places[passage]] += len(states)

    def rows(self) -> Floats:
        return np.asarray(self._sums / np.maximum(self._counts, 1)).reshape(len(self._sums), -1)


def _class_head(means: Floats, log_probabilities: Floats) -> dict[str, NDArray[Any]]:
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
    generator = torch.Generator().manual_seed(seed)
    sample = states[torch.randperm(len(states), generator=generator)[:10_000]].float()
    centre, spread = sample.mean(0), sample.std(0, correction=0) + 1e-3
    layers = [
        torch.nn.Parameter(start)
        for rows, width in ((_HIDDEN, states.shape[1]), (1, _HIDDEN))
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
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=len(steps))
    with torch.enable_grad(), fast_products(learning=True):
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
