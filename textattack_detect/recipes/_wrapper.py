"""How an attack asks its victim: with no more padding than needed, and for true probabilities."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from textattack.goal_functions import ClassificationGoalFunction
from textattack.models.wrappers import HuggingFaceModelWrapper

from textattack_detect._models.encoder import Encoder, two_or_more_classes
from textattack_detect._models.products import Products, packed_products, rough_products
from textattack_detect._models.victim import WrapperCall, has_plain_call, require_classifier
from textattack_detect._text import Text


class FastModelWrapper(HuggingFaceModelWrapper):
    precision = "exact"
    _products: Products | None = None

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        require_classifier(model.config, model.config.name_or_path, type(model).__name__)
        self._encoder = Encoder(model, tokenizer)

    def __call__(self, text_input_list: list[Text]) -> torch.Tensor:
        logits = self._encoder.logits(self._encoder.tokens(text_input_list), self._products)
        if self.precision != "exact":  # Half precision can overflow.
            logits = logits.nan_to_num()
        # The host takes logits that happen to sum to 1 for probabilities, so normalise here,
        # in the single precision that it would use.
        return two_or_more_classes(logits).softmax(1)

    def freeze(self) -> None:
        """Trade memory for speed. The weights must not change afterwards."""
        self._products = packed_products(self.model)

    def rough(self) -> "FastModelWrapper":
        """The same model in a lower precision."""
        twin = copy.copy(self)
        twin.precision, twin._products = rough_products(self.model)
        return twin


def accelerated(wrapper: Any) -> Any:
    """Exchange the stock HuggingFace wrapper for ours. Users' own wrappers stay as they are."""
    if type(wrapper) is HuggingFaceModelWrapper and isinstance(
        wrapper.model, transformers.PreTrainedModel
    ):
        return FastModelWrapper(wrapper.model, wrapper.tokenizer)
    return wrapper


def normalise_outputs(goal: Any) -> None:
    """The host decides anew for each batch whether it holds logits, and rounding can mislead it."""
    is_ours = isinstance(goal.model, FastModelWrapper) and has_plain_call(goal.model)
    # A goal of the user's own may read the outputs in its own way.
    if type(goal)._process_model_outputs is ClassificationGoalFunction._process_model_outputs:
        goal._process_model_outputs = _as_given if is_ours else _Normaliser(goal.model)


def _as_given(_inputs: Sequence[Any], outputs: torch.Tensor) -> torch.Tensor:
    return outputs


class _Normaliser:
    def __init__(self, wrapper: Any) -> None:
        self._call = WrapperCall(wrapper)

    def __call__(self, inputs: Sequence[Any], outputs: Any) -> torch.Tensor:
        texts = [each.tokenizer_input for each in inputs]
        return torch.tensor(self._call.normalised(texts, outputs))
