"""SEA's beam search, which explores the outputs that lie near a given one."""

import collections
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Protocol

import torch

Ids = tuple[int, ...]
Judge = Callable[[Ids], tuple[Hashable, int] | None]
"""An output's identity and its edits so far, or None if it is not allowed."""


class Decoder(Protocol):
    def start(self) -> torch.Tensor: ...

    def advance(self, parents: Sequence[int], tokens: Sequence[int]) -> torch.Tensor: ...


def search_near(
    decoder: Decoder, guide: Ids, judge: Judge, *, width: int, max_edits: int, floor: float
) -> dict[Ids, float]:
    """Finished outputs with log-probabilities of at least `floor`. `guide` ends in the end token.

    Each number of edits has an equal part of the beam. Otherwise the translator's own wording
    fills it, and the small changes, which keep the meaning best, are never finished.
    """
    part = math.ceil(width / (max_edits + 1))
    beam: list[tuple[Ids, float]] = [((), 0.0)]
    finished: dict[Ids, float] = {}
    next_scores = decoder.start()
    while True:
        kept, parents, seen = [], [], set()
        used: collections.Counter[int] = collections.Counter()
        for parent, ids, score in _extensions(beam, next_scores, guide, 2 * part, floor):
            verdict = judge(ids)
            if verdict is None or verdict[1] > max_edits:
                continue
            identity, edits = verdict
            if ids[-1] == guide[-1]:
                finished[ids] = score
            elif identity not in seen and used[edits] < part:
                seen.add(identity)
                used[edits] += 1
                kept.append((ids, score))
                parents.append(parent)
        # An edit may bring in a word of several tokens, but not an endless one.
        if not kept or len(kept[0][0]) >= len(guide) + 2 * max_edits:
            return finished
        beam = kept
        next_scores = decoder.advance(parents, [ids[-1] for ids, _ in beam])


def _extensions(
    beam: list[tuple[Ids, float]], next_scores: torch.Tensor, guide: Ids, count: int, floor: float
) -> Iterator[tuple[int, Ids, float]]:
    """The guide's prefix, then the rest, best first. The guide's tokens are always on offer."""
    likeliest = next_scores.topk(min(count, next_scores.shape[1])).indices.tolist()
    found = []
    for parent, (ids, score) in enumerate(beam):
        tokens = sorted({*likeliest[parent], *guide})
        for token, step in zip(tokens, next_scores[parent, tokens].tolist(), strict=True):
            if score + step >= floor:
                found.append((parent, (*ids, token), score + step))
    yield from sorted(found, key=lambda item: (item[1] != guide[: len(item[1])], -item[2]))
