"""One log's figures under a protocol, with what a reader should know about them."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import counted
from textattack_detect._defaults import FEW_ATTACKS
from textattack_detect._evaluation.accuracy import accuracies
from textattack_detect._evaluation.intervals import lacks_clean_texts
from textattack_detect._evaluation.metrics import (
    BASELINE,
    CALIBRATED,
    Column,
    Flags,
    Interval,
    flags_at,
    measure,
)
from textattack_detect._evaluation.screening import Case, Screened, described
from textattack_detect._monitor import calibration
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import digest, group_key

Sample = tuple[list[Case], list[Case]]
"""Clean texts and attacks."""

TOGETHER = "together"


def _yoo_2(originals: list[Case], attacks: list[Case], _seed: int) -> Sample:
    return originals, attacks


def _liu(originals: list[Case], attacks: list[Case], _seed: int) -> Sample:
    twins = {case.text: case for case in originals}
    return [twins[case.original] for case in attacks], attacks


def _yoo_1(originals: list[Case], attacks: list[Case], seed: int) -> Sample:
    """Cut the shuffled originals where the attacks before the cut balance the texts after it."""

    def place(case: Case) -> int:
        return digest("yoo-1", str(seed), group_key(case.original))

    clean_at, attacks_at = Counter(map(place, originals)), Counter(map(place, attacks))
    size, before, after = 0, 0, len(originals)
    for cut in sorted(clean_at):
        before, after = before + attacks_at[cut], after - clean_at[cut]
        size = max(size, min(before, after))
    return sorted(originals, key=place, reverse=True)[:size], sorted(attacks, key=place)[:size]


SAMPLERS: dict[str, Callable[[list[Case], list[Case], int], Sample]] = {
    "yoo-2": _yoo_2,
    "yoo-1": _yoo_1,
    "liu": _liu,
}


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
    fpr: float
    notes: list[str]
    stand_ins: int = 0
    """How many calibration texts, of which only scores are kept, stand for the clean side."""

    @property
    def clean_count(self) -> int:
        return len(self.clean) + self.stand_ins

    @property
    def name(self) -> str:
        return self.screened.name

    @property
    def attacked(self) -> Flags:
        return np.arange(self.clean_count + len(self.attacks)) >= self.clean_count

    @property
    def accuracy(self) -> dict[str, Interval]:
        found, unknown = accuracies(self.screened.trials), self.screened.has_harder_goal
        return {k: v for k, v in found.items() if not (unknown and k.startswith("attacked"))}

    @property
    def rough(self) -> list[str]:
        """The figures that rest on a rate of false alarms that so few clean texts cannot show."""
        keys = self.figures.get(BASELINE, ())
        return [key for key in keys if lacks_clean_texts(key, self.clean_count, self.fpr)]

    @property
    def groups(self) -> NDArray[np.intp]:
        """Each text's number, which those of one original share."""
        numbers: dict[object, int] = {}
        originals = (group_key(case.original) for case in (*self.clean, *self.attacks))
        keys = (*range(self.stand_ins), *originals)
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])

    def size(self) -> str:
        kind = "transferred attack" if self.screened.origin == "transferred" else "attack"
        clean = counted(self.clean_count, "calibration text" if self.stand_ins else "clean text")
        return f"{counted(len(self.attacks), kind)} against {clean}"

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
            "clean": self.clean_count,
            "notes": list(self.notes),
            "too_few_clean_for": self.rough,
            "accuracy": {"texts": len(self.screened.trials)}
            | {key: dataclasses.asdict(interval) for key, interval in self.accuracy.items()},
            "detectors": {
                name: {key: dataclasses.asdict(interval) for key, interval in own.items()}
                for name, own in self.figures.items()
            },
        }


def judged(screened: Screened, monitor: Monitor, protocol: str, seed: int) -> LogResult:
    clean, attacks = SAMPLERS[protocol](screened.originals, screened.attacks, seed)
    guard = TOGETHER if len(monitor.detectors) > 1 else monitor.detectors[0]
    if not attacks:
        notes = [*screened.notes, "No attack is left to evaluate."]
        return LogResult(screened, clean, attacks, {}, {}, guard, monitor.fpr, notes)
    stand_ins = 0 if clean else len(monitor.calibration_scores[BASELINE])
    columns = _columns([*clean, *attacks], monitor, stand_ins)
    notes = [*screened.notes]
    result = LogResult(screened, clean, attacks, columns, {}, guard, monitor.fpr, notes, stand_ins)
    figures = measure(
        columns, result.attacked, result.groups, tuned_accuracy=protocol == "liu", seed=seed
    )
    # The threshold was set on the calibration texts, so these would be true by construction.
    alarms = ("false_alarms", *(f"false_alarms_{end}" for end in CALIBRATED))
    unmeasured = (*alarms, "f1", "accuracy") if stand_ins else ()
    for name, own in figures.items():
        result.figures[name] = {key: value for key, value in own.items() if key not in unmeasured}
    result.notes.extend(_warnings(result, monitor.fpr))
    return result


def _columns(cases: Sequence[Case], monitor: Monitor, stand_ins: int) -> dict[str, Column]:
    detections, known, columns = [case.detection for case in cases], monitor.calibration_scores, {}
    for name, clean in known.items():
        own = np.array([found.scores.get(name, found.baseline_score) for found in detections])
        scores, threshold = (
            np.append(clean[:stand_ins], own),
            calibration.threshold(clean, monitor.fpr),
        )
        chances = calibration.p_values(clean[:, None], scores[:, None])[:, 0]
        columns[name] = Column(scores, scores > threshold, threshold, flags_at(chances, len(clean)))
    if len(monitor.detectors) > 1:
        table = np.stack([known[name] for name in monitor.detectors], axis=1)
        own = np.array([found.p_value for found in detections])
        joint = np.append(calibration.joint_p_values(table, table[:stand_ins]), own)
        flags = joint <= monitor.fpr, -np.log10(monitor.fpr), flags_at(joint, len(table))
        columns[TOGETHER] = Column(-np.log10(joint), *flags)
    return columns


def _warnings(result: LogResult, fpr: float) -> list[str]:
    warnings = []
    if min(len(result.attacks), result.clean_count) < FEW_ATTACKS:
        warnings.append(
            f"Only {result.size()}: under {FEW_ATTACKS}, the figures and their intervals are rough."
        )
    if result.stand_ins:
        warnings.append(
            "The log holds no text that should be allowed, so the monitor's calibration texts are "
            "the clean side, and false alarms are not measured. Give such texts with --clean FILE."
        )
    elif (alarms := result.figures[result.guard]["false_alarms"]).low > fpr:
        warnings.append(
            f"The monitor flags {alarms.value:.1%} of the clean texts and was set to "
            f"{fpr * 100:g}%. Calibrate it on text like this log's, in case and spacing too."
        )
    return warnings
