"""What the guard's memory makes of an audit's logged texts."""

import dataclasses
from collections.abc import Sequence

from textattack_detect._io.records import AttackRecord
from textattack_detect._memory.memory import Memory
from textattack_detect._monitor.detection import from_logged
from textattack_detect._monitor.monitor import Monitor


def amid_traffic(monitor: Monitor, clean: Sequence[AttackRecord]) -> Memory:
    """Return a memory that has seen these texts. No reviewer's decision or server is part of it."""
    memory = Memory(monitor, feedback_file=False)
    _replay(memory, clean)
    return memory


def replayed(monitor: Monitor, records: Sequence[AttackRecord]) -> list[AttackRecord]:
    """Send each original and then its attack to one memory, and note the attack's action.

    The attack's other queries are left out, though they would only make it easier to notice.
    """
    return _replay(amid_traffic(monitor, ()), records)


def _replay(memory: Memory, records: Sequence[AttackRecord]) -> list[AttackRecord]:
    found = []
    for record in records:
        verdicts = from_logged(record.detections)
        memory.judge([record.original], [verdicts.original])
        (ruling,) = memory.judge([record.perturbed], [verdicts.perturbed])
        found.append(with_action(record, ruling.action))
    return found


def as_attacked(record: AttackRecord) -> AttackRecord:
    """Note the action for an attack on the memory, whose log has the verdict on the text alone."""
    fools = record.perturbed_prediction != record.original_prediction
    is_held = fools and record.outcome == "failed"
    alone = from_logged(record.detections).perturbed.action
    return with_action(record, "review" if is_held and alone == "allow" else alone)


def with_action(record: AttackRecord, action: str) -> AttackRecord:
    verdict = {**record.detections["perturbed"], "action": action}
    return dataclasses.replace(record, detections={**record.detections, "perturbed": verdict})
