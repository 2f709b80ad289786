"""The network of Transformer-XL (Dai et al. 2019), with the published checkpoint's key names.

A token attends to the latest `mem_len` positions, itself included. Before the text these hold
zero vectors, which are not masked. They have zero keys and values, so only their distances
matter, and they are never stored or projected.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

# The largest range of the published vocabulary has 160,000 words: 160 MB of logits for this many.
_ROWS_PER_PROJECTION = 256


@dataclass(frozen=True, kw_only=True)
class Config:
    """The model's sizes, named as in `config.json`."""

    vocab_size: int
    cutoffs: Sequence[int]
    div_val: int
    d_embed: int
    d_model: int
    d_inner: int
    d_head: int
    n_head: int
    n_layer: int
    mem_len: int
    clamp_len: int
    layer_norm_epsilon: float

    @property
    def ranges(self) -> list[tuple[int, int, int]]:
        """Word ids from frequent to rare: each range's start, end and embedding width."""
        bounds = itertools.pairwise([0, *self.cutoffs, self.vocab_size])
        return [(*pair, self.d_embed // self.div_val**i) for i, pair in enumerate(bounds)]

    @property
    def farthest(self) -> int:
        """Longer distances are encoded as this one."""
        return min(self.mem_len - 1, self.clamp_len) if self.clamp_len > 0 else self.mem_len - 1


class Memory(NamedTuple):
    """One layer's earlier positions, each as batch x head x position x width."""

    keys: torch.Tensor
    values: torch.Tensor


class _Geometry(NamedTuple):
    """What all layers share, with a row for each query."""

    distances: torch.Tensor
    hidden: torch.Tensor
    """True for the keys that a query must not see."""
    log_empty: torch.Tensor
    """The logarithm of how many zero vectors a query sees at each distance."""


class _Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.n_head * config.d_head
        self.qkv_net = nn.Linear(config.d_model, 3 * width, bias=False)
        self.r_net = nn.Linear(config.d_model, width, bias=False)
        self.o_net = nn.Linear(width, config.d_model, bias=False)
        self.r_w_bias = nn.Parameter(torch.zeros(config.n_head, config.d_head))
        self.r_r_bias = nn.Parameter(torch.zeros(config.n_head, config.d_head))
        self.layer_norm = nn.LayerNorm(config.d_model, config.layer_norm_epsilon)

    def forward(
        self,
        states: torch.Tensor,
        distance_keys: torch.Tensor,
        geometry: _Geometry,
        memory: Memory | None,
    ) -> tuple[torch.Tensor, Memory]:
        heads, width = self.r_w_bias.shape
        projected = self.qkv_net(states).unflatten(2, (3, heads, width))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        if memory is not None:
            keys, values = torch.cat([memory.keys, keys], 2), torch.cat([memory.values, values], 2)
        scale = math.sqrt(width)
        by_content = (queries + self.r_w_bias[:, None]) / scale @ keys.mT
        by_distance = (queries + self.r_r_bias[:, None]) / scale @ distance_keys.mT
        scores = by_content + by_distance.gather(3, geometry.distances.expand_as(by_content))
        both = [scores.masked_fill(geometry.hidden, -math.inf), by_distance + geometry.log_empty]
        weights = torch.cat(both, 3).softmax(3)[..., : keys.shape[2]]
        attended = (weights @ values).transpose(1, 2).flatten(2)
        return self.layer_norm(states + self.o_net(attended)), Memory(keys, values)


class _FeedForward(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.CoreNet = nn.Sequential(
            nn.Linear(config.d_model, config.d_inner),
            nn.ReLU(),
            nn.Identity(),  # The checkpoint's numbering counts a dropout here.
            nn.Linear(config.d_inner, config.d_model),
        )
        self.layer_norm = nn.LayerNorm(config.d_model, config.layer_norm_epsilon)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return self.layer_norm(states + self.CoreNet(states))  # type: ignore[no-any-return]


class _Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.dec_attn = _Attention(config)
        self.pos_ff = _FeedForward(config)


class _Embedding(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.emb_layers = nn.ModuleList(
            nn.Embedding(end - start, width) for start, end, width in config.ranges
        )
        self.emb_projs = _projections(config)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        states = torch.zeros(*ids.shape, self.config.d_model, device=ids.device)
        for i, (start, end, _) in enumerate(self.config.ranges):
            inside = (ids >= start) & (ids < end)
            states[inside] = self.emb_layers[i](ids[inside] - start) @ self.emb_projs[i].T
        return states * math.sqrt(self.config.d_model)


class _Sinusoids(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inv_freq = nn.Buffer(1 / 10000 ** (torch.arange(0.0, width, 2) / width))

    def forward(self, count: int) -> torch.Tensor:
        angles = torch.arange(count, device=self.inv_freq.device)[:, None] * self.inv_freq
        return torch.cat([angles.sin(), angles.cos()], 1)


class Body(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.word_emb = _Embedding(config)
        self.pos_emb = _Sinusoids(config.d_model)
        self.layers = nn.ModuleList(_Layer(config) for _ in range(config.n_layer))

    def distance_keys(self) -> torch.Tensor:
        """Return layer x head x distance x width. They depend on no input, so compute them once."""
        encoded = self.pos_emb(self.config.farthest + 1)
        keys = torch.stack([layer.dec_attn.r_net(encoded) for layer in self._layers()])
        return torch.unflatten(keys, 2, (self.config.n_head, -1)).transpose(1, 2).contiguous()

    def forward(
        self,
        ids: torch.Tensor,
        positions: torch.Tensor,
        visible: torch.Tensor,
        distance_keys: torch.Tensor,
        memories: Sequence[Memory] = (),
    ) -> tuple[torch.Tensor, list[Memory]]:
        """Return the last states for a batch of `ids`, and each layer's memory extended by them.

        `positions` count from the text's start, and the memories end just before the first.
        `visible[i, j]` says whether input i may see input j.
        """
        remembered = memories[0].keys.shape[2] if memories else 0
        geometry = self._geometry(positions, visible, remembered)
        states, extended = self.word_emb(ids), []
        for layer, keys, memory in itertools.zip_longest(self._layers(), distance_keys, memories):
            states, longer = layer.dec_attn(states, keys, geometry, memory)
            states = layer.pos_ff(states)
            extended.append(longer)
        return states, extended

    def _layers(self) -> list[_Layer]:
        return list(self.layers)  # type: ignore[arg-type]

    def _geometry(
        self, positions: torch.Tensor, visible: torch.Tensor, remembered: int
    ) -> _Geometry:
        span, farthest, device = self.config.mem_len, self.config.farthest, positions.device
        earlier = positions[0] + torch.arange(-remembered, 0, device=device)
        distances = positions[:, None] - torch.cat([earlier, positions])
        hidden = ~functional.pad(visible, (remembered, 0), value=True) | (distances >= span)
        empty = (torch.arange(span, device=device) > positions[:, None]).float()
        counts = torch.cat([empty[:, :farthest], empty[:, farthest:].sum(1, keepdim=True)], 1)
        return _Geometry(distances.clamp(0, farthest), hidden, counts.log())


class AdaptiveSoftmax(nn.Module):
    """The first range's softmax also has one entry for each later range as a whole."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.out_layers = nn.ModuleList(
            nn.Linear(width, end - start) for start, end, width in config.ranges
        )
        self.out_projs = _projections(config)
        self.cluster_weight = nn.Parameter(torch.zeros(len(config.cutoffs), config.d_embed))
        self.cluster_bias = nn.Parameter(torch.zeros(len(config.cutoffs)))

    def forward(
        self, states: torch.Tensor, rows: torch.Tensor, targets: torch.Tensor
    ) -> torch.Tensor:
        """Return the loss of each target after its row of `states`."""
        cutoffs = torch.tensor(self.config.cutoffs, device=targets.device)
        ranges = (targets[:, None] >= cutoffs).sum(1)
        in_head = torch.where(ranges == 0, targets, cutoffs[0] + ranges - 1)
        losses = self._within(0, states, rows, in_head)
        for i, start in enumerate(self.config.cutoffs, 1):
            inside = ranges == i
            losses[inside] += self._within(i, states, rows[inside], targets[inside] - start)
        return losses

    def _within(
        self, i: int, states: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor
    ) -> torch.Tensor:
        losses = states.new_zeros(len(rows))
        needed, place = rows.unique(return_inverse=True)
        for first in range(0, len(needed), _ROWS_PER_PROJECTION):
            projected = states[needed[first : first + _ROWS_PER_PROJECTION]] @ self.out_projs[i]
            logits = self.out_layers[i](projected)
            if i == 0:
                clusters = functional.linear(projected, self.cluster_weight, self.cluster_bias)
                logits = torch.cat([logits, clusters], 1)
            here = (place >= first) & (place < first + _ROWS_PER_PROJECTION)
            losses[here] = -logits.log_softmax(1)[place[here] - first, columns[here]]
        return losses


class Network(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.transformer = Body(config)
        self.crit = AdaptiveSoftmax(config)


def _projections(config: Config) -> nn.ParameterList:
    return nn.ParameterList(torch.zeros(config.d_model, width) for *_, width in config.ranges)
