"""Hugging Face classifiers: loading one, and what its config says of its head."""

from typing import Any

import transformers

from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._models import hub
from textattack_detect._models.classes import Classes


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
    """The model's own, unless they are placeholders such as LABEL_0."""
    names = [str(name) for _, name in sorted(config.id2label.items())]
    return None if names[0] == "LABEL_0" else names
