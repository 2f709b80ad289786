"""The attack on one text, here or in a worker."""

from dataclasses import dataclass
from typing import Any

from textattack.shared import AttackedText

from textattack_detect._io.records import AttackRecord
from textattack_detect._monitor.monitor import Monitor
from textattack_detect.recipes._runner import Seeding, attack_text


@dataclass
class Failure:
    """What the host's loop gets for a text on which the attack raised an error."""

    record: AttackRecord


@dataclass
class AttackStep:
    """Attacks one text at a time for the host's loop, in this process or in a worker."""

    attack: Any
    seeding: Seeding = Seeding.NONE
    seed: int = 0
    monitor: Monitor | None = None
    """A worker that has the monitor also scores each result."""

    def __call__(self, example: AttackedText, label: int) -> Any:
        """Return the host's result, or a Failure."""
        record, result = attack_text(self.attack, example, label, self.seeding, self.seed)
        if result is None:
            return Failure(record)
        if self.monitor is not None:
            result.detections = self.monitor.score_result(record)
        return result
