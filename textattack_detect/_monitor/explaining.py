"""Suspect words and repairs, from the best explainer among some detectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._monitor.fitted import Fitted, by_rank
from textattack_detect._monitor.registry import blaming
from textattack_detect.detectors._base import SuspectWord, restored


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
    """A listed word may still be set apart from a symbol that hides it."""
    return word.word not in batch.allow_list or (word.replacement or "").strip() == word.word
