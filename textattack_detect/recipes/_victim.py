"""The victim as an attack sees it: a wrapper that asks it, and a goal that says when it is fooled.

A success is another class, or with protected classes an escape from them all.
"""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from textattack.goal_functions import (
    ClassificationGoalFunction,
    TargetedClassification,
    UntargetedClassification,
)
from textattack.models.wrappers import HuggingFaceModelWrapper, ModelWrapper
from textattack.shared import AttackedText

from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._models import queries
from textattack_detect._models.acceleration import Matmul, half_precision, packed_matmul
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text
from textattack_detect.recipes import _asking


def wrap(
    model: Any,
    *,
    head: str | None = None,
    threshold: float | Mapping[Any, float] | None = None,
    classes: str | Iterable[str] | None = None,
) -> ModelWrapper:
    """Return any classifier that `Monitor.fit` takes as a wrapper for TextAttack's own recipes."""
    return wrapper_of(Victim.of(model, Head.stated(head, threshold, None, classes)))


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
        queries.charge(len(text_input_list))
        logits = self.encoder.logits(self.encoder.tokens(text_input_list), self.matmul)
        if self.precision != "exact":  # Half precision can overflow.
            logits = logits.nan_to_num()
        # The softmax is in single precision, as in the host, so that a search takes the same path.
        return self.victim.classes.logits(logits).softmax(1)

    def freeze(self) -> None:
        """Trade memory for speed. The weights must not change afterwards."""
        self.matmul = packed_matmul(self.model)

    def rough(self) -> "FastModelWrapper":
        """Return a wrapper of the same model in half precision, or this one on a CPU."""
        if (half := half_precision(self.model)) is None:
            return self
        twin = copy.copy(self)
        twin.precision, twin.matmul = "float16", half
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


class Escape(UntargetedClassification):
    """Succeeds on leaving the true class, or every protected one if the victim has any.

    With protected classes, a text that is in none of them is skipped.
    """

    def _to_leave(self, output: torch.Tensor) -> torch.Tensor:
        classes = self.model.victim.classes.protected or [self.ground_truth_output]
        return torch.isin(torch.arange(len(output)), torch.tensor(classes))

    def escapes(self, output: torch.Tensor) -> bool:
        return not self._to_leave(output)[output.argmax()]

    def best_other(self, output: torch.Tensor) -> float:
        """Return the highest probability among the classes that would be an escape."""
        return float(output[~self._to_leave(output)].max())

    def _should_skip(self, output: torch.Tensor, _text: AttackedText) -> bool:
        return self.escapes(output) or not self._to_leave(output)[self.ground_truth_output]

    def _is_goal_complete(self, output: torch.Tensor, _text: AttackedText) -> bool:
        return self.escapes(output)

    def _get_score(self, output: torch.Tensor, _text: AttackedText) -> float:
        return self.best_other(output)


def aim(goal: Any, victim: Victim | None = None) -> None:
    """Make a goal ask this victim, or else its own, and count only escapes from protected classes.

    The goal then takes the victim's probabilities as they are. The host would decide anew for each
    batch whether it holds logits, and rounding can mislead it.
    """
    victim = victim or Victim.of(goal.model)
    protects, is_black_box = victim.protects, victim.black_box is not None
    # A goal of the user's own may read its wrapper's outputs in its own way.
    if type(goal)._process_model_outputs is ClassificationGoalFunction._process_model_outputs:
        if getattr(goal.model, "victim", None) is not victim:
            goal.model = wrapper_of(victim)
            goal.clear_cache()
        goal._process_model_outputs = _as_given
        if is_black_box:
            goal._call_model_uncached = functools.partial(_asking.ask, goal)
    if protects and not isinstance(goal, Escape):
        require_untargeted(goal, "protected classes")
        goal.__class__ = Escape  # The attack and its search already hold this object.


def demand_scores(goal: Any, recipe: str) -> None:
    """Make the goal refuse a victim that gives only labels, now or at its first answer."""
    goal.scores_needed_by = recipe
    _asking.require_scores(goal)


def require_untargeted(goal: Any, feature: str) -> None:
    if type(goal) not in (UntargetedClassification, Escape) or goal.maximizable:
        raise DetectError(
            f"{feature} need an attack whose goal is UntargetedClassification, not "
            f"{type(goal).__name__}."
        )


def require_class_change(attack: Any) -> None:
    if not isinstance(attack.goal_function, UntargetedClassification | TargetedClassification):
        raise DetectError(
            f"the attack's goal, {type(attack.goal_function).__name__}, is not to change the "
            "class, so it makes no adversaries for a detector to catch. Pick an untargeted or "
            "targeted attack."
        )


def _as_given(_inputs: Sequence[Any], outputs: torch.Tensor) -> torch.Tensor:
    return outputs
