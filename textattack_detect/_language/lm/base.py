"""What every left-to-right language model offers: losses of tokens, and of words in a slot.

A mask lets each continuation see only its own prefix and itself, so the text is read once for
all of them, and a continuation of one token adds no input at all.
"""

import abc
import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from rapidfuzz.distance import Prefix

from textattack_detect._console import counter

_TRUNK = -1

# How a word is cut into tokens depends on what stands before it, but not on more than this.
_LEAD_CHARACTERS = 24
_BLOCK_CHARACTERS = 50_000


class Branch(NamedTuple):
    """Tokens that continue the trunk, which is the text as it stands, from some place in it."""

    attach: int
    """How many tokens of the trunk come before it, which is at least 1."""
    ids: list[int]


class Tree:
    """A trunk and its branches as the inputs of one pass, with the mask that keeps them apart."""

    def __init__(
        self, trunk: Sequence[int], branches: Sequence[Branch], device: torch.device
    ) -> None:
        # For each input: its token, its position, its branch and how much of the trunk it sees.
        inputs = [(token, i, _TRUNK, i) for i, token in enumerate(trunk)]
        # For each scored token: the input that predicts it, the token and its branch.
        scored = []
        for number, (attach, ids) in enumerate(branches):
            scored.append((attach - 1, ids[0], number))
            for step, target in enumerate(ids[1:]):
                scored.append((len(inputs), target, number))
                inputs.append((ids[step], attach + step, number, attach))
        self.ids, self.positions, owner, seen = torch.tensor(inputs, device=device).T
        table = torch.tensor(scored, dtype=torch.long, device=device).reshape(-1, 3)
        rows, self.targets, self._owners = table.T
        # A slot's words share the row that predicts them: project it onto the vocabulary once.
        self.rows, self.row_of_target = rows.unique(return_inverse=True)
        in_prefix = (owner == _TRUNK) & (self.positions < seen[:, None])
        self.visible = in_prefix | (owner == owner[:, None]).tril()
        self._size = len(branches)

    def summed(self, losses: torch.Tensor) -> torch.Tensor:
        """Add up the losses of the `targets` for each branch."""
        # On the CPU the order of addition is fixed, so that runs repeat exactly.
        return torch.zeros(self._size).index_add_(0, self._owners.cpu(), losses.cpu())


def packs(branches: Iterable[Branch], room: int) -> Iterator[list[Branch]]:
    """Yield runs of branches that add at most `room` inputs. A longer branch is cut to fit."""
    pack: list[Branch] = []
    used = 0
    for attach, ids in branches:
        size = min(len(ids) - 1, room)
        if used + size > room:
            yield pack
            pack, used = [], 0
        pack.append(Branch(attach, ids[: size + 1]))
        used += size
    if pack:
        yield pack


class Tokens(NamedTuple):
    ids: list[int]
    spans: list[tuple[int, int]]


class TokenLosses(NamedTuple):
    spans: NDArray[np.int64]
    """Each token's first character and the one after its last."""
    losses: NDArray[np.float64]
    """Each token's negative log-likelihood, in nats."""


class Slot(NamedTuple):
    """A span of a text, and the words that could stand there."""

    start: int
    end: int
    words: Sequence[str]


