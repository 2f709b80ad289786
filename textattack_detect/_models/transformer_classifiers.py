"""Hugging Face checkpoints and pipelines: how one is loaded, and what it says of its classes."""

import copy
from typing import Any

import torch
import transformers

from textattack_detect._errors import DetectError
from textattack_detect._heads import Head, Kind
from textattack_detect._models import hub
from textattack_detect._models.classes import Classes
from textattack_detect._text import Text

# Half precision or padding can reverse a lead of this size between two logits.
_CLOSE_CALL = 0.05


def load_classifier(name: str, flag: str) -> tuple[Any, Any]:
    config = hub.load_config(name, flag)
    stated = (config.architectures or [""])[0]
    # Some classifiers keep their base model's `architectures`, so there the weights decide.
    if stated.endswith(("TokenClassification", "QuestionAnswering")):
        require_classifier(config, name, stated)
    try:
        model = hub.load_model(transformers.AutoModelForSequenceClassification, name, flag)
    except hub.Untrained:
        require_classifier(config, name, stated)
        raise
    return model, hub.load_tokenizer(name, flag)


def require_classifier(config: Any, name: str, architecture: str) -> None:
    if config.is_encoder_decoder and "Classification" not in architecture:
        architecture = "sequence-to-sequence model"
    elif not architecture.endswith(("LMHeadModel", "LM", "TokenClassification", "Answering")):
        return
    raise DetectError(f"{name!r} is a {architecture}; only classifiers of texts are supported.")


def classes_of(config: Any, name: str, head: Head) -> Classes:
    is_unsaid = config.problem_type is None and config.num_labels == 1
    if head.kind is None and (config.problem_type == "regression" or is_unsaid):
        raise DetectError(
            f"{name!r} may be a regression model, which is not supported. If its outputs are "
            'logits, state its head: --head one-logit, or head="one-logit".'
        )
    kind = head.kind or ("multi-label" if is_multi_label(config) else "single-label")
    return Classes(kind, label_names(config), config.num_labels, head)


def is_multi_label(config: Any) -> bool:
    return bool(config.problem_type == "multi_label_classification")


def label_names(config: Any) -> list[str] | None:
    """Return the names of the model's labels, or None for placeholders such as LABEL_0."""
    names = [str(name) for _, name in sorted(config.id2label.items())]
    return None if names[0] == "LABEL_0" else names


def kind_of(pipeline: Any) -> Kind | None:
    """Return the kind of head that the pipeline applies, or None if it leaves that to the model.

    A pipeline puts a single output, or any that it is told to, through a sigmoid.
    """
    if not isinstance(pipeline, transformers.TextClassificationPipeline):
        raise DetectError(
            f"a {pipeline.task} pipeline does not classify by its head. Give a text-classification "
            "pipeline, or a function that gives each text's probabilities."
        )
    config = pipeline.model.config
    asked = pipeline._postprocess_params.get("function_to_apply")
    asked = str(asked or getattr(config, "function_to_apply", "")).lower()
    if "sigmoid" in asked or (config.num_labels == 1 and config.problem_type != "regression"):
        return "multi-label"
    return "single-label" if "softmax" in asked else None


def max_length(pipeline: Any) -> int | None:
    """Return the number of tokens at which the pipeline was told to cut a text, if any."""
    options = pipeline._preprocess_params
    # With no word on truncation, a tokenizer cuts at `max_length` unless it pads.
    truncation = options.get("truncation", not options.get("padding"))
    return None if truncation in (False, "do_not_truncate") else options.get("max_length")


def tokenizer_of(pipeline: Any) -> Any:
    """Return the pipeline's tokenizer with its `max_length`, so that a saved copy keeps that."""
    if (length := max_length(pipeline)) is None:
        return pipeline.tokenizer
    tokenizer = copy.deepcopy(pipeline.tokenizer)
    tokenizer.model_max_length = length
    return tokenizer


def agrees(pipeline: Any, text: Text, logits: torch.Tensor) -> bool:
    """Return whether the pipeline's own call gives the class that these logits give."""
    pair = None if isinstance(text, str) else dict(zip(("text", "text_pair"), text, strict=True))
    (answer,) = pipeline([pair or text])
    best = answer if isinstance(answer, dict) else max(answer, key=lambda item: item["score"])
    if len(logits) == 1:
        scores = torch.cat([logits, logits.sigmoid()])
        return bool(((scores - best["score"]).abs() <= _CLOSE_CALL).any())
    leading = (logits >= logits.max() - _CLOSE_CALL).nonzero()[:, 0].tolist()
    return best["label"] in [pipeline.model.config.id2label[number] for number in leading]
