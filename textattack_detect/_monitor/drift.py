"""Notice when a stream's flag rate leaves what the calibration allows.

A threshold that was set on n texts has a true rate that is not exactly the one asked for: it
follows a beta distribution. Two cumulative sums of log-likelihood ratios (Page 1954) test the
stream against its high and its low end. They can be read after every text, and forget a calm past.

Flags are rare, so a doubling of them takes thousands of texts to prove. A third sum counts the
texts that come near to a flag, which rise with them and prove it in hundreds.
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

# The quantiles of the true flag rate that count as the lowest and highest usual rate.
_ENDS = (0.005, 0.98)
# The changes of the rate that the sums are tuned to notice.
_RISE = 1.6
_FALL = 1 / 3
_NEAR_FLAG = 0.2
# A sum raises the alarm at this many nats. It is capped a little higher, so an alarm can end soon.
_ALARM = 9.0
_CAP = 12.0
_REMEMBERED_TEXTS = 10_000


@dataclass
class _Sum:
    p_value: float
    """A text with this p-value or less counts as a hit."""
    usual: float
    other: float
    total: float = 0
    texts: int = 0
    hits: int = 0
    """`texts` and `hits` count from when the sum last stood at zero."""
    alarm: bool = False

    def add(self, p_value: float) -> None:
        is_hit = p_value <= self.p_value
        ratio = self.other / self.usual if is_hit else (1 - self.other) / (1 - self.usual)
        self.total = min(_CAP, self.total + math.log(ratio))
        self.texts, self.hits = self.texts + 1, self.hits + is_hit
        self.alarm |= self.total >= _ALARM
        if self.total <= 0:
            self.total, self.texts, self.hits, self.alarm = 0, 0, 0, False


class DriftWatch:
    """Watches a monitor's verdicts for drift. Add them in the traffic's order, from one thread."""

    def __init__(self, monitor: Monitor) -> None:
        self.allowed = low, high = _allowed_rates(monitor, monitor.fpr)
        """The lowest and highest flag rate that text like the calibration text may have."""
        self._fpr, self._sums = monitor.fpr, [_rising(monitor.fpr, high)]
        if low:
            self._sums.append(_Sum(monitor.fpr, low, _FALL * low))
        if monitor.fpr < _NEAR_FLAG:
            self._sums.append(_rising(_NEAR_FLAG, _allowed_rates(monitor, _NEAR_FLAG)[1]))
        self._recent: dict[int, None] = {}

    def add(self, texts: Iterable[Text], detections: Iterable[Detection]) -> str | None:
        """Take these verdicts, and return the message of an alarm that began among them, if any."""
        begun = None
        for text, detection in zip(texts, detections, strict=True):
            # A p-value of 0 means that the victim had no answer.
            if not detection.blocked and detection.p_value > 0 and self._is_new(text):
                was_calm = self.alarm is None
                for own in self._sums:
                    own.add(detection.p_value)
                begun = begun or (self.alarm if was_calm else None)
        return begun

    @property
    def alarm(self) -> str | None:
        """What is wrong, in words. None while all is as calibrated, or once it is again."""
        if (own := next((own for own in self._sums if own.alarm), None)) is None:
            return None
        cause = "an attack, or traffic that" if own.other > own.usual else "traffic that"
        if own.p_value == self._fpr:
            what, allowed = "were flagged", f"{self.allowed[0]:.1%} to {self.allowed[1]:.1%}"
        else:
            what, allowed = f"had a p-value of {own.p_value:g} or less", f"up to {own.usual:.1%}"
        return (
            f"drift: {own.hits / own.texts:.1%} of the last {own.texts:,} texts {what}, and the "
            f"calibration allows {allowed}. This is {cause} has changed. If a recent sample is "
            "clean, give it to `textattack-detect recalibrate`."
        )

    def _is_new(self, text: Text) -> bool:
        """Tell whether the text is new. A retry or a bulk message is no further evidence."""
        if not (key := match_key(text).strip()) or (hashed := digest(key)) in self._recent:
            return False
        self._recent[hashed] = None
        if len(self._recent) > _REMEMBERED_TEXTS:
            del self._recent[next(iter(self._recent))]
        return True


def _rising(p_value: float, high: float) -> _Sum:
    return _Sum(p_value, high, min(_RISE * high, (1 + high) / 2))


def _allowed_rates(monitor: Monitor, p_value: float) -> tuple[float, float]:
    scores = [monitor.calibration_scores[name] for name in monitor.detectors]
    size = len(scores[0])
    rank = int(np.count_nonzero(np.arange(1, size + 1) / (size + 1) <= p_value))
    # Where scores tie at the threshold, fewer texts lie above it than its rank says.
    above = min(int(np.sum(own > calibration.threshold(own, p_value))) for own in scores)
    low = beta.ppf(_ENDS[0], above, size + 1 - above) if above else 0
    return float(low), float(beta.ppf(_ENDS[1], rank, size + 1 - rank))
