"""A monitor's verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from textattack_detect._text import Text, as_text
from textattack_detect.detectors._base import SuspectWord


@dataclass(frozen=True, kw_only=True)
class Detection:
    """The verdict on one text."""

    flagged: bool
    """Whether `p_value` is at most the monitor's false-alarm rate."""
    p_value: float
    """The share of clean text that looks at least this suspect to all detectors together."""
    scores: Mapping[str, float]
    """By detector; higher is more suspect."""
    p_values: Mapping[str, float]
    prediction: int
    """The victim's class for the text."""
    suspect_words: tuple[SuspectWord, ...] = ()
    """Most suspect first. Empty unless a detector explains."""
    repaired: Text | None = None
    """With its suspect words restored, if it is flagged. None unless a detector repairs."""
    repaired_prediction: int | None = None


@dataclass(frozen=True)
class ResultDetections:
    """The verdicts on both texts of an attack result."""

    original: Detection
    perturbed: Detection


def from_logged(logged: Mapping[str, Any]) -> ResultDetections:
    """Undo `dataclasses.asdict` and JSON."""

    def detection(values: dict[str, Any]) -> Detection:
        suspects = tuple(SuspectWord(**word) for word in values["suspect_words"])
        repaired = values["repaired"] and as_text(values["repaired"])
        return replace(Detection(**values), suspect_words=suspects, repaired=repaired)

    return ResultDetections(detection(logged["original"]), detection(logged["perturbed"]))
