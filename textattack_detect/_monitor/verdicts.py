"""The one rule that turns scores into flags and robust predictions, in service and in suites."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._models.classes import Answer
from textattack_detect._monitor.calibration import Scores, joint_p_values
from textattack_detect._monitor.fitted import Fitted, by_rank
from textattack_detect._monitor.registry import blaming
from textattack_detect._text import Text


class Verdicts(NamedTuple):
    """Each field has one entry for each text of a batch."""

    p_values: Scores
    flagged: NDArray[np.bool_]
    evidence: NDArray[np.float64]
    """For each class as detectors see it."""
    robust_sides: NDArray[np.intp]
    """The robust prediction, as such a class."""


def decide(
    batch: Batch, detectors: Iterable[Fitted], scores: Scores, calibration: Scores, fpr: float
) -> Verdicts:
    """`scores` and `calibration` have a column for each detector."""
    # A text that the victim blocks has not escaped it, so a guard never flags or unblocks one.
    p_values = np.where(batch.blocked, 1.0, joint_p_values(calibration, scores))
    flagged, evidence = p_values <= fpr, _evidence(detectors, batch)
    is_outdone = evidence.max(axis=1) > evidence[np.arange(len(batch)), batch.predictions]
    # Only a flagged text's class can change, so the false-alarm rate bounds the harm.
    sides = np.where(flagged & is_outdone, evidence.argmax(axis=1), batch.predictions)
    return Verdicts(p_values, flagged, evidence, sides)


def _evidence(detectors: Iterable[Fitted], batch: Batch) -> NDArray[np.float64]:
    """Texts x classes. The victim's own logits, if no detector offers more."""
    for fitted in by_rank(detectors):
        with blaming(fitted.name):
            if (given := fitted.detector.reconsider(batch)) is None:
                continue
            found = np.asarray(given, np.float64)
            if found.shape != batch.logits.shape or not np.isfinite(found).all():
                raise DetectError(
                    "reconsider must give a finite number for each text and class, in the shape "
                    f"{batch.logits.shape}."
                )
            return found
    return batch.logits


def robust_answers(sides: NDArray[np.intp], batch: Batch, texts: Sequence[Text]) -> list[Answer]:
    """`texts` are the repaired ones, which tell best which of several labels is meant."""
    answers = batch.answers
    if rows := np.flatnonzero(sides != batch.predictions).tolist():
        changed = batch.of(texts[row] for row in rows).answers_on(sides[rows].tolist())
        for row, answer in zip(rows, changed, strict=True):
            answers[row] = answer
    return answers
