"""One pass of gradient descent over a pretrained model, and the weights that it changed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from textattack_detect._console import progress
from textattack_detect._models.products import fast_products

_SORTED_STEPS = 16
_WARM_UP = 0.06


def in_steps(lengths: Sequence[int], size: int, rng: np.random.Generator) -> list[list[int]]:
    """Row numbers in batches of similar length, in random order."""
    steps, span = [], size * _SORTED_STEPS
    for start in range(0, len(lengths), span):
        block = sorted(range(len(lengths))[start : start + span], key=lengths.__getitem__)
        cuts = range(0, len(block), size)
        steps += [block[cuts[i] : cuts[i] + size] for i in rng.permutation(len(cuts))]
    return steps


def learn(
    rates: Mapping[torch.nn.Module, float],
    steps: Sequence[list[int]],
    add_gradients: Callable[[list[int]], None],
    title: str,
) -> None:
    """Each module's rate rises quickly to its peak, and then falls to nothing."""
    groups = {module: list(_learning(module).values()) for module in rates}
    optimiser = torch.optim.AdamW(
        [{"params": groups[module], "lr": rate} for module, rate in rates.items()], fused=True
    )
    rise = max(1.0, _WARM_UP * len(steps))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / rise, 1 - step / len(steps))
    )
    everything = [weights for group in groups.values() for weights in group]
    with torch.enable_grad(), fast_products(learning=True):
        for rows in progress(steps, title):
            add_gradients(rows)
            torch.nn.utils.clip_grad_norm_(everything, 1.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()


def learned(module: torch.nn.Module, prefix: str) -> dict[str, NDArray[Any]]:
    """For a detector's state."""
    return {prefix + name: own.detach().cpu().numpy() for name, own in _learning(module).items()}


def restore(module: torch.nn.Module, prefix: str, state: Mapping[str, Any]) -> None:
    with torch.no_grad():
        for name, weights in _learning(module).items():
            weights.copy_(torch.tensor(state[prefix + name]))


def _learning(module: torch.nn.Module) -> dict[str, torch.nn.Parameter]:
    return {name: own for name, own in module.named_parameters() if own.requires_grad}
