"""The one adapter for the attacked classifier, whatever its kind."""

import contextlib
import copy
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from textattack_detect._defaults import is_described, is_url
from textattack_detect._errors import IN_THE_MODEL, DetectError, within
from textattack_detect._heads import UNSTATED, Head
from textattack_detect._io import scripts
from textattack_detect._io.storage import expanded
from textattack_detect._models import hub, queries, transformer_classifiers
from textattack_detect._models.black_boxes import BlackBox, OutputKind, Spare
from textattack_detect._models.classes import Classes
from textattack_detect._models.descriptions import described
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.estimators import is_estimator
from textattack_detect._models.families import Rule, reading_of
from textattack_detect._models.frozen import FrozenTextEncoder
from textattack_detect._models.prompted import PromptedClassifier
from textattack_detect._models.remote.endpoint import Endpoint
from textattack_detect._text import Text, length_of

# A pipeline's own call is slow, so it is checked on this many first texts, and as many long ones.
_CHECKED_TEXTS = 24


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
        """The hub name, folder, URL or TOML file that is known to give this model."""
        self.script: scripts.Script | None = None
        self.inputs: list[Path] = []
        """For a black box, that script and the user's files that it imported or read."""
        self.files: str | None = None
        """A hash of those files."""
        self.pipeline: Any = None
        """The transformers pipeline that the encoder stands for."""
        self.rule: Rule = reading_of
        self._companions: dict[str, FrozenTextEncoder] = {}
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
                "the model must be a hub name, a folder, a URL, a scikit-learn or transformers "
                f"pipeline, a function or a TextAttack ModelWrapper, not a {type(model).__name__}."
            )
        if type(model).__call__.__qualname__ == "RemoteModelWrapper.__call__":
            endpoint = Endpoint.of_host_wrapper(model)
            return cls(endpoint.client.name, None, BlackBox(endpoint, head), head)
        network, tokenizer = getattr(model, "model", None), getattr(model, "tokenizer", None)
        if not (
            isinstance(network, transformers.PreTrainedModel)
            and isinstance(tokenizer, transformers.PreTrainedTokenizerBase)
        ):
            name = getattr(model, "__name__", type(model).__name__)
            return cls(name, None, BlackBox(model, head), head)
        name = network.config.name_or_path or type(network).__name__
        transformer_classifiers.require_classifier(network.config, name, type(network).__name__)
        if hasattr(model, "task"):
            head = head.over(Head(kind=transformer_classifiers.kind_of(model)))
            tokenizer = transformer_classifiers.tokenizer_of(model)
            victim = cls(name, Encoder(network, tokenizer), None, head)
            victim.pipeline = model
            return victim
        if type(model).__call__.__qualname__ == "HuggingFaceModelWrapper.__call__":
            return cls(name, Encoder(network, tokenizer), None, head)
        config = network.config
        is_several = config.num_labels > 1 and transformer_classifiers.is_multi_label(config)
        said = head.over(Head(kind="multi-label" if is_several else None))
        return cls(name, Encoder(network, tokenizer), BlackBox(model, said), head)

    @classmethod
    def load(cls, name: str, flag: str = "--model", head: Head = UNSTATED) -> "Victim":
        if is_described(name):
            return cls.described(name, head)
        if name.endswith(".py") and expanded(name).is_file():
            raise DetectError(f"{name} is a script; give it as --model-from-file.")
        model, tokenizer = transformer_classifiers.load_classifier(name, flag)
        source = str(expanded(name).resolve()) if expanded(name).is_dir() else name
        return cls(name, Encoder(model, tokenizer), None, head, source)

    @classmethod
    def described(cls, name: str, head: Head, *, by_monitor: bool = False) -> "Victim":
        """An endpoint or a prompted model, by its URL or its TOML file."""
        description, path = described(name), expanded(name).resolve()
        model: Endpoint | PromptedClassifier
        scale = None
        with contextlib.nullcontext() if is_url(name) else within(name):
            if description.url:
                model = Endpoint.of_classifier(description)
                model.client.require_named() if by_monitor else model.client.note_as_named()
                own = Head(classes=model.format.classes, protect=model.format.protect)
                scale = OutputKind(scale="labels") if model.format.gives_labels else None
                title = " at ".join(filter(None, [description.model, model.client.name]))
            else:
                beside = path.parent / expanded(given := description.model or "")
                model = PromptedClassifier(description, str(beside) if beside.is_dir() else given)
                own, title = Head(classes=model.classes), f"{given}, prompted by {path.name}"
        box = BlackBox(model, head.over(own), scale, description.key)
        victim = cls(title, None, box, head.over(own), name if is_url(name) else str(path))
        victim.files = description.key
        return victim

    @classmethod
    def from_script(cls, script: str, head: Head = UNSTATED) -> "Victim":
        """`FILE.py` with a variable `model`, or `FILE.py^NAME`, as TextAttack takes it."""
        if is_described(script):
            return cls.described(script, head)
        module, name = scripts.variable_of(script, "model")
        victim = cls.of(getattr(module, name), head)
        victim.script = scripts.Script.of(expanded(script.partition("^")[0]), name)
        if victim.black_box:
            victim.inputs = scripts.inputs_of(module)
            victim.files = scripts.digest_of(victim.inputs)
        return victim

    def with_head(self, head: Head) -> "Victim":
        """Return the victim with this head. What `head` leaves unstated stays as it was."""
        if (head := head.over(self.head)) == self.head:
            return self
        if (box := self.black_box) is None:
            return self._twin(head=head)
        said = head.over(Head(kind=box.kind, classes=box.classes))
        is_read_alike = (said.kind == "multi-label") == (box.kind == "multi-label") and (
            not box.estimator or head.threshold == self.head.threshold
        )
        kept = box.output_kind if is_read_alike else None
        return self._twin(head=head, black_box=BlackBox(box.model, said, kept, box.source))

    def with_outputs(self, kind: OutputKind) -> "Victim":
        """The same black box, with its outputs read in this way."""
        box = self.black_box
        assert box is not None
        said = self.head.over(Head(kind=box.kind, classes=box.classes))
        return self._twin(black_box=BlackBox(box.model, said, kind, box.source))

    def read_by(self, rule: Rule) -> "Victim":
        """Return the same victim, with it and its companions read by another rule.

        Only monitors of format 1 need this: see `families.Rule`.
        """
        encoder = self.encoder and Encoder(self.encoder.model, self.encoder.tokenizer, rule)
        return self._twin(encoder=encoder, rule=rule)

    def copied(self) -> "Victim":
        """Return the same transformer with weights of its own, which may then be trained."""
        assert self.encoder is not None
        model, tokenizer = map(copy.deepcopy, (self.encoder.model, self.encoder.tokenizer))
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        if model.config.pad_token_id is None:
            model.config.pad_token_id = tokenizer.pad_token_id
        return Victim(self.name, Encoder(model.requires_grad_(), tokenizer), None, self.head)

    def _twin(self, **changes: Any) -> "Victim":
        twin = copy.copy(self)
        vars(twin).pop("classes", None)
        vars(twin).update(changes, _companions={})
        if twin.black_box is None:
            _ = twin.classes
        return twin

    @functools.cached_property
    def classes(self) -> Classes:
        config = self.encoder.model.config if self.encoder else None
        if (box := self.black_box) is None:
            return transformer_classifiers.classes_of(config, self.name, self.head)
        if box.outputs is None:
            box.logits(["A first text."], spare="all")
        assert box.outputs is not None
        fits = config is not None and config.num_labels == box.outputs
        labels = box.labels or (transformer_classifiers.label_names(config) if fits else None)
        head = self.head.over(Head.stated(threshold=box.threshold, classes=box.classes))
        return Classes(box.kind or "single-label", labels, box.outputs, head)

    @property
    def protects(self) -> bool:
        """Whether any class is protected. This asks no black box, which would cost a query."""
        if self.black_box is None:
            return bool(self.classes.protected)
        return bool(self.head.protect) or self.black_box.kind == "multi-label"

    @property
    def gives_scores(self) -> bool:
        """It is false once the model is known to give only labels. This asks it nothing."""
        return self.black_box is None or self.black_box.output_kind.scale != "labels"

    @property
    def is_remote(self) -> bool:
        return self.black_box is not None and self.black_box.is_remote

    def meet(self, texts: Sequence[Text]) -> None:
        """Show a black box the data, before anything asks for its classes."""
        if self.black_box is not None:
            self.black_box.meet(texts)

    def varies(self, like: Text) -> bool:
        """Tell whether it may answer otherwise when it is asked again about a text like this.

        A few repeated labels would not show that, so a model that gives labels is taken to.
        """
        box = self.black_box
        return box is not None and (not self.gives_scores or box.noise(like) > 0)

    def companion(self, name: str, flag: str) -> FrozenTextEncoder:
        """Return another encoder that detectors run beside this model. It is loaded once."""
        if name not in self._companions:
            self._companions[name] = FrozenTextEncoder(name, flag, self.rule)
        hub.pin(name, self._companions[name].revision)
        return self._companions[name]

    def without_companions(self) -> "Victim":
        """Return a copy with no helper models loaded, so that a monitor loads its own commits."""
        return self._twin()

    def refusals(self, texts: Sequence[Text]) -> list[bool]:
        """Return for each text whether the model refuses it, or answers with no class."""
        if self.black_box is None:
            return [False] * len(texts)
        return list(self.outputs(texts, "refusals").isnan().any(1).tolist())

    def probabilities(self, texts: Sequence[Text], spare: Spare = "none") -> NDArray[np.float64]:
        """Return each class's probability, in double precision so that sure ones do not tie."""
        outputs = self.outputs(texts, spare)
        return self.classes.logits(outputs).softmax(1).numpy()

    def outputs(self, texts: Sequence[Text], spare: Spare = "none") -> torch.Tensor:
        """The model's own logits. They are NaN for the unanswered texts that `spare` names."""
        if (box := self.black_box) is None:
            assert self.encoder is not None
            queries.charge(len(texts))
            return self.encoder.logits(self.encoder.tokens(texts)).double()
        outputs = box.logits(texts, spare=spare)
        if box.estimator and box.output_kind.follows_predict:
            # `predict` is asked where the scores tie, and for every text if it goes by other
            # scores.
            asks_all = box.output_kind.always_predicts or not box.estimator.is_decisive
            is_open = self.classes.is_tied(outputs) | asks_all
            if rows := is_open.nonzero()[:, 0].tolist():
                answers = box.estimator.answers([texts[row] for row in rows])
                outputs[rows] = self.classes.moved_to(outputs[rows], answers)
        return outputs

    def require_own_answers(self, texts: Sequence[Text]) -> None:
        """Stop unless the classes that we read from it are those of its own `predict` or call."""
        box, advice = self.black_box, "Give a function that returns its probabilities instead."
        try:
            if box and box.estimator and box.output_kind.follows_predict:
                outputs = self.outputs(texts)
                pairs = zip(self.classes.answers(outputs), box.estimator.answers(list(texts)))  # noqa: B905
                agreeing, own = [ours == theirs for ours, theirs in pairs], "predict"
                advice = "If it has a threshold of its own, state that: --threshold, or threshold=."
            elif self.pipeline is not None:
                agreeing, own = self._pipeline_agreement(texts), "call"
            else:
                return
        except Exception as error:
            error.add_note(IN_THE_MODEL)
            raise
        if not all(agreeing):
            raise DetectError(
                f"the scores of {self.name} give another class than its own {own} for "
                f"{agreeing.count(False):,} of {len(agreeing):,} texts, so the results would be "
                f"those of another classifier. {advice}"
            )

    def _pipeline_agreement(self, texts: Sequence[Text]) -> list[bool]:
        assert self.encoder is not None
        longest = sorted(texts, key=length_of, reverse=True)
        sample = list(dict.fromkeys([*texts[:_CHECKED_TEXTS], *longest[:_CHECKED_TEXTS]]))
        tokens, agreeing = self.encoder.tokens(sample)["input_ids"], []
        for text, ids, logits in zip(sample, tokens, self.outputs(sample), strict=True):
            try:
                agreeing.append(transformer_classifiers.agrees(self.pipeline, text, logits))
            except Exception:
                # A pipeline that does not truncate has no answer for a text past its window.
                if len(ids) < self.encoder.reading.window:
                    raise
        return agreeing

    def run(
        self, texts: Sequence[Text], spare: Spare = "none"
    ) -> tuple[torch.Tensor, NDArray[np.float32] | None]:
        """The outputs and pooled layers, from one pass where the model allows it."""
        if self.encoder is None:
            return self.outputs(texts, spare), None
        logits, layers = self.encoder.encode(texts)
        if self.black_box is None and logits is not None:
            queries.charge(len(texts))
            return logits.double(), layers
        return self.outputs(texts, spare), layers
