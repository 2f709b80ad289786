"""The attacked classifier, as probabilities and, where it is a transformer, layers."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from textattack_detect._console import progress
from textattack_detect._errors import DetectError
from textattack_detect._io.storage import expanded
from textattack_detect._models import hub
from textattack_detect._models.encoder import Encoder, two_or_more_classes
from textattack_detect._models.families import Rule, reading_of
from textattack_detect._text import Text, fields, from_fields

_WRAPPER_BATCH = 32
_ROUNDING = 1e-6
# Wrappers whose call is known to be the plain model, so that one pass of ours can replace it.
_PLAIN_CALLS = {"HuggingFaceModelWrapper.__call__", "FastModelWrapper.__call__"}
_PROBES = (
    "This is the best thing that I have seen all year.",
    "A dull, awful waste of time.",
    "The company reported a loss on Tuesday.",
    "Nobody knows who won the match.",
    "a wondrful and mesmerising peformance",
    "not good, and not very bad",
)


class Victim:
    def __init__(
        self, name: str, encoder: Encoder | None, call: "WrapperCall | None", source: str | None
    ) -> None:
        self.name = name
        self.encoder = encoder
        self.source = source
        """The hub name or folder that is known to give these weights."""
        self.call = call
        self._rule: Rule = reading_of
        self._companions: dict[str, Encoder] = {}

    @classmethod
    def of(cls, model: Any) -> "Victim":
        """`model` is a hub name, a folder or a TextAttack ModelWrapper."""
        if isinstance(model, Victim):
            return model
        if isinstance(model, str | os.PathLike):
            return cls.load(os.fspath(model))
        if not callable(model) or isinstance(model, torch.nn.Module):
            raise DetectError(
                "the model must be a hub name, a folder or a TextAttack ModelWrapper, "
                f"not a {type(model).__name__}."
            )
        inner, tokenizer = getattr(model, "model", None), getattr(model, "tokenizer", None)
        if not (
            isinstance(inner, transformers.PreTrainedModel)
            and isinstance(tokenizer, transformers.PreTrainedTokenizerBase)
        ):
            return cls(type(model).__name__, None, WrapperCall(model), None)
        name = inner.config.name_or_path or type(inner).__name__
        require_classifier(inner.config, name, type(inner).__name__)
        call = None if has_plain_call(model) else WrapperCall(model)
        return cls(name, Encoder(inner, tokenizer), call, None)

    @classmethod
    def load(cls, name: str, flag: str = "--model") -> "Victim":
        model, tokenizer = load_classifier(name, flag)
        source = str(expanded(name).resolve()) if expanded(name).is_dir() else name
        return cls(name, Encoder(model, tokenizer), None, source)

    def read_by(self, rule: Rule) -> "Victim":
        """The same model, with it and its companions read by another rule."""
        encoder = self.encoder and Encoder(self.encoder.model, self.encoder.tokenizer, rule)
        twin = Victim(self.name, encoder, self.call, self.source)
        twin._rule = rule
        return twin

    @property
    def label_names(self) -> list[str] | None:
        return None if self.encoder is None else class_names(self.encoder.model.config)

    def companion(self, name: str, flag: str) -> Encoder:
        """Another encoder that detectors run beside this model, loaded once."""
        if name not in self._companions:
            self._companions[name] = Encoder.load(name, flag, self._rule)
        return self._companions[name]

    def probabilities(self, texts: Sequence[Text]) -> NDArray[np.float64]:
        if self.call is not None:
            return self.call(texts)
        assert self.encoder is not None
        return softmax(self.encoder.logits(self.encoder.tokens(texts)))

    def run(self, texts: Sequence[Text]) -> tuple[NDArray[np.float64], NDArray[np.float32] | None]:
        """Probabilities and pooled layers, from one pass where the model allows it."""
        if self.encoder is None:
            return self.probabilities(texts), None
        logits, layers = self.encoder.encode(texts)
        if self.call is None and logits is not None:
            return softmax(logits), layers
        return self.probabilities(texts), layers


class WrapperCall:
    """Any wrapper's outputs as probabilities. What they are is decided once, not per batch."""

    def __init__(self, wrapper: Callable[[list[Text]], Any]) -> None:
        self._wrapper = wrapper
        self._gives_logits: bool | None = None

    def __call__(self, texts: Sequence[Text]) -> NDArray[np.float64]:
        self._probe(texts[0])
        starts = progress(range(0, len(texts), _WRAPPER_BATCH), "Classifying")
        outputs = torch.cat([self._outputs(texts[i : i + _WRAPPER_BATCH]) for i in starts])
        return self.normalised(texts, outputs)

    def normalised(self, texts: Sequence[Text], outputs: Any) -> NDArray[np.float64]:
        """From what the wrapper gave for `texts`. Probes would break an attack's query budget."""
        outputs = _as_rows(outputs, len(texts))
        if self._gives_logits is None and _are_logits(outputs):
            self._gives_logits = True
        elif outputs.shape[1] == 1 or not _add_up(outputs):  # Small logits look like these too.
            self._probe(texts[0])
        if self._gives_logits:
            return softmax(outputs)
        if _are_logits(outputs) or not _add_up(outputs):
            raise DetectError(
                "the model's scores mostly lie between 0 and 1 and do not add up to 1, as a "
                "multi-label model's do; only single-label classifiers are supported."
            )
        if outputs.shape[1] == 1:
            outputs = torch.cat([1 - outputs, outputs], 1)
        probabilities: NDArray[np.float64] = (
            (outputs / outputs.sum(1, keepdim=True)).clip(0, 1).numpy()
        )
        return probabilities

    def _probe(self, like: Text) -> None:
        if self._gives_logits is None:
            self._gives_logits = _are_logits(self._outputs(probes_like(like)))

    def _outputs(self, texts: Sequence[Text]) -> torch.Tensor:
        return _as_rows(self._wrapper(list(texts)), len(texts))


