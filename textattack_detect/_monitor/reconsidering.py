"""Robust predictions, from the best detector that offers evidence for each class."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._models.classes import Answer
from textattack_detect._monitor.fitted import Fitted, by_rank
from textattack_detect._monitor.registry import blaming
from textattack_detect._text import Text


def evidence_of(detectors: Iterable[Fitted], batch: Batch) -> NDArray[np.float64]:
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


def robust_sides(
    evidence: NDArray[np.float64], batch: Batch, flagged: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """Only a flagged text's class can change, so the false-alarm rate bounds the harm."""
    is_outdone = evidence.max(axis=1) > evidence[np.arange(len(batch)), batch.predictions]
    return np.where(flagged & is_outdone, evidence.argmax(axis=1), batch.predictions)


def robust_answers(sides: NDArray[np.intp], batch: Batch, texts: Sequence[Text]) -> list[Answer]:
    """`texts` are the repaired ones, which tell best which of several labels is meant."""
    answers = batch.answers
    if rows := np.flatnonzero(sides != batch.predictions).tolist():
        changed = batch.of(texts[row] for row in rows).answers_on(sides[rows].tolist())
        for row, answer in zip(rows, changed, strict=True):
            answers[row] = answer
    return answers
