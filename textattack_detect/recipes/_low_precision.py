"""Search on a low-precision victim, and confirm each result on the exact one."""

import copy
from typing import Any

from textattack import Attack
from textattack.attack_results import AttackResult, SkippedAttackResult
from textattack.goal_function_results import GoalFunctionResultStatus

from textattack_detect._errors import DetectError
from textattack_detect._models.victim import Victim
from textattack_detect.recipes._base import provenance_of
from textattack_detect.recipes._goals import aim
from textattack_detect.recipes._wrapper import FastModelWrapper


def with_quick_victim(attack: Attack) -> Attack:
    """Return an attack whose search asks the victim in int8 on a CPU, or half precision on a GPU.

    The exact victim confirms each result. Where it disagrees, it is attacked itself.
    """
    if not isinstance(attack, Attack):
        raise DetectError(f"expected a textattack.Attack, not a {type(attack).__name__}.")
    # The parts are shared, as an evasive search holds its goal in several places.
    result = QuickAttack(
        attack.goal_function,
        attack.constraints + attack.pre_transformation_constraints,
        attack.transformation,
        copy.copy(attack.search_method),
    )
    result.detect_provenance = provenance_of(attack) | {"quick_victim": result.quick.precision}
    return result


def require_quickness(wrapper: Any) -> None:
    """Refuse a victim that cannot run in low precision."""
    if type(wrapper) is not FastModelWrapper:
        raise DetectError(
            "a quick victim needs a Hugging Face transformer with no call of its own around it, "
            f"not {Victim.of(wrapper).name}."
        )
    wrapper.rough()


class QuickAttack(Attack):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        aim(self.goal_function)
        require_quickness(self.goal_function.model)
        self.quick = self.goal_function.model.rough()

    def attack(self, example: Any, ground_truth_output: int) -> AttackResult:
        goal = self.goal_function
        self.quick.victim = goal.model.victim  # A monitor may have given it its head since.
        exact, goal.model = goal.model, self.quick
        goal.clear_cache()
        try:
            rough = super().attack(example, ground_truth_output)
        finally:
            goal.model = exact
            goal.clear_cache()
        if confirmed := self._confirmed(rough):
            return confirmed
        result = super().attack(example, ground_truth_output)
        attributes = result.perturbed_result.attacked_text.attack_attrs
        attributes["details"] = attributes.get("details", {}) | {"attacked_again_exactly": True}
        return result

    def _confirmed(self, rough: AttackResult) -> AttackResult | None:
        """Return the result with the exact victim's outputs, or None if its outcome differs."""
        goal, start, end = self.goal_function, rough.original_result, rough.perturbed_result
        goal._call_model([start.attacked_text, end.attacked_text])  # One pass fills the cache.
        before = goal.init_attack_example(start.attacked_text, start.ground_truth_output)[0]
        if before.goal_status == GoalFunctionResultStatus.SKIPPED:
            return SkippedAttackResult(before)
        goal.num_queries = 0
        after = goal.get_result(end.attacked_text)[0]
        if after.goal_status != end.goal_status:
            return None
        after.num_queries = end.num_queries
        return type(rough)(before, after)
