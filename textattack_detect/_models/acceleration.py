"""Contexts that make a transformer run faster in torch, and leave the model as it was.

Most of them route the multiplications of its linear layers to other kernels.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import psutil
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle

from textattack_detect._errors import DetectError
from textattack_detect._models.pauses import pause_point

Matmul = contextlib.AbstractContextManager[Any]
"""A context within which torch multiplies by a model's weights in another way."""

# A layer with fewer outputs is a head. It stays exact, as it is cheap and rounding hurts most
# there.
_FEWEST_INT8_OUTPUTS = 16
_ZERO_POINT = 128
# A cast to bytes cuts off the fraction, so adding a half makes it round to the nearest.
_ROUNDING_OFFSET = torch.tensor(_ZERO_POINT + 0.5)
# oneDNN compiles a kernel for each new shape, so row counts are rounded up.
_ROW_STEP = 16

_BERT_LIKE = ("encoder.layer", "attention.output")
# For each classifier whose head reads only the first token: the path of its list of layers, and
# that of the module in which a layer's attention ends.
_END_OF_ATTENTION = {
    "BertForSequenceClassification": _BERT_LIKE,
    "DistilBertForSequenceClassification": ("transformer.layer", "sa_layer_norm"),
    "RobertaForSequenceClassification": _BERT_LIKE,
}


def fast_matmul(*, learning: bool = False) -> Matmul:
    """Multiply with oneDNN where it is available. The results are torch's own, up to rounding.

    The weights of linear layers get gradients only when `learning`.
    """
    return _OneDnn(learning) if _has_onednn() else contextlib.nullcontext()


def packed_matmul(model: torch.nn.Module) -> Matmul:
    """Multiply with copies of the weights in oneDNN's own layout, if memory allows.

    That saves a third of the time when a batch is small. The weights must not change afterwards.
    The context holds the copies, so keep it and enter it again.
    """
    size = sum(weights.nbytes for weights in model.parameters())
    has_room = psutil.virtual_memory().available > 2 * size
    return _Packed() if _has_onednn() and has_room else fast_matmul()


