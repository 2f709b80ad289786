"""Which of the host's goals make adversaries."""

from typing import Any

from textattack.goal_functions import TargetedClassification, UntargetedClassification

from textattack_detect._errors import DetectError


def require_class_change(attack: Any) -> None:
    if not isinstance(attack.goal_function, UntargetedClassification | TargetedClassification):
        raise DetectError(
            f"the attack's goal, {type(attack.goal_function).__name__}, is not to change the "
            "class, so it makes no adversaries for a detector to catch. Pick an untargeted or "
            "targeted attack."
        )
