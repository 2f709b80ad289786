"""Length-sorted, dynamically padded batches."""

from collections.abc import Iterator, Mapping, Sequence

import torch

# Past this size a CPU gains nothing and a GPU little, while memory keeps growing.
_TOKENS_PER_BATCH = {"cpu": 2048}
_TOKENS_PER_ACCELERATOR_BATCH = 16384


def length_groups(lengths: Sequence[int], token_budget: int) -> Iterator[list[int]]:
    """Row numbers in groups of similar length that fill at most `token_budget` when padded."""
    group: list[int] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and (len(group) + 1) * lengths[row] > token_budget:
            yield group
            group = []
        group.append(row)
    if group:
        yield group


def pad(rows: Sequence[Sequence[int]], value: int, *, left: bool = False) -> torch.Tensor:
    width = max(map(len, rows))
    fills = [[value] * (width - len(row)) for row in rows]
    return torch.tensor(
        [[*fill, *row] if left else [*row, *fill] for row, fill in zip(rows, fills, strict=True)]
    )


def padded_batches(
    encoded: Mapping[str, Sequence[Sequence[int]]],
    pad_id: int,
    device: torch.device,
    *,
    left: bool = False,
) -> Iterator[tuple[list[int], dict[str, torch.Tensor]]]:
    """Cut a tokenizer's unpadded output into model inputs, each with the rows that it holds."""
    lengths = [len(ids) for ids in encoded["input_ids"]]
    budget = _TOKENS_PER_BATCH.get(device.type, _TOKENS_PER_ACCELERATOR_BATCH)
    for rows in length_groups(lengths, budget):
        inputs = {
            name: pad(
                [values[row] for row in rows], pad_id if name == "input_ids" else 0, left=left
            ).to(device)
            for name, values in encoded.items()
        }
        yield rows, inputs
