"""Faster inference with the same outputs, up to rounding. The model is left as it was."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

from textattack_detect._models.products import Products, fast_products

_BERT_LIKE = ("encoder.layer", "attention.output")
# The layers, and where a layer's attention ends. These heads read only the first token.
_END_OF_ATTENTION = {
    "BertForSequenceClassification": _BERT_LIKE,
    "DistilBertForSequenceClassification": ("transformer.layer", "sa_layer_norm"),
    "RobertaForSequenceClassification": _BERT_LIKE,
}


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