def _as_rows(outputs: Any, count: int) -> torch.Tensor:
    if isinstance(outputs, torch.Tensor):
        outputs = outputs.detach().double().cpu()
    try:
        rows = torch.tensor(np.asarray(outputs, dtype=np.float64).reshape(count, -1))
    except (TypeError, ValueError):
        raise DetectError(
            "the model does not return class scores; only classifiers are supported."
        ) from None
    if rows.isnan().any():
        raise DetectError("the model gives NaN as a score.")
    return rows


def probes_like(text: Text) -> list[Text]:
    """Fixed, varied inputs: single texts or pairs, as `text` is."""
    width = len(fields(text))
    return [from_fields((_PROBES * 2)[i : i + width]) for i in range(len(_PROBES))]


def softmax(logits: torch.Tensor) -> NDArray[np.float64]:
    """In double precision, so that sure predictions do not tie at 1."""
    return two_or_more_classes(logits.double()).softmax(1).numpy()


def class_names(config: Any) -> list[str] | None:
    """The model's own class names, unless they are placeholders such as LABEL_0."""
    names = [str(name) for _, name in sorted(config.id2label.items())]
    return None if len(names) < 2 or names[0] == "LABEL_0" else names


def has_plain_call(wrapper: Any) -> bool:
    return type(wrapper).__call__.__qualname__ in _PLAIN_CALLS


def load_classifier(name: str, flag: str) -> tuple[Any, Any]:
    """The model and its tokenizer. The config is checked before any weights are fetched."""
    config = hub.load_config(name, flag)
    stated = (config.architectures or [""])[0]
    # Some classifiers keep their base model's `architectures`, so there the weights decide.
    is_word_head = stated.endswith(("TokenClassification", "QuestionAnswering"))
    require_classifier(config, name, stated if is_word_head else "SequenceClassification")
    try:
        model = hub.load_model(transformers.AutoModelForSequenceClassification, name, flag)
    except hub.Untrained:
        require_classifier(config, name, stated)
        raise
    return model, hub.load_tokenizer(name, flag)


def require_classifier(config: Any, name: str, architecture: str) -> None:
    if config.is_encoder_decoder and "Classification" not in architecture:
        problem = "a sequence-to-sequence model"
    elif architecture.endswith(("LMHeadModel", "LM", "TokenClassification", "QuestionAnswering")):
        problem = f"a {architecture}"
    elif config.problem_type == "regression":
        problem = "a regression model"
    elif config.problem_type == "multi_label_classification" and config.num_labels > 1:
        problem = "a multi-label model"
    elif config.problem_type is None and config.num_labels == 1:
        problem = (
            "a regression model (if its one output is a class logit, set problem_type "
            "to multi_label_classification in its config)"
        )
    else:
        return
    raise DetectError(f"{name!r} is {problem}; only single-label classifiers are supported.")


def _are_logits(outputs: torch.Tensor) -> bool:
    return bool((outputs < -_ROUNDING).any() or (outputs > 1 + _ROUNDING).any())


def _add_up(outputs: torch.Tensor) -> bool:
    # The tolerance admits half precision and rounded outputs.
    return outputs.shape[1] == 1 or bool(((outputs.sum(1) - 1).abs() <= 0.02).all())