class LanguageModel(torch.nn.Module, abc.ABC):
    """A model that scores text from left to right. Its public methods give numpy arrays.

    It is a torch Module only because TextAttack moves those to a worker's GPU.
    """

    def __init__(self, start_id: int, unknown_id: int | None) -> None:
        super().__init__()
        self.start_id = start_id
        self.unknown_id = unknown_id

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @torch.inference_mode()
    def token_losses(self, texts: Sequence[str]) -> list[TokenLosses]:
        """Score every token of each text, however long. The first follows a start token."""
        tokens = list(map(self._in_blocks, texts))
        losses = [np.zeros(len(ids)) for ids, _ in tokens]
        with counter("Scoring fluency", len(texts)) as bar:
            for row, first, values in self._losses([ids for ids, _ in tokens]):
                losses[row][first : first + len(values)] = values.cpu().numpy()
                bar.update(first + len(values) == len(losses[row]))
        return [TokenLosses(spans, own) for (_, spans), own in zip(tokens, losses, strict=True)]

    def _in_blocks(self, text: str) -> tuple[list[int], NDArray[np.int64]]:
        """Tokenise a block at a time, as a tokenizer needs some hundred bytes for each token."""
        ids, spans, start = [], [np.empty((0, 2), np.int64)], 0
        while start < len(text):
            end = start + _BLOCK_CHARACTERS
            space = text.rfind(" ", start + 1, end)
            end = space if space > 0 and end < len(text) else end
            (tokens,) = self.tokenize([text[start:end]])
            ids += tokens.ids
            spans.append(np.array(tokens.spans, np.int64).reshape(-1, 2) + start)
            start = end
        return ids, np.concatenate(spans)

    @torch.inference_mode()
    def added_losses(self, sentence: str, variants: Sequence[str]) -> NDArray[np.float64]:
        """Return each variant's loss less the sentence's. Their shared start is read once."""
        trunk, *others = (tokens.ids for tokens in self.tokenize([sentence, *variants]))
        shared = [Prefix.similarity(trunk, ids) for ids in others]
        branches = [Branch(1 + n, ids[n:]) for n, ids in zip(shared, others, strict=True)]
        (own,) = self.token_losses([sentence])
        replaced = np.array([own.losses[n:].sum() for n in shared])
        return np.asarray(self._summed_losses(trunk, branches, empty=0) - replaced)

    @torch.inference_mode()
    def slot_losses(
        self, text: str, slots: Sequence[Slot], right_context: int = 0
    ) -> list[NDArray[np.float64]]:
        """Return for each slot the loss of each of its words after the unchanged text before it.

        The next `right_context` words count too. A word outside the vocabulary gets infinity: the
        unknown token is common, and would make it look likely.
        """
        trunk = self.tokenize([text])[0]
        token_ends = [end for _, end in trunk.spans]
        by_slot = (self._branches(text, token_ends, slot, right_context) for slot in slots)
        branches = list(itertools.chain.from_iterable(by_slot))
        losses = self._summed_losses(trunk.ids, branches, empty=np.inf)
        return np.split(losses, np.cumsum([len(slot.words) for slot in slots], dtype=int))[:-1]

    def _summed_losses(
        self, trunk: list[int], branches: Sequence[Branch], empty: float
    ) -> NDArray[np.float64]:
        """Return each branch's loss. A branch with no tokens gets `empty`."""
        known = [i for i, branch in enumerate(branches) if branch.ids]
        known.sort(key=lambda i: branches[i].attach)
        losses = np.full(len(branches), empty, np.float64)
        if known:
            found = self._branch_losses([self.start_id, *trunk], [branches[i] for i in known])
            losses[known] = torch.cat(list(found)).cpu().numpy()
        return losses

    def _branches(
        self, text: str, token_ends: Sequence[int], slot: Slot, right_context: int
    ) -> Iterator[Branch]:
        """Yield a branch for each word of the slot, with no tokens if the word is unknown."""
        shared = bisect.bisect_right(token_ends, slot.start)
        fork = token_ends[shared - 1] if shared else 0
        origin = max(0, fork - _LEAD_CHARACTERS)
        lead = text[origin : slot.start]
        following = re.compile(rf"(?:\W*\w+|\W+){{0,{right_context}}}").match(text, slot.end)
        assert following is not None
        snippets = [lead + word + following.group() for word in slot.words]
        tokens = self.tokenize(snippets) if snippets else []
        for word, (ids, spans) in zip(slot.words, tokens, strict=True):
            first = sum(end <= fork - origin for _, end in spans) if shared else 0
            unknown = any(
                token == self.unknown_id and start < len(lead + word) and end > len(lead)
                for token, (start, end) in zip(ids, spans, strict=True)
            )
            yield Branch(1 + shared, [] if unknown else ids[first:])

    @abc.abstractmethod
    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        """Tokenise the texts, with no start or end token."""

    @abc.abstractmethod
    def _losses(self, rows: Sequence[list[int]]) -> Iterator[tuple[int, int, torch.Tensor]]:
        """Yield runs that cover all tokens: a text's number, a run's start and its losses."""

    @abc.abstractmethod
    def _branch_losses(
        self, trunk: list[int], branches: Sequence[Branch]
    ) -> Iterator[torch.Tensor]:
        """Yield each branch's summed loss, in batches. The branches are sorted by `attach`."""
