"""The one adapter for the attacked classifier, whatever its kind."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._heads import UNSTATED, Head, Kind
from textattack_detect._io import scripts
from textattack_detect._io.storage import expanded
from textattack_detect._models import checkpoints
from textattack_detect._models.black_boxes import BlackBox
from textattack_detect._models.classes import Classes
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.estimators import is_estimator
from textattack_detect._models.families import Rule, reading_of
from textattack_detect._text import Text


class Victim:
    """A transformer has an `encoder`. Any other classifier, or a wrapper with a call of its own
    around a transformer, has a `black_box` that gives the scores.
    """

    def __init__(
        self,
        name: str,
        encoder: Encoder | None = None,
        black_box: BlackBox | None = None,
        head: Head = UNSTATED,
        source: str | None = None,
    ) -> None:
        self.name, self.encoder, self.black_box, self.head = name, encoder, black_box, head
        self.source = source
        """The hub name or folder that is known to give these weights."""
        self.script: scripts.Script | None = None
        self.rule: Rule = reading_of
        self._companions: dict[str, Encoder] = {}
        if encoder is not None and black_box is None:
            _ = self.classes  # A head that cannot be read is refused at once.

    @classmethod
    def of(cls, model: Any, head: Head = UNSTATED) -> "Victim":
        if isinstance(inner := getattr(model, "victim", model), Victim):
            return inner.with_head(head)
        if isinstance(model, str | os.PathLike):
            return cls.load(os.fspath(model), head=head)
        if isinstance(model, torch.nn.Module) or not (callable(model) or is_estimator(model)):
            raise DetectError(
                "the model must be a hub name, a folder, a scikit-learn or transformers pipeline, "
                f"a function or a TextAttack ModelWrapper, not a {type(model).__name__}."
            )
        network, tokenizer = getattr(model, "model", None), getattr(model, "tokenizer", None)
        if not (
            isinstance(network, transformers.PreTrainedModel)
            and isinstance(tokenizer, transformers.PreTrainedTokenizerBase)
        ):
            name = getattr(model, "__name__", type(model).__name__)
            return cls(name, None, BlackBox(model, head), head)
        name = network.config.name_or_path or type(network).__name__
        checkpoints.require_classifier(network.config, name, type(network).__name__)
        is_plain = type(model).__call__.__qualname__ == "HuggingFaceModelWrapper.__call__"
        if hasattr(model, "task"):
            is_plain, head = True, head.over(Head(kind=_pipeline_kind(model)))
        if is_plain:
            return cls(name, Encoder(network, tokenizer), None, head)
        is_several = network.config.num_labels > 1 and checkpoints.is_multi_label(network.config)
        said = head.over(Head(kind="multi-label" if is_several else None))
        return cls(name, Encoder(network, tokenizer), BlackBox(model, said), head)

    @classmethod
    def load(cls, name: str, flag: str = "--model", head: Head = UNSTATED) -> "Victim":
        if name.endswith(".py") and expanded(name).is_file():
            raise DetectError(f"{name} is a script; give it as --model-from-file.")
        model, tokenizer = checkpoints.load_classifier(name, flag)
        source = str(expanded(name).resolve()) if expanded(name).is_dir() else name
        return cls(name, Encoder(model, tokenizer), None, head, source)

    @classmethod
    def from_script(cls, script: str, head: Head = UNSTATED) -> "Victim":
        """`FILE.py` with a variable `model`, or `FILE.py^NAME`, as TextAttack takes it."""
        file, _, name = script.partition("^")
        module = scripts.module_of(expanded(file))
        if not hasattr(module, name or "model"):
            raise DetectError(
                f"{file} defines no `{name or 'model'}`. Name another as {file}^NAME."
            )
        victim = cls.of(getattr(module, name or "model"), head)
        victim.script = scripts.Script.of(expanded(file), name or "model")
        return victim

    def with_head(self, head: Head) -> "Victim":
        """What `head` leaves unsaid stays as it was."""
        if (head := head.over(self.head)) == self.head:
            return self
        box = self.black_box and BlackBox(
            self.black_box.model, head.over(Head(kind=self.black_box.kind))
        )
        twin = Victim(self.name, self.encoder, box, head, self.source)
        twin.rule, twin.script = self.rule, self.script
        return twin

    def read_by(self, rule: Rule) -> "Victim":
        """The same model, with it and its companions read by another rule."""
        encoder = self.encoder and Encoder(self.encoder.model, self.encoder.tokenizer, rule)
        twin = Victim(self.name, encoder, self.black_box, self.head, self.source)
        twin.rule, twin.script = rule, self.script
        return twin

    @functools.cached_property
    def classes(self) -> Classes:
        config = self.encoder.model.config if self.encoder else None
        if (box := self.black_box) is None:
            return checkpoints.classes_of(config, self.name, self.head)
        if box.outputs is None:
            box.logits(["A first text."])
        assert box.outputs is not None
        fits = config is not None and config.num_labels == box.outputs
        labels = box.labels or (checkpoints.label_names(config) if fits else None)
        head = self.head.over(Head.stated(threshold=box.threshold))
        return Classes(box.kind or "single-label", labels, box.outputs, head)

    @property
    def protects(self) -> bool:
        """Known without asking a black box, which would cost an attack a query."""
        if self.black_box is None:
            return bool(self.classes.protected)
        return bool(self.head.protect) or self.black_box.kind == "multi-label"

    def companion(self, name: str, flag: str) -> Encoder:
        """Another encoder that detectors run beside this model, loaded once."""
        if name not in self._companions:
            self._companions[name] = Encoder.load(name, flag, self.rule)
        return self._companions[name]

    def probabilities(self, texts: Sequence[Text]) -> NDArray[np.float64]:
        """Of its classes. In double precision, so that sure predictions do not tie at 1."""
        outputs = self.outputs(texts)
        return self.classes.logits(outputs).softmax(1).numpy()

    def outputs(self, texts: Sequence[Text]) -> torch.Tensor:
        """The model's own logits."""
        if self.black_box is not None:
            return self.black_box.logits(texts)
        assert self.encoder is not None
        return self.encoder.logits(self.encoder.tokens(texts)).double()

    def run(self, texts: Sequence[Text]) -> tuple[torch.Tensor, NDArray[np.float32] | None]:
        """The outputs and pooled layers, from one pass where the model allows it."""
        if self.encoder is None:
            return self.outputs(texts), None
        logits, layers = self.encoder.encode(texts)
        if self.black_box is None and logits is not None:
            return logits.double(), layers
        return self.outputs(texts), layers


def _pipeline_kind(pipeline: Any) -> Kind | None:
    """A pipeline puts a single output, or any that it is told to, through a sigmoid."""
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
