"""The attack on one text, here or in a worker."""

from dataclasses import dataclass
from typing import Any

import torch
from textattack import attack_results
from textattack.shared import AttackedText

from textattack_detect._io.records import AttackRecord, error_record, record_of
from textattack_detect._monitor.monitor import Monitor
from textattack_detect.recipes._base import seed_for


@dataclass
class Failure:
    """What the host's loop gets for a text on which the attack raised an error."""

    record: AttackRecord


@dataclass
class Attempt:
    attack: Any
    seed: int | None = None
    """Seeds each text on its own. Without it, texts draw from one stream, as in a stock run."""
    monitor: Monitor | None = None
    """Scores each result, where a worker can do that too."""

    def __call__(self, example: AttackedText, label: int) -> Any:
        if self.seed is not None:
            seed_for(example.tokenizer_input, self.seed)
            torch.manual_seed(self.seed)  # Our recipes mix this seed with the text themselves.
        goal = self.attack.goal_function
        try:
            result = self.attack.attack(example, label)
        except Exception as error:
            self.attack.clear_cache()
            # The host's beam search takes the best of no results when no query is left.
            if "argmax of an empty" not in str(error) or goal.query_budget != 1:
                return Failure(error_record(example.tokenizer_input, label, error))
            result = result_of(goal, example, example, label, "failed", 1)
        if self.monitor is not None:
            result.detections = self.monitor.score_result(record_of(result))
        return result


def result_of(
    goal: Any,
    original: AttackedText,
    perturbed: AttackedText,
    label: int,
    outcome: str,
    queries: int,
) -> Any:
    """The host's result for an outcome that is already known."""
    before = goal.init_attack_example(original, label)[0]
    if outcome == "skipped":
        return attack_results.SkippedAttackResult(before)
    after = goal.init_attack_example(perturbed, label)[0]
    after.num_queries = queries
    kind = "Maximized" if goal.maximizable else outcome.title()
    return getattr(attack_results, f"{kind}AttackResult")(before, after)
