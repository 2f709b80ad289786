"""Faster matrix products and shortcuts through a transformer. The model is left as it was."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import psutil
import torch
from torch.overrides import TorchFunctionMode

from textattack_detect._errors import DetectError
from textattack_detect._models.pauses import pause_point

Products = contextlib.AbstractContextManager[Any]

# A layer with fewer outputs is a head: cheap, and the place where rounding hurts most.
_FEWEST_ROUNDED_OUTPUTS = 16
_ZERO_BYTE = 128
# The half makes a cast round to the nearest.
_MIDDLE = torch.tensor(_ZERO_BYTE + 0.5)
# oneDNN compiles a kernel for each new shape, so row counts are rounded up.
_ROW_STEP = 16

_BERT_LIKE = ("encoder.layer", "attention.output")
# The layers, and where a layer's attention ends. These heads read only the first token.
_END_OF_ATTENTION = {
    "BertForSequenceClassification": _BERT_LIKE,
    "DistilBertForSequenceClassification": ("transformer.layer", "sa_layer_norm"),
    "RobertaForSequenceClassification": _BERT_LIKE,
}


def fast_products(*, learning: bool = False) -> Products:
    """The same results, up to rounding. Linear layers get gradients only when `learning`."""
    return _OneDnn(learning) if _has_onednn() else contextlib.nullcontext()


def packed_products(model: torch.nn.Module) -> Products:
    """The same for a model that never changes. Keep the result, as it holds the weights' copies.

    They are in oneDNN's layout, which saves a third of the time of a product with few rows.
    """
    size = sum(weights.nbytes for weights in model.parameters())
    has_room = psutil.virtual_memory().available > 2 * size
    return _Packed() if _has_onednn() and has_room else fast_products()


def rough_products(model: torch.nn.Module) -> tuple[str, Products]:
    """Approximate and faster still: the precision's name, and its products. Keep those too."""
    weights = next(model.parameters())
    if not weights.is_cpu:
        return "float16", torch.autocast(weights.device.type, torch.float16)
    if not (_has_onednn() and weights.dtype == torch.float32):
        raise DetectError("a quick victim needs a GPU, or float32 weights on an x86 processor.")
    return "int8", _Int8()


class _OneDnn(TorchFunctionMode):
    def __init__(self, learning: bool = False) -> None:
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
            return _product(states, weight, bias)
        if not self._learning:
            weight, bias = weight.detach(), None if bias is None else bias.detach()
        # With more dimensions the result is a view, which a model may not then change in place.
        rows = _Linear.apply(states.reshape(-1, states.shape[-1]), weight, bias)
        return rows.view(*states.shape[:-1], -1)


class _Packed(_OneDnn):
    """For inference only."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[int, tuple[torch.Tensor, Any]] = {}

    def _linear(self, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        return _product(states, self._copy_of(weight), bias)

    def _copy_of(self, weight: torch.Tensor) -> Any:
        # Holding on to the weight keeps its address from another.
        if (address := weight.data_ptr()) not in self._copies:
            self._copies[address] = weight, self._packed(weight.detach().contiguous())
        return self._copies[address][1]

    def _packed(self, weight: torch.Tensor) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(weight, 32)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """The copies cannot be pickled, and are made again on use."""
        return type(self), ()


class _Int8(_Packed):
    """Each output's weights and each token's state have a scale of their own."""

    def __init__(self) -> None:
        super().__init__()
        self._last: tuple[torch.Tensor, ...] = ()

    def _linear(self, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        if len(weight) < _FEWEST_ROUNDED_OUTPUTS:
            return _product(states, weight, bias)
        rounded, scales = self._rounded(states)
        result = torch.ops.onednn.qlinear_pointwise(
            *(rounded, 1.0, _ZERO_BYTE, *self._copy_of(weight)),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )[: scales.numel()].view(*states.shape[:-1], -1)
        if bias is None:
            return result.mul_(scales)
        return torch.addcmul(bias, result, scales, out=result)

    def _rounded(self, states: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Attention multiplies one state by three weights.
        if not (last := self._last) or last[0] is not states:
            scales = _scales(states, 127)
            rows = scales.numel()
            rounded = torch.empty(rows + -rows % _ROW_STEP, states.shape[-1], dtype=torch.uint8)
            rounded[:rows] = torch.addcmul(_MIDDLE, states, scales.reciprocal()).reshape(rows, -1)
            self._last = last = states, rounded, scales
        return last[1:]

    def _packed(self, weight: torch.Tensor) -> Any:
        # Without VNNI, a sum of two products saturates at 16 bits.
        scales = _scales(weight, 127 if torch.cpu._is_vnni_supported() else 63)
        packed = torch.ops.onednn.qlinear_prepack((weight / scales).round().to(torch.int8), None)
        return packed, scales[:, 0], torch.zeros(len(weight), dtype=torch.long)


def _scales(rows: torch.Tensor, steps: int) -> torch.Tensor:
    largest = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
    return largest.clamp_(min=1e-20).div_(steps)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        context.save_for_backward(states, weight)
        return _product(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        states, weight = context.saved_tensors
        for_states, for_weight, for_bias = context.needs_input_grad
        return (
            _product(gradient, weight.T) if for_states else None,
            _product(gradient.T, states.T) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def _product(states: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> Any:
    pause_point()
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


@contextlib.contextmanager
def inference(model: Any, products: Products | None = None) -> Iterator[None]:
    """No gradients, and a last hidden state that may hold the first token alone."""
    with torch.no_grad(), products or fast_products(), first_token_only(model):
        yield


def first_token_only(model: Any) -> contextlib.AbstractContextManager[Any]:
    """Skips the last feed-forward block for the other tokens: a ninth of DistilBERT's work."""
    kind, config = type(model), model.config
    # A class of the user's own may pool in another way, whatever its name.
    stock = kind.__module__.startswith("transformers.models.")
    if not stock or kind.__name__ not in _END_OF_ATTENTION or config.chunk_size_feed_forward:
        return contextlib.nullcontext()
    thread = threading.get_ident()

    def cut(_module: Any, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
        return output[:, :1] if threading.get_ident() == thread else output

    layers, inner = _END_OF_ATTENTION[kind.__name__]
    module: torch.nn.Module = model.base_model.get_submodule(layers)[-1].get_submodule(inner)
    return module.register_forward_hook(cut)
