"""Lay a text and alternative continuations of its prefixes out as one sequence.

A mask lets each continuation see only its own prefix and itself, so the text is read once for
all of them, and a continuation of one token adds no input at all.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

_TRUNK = -1


class Branch(NamedTuple):
    attach: int
    """How many tokens of the trunk come before it: at least 1."""
    ids: list[int]


class Tree:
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
        rows, self.targets, self._owners = (
            torch.tensor(scored, dtype=torch.long, device=device).reshape(-1, 3).T
        )
        # A slot's words share the row that predicts them: project it onto the vocabulary once.
        self.rows, self.row_of_target = rows.unique(return_inverse=True)
        in_prefix = (owner == _TRUNK) & (self.positions < seen[:, None])
        self.visible = in_prefix | (owner == owner[:, None]).tril()
        self._size = len(branches)

    def summed(self, losses: torch.Tensor) -> torch.Tensor:
        """From a loss for each of `targets` to one for each branch."""
        # On the CPU the order of addition is fixed, so that runs repeat exactly.
        return torch.zeros(self._size).index_add_(0, self._owners.cpu(), losses.cpu())


def packs(branches: Iterable[Branch], room: int) -> Iterator[list[Branch]]:
    """Runs of branches that add at most `room` inputs. A longer branch is cut to fit."""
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
