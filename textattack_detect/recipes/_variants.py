"""Variants of any built attack: one with a harder goal, and one with a quicker victim."""

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from scipy.special import expit
from textattack import Attack
from textattack.attack_results import AttackResult, SkippedAttackResult
from textattack.goal_function_results import GoalFunctionResultStatus
from textattack.shared import AttackedText

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._memory.memory import Memory, Ruling
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.detection import Suspicion
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text
from textattack_detect.recipes._base import provenance_of
from textattack_detect.recipes._evasion import EvasiveSearch, swaps_words
from textattack_detect.recipes._victim import (
    Escape,
    FastModelWrapper,
    aim,
    demand_scores,
    require_untargeted,
)

_EVASION_BUDGET = 2000


def harder(
    attack: Attack,
    *,
    min_confidence: float | None = None,
    evade: Monitor | Memory | None = None,
    evade_answer: bool = False,
    protect: str | Iterable[str | int] | None = None,
) -> Attack:
    """Return a new attack with the same edits and constraints, and a stricter goal.

    Args:
        attack: Any untargeted attack on a classifier.
        min_confidence: Success needs the wrong class at this probability or more.
        evade: Success needs this monitor not to flag the text. The search sees its scores,
            and has 2,000 queries a text unless the attack has a budget. A Memory is sent every
            query, the original first, and success also needs it not to hold the text.
        evade_answer: A flagged text is a success too, if its robust prediction is wrong.
        protect: Only texts of these classes are attacked, and success needs a class outside them.
    """
    require_plain(attack)
    check_confidence(min_confidence)
    victim = Victim.of(attack.goal_function.model, Head.stated(protect=protect))
    if evade_answer and evade is None:
        raise DetectError("evade_answer needs a monitor to evade.")
    memory = evade if isinstance(evade, Memory) else None
    evade = evade.monitor if isinstance(evade, Memory) else evade
    if evade is not None:
        if not isinstance(evade, Monitor):
            raise DetectError(f"evade must be a Monitor, not a {type(evade).__name__}.")
        victim = evade.adopt(victim)
    goal = HarderGoal(attack.goal_function, victim, min_confidence, evade, evade_answer)
    goal.memory = memory
    if min_confidence:
        demand_scores(goal, "a minimum confidence")
    if evade is not None and math.isinf(goal.query_budget):
        goal.query_budget = _EVASION_BUDGET
    constraints, transformation, search = _other_parts(attack)
    result = Attack(goal, constraints, transformation, search)
    if evade is not None and swaps_words(transformation):
        result = Attack(goal, constraints, transformation, EvasiveSearch(result))
    result.detect_provenance = provenance_of(attack) | {
        "min_confidence": min_confidence,
        "evade": evade and list(evade.detectors),
        "query_budget": None if math.isinf(goal.query_budget) else goal.query_budget,
        **({"evade_answer": True} if evade_answer else {}),
        **({"evade_memory": True} if memory else {}),
    }
    return result


def _other_parts(attack: Attack) -> tuple[Any, Any, Any]:
    constraints = attack.constraints + attack.pre_transformation_constraints
    return constraints, attack.transformation, copy.copy(attack.search_method)


def require_plain(attack: Attack) -> None:
    goal = getattr(attack, "goal_function", attack)
    if isinstance(goal, HarderGoal):
        raise DetectError("this attack has a harder goal already; give both settings at once.")
    if isinstance(attack, _QuickAttack):
        raise DetectError("give the attack its harder goal first, and its quick victim last.")
    require_untargeted(goal, "a minimum confidence and evasion")


def check_confidence(value: float | None) -> None:
    if value is not None and not (isinstance(value, int | float) and 0 < value < 1):
        raise DetectError(
            f"the minimum confidence must lie between 0 and 1, as 0.99 does: {value!r}."
        )