def low_precision_matmul(model: torch.nn.Module) -> tuple[str, Matmul]:
    """Return the name of a faster, approximate precision, and the context that multiplies in it.

    It is float16 on a GPU and int8 on a CPU. Keep the context, which holds the int8 weights.
    """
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
            if func is torch.nn.functional.linear and _suits_onednn(args[1], args[0]):
                return self._linear(*args)
            # GPT-2 keeps its weights transposed.
            if func is torch.addmm and _suits_onednn(args[2], args[1]) and args[0].dim() == 1:
                return self._linear(args[1], args[2].T, args[0])
        return func(*args, **(kwargs or {}))

    def _linear(self, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        if not torch.is_grad_enabled():
            return _multiply(states, weight, bias)
        if not self._learning:
            weight, bias = weight.detach(), None if bias is None else bias.detach()
        # With more dimensions the result is a view, which a model may not then change in place.
        rows = _Linear.apply(states.reshape(-1, states.shape[-1]), weight, bias)
        return rows.view(*states.shape[:-1], -1)


class _Packed(_OneDnn):
    """Copies each weight into oneDNN's layout on its first use. It takes no gradients."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[int, tuple[torch.Tensor, Any]] = {}

    def _linear(self, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        return _multiply(states, self._copy_of(weight), bias)

    def _copy_of(self, weight: torch.Tensor) -> Any:
        # The weight is kept too, so that no other tensor can get its address.
        if (address := weight.data_ptr()) not in self._copies:
            self._copies[address] = weight, self._packed(weight.detach().contiguous())
        return self._copies[address][1]

    def _packed(self, weight: torch.Tensor) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(weight, 32)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """The copies cannot be pickled, and are made again on use."""
        return type(self), ()


class _Int8(_Packed):
    """Multiplies bytes. Each token has its own scale, so no text depends on its batch."""

    def __init__(self) -> None:
        super().__init__()
        self._last: tuple[torch.Tensor, ...] = ()

    def _linear(self, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        if len(weight) < _FEWEST_INT8_OUTPUTS:
            return _multiply(states, weight, bias)
        quantised, scales = self._quantised(states)
        result = torch.ops.onednn.qlinear_pointwise(
            *(quantised, 1.0, _ZERO_POINT, *self._copy_of(weight)),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )[: scales.numel()].view(*states.shape[:-1], -1)
        if bias is None:
            return result.mul_(scales)
        return torch.addcmul(bias, result, scales, out=result)

    def _quantised(self, states: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Attention multiplies the same states by three weights, so the last result is kept.
        if not (last := self._last) or last[0] is not states:
            scales = _scales(states, 127)
            rows = scales.numel()
            quantised = torch.empty(rows + -rows % _ROW_STEP, states.shape[-1], dtype=torch.uint8)
            shifted = torch.addcmul(_ROUNDING_OFFSET, states, scales.reciprocal())
            quantised[:rows] = shifted.reshape(rows, -1)
            self._last = last = states, quantised, scales
        return last[1:]

    def _packed(self, weight: torch.Tensor) -> Any:
        # Without VNNI, a sum of two products saturates at 16 bits.
        scales = _scales(weight, 127 if torch.cpu._is_vnni_supported() else 63)
        packed = torch.ops.onednn.qlinear_prepack((weight / scales).round().to(torch.int8), None)
        return packed, scales[:, 0], torch.zeros(len(weight), dtype=torch.long)


def _scales(rows: torch.Tensor, steps: int) -> torch.Tensor:
    """Return for each row the size of a step, such that `steps` of them reach its extreme."""
    largest = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
    return largest.clamp_(min=1e-20).div_(steps)


class _Linear(torch.autograd.Function):
    """oneDNN's linear layer with a backward pass, which torch does not give it."""

    @staticmethod
    def forward(context: Any, states: torch.Tensor, weight: torch.Tensor, bias: Any) -> Any:
        context.save_for_backward(states, weight)
        return _multiply(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        states, weight = context.saved_tensors
        for_states, for_weight, for_bias = context.needs_input_grad
        return (
            _multiply(gradient, weight.T) if for_states else None,
            _multiply(gradient.T, states.T) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def _multiply(states: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> Any:
    pause_point()
    return torch.ops.mkldnn._linear_pointwise(states, weight, bias, "none", [], "")


def _has_onednn() -> bool:
    # Builds with MKL are those for x86, the only processors on which oneDNN's gain was measured.
    return bool(
        torch.backends.mkl.is_available()
        and torch.backends.mkldnn.enabled
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def _suits_onednn(weight: torch.Tensor, *inputs: torch.Tensor) -> bool:
    return (
        type(weight) is torch.nn.Parameter
        and weight.is_cpu
        and weight.dim() == 2
        and all(each.dtype == torch.float32 and each.numel() for each in (weight, *inputs))
        and not torch.is_autocast_enabled("cpu")
    )


@contextlib.contextmanager
def inference(model: Any, matmul: Matmul | None = None) -> Iterator[None]:
    """Run the model without gradients, with `matmul` or else `fast_matmul`.

    A classifier's last hidden state may then hold only the first token.
    """
    with torch.no_grad(), matmul or fast_matmul(), first_token_only(model):
        yield


def first_token_only(model: Any) -> contextlib.AbstractContextManager[Any]:
    """Skip the last feed-forward block for all tokens but the first, if the head reads no other.

    That saves a ninth of DistilBERT's work. Other threads that run the model are not affected.
    """
    kind, config = type(model), model.config
    # A class of the user's own may pool in another way, whatever its name.
    stock = kind.__module__.startswith("transformers.models.")
    if not stock or kind.__name__ not in _END_OF_ATTENTION or config.chunk_size_feed_forward:
        return contextlib.nullcontext()
    layers, inner = _END_OF_ATTENTION[kind.__name__]
    module = model.base_model.get_submodule(layers)[-1].get_submodule(inner)
    return changing_output(module, lambda output: output[:, :1])


def changing_output(module: torch.nn.Module, change: Callable[[Any], Any]) -> RemovableHandle:
    """Return a context in which the module's output goes through `change`, in this thread alone."""
    thread = threading.get_ident()
    return module.register_forward_hook(
        lambda _module, _inputs, output: change(output) if threading.get_ident() == thread else None
    )
