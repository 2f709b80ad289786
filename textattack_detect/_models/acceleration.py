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

from textattack_detect._models.pauses import pause_point

Matmul = contextlib.AbstractContextManager[Any]
"""A context within which torch multiplies by a model's weights in another way."""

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


def half_precision(model: torch.nn.Module) -> Matmul | None:
    """Return a context that multiplies in float16, or None on a CPU, where that is no faster."""
    weights = next(model.parameters())
    return None if weights.is_cpu else torch.autocast(weights.device.type, torch.float16)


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
            packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 32)
            self._copies[address] = weight, packed
        return self._copies[address][1]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """The copies cannot be pickled, and are made again on use."""
        return type(self), ()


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