class HarderGoal(Escape):
    """Succeeds on a confident wrong class, or on one that also gets past a monitor.

    Scores stay in [0, 1]. Under a monitor, the upper half is for texts that fool the victim.
    """

    def __init__(
        self,
        stock: Any,
        victim: Victim,
        min_confidence: float | None,
        monitor: Monitor | None,
        aims_at_answer: bool,
    ) -> None:
        # The host's constructor would warn that it does not know this class.
        self.__dict__.update(vars(copy.copy(stock)))
        aim(self, victim)
        self.min_confidence = min_confidence
        self.monitor, self.aims_at_answer = monitor, aims_at_answer
        self.memory: Memory | None = None
        self._suspicions: dict[Text, Suspicion] = {}
        self.rulings: dict[Text, Ruling] = {}
        """What the memory made of each query for the present text."""

    def init_attack_example(self, attacked_text: AttackedText, ground_truth_output: int) -> Any:
        self._suspicions, self.rulings = {}, {}
        return super().init_attack_example(attacked_text, ground_truth_output)

    def fools(self, output: torch.Tensor) -> bool:
        # The goal that this one replaced may ask for more, by its `target_max_score`.
        is_low = output[self.ground_truth_output] < (self.target_max_score or math.inf)
        return (
            self.escapes(output)
            and bool(is_low)
            and self.best_other(output) >= (self.min_confidence or 0)
        )

    def _call_model(self, texts: Sequence[AttackedText]) -> Any:
        outputs = super()._call_model(texts)
        if self.memory is not None:
            sent = dict.fromkeys(text.tokenizer_input for text in texts)
            new = [text for text in sent if text not in self.rulings]
            self.rulings.update(zip(new, self.memory.score(new), strict=True))
        if self.monitor is not None:
            # The monitor costs several passes, and cannot matter until the victim is fooled.
            fooling = (
                t.tokenizer_input for t, o in zip(texts, outputs, strict=True) if self.fools(o)
            )
            if new := [text for text in dict.fromkeys(fooling) if text not in self._suspicions]:
                self._suspicions.update(zip(new, self.monitor.suspicions(new), strict=True))
        return outputs

    def _is_goal_complete(self, output: torch.Tensor, text: AttackedText) -> bool:
        return self.fools(output) and (self.monitor is None or self._evades(text)[0])

    def _get_score(self, output: torch.Tensor, text: AttackedText) -> float:
        if self.monitor is None:
            return self.best_other(output)
        if not self.fools(output):
            return self.best_other(output) / 2
        evades, nearness = self._evades(text)
        # Searches take the best score for the result, so a success must outscore every failure.
        return 0.5 + (nearness + evades) / 4

    def _evades(self, text: AttackedText) -> tuple[bool, float]:
        """Return whether a fooling text gets past the monitor, and from 0 to 1 how nearly."""
        suspicion = self._suspicions[text.tokenizer_input]
        quietness = float(expit(-suspicion.guide))
        if self.memory and not suspicion.flagged:
            return self.rulings[text.tokenizer_input].action == "allow", quietness
        if not self.aims_at_answer:
            return not suspicion.flagged, quietness
        others = list(suspicion.evidence)
        truth = self.model.victim.classes.side(self.ground_truth_output)
        lead = others.pop(truth) - max(others)
        return suspicion.robust_side != truth, (quietness + float(expit(-math.asinh(lead)))) / 2

    def extra_repr_keys(self) -> list[str]:
        return [*super().extra_repr_keys(), *(["min_confidence"] if self.min_confidence else [])]


def with_quick_victim(attack: Attack) -> Attack:
    """Return an attack whose search asks the victim in half precision, if that is on a GPU.

    The exact victim confirms each result. Where it disagrees, it is attacked itself. On a CPU the
    search asks the exact victim, and `detect_provenance["quick_victim"]` says which it was.
    """
    if not isinstance(attack, Attack):
        raise DetectError(f"expected a textattack.Attack, not a {type(attack).__name__}.")
    aim(goal := attack.goal_function)
    require_quickness(goal.model)
    # The parts are shared, as an evasive search holds its goal in several places.
    parts = goal, *_other_parts(attack)
    if (quick := goal.model.rough()) is goal.model:
        notice("a quick victim needs a GPU, so the search asks the exact one.")
    result = Attack(*parts) if quick is goal.model else _QuickAttack(quick, *parts)
    result.detect_provenance = provenance_of(attack) | {"quick_victim": quick.precision}
    return result


def require_quickness(wrapper: Any) -> None:
    if type(wrapper) is not FastModelWrapper:
        raise DetectError(
            "a quick victim needs a Hugging Face transformer with no call of its own around it, "
            f"not {Victim.of(wrapper).name}."
        )


class _QuickAttack(Attack):
    def __init__(self, quick: FastModelWrapper, *parts: Any) -> None:
        super().__init__(*parts)
        self.quick = quick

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
