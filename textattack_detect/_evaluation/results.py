"""One log's figures, with what a reader should know about them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textattack_detect._console import counted
from textattack_detect._defaults import FEW_ATTACKS
from textattack_detect._evaluation.cases import Case
from textattack_detect._evaluation.metrics import BASELINE, Column, Flags, Interval, measure
from textattack_detect._evaluation.protocols import SAMPLERS
from textattack_detect._evaluation.screening import Screened, described
from textattack_detect._monitor import calibration
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import group_key

TOGETHER = "together"


@dataclass(frozen=True)
class LogResult:
    screened: Screened
    clean: list[Case]
    attacks: list[Case]
    columns: dict[str, Column]
    """The baseline first. Each holds the clean texts, then the attacks."""
    figures: dict[str, dict[str, Interval]]
    """Empty if the protocol leaves no attack."""
    guard: str
    """The column that gives the monitor's own verdict."""
    notes: list[str]

    @property
    def name(self) -> str:
        return self.screened.name

    @property
    def attacked(self) -> Flags:
        return np.arange(len(self.clean) + len(self.attacks)) >= len(self.clean)

    def size(self) -> str:
        kind = "transferred attack" if self.screened.origin == "transferred" else "attack"
        return (
            f"{counted(len(self.attacks), kind)} against {counted(len(self.clean), 'clean text')}"
        )

    def accounting(self) -> str:
        screened = self.screened
        others = described(screened.left_out)
        start = f"Rows that count as attacks: {len(screened.attacks):,} of {screened.rows:,}"
        return f"{start}. The rest: {others}." if others else f"{start}."

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "origin": self.screened.origin,
            "rows": self.screened.rows,
            "fooling": len(self.screened.attacks),
            "left_out": dict(self.screened.left_out),
            "attacks": len(self.attacks),
            "clean": len(self.clean),
            "notes": list(self.notes),
            "detectors": {
                name: {key: dataclasses.asdict(interval) for key, interval in own.items()}
                for name, own in self.figures.items()
            },
        }


def judged(screened: Screened, monitor: Monitor, protocol: str, seed: int) -> LogResult:
    clean, attacks = SAMPLERS[protocol](screened.originals, screened.attacks, seed)
    guard = TOGETHER if len(monitor.detectors) > 1 else monitor.detectors[0]
    result = LogResult(screened, clean, attacks, {}, {}, guard, list(screened.notes))
    if not attacks:
        result.notes.append("No attack is left to evaluate.")
        return result
    result.columns.update(_columns([*clean, *attacks], monitor))
    numbers: dict[str, int] = {}
    keys = (group_key(case.original) for case in (*clean, *attacks))
    groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    result.figures.update(
        measure(
            result.columns, result.attacked, groups, tuned_accuracy=protocol == "liu", seed=seed
        )
    )
    result.notes.extend(_warnings(result, monitor.fpr))
    return result


def _columns(cases: Sequence[Case], monitor: Monitor) -> dict[str, Column]:
    def column(scores: list[float], clean: calibration.Scores) -> Column:
        threshold = calibration.threshold(clean, monitor.fpr)
        return Column(np.array(scores), np.array(scores) > threshold, threshold)

    held, detections = monitor._contents, [case.detection for case in cases]
    columns = {BASELINE: column([case.baseline for case in cases], held.baseline)}
    for name, clean in zip(monitor.detectors, held.calibration.T, strict=True):
        columns[name] = column([detection.scores[name] for detection in detections], clean)
    if len(monitor.detectors) > 1:
        columns[TOGETHER] = Column(
            -np.log10([detection.p_value for detection in detections]),
            np.array([detection.flagged for detection in detections]),
            -np.log10(monitor.fpr),
        )
    return columns


def _warnings(result: LogResult, fpr: float) -> list[str]:
    warnings = []
    if min(len(result.attacks), len(result.clean)) < FEW_ATTACKS:
        warnings.append(
            f"Only {result.size()}: under {FEW_ATTACKS}, the figures and their intervals are rough."
        )
    if (alarms := result.figures[result.guard]["false_alarms"]).low > fpr:
        warnings.append(
            f"The monitor flags {alarms.value:.1%} of the clean texts and was set to "
            f"{fpr * 100:g}%. Calibrate it on text like this log's, in case and spacing too."
        )
    return warnings
