"""One log's figures under a protocol, with what a reader should know about them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from textattack_detect._console import counted
from textattack_detect._defaults import FEW_ATTACKS
from textattack_detect._evaluation import scored_texts
from textattack_detect._evaluation.figures import accuracies, detection_figures
from textattack_detect._evaluation.from_verdicts import ScoredText, table_of
from textattack_detect._evaluation.intervals import Interval, lacks_clean_texts
from textattack_detect._evaluation.screening import Case, Screened, described
from textattack_detect._monitor import calibration
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import digest, group_key


@dataclass(frozen=True)
class LogResult:
    screened: Screened
    clean: list[Case]
    attacks: list[Case]
    """These two are the texts that the protocol chose."""
    texts: scored_texts.ScoredTexts
    figures: dict[str, dict[str, Interval]]
    """Each detector's figures by key. It is empty if the protocol leaves no attack."""
    thresholds: dict[str, float]
    """For each detector, the score above which it flags a text."""
    deciding: str
    """The detector whose flag is the monitor's: its only one, or `TOGETHER`."""

    @property
    def uses_calibration(self) -> bool:
        """Whether the monitor's calibration texts take the place of clean ones."""
        return scored_texts.Role.CALIBRATION in self.texts.roles

    @property
    def clean_count(self) -> int:
        return self.texts.calibration_size if self.uses_calibration else len(self.clean)

    @property
    def name(self) -> str:
        return self.screened.name

    @property
    def accuracy(self) -> dict[str, Interval]:
        """The accuracies that the log can show. A harder goal hides some attacks that fool."""
        found, unknown = accuracies(self.texts), self.screened.has_harder_goal
        return {k: v for k, v in found.items() if not (unknown and k.startswith("attacked"))}

    @property
    def rough(self) -> list[str]:
        """The figures that rest on a rate of false alarms that so few clean texts cannot show."""
        keys = self.figures.get(scored_texts.BASELINE, ())
        return [key for key in keys if lacks_clean_texts(key, self.clean_count, self.texts.fpr)]

    @property
    def notes(self) -> list[str]:
        notes, fpr = list(self.screened.notes), self.texts.fpr
        if not self.attacks:
            return [*notes, "No attack is left to evaluate."]
        if min(len(self.attacks), self.clean_count) < FEW_ATTACKS:
            notes.append(
                f"Only {self.size()}: under {FEW_ATTACKS}, the figures and their intervals are "
                "rough."
            )
        if self.uses_calibration:
            notes.append(
                "The log holds no text that should be allowed, so the monitor's calibration texts "
                "are the clean side, and false alarms are not measured. Give such texts with "
                "--clean FILE."
            )
        elif (alarms := self.figures[self.deciding]["false_alarms"]).low > fpr:
            notes.append(
                f"The monitor flags {alarms.value:.1%} of the clean texts and was set to "
                f"{fpr * 100:g}%. Calibrate it on text like this log's, in case and spacing too."
            )
        return notes

    def size(self) -> str:
        kind = "transferred attack" if self.screened.origin == "transferred" else "attack"
        clean = "calibration text" if self.uses_calibration else "clean text"
        return f"{counted(len(self.attacks), kind)} against {counted(self.clean_count, clean)}"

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
            "notes": self.notes,
            "too_few_clean_for": self.rough,
            "accuracy": {"texts": len(self.screened.targets)}
            | {key: interval.as_dict() for key, interval in self.accuracy.items()},
            "detectors": {
                name: {key: interval.as_dict() for key, interval in own.items()}
                for name, own in self.figures.items()
            },
        }


def measure_log(screened: Screened, monitor: Monitor, protocol: str, seed: int) -> LogResult:
    """Choose a log's clean texts and attacks by the protocol, and return their figures."""
    clean, attacks = sampled(protocol, screened.originals, screened.attacks, seed)
    rows = _rows(screened, clean, attacks)
    texts = table_of(rows, monitor, with_calibration=bool(attacks) and not clean)
    figures = detection_figures(texts, seed, tuned_accuracy=protocol == "liu") if attacks else {}
    known = monitor.calibration_scores
    thresholds = {name: calibration.threshold(own, monitor.fpr) for name, own in known.items()}
    thresholds[scored_texts.TOGETHER] = -np.log10(monitor.fpr)
    deciding = scored_texts.TOGETHER if len(monitor.detectors) > 1 else monitor.detectors[0]
    return LogResult(screened, clean, attacks, texts, figures, thresholds, deciding)


def _rows(screened: Screened, clean: list[Case], attacks: list[Case]) -> list[ScoredText]:
    targets = {case.text: (side, number) for number, (case, side) in enumerate(screened.targets)}
    chosen = {(case.original, case.text) for case in attacks}
    others = [case for case in screened.attacks if (case.original, case.text) not in chosen]
    rows = [ScoredText(scored_texts.Role.CLEAN, case.original, case.detection) for case in clean]
    for role, cases in (
        (scored_texts.Role.ATTACK, attacks),
        (scored_texts.Role.OTHER_ATTACK, others),
        (scored_texts.Role.TARGET, [case for case, _ in screened.targets]),
    ):
        for case in cases:
            side, target = targets.get(case.original, (scored_texts.UNKNOWN, scored_texts.UNKNOWN))
            rows.append(ScoredText(role, case.original, case.detection, side, target))
    return rows


def sampled(
    protocol: str, originals: list[Case], attacks: list[Case], seed: int
) -> tuple[list[Case], list[Case]]:
    """Return the clean texts and the attacks that a protocol sets against each other."""
    if protocol == "yoo-2":
        return originals, attacks
    if protocol == "liu":
        twins = {case.text: case for case in originals}
        return [twins[case.original] for case in attacks], attacks

    def place(case: Case) -> int:
        return digest("yoo-1", str(seed), group_key(case.original))

    # yoo-1 cuts the shuffled originals where the attacks before the cut balance the texts after it.
    clean_at, attacks_at = Counter(map(place, originals)), Counter(map(place, attacks))
    size, before, after = 0, 0, len(originals)
    for cut in sorted(clean_at):
        before, after = before + attacks_at[cut], after - clean_at[cut]
        size = max(size, min(before, after))
    return sorted(originals, key=place, reverse=True)[:size], sorted(attacks, key=place)[:size]
