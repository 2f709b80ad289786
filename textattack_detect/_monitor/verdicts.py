"""Decide flags, robust predictions and suspect words. Monitors and suites share this one rule."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._models.classes import Answer
from textattack_detect._monitor.calibration import Scores, joint_p_values
from textattack_detect._monitor.fitted import Fitted, by_rank
from textattack_detect._monitor.registry import blaming
from textattack_detect._text import Text
from textattack_detect.detectors._base import SuspectWord, restored


class Verdicts(NamedTuple):
    """Each field has one entry for each text of a batch."""

    p_values: Scores
    flagged: NDArray[np.bool_]
    evidence: NDArray[np.float64]
    """The support for each class as detectors see it, were the text an attack."""
    robust_sides: NDArray[np.intp]
    """The robust prediction, as one of those classes."""


def decide(
    batch: Batch, detectors: Iterable[Fitted], scores: Scores, calibration: Scores, fpr: float
) -> Verdicts:
    """Apply the verdict rule to a batch. `scores` and `calibration` have a column per detector."""
    # A text that the victim blocks has not escaped it, so a guard never flags or unblocks one.
    p_values = np.where(batch.blocked, 1.0, joint_p_values(calibration, scores))
    flagged, evidence = p_values <= fpr, _evidence(detectors, batch)
    is_outdone = evidence.max(axis=1) > evidence[np.arange(len(batch)), batch.predictions]
    # Only a flagged text's class can change, so the false-alarm rate bounds the harm.
    sides = np.where(flagged & is_outdone, evidence.argmax(axis=1), batch.predictions)
    return Verdicts(p_values, flagged, evidence, sides)


def _evidence(detectors: Iterable[Fitted], batch: Batch) -> NDArray[np.float64]:
    """Return the best-ranked detector's evidence for each class, or else the victim's logits."""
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
    """Turn robust sides into the victim's own kind of answer: a class, or a tuple of labels.

    Where several classes or labels lie on that side, the likeliest for the repaired `texts` is
    taken.
    """
    answers = batch.answers
    if rows := np.flatnonzero(sides != batch.predictions).tolist():
        changed = batch.of(texts[row] for row in rows).answers_on(sides[rows].tolist())
        for row, answer in zip(rows, changed, strict=True):
            answers[row] = answer
    return answers


def explanations(
    detectors: Iterable[Fitted], batch: Batch, flagged: NDArray[np.bool_]
) -> list[dict[str, Any]]:
    """For each text, the fields of its Detection that explain."""
    for fitted in by_rank(detectors):
        with blaming(fitted.name):
            if (explained := fitted.detector.explain(batch)) is not None:
                if not all(isinstance(w, SuspectWord) for own in explained for w in own):
                    raise DetectError("explain must give a list of SuspectWords for each text.")
                break
    else:
        return [{}] * len(batch)
    explained = [[word for word in own if _may_suspect(word, batch)] for own in explained]
    found: list[dict[str, Any]] = [
        {"suspect_words": tuple(sorted(words, key=lambda word: -word.weight))}
        for words in explained
    ]
    if fitted.detector.repairs:
        # Repair costs accuracy on clean text, so a text that passes stays as it is.
        repaired = batch.of(
            restored(text, words) if flag else text
            for text, words, flag in zip(batch.texts, explained, flagged, strict=True)
        )
        for own, text, answer in zip(found, repaired.texts, repaired.answers, strict=True):
            own.update(repaired=text, repaired_prediction=answer)
    return found


def _may_suspect(word: SuspectWord, batch: Batch) -> bool:
    """Tell whether a word may be shown as suspect.

    A word on the allow-list may not, unless its repair only puts a space between it and a symbol.
    """
    return word.word not in batch.allow_list or (word.replacement or "").strip() == word.word
