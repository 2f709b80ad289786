"""Matrix products by oneDNN, twice as fast as torch's default on AMD processors with AVX-512."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def fast_products(*, learning: bool = False) -> contextlib.AbstractContextManager[Any]:
    """The same results, up to rounding. Linear layers get gradients only when `learning`."""
    return _OneDnn(learning) if _has_onednn() else contextlib.nullcontext()


def pack(model: torch.nn.Module) -> None:
    """Keep oneDNN's layout of the weights too, for a model that never changes.

    It doubles their memory, and saves a third of the time of a product with few rows.
    """
    for module in model.modules():
        if _has_onednn() and isinstance(module, torch.nn.Linear) and _suits(module.weight):
            packed = torch.ops.mkldnn._reorder_linear_weight(module.weight.detach(), 32)
            module.weight.packed = packed  # type: ignore[attr-defined]


class _OneDnn(TorchFunctionMode):
    def __init__(self, learning: bool) -> None:
        super().__init__()
        self._learning = learning

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if len(args) == 3 and not kwargs:
            if func is torch.nn.functional.linear and _suits(args[1], args[0]):
                return self._linear(*args)
            # GPT-2 keeps its weights transposed.
            if func is torch.addmm and _suits(args[2], args[1]) and args[0].dim() == 1:
                return self._linear(args[1], args[2].T, args[0])
        return func(*args, **(kwargs or {}))

    def _linear(self, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        if not torch.is_grad_enabled():
            return _product(states, getattr(weight, "packed", weight), bias)
        if not self._learning:
            weight, bias = weight.detach(), None if bias is None else bias.detach()
        return _Linear.apply(states, weight, bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        context.save_for_backward(states, weight)
        return _product(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        states, weight = context.saved_tensors
        for_states, for_weight, for_bias = context.needs_input_grad
        rows = gradient.reshape(-1, len(weight))
        return (
            _product(gradient, weight.T) if for_states else None,
            _product(rows.T, states.reshape(len(rows), -1).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def _product(states: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")


def _has_onednn() -> bool:
    # Builds with MKL are those for x86, where oneDNN was measured.
    return bool(
        torch.backends.mkl.is_available()
        and torch.backends.mkldnn.enabled
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def _suits(weight: torch.Tensor, *inputs: torch.Tensor) -> bool:
    return (
        type(weight) is torch.nn.Parameter
        and weight.is_cpu
        and weight.dim() == 2
        and all(each.dtype == torch.float32 and each.numel() for each in (weight, *inputs))
        and not torch.is_autocast_enabled("cpu")
    )
