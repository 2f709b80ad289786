"""The verdicts that a monitor gives its callers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

import pydantic

from textattack_detect._models.classes import Answer
from textattack_detect._text import Text
from textattack_detect.detectors._base import SuspectWord

Action = Literal["allow", "review", "block"]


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
    prediction: Answer | None
    """The victim's own answer: its class, or the labels of a multi-label head that apply."""
    robust_prediction: Answer | None
    """The answer to serve. It is `prediction`, unless the text is flagged and a detector has
    evidence for another class."""
    blocked: bool | None = None
    """Whether that answer is a protected class. Such a text is never flagged."""
    truncated: bool = False
    """Whether the text is longer than the victim's window, so that it saw only a part."""
    baseline_score: float | None = None
    baseline_p_value: float | None = None
    """These two are what `softmax` alone gives."""
    suspect_words: tuple[SuspectWord, ...] = ()
    """Most suspect first. Empty unless a detector explains."""
    repaired: Text | None = None
    """With its suspect words restored, if it is flagged. None unless a detector repairs."""
    repaired_prediction: Answer | None = None
    victim_error: str | None = None
    """Why the victim has no answer for this text. The text is then flagged with a p-value of 0, it
    has no scores, and both predictions are None."""
    action: Action = cast(Action, None)  # noqa: RUF009
    """The one thing to act on. It is "block" if the robust prediction is a protected class, and
    otherwise "review" if the text is flagged. With "allow", serve the robust prediction."""

    def __post_init__(self) -> None:
        if self.action is None:
            # Under protection, the robust prediction differs only where it blocks.
            is_changed = self.robust_prediction != self.prediction
            blocks = self.blocked or (self.blocked is not None and is_changed)
            own = "block" if blocks else "review" if self.flagged else "allow"
            object.__setattr__(self, "action", own)

    @classmethod
    def unanswered(cls, victim_error: str, protects: bool) -> "Detection":
        return cls(
            flagged=True,
            p_value=0.0,
            scores={},
            p_values={},
            prediction=None,
            robust_prediction=None,
            blocked=False if protects else None,
            victim_error=victim_error,
        )


class Suspicion(NamedTuple):
    """What an evading attacker is told about a text."""

    flagged: bool
    guide: float
    """Higher is more suspect. Unlike a p-value, it has no ceiling."""
    robust_side: int
    evidence: list[float]
    """The support for each class as detectors see it, from which the robust prediction is taken."""


@dataclass(frozen=True)
class ResultDetections:
    """The verdicts on both texts of an attack result."""

    original: Detection
    perturbed: Detection


_RESULT = pydantic.TypeAdapter(ResultDetections)


def from_logged(logged: Mapping[str, Any]) -> ResultDetections:
    """Read verdicts back from a log's JSON. The first release logged no robust prediction."""
    whole = {side: {"robust_prediction": own["prediction"], **own} for side, own in logged.items()}
    return _RESULT.validate_python(whole)
