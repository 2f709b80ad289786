"""A suite's figures for the answers that a guard would serve."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from textattack_detect._benchmark.cross_fitting import CellRows, Rows
from textattack_detect._benchmark.figures import listed, share
from textattack_detect._benchmark.samples import Sample
from textattack_detect._evaluation.accuracy import Answers, Trial, accuracies
from textattack_detect._evaluation.metrics import Flags
from textattack_detect._models.classes import Classes


def guarded(
    sample: Sample,
    cell: CellRows,
    unfooled: Rows,
    answers: Sequence[Answers],
    flags: Mapping[str, Flags],
    classes: Classes,
) -> dict[str, Any]:
    """`answers` holds each text's, and `flags` each text's by the key of a share caught."""

    def accuracy(counts: Sequence[bool]) -> dict[str, list[float]]:
        """An attack that does not count is taken as failed."""
        attacked = zip(sample.labels, cell.originals, cell.attacks, counts, strict=True)
        trials = [
            Trial(classes.side(label), answers[original], [answers[attack]] * count)
            for label, original, attack, count in attacked
        ]
        others = zip(sample.unfooled or (), unfooled, strict=True)
        trials += [Trial(classes.side(row.label), answers[number]) for row, number in others]
        found = {key: listed(own) for key, own in accuracies(trials).items()}
        return found if sample.unfooled is not None else {"corrected": found["corrected"]}

    found: dict[str, Any] = {"accuracy": accuracy([True] * len(cell.attacks))}
    if sample.keeps_meaning and any(sample.keeps_meaning):
        kept = cell.attacks[np.array(sample.keeps_meaning)]
        found["keeping_meaning"] = {
            "attacks": len(kept),
            **{key: share(own[kept]) for key, own in flags.items()},
            "accuracy": accuracy(sample.keeps_meaning),
        }
    return found


def on_clean(
    samples: Sequence[Sample],
    cells: Sequence[CellRows],
    answers: Sequence[Answers],
    classes: Classes,
) -> dict[str, Any]:
    """What the guard costs on the task's labelled clean texts."""
    labels = {
        row: label
        for sample, cell in zip(samples, cells, strict=True)
        if sample.clean_labels is not None
        for row, label in zip(cell.clean.tolist(), sample.clean_labels, strict=True)
    }
    found = accuracies([Trial(classes.side(label), answers[row]) for row, label in labels.items()])
    if not found:
        return {}
    figures = {key: listed(found[key]) for key in ("clean", "clean_guarded")}
    changed = share([answers[row].own != answers[row].robust for row in labels])
    return {"accuracy": {"texts": len(labels), **figures, "changed": changed}}
