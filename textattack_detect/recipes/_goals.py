"""What counts as a success: another class, or with protected classes an escape from them all."""

from collections.abc import Sequence
from typing import Any

import torch
from textattack.goal_functions import (
    ClassificationGoalFunction,
    TargetedClassification,
    UntargetedClassification,
)
from textattack.shared import AttackedText

from textattack_detect._errors import DetectError
from textattack_detect._models.victim import Victim
from textattack_detect.recipes._wrapper import wrapper_of


class Escape(UntargetedClassification):
    """Succeeds on leaving the true class, or every protected one if the victim has any.

    With protected classes, a text that is in none of them is skipped.
    """

    def _to_leave(self, output: torch.Tensor) -> torch.Tensor:
        """Return a mask of the classes that the attacker wants to leave."""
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
    if victim is None:
        victim = Victim.of(goal.model)
    protects = victim.protects
    # A goal of the user's own may read its wrapper's outputs in its own way.
    if type(goal)._process_model_outputs is ClassificationGoalFunction._process_model_outputs:
        if getattr(goal.model, "victim", None) is not victim:
            goal.model = wrapper_of(victim)
            goal.clear_cache()
        goal._process_model_outputs = _as_given
    if protects and not isinstance(goal, Escape):
        require_untargeted(goal, "protected classes")
        goal.__class__ = Escape  # The attack and its search already hold this object.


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
