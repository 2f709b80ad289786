"""Stand between the host's loop and its attack: repeat logged results, and survive an error."""

import collections
from typing import Any

from textattack import attack_results
from textattack.shared import AttackedText

from textattack_detect._console import notice
from textattack_detect._errors import brief
from textattack_detect._io.records import KEPT_CLASS, AttackRecord, error_record
from textattack_detect._plugin.journal import Journal
from textattack_detect._text import fields
from textattack_detect.recipes._edits import rewrite


class Failure:
    """What the host's loop gets for a text on which the attack raised an error."""

    def __init__(self, record: AttackRecord) -> None:
        self.record = record


class GuardedAttack:
    """Takes the place of an attack's `attack` method."""

    def __init__(self, attacker: Any, journal: Journal | None) -> None:
        attack, self._arguments = attacker.attack, attacker.attack_args
        self._goal, self._attack, self._journal = attack.goal_function, attack.attack, journal
        self._clear_cache = attack.clear_cache
        self._logged = collections.deque(journal.records if journal else ())

    def __call__(self, example: AttackedText, label: int) -> Any:
        if self._logged:
            return self._repeated(example, label)
        try:
            return self._attack(example, label)
        except Exception as error:
            self._clear_cache()
            # The host's beam search takes the best of no results when no query is left.
            if "argmax of an empty" in str(error) and self._goal.query_budget == 1:
                return self._result(example, example, label, "failed", 1)
            record = error_record(example.tokenizer_input, label, error)
        notice(f"the attack on {brief(example.text)} ended with {record.error}. The run goes on.")
        return self._failure(record)

    def _repeated(self, example: AttackedText, label: int) -> Any:
        """The host's loggers start empty, so they get each logged result again."""
        record = self._logged.popleft()
        if record.outcome == "error":
            result: Any = self._failure(record)
        else:
            perturbed = rewrite(example, fields(record.perturbed))
            outcome = (
                "successful" if KEPT_CLASS.items() <= record.details.items() else record.outcome
            )
            result = self._result(example, perturbed, label, outcome, record.queries or 0)
        result.logged_record = record
        if self._journal and not self._logged:
            self._journal.restore_generators()
        return result

    def _failure(self, record: AttackRecord) -> Failure:
        # A checkpoint insists that the results and the waiting rows add up to this number.
        if self._arguments.num_examples:
            self._arguments.num_examples -= 1
        return Failure(record)

    def _result(
        self,
        original: AttackedText,
        perturbed: AttackedText,
        label: int,
        outcome: str,
        queries: int,
    ) -> Any:
        before = self._goal.init_attack_example(original, label)[0]
        if outcome == "skipped":
            return attack_results.SkippedAttackResult(before)
        after = self._goal.init_attack_example(perturbed, label)[0]
        after.num_queries = queries
        kind = "Maximized" if self._goal.maximizable else outcome.title()
        return getattr(attack_results, f"{kind}AttackResult")(before, after)
