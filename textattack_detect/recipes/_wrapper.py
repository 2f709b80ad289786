"""The wrappers through which every attack asks a `Victim` for its classes' probabilities."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from textattack.models.wrappers import HuggingFaceModelWrapper, ModelWrapper

from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._models.acceleration import Matmul, low_precision_matmul, packed_matmul
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text


def wrap(
    model: Any, *, head: str | None = None, threshold: float | Mapping[Any, float] | None = None
) -> ModelWrapper:
    """Return any classifier that `Monitor.fit` takes as a wrapper for TextAttack's own recipes."""
    return wrapper_of(Victim.of(model, Head.stated(head, threshold)))


def wrapper_of(victim: Victim) -> ModelWrapper:
    return FastModelWrapper(victim) if victim.black_box is None else BlackBoxWrapper(victim)


def freeze(attack: Any) -> None:
    """Speed up an attack's victim, if it is a transformer. It must not be trained afterwards."""
    if isinstance(attack.goal_function.model, FastModelWrapper):
        attack.goal_function.model.freeze()


class FastModelWrapper(HuggingFaceModelWrapper):
    """Runs a transformer with no more padding than needed."""

    def __init__(self, victim: Victim) -> None:
        assert victim.encoder is not None
        super().__init__(victim.encoder.model, victim.encoder.tokenizer)
        self.victim, self.encoder = victim, victim.encoder
        self.precision = "exact"
        self.matmul: Matmul | None = None

    def __call__(self, text_input_list: list[Text]) -> torch.Tensor:
        logits = self.encoder.logits(self.encoder.tokens(text_input_list), self.matmul)
        if self.precision != "exact":  # Half precision can overflow.
            logits = logits.nan_to_num()
        # The softmax is in single precision, as in the host, so that a search takes the same path.
        return self.victim.classes.logits(logits).softmax(1)

    def freeze(self) -> None:
        """Trade memory for speed. The weights must not change afterwards."""
        self.matmul = packed_matmul(self.model)

    def rough(self) -> "FastModelWrapper":
        """Return a wrapper of the same model in a lower precision."""
        twin = copy.copy(self)
        twin.precision, twin.matmul = low_precision_matmul(self.model)
        return twin


class BlackBoxWrapper(ModelWrapper):
    """Asks any other classifier. A user's own wrapper keeps its gradients and its tokenizer."""

    def __init__(self, victim: Victim) -> None:
        assert victim.black_box is not None
        self.victim, self._given = victim, victim.black_box.model
        self.model = getattr(self._given, "model", self._given)

    @property
    def tokenizer(self) -> Any:
        if not hasattr(self._given, "tokenizer"):
            raise AttributeError(f"it needs tokens and gradients, and {self.victim.name} has none")
        return self._given.tokenizer

    def __call__(self, text_input_list: list[Text]) -> torch.Tensor:
        return torch.from_numpy(self.victim.probabilities(text_input_list))

    def get_grad(self, text_input: Text) -> Any:
        return self._own("get_grad")(text_input)

    def tokenize(self, inputs: list[Text], strip_prefix: bool = False) -> Any:
        return self._own("tokenize")(inputs, strip_prefix)

    def _own(self, method: str) -> Any:
        if not isinstance(self._given, ModelWrapper):
            raise DetectError(f"this attack needs gradients, and {self.victim.name} has none.")
        return getattr(self._given, method)
