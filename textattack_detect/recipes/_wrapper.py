"""A HuggingFace wrapper that pads each batch to its longest text, not to the model's maximum."""

from typing import Any

import torch
import transformers
from textattack.models.wrappers import HuggingFaceModelWrapper

from textattack_detect._models.encoder import Encoder, two_or_more_classes
from textattack_detect._models.victim import require_classifier
from textattack_detect._text import Text


class FastModelWrapper(HuggingFaceModelWrapper):
    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        require_classifier(model.config, model.config.name_or_path, type(model).__name__)
        self._encoder = Encoder(model, tokenizer)

    def __call__(self, text_input_list: list[Text]) -> torch.Tensor:
        logits = self._encoder.logits(self._encoder.tokens(text_input_list))
        # The host takes logits that happen to sum to 1 for probabilities, so normalise here,
        # in the single precision that it would use.
        return two_or_more_classes(logits).softmax(1)


def accelerated(wrapper: Any) -> Any:
    """Exchange the stock HuggingFace wrapper for ours. Users' own wrappers stay as they are."""
    if type(wrapper) is HuggingFaceModelWrapper and isinstance(
        wrapper.model, transformers.PreTrainedModel
    ):
        return FastModelWrapper(wrapper.model, wrapper.tokenizer)
    return wrapper
