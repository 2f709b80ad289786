"""Stand between the host's loop and its attack: repeat logged results, and survive an error."""

import collections
import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

from textattack.shared import AttackedText

from textattack_detect._console import notice
from textattack_detect._errors import brief
from textattack_detect._io.records import KEPT_CLASS, AttackRecord
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.attempt import AttackStep, Failure
from textattack_detect._plugin.journal import Journal
from textattack_detect._plugin.parallel import Ahead, worker_count, working_ahead
from textattack_detect._text import fields
from textattack_detect.recipes._base import rewrite
from textattack_detect.recipes._runner import Seeding, host_result


@contextlib.contextmanager
def replaying(attacker: Any, journal: Journal | None, monitor: Monitor | None) -> Iterator[None]:
    """Within it, the attacker runs its plain loop on copies of its attack and its arguments."""
    attack, arguments, worklist = attacker.attack, attacker.attack_args, attacker._get_worklist
    count = worker_count(arguments)
    step = AttackStep(attack)
    if count:
        step = AttackStep(attack, Seeding.BY_TEXT_EXCEPT_TORCH, arguments.random_seed, monitor)
    workers = working_ahead(step, count, attacker.dataset) if count else contextlib.nullcontext()
    with workers as ahead:
        attacker.attack, attacker.attack_args = copy.copy(attack), copy.copy(arguments)
        attacker.attack_args.parallel = False
        guard = attacker.attack.attack = _Guard(step, ahead, attacker.attack_args, journal)
        attacker._get_worklist = lambda *limits: guard.planned(*worklist(*limits))
        if attacker._checkpoint:
            guard.planned(attacker._checkpoint.worklist, attacker._checkpoint.worklist_candidates)
        try:
            yield
        finally:
            attacker.attack, attacker.attack_args = attack, arguments
            attacker._get_worklist = worklist


class _Guard:
    """Takes the place of an attack's `attack` method."""

    def __init__(
        self, step: AttackStep, ahead: Ahead | None, arguments: Any, journal: Journal | None
    ) -> None:
        self._step, self._ahead, self._arguments = step, ahead, arguments
        self._journal, self._logged = journal, collections.deque(journal.records if journal else ())
        self._rows: list[int] = []
        self._place = -1

    def planned(self, first: Sequence[int], spare: Sequence[int]) -> tuple[Any, Any]:
        """Note the rows that the loop may come to, in its order."""
        is_open = self._arguments.attack_n or self._arguments.num_successful_examples
        self._rows = [*first, *(spare if is_open else ())]
        return first, spare

    def __call__(self, example: AttackedText, label: int) -> Any:
        self._place += 1
        if self._logged:
            result = self._repeated(self._logged.popleft(), example, label)
        else:
            ahead = self._ahead
            result = ahead.result(self._rows, self._place) if ahead else self._step(example, label)
            if isinstance(result, Failure):
                problem = f"the attack on {brief(example.text)} ended with {result.record.error}"
                notice(f"{problem}. The run goes on.")
        # A checkpoint insists that the results and the waiting rows add up to this number.
        if isinstance(result, Failure) and self._arguments.num_examples:
            self._arguments.num_examples -= 1
        return result

    def _repeated(self, record: AttackRecord, example: AttackedText, label: int) -> Any:
        """The host's loggers start empty, so they get each logged result again."""
        result: Any = Failure(record)
        if record.outcome != "error":
            goal = self._step.attack.goal_function
            perturbed = rewrite(example, fields(record.perturbed))
            is_met = KEPT_CLASS.items() <= record.details.items()
            outcome = "successful" if is_met else record.outcome
            result = host_result(goal, example, perturbed, label, outcome, record.queries or 0)
        result.logged_record = record
        if self._journal and not self._logged:
            self._journal.restore_generators()
        return result
