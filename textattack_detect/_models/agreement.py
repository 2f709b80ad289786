"""Whether a victim's classes are in the order of the data's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

SAMPLE_SIZE = 60
# How far from chance towards perfect a victim must be on the sample.
_MIN_SKILL = 0.25


@dataclass(frozen=True)
class Disagreement:
    accuracy: float
    better_order: list[int] | None
    """The victim's class for each label, if some order would lift it clear of chance."""
    better_accuracy: float


def disagreement(
    labels: Sequence[int], predictions: Sequence[int], class_count: int
) -> Disagreement | None:
    """None unless the victim is near chance, or below it."""
    confusion = np.zeros((class_count, class_count))
    np.add.at(confusion, (list(labels), list(predictions)), 1 / len(labels))
    enough = (1 + _MIN_SKILL * (class_count - 1)) / class_count
    if confusion.trace() >= enough:
        return None
    sources, targets = linear_sum_assignment(confusion, maximize=True)
    best = confusion[sources, targets].sum()
    return Disagreement(confusion.trace(), targets.tolist() if best >= enough else None, best)


def as_label_map(order: Sequence[int]) -> str:
    return ",".join(f"{label}:{number}" for label, number in enumerate(order))
