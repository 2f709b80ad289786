"""Length-sorted, dynamically padded batches."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import torch

from textattack_detect._models.families import Reading
from textattack_detect._models.pauses import pause_point

# Past this size a CPU gains nothing and a GPU little, while memory keeps growing.
_TOKENS_PER_BATCH = {"cpu": 2048}
_TOKENS_PER_ACCELERATOR_BATCH = 16384
# On a CPU, one more pass over the weights costs about as much as this many tokens.
_MOST_CPU_PADDING = 64


def length_groups(
    lengths: Sequence[int], token_budget: int, device: torch.device, spares_padding: bool = True
) -> Iterator[list[int]]:
    """Row numbers in groups of similar length that fill at most `token_budget` when padded."""
    most_padding = _MOST_CPU_PADDING if spares_padding and device.type == "cpu" else math.inf
    group: list[int] = []
    tokens = 0
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        pause_point()
        padded = len(group) * lengths[row]
        if group and (padded + lengths[row] > token_budget or padded - tokens > most_padding):
            yield group
            group, tokens = [], 0
        group.append(row)
        tokens += lengths[row]
    if group:
        yield group


def pad(
    rows: Sequence[Sequence[int]], value: int, left: bool = False, shortest: int = 0
) -> torch.Tensor:
    width = max(shortest, *map(len, rows))
    fills = [[value] * (width - len(row)) for row in rows]
    return torch.tensor(
        [[*fill, *row] if left else [*row, *fill] for row, fill in zip(rows, fills, strict=True)]
    )


def padded_batches(
    encoded: Mapping[str, Sequence[Sequence[int]]], reading: Reading, device: torch.device
) -> Iterator[tuple[list[int], dict[str, torch.Tensor], torch.Tensor]]:
    """Cut a tokenizer's unpadded output into the rows, inputs and mask of each batch."""
    alike = defaultdict(list)
    for row, ids in enumerate(encoded["input_ids"]):
        counted = reading.counted_id is not None and ids.count(reading.counted_id)
        alike[0 if reading.mixes_lengths else len(ids), counted].append(row)
    budget = _TOKENS_PER_BATCH.get(device.type, _TOKENS_PER_ACCELERATOR_BATCH)
    for members in alike.values():
        lengths = [len(encoded["input_ids"][row]) for row in members]
        for group in length_groups(lengths, budget, device, reading.spares_padding):
            rows, shape = [members[i] for i in group], (reading.pads_left, reading.shortest)
            inputs = {
                name: pad(
                    [values[row] for row in rows], reading.pad_id * (name == "input_ids"), *shape
                )
                for name, values in encoded.items()
            }
            mask = pad([[1] * lengths[i] for i in group], 0, *shape)
            yield rows, {name: each.to(device) for name, each in inputs.items()}, mask.to(device)
