"""Notice when a stream's flag rate leaves what the calibration allows.

A threshold that was set on n texts has a true rate that is not exactly the one asked for: it
follows a beta distribution. The stream is tested against each end of that by a cumulative sum of
log-likelihood ratios (Page 1954), which can be read after every text and forgets a calm past.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.stats import beta

from textattack_detect._monitor import calibration
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text, digest, match_key

# The chances that the true rate lies under the low end, and under the high end.
_ENDS = (0.005, 0.98)
_RISE, _FALL = 1.6, 1 / 3
# In nats. A sum is capped a little above this, so that a long alarm can end soon.
_ALARM, _CAP = 9.0, 12.0
_REMEMBERED_TEXTS = 10_000


@dataclass
class _Sum:
    usual: float
    other: float
    total: float = 0
    texts: int = 0
    flags: int = 0
    """These two count from when the sum last stood at zero."""
    alarm: bool = False

    def add(self, flagged: bool) -> None:
        ratio = self.other / self.usual if flagged else (1 - self.other) / (1 - self.usual)
        self.total = min(_CAP, self.total + math.log(ratio))
        self.texts, self.flags = self.texts + 1, self.flags + flagged
        self.alarm |= self.total >= _ALARM
        if self.total <= 0:
            self.total, self.texts, self.flags, self.alarm = 0, 0, 0, False


class DriftWatch:
    """Give it a monitor's verdicts in the order of the traffic, from one thread."""

    def __init__(self, monitor: Monitor) -> None:
        self.allowed = low, high = _allowed_rates(monitor)
        """The lowest and highest flag rate that text like the calibration text may have."""
        self._sums = [_Sum(high, min(_RISE * high, (1 + high) / 2))]
        self._sums += [_Sum(low, _FALL * low)] if low else []
        self._recent: dict[int, None] = {}

    def add(self, texts: Iterable[Text], detections: Iterable[Detection]) -> str | None:
        """The message of an alarm that began among these texts, if one did."""
        begun = None
        for text, detection in zip(texts, detections, strict=True):
            if not detection.blocked and self._is_new(text):
                was_calm = self.alarm is None
                for own in self._sums:
                    own.add(detection.flagged)
                begun = begun or (self.alarm if was_calm else None)
        return begun

    @property
    def alarm(self) -> str | None:
        """What is wrong, in words. None while the rate is as calibrated, or once it is again."""
        if (own := next((own for own in self._sums if own.alarm), None)) is None:
            return None
        cause = "an attack, or traffic that" if own.other > own.usual else "traffic that"
        return (
            f"drift: {own.flags / own.texts:.1%} of the last {own.texts:,} texts were flagged, and "
            f"the calibration allows {self.allowed[0]:.1%} to {self.allowed[1]:.1%}. This is "
            f"{cause} has changed. If a recent sample is clean, give it to "
            "`textattack-detect recalibrate`."
        )

    def _is_new(self, text: Text) -> bool:
        """A retry, or a message that is sent to many, is no further evidence."""
        if not (key := match_key(text).strip()) or (hashed := digest(key)) in self._recent:
            return False
        self._recent[hashed] = None
        if len(self._recent) > _REMEMBERED_TEXTS:
            del self._recent[next(iter(self._recent))]
        return True


def _allowed_rates(monitor: Monitor) -> tuple[float, float]:
    scores = [monitor.calibration_scores[name] for name in monitor.detectors]
    size = len(scores[0])
    rank = int(np.count_nonzero(np.arange(1, size + 1) / (size + 1) <= monitor.fpr))
    # Where scores tie at the threshold, fewer texts lie above it than its rank says.
    above = min(int(np.sum(own > calibration.threshold(own, monitor.fpr))) for own in scores)
    low = beta.ppf(_ENDS[0], above, size + 1 - above) if above else 0
    return float(low), float(beta.ppf(_ENDS[1], rank, size + 1 - rank))
