"""The tables that follow the host's summary."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from textattack_detect._evaluation.accuracy import TITLES, accuracies, trial_of
from textattack_detect._evaluation.metrics import BASELINE, CALIBRATED, Interval
from textattack_detect._io.records import KEPT_CLASS, AttackRecord
from textattack_detect._models.classes import Classes
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.detection import Detection, from_logged
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._monitor.weights import auroc
from textattack_detect._text import Text

Rows = list[list[Any]]
_Reading = Callable[[Detection], tuple[Any, Any]]
"""A p-value, and a score that is higher for a more suspect text."""


def tables(
    records: Sequence[AttackRecord], monitor: Monitor | None, clean: list[Text] | None
) -> dict[str, Rows]:
    """By title. A figure that the run cannot give is left out."""
    errors = sum(record.outcome == "error" for record in records)
    records = [record for record in records if record.outcome != "error"]
    found = {
        "Errors": [["Texts left out of all figures:", errors]] if errors else [],
        "Paraphrases": _paraphrase_rows(records),
    }
    if monitor is not None:
        seen = monitor.has_seen(record.original for record in records)
        records = list(itertools.compress(records, ~seen))
        counts = {
            "Texts that the monitor has seen:": int(seen.sum()),
            "Successes that keep the class:": sum(
                KEPT_CLASS.items() <= record.details.items() for record in records
            ),
        }
        found["Not in the detectors' figures"] = [[*row] for row in counts.items() if row[1]]
        found |= _detector_tables(records, monitor, clean) if records else {}
    return {title: rows for title, rows in found.items() if rows}


def cells_for(rows: Rows, *, is_text: bool) -> Rows:
    """New rows, as the host's loggers rewrite theirs. All but that of text take only numbers."""
    found: Rows = []
    for title, own in rows:
        if not isinstance(own, Interval):
            found.append([title, own])
        elif is_text:
            found.append([title, f"{own.value:.1%} [{own.low:.1%}, {own.high:.1%}]"])
        else:
            ends = {":": own.value, ", low:": own.low, ", high:": own.high}
            found += ([title[:-1] + end, f"{share:.2%}"] for end, share in ends.items())
    return found


def _detector_tables(
    records: Sequence[AttackRecord], monitor: Monitor, clean: list[Text] | None
) -> dict[str, Rows]:
    classes, pairs = monitor.victim.classes, [from_logged(r.detections) for r in records]
    won = [p.perturbed for p, r in zip(pairs, records, strict=True) if r.outcome == "successful"]
    attacked = sum(record.outcome != "skipped" for record in records)
    originals = (
        [pair.original for pair in pairs] if clean is None else monitor.score(clean, strict=True)
    )
    if classes.protected:
        # Of texts that should be blocked, the allowed ones are the victim's errors, and no sample.
        is_mixed = clean or any(record.label not in classes.protected for record in records)
        originals = [found for found in originals if is_mixed and not found.blocked]

    size = len(monitor.calibration_scores[BASELINE])
    other_rates = [r for r in CALIBRATED.values() if r != monitor.fpr and size >= texts_needed(r)]

    def rows(read: _Reading) -> Rows:
        (alarms, before), (caught, after) = (
            (sum(read(each)[0] <= monitor.fpr for each in side), [read(each)[1] for each in side])
            for side in (originals, won)
        )
        side = "allowed texts" if classes.protected else "originals"
        found: Rows = [
            ["Successful attacks caught:", caught],
            ["Share caught:", _percent(caught, len(won))],
            *(
                [
                    f"Share caught at {rate:.0%} false alarms:",
                    _percent(sum(read(each)[0] <= rate for each in won), len(won)),
                ]
                for rate in other_rates
            ),
            [f"False alarms on {side}:", _percent(alarms, len(originals))],
            [
                "AUROC:",
                round(auroc(np.array(before), np.array(after)), 3) if before and after else None,
            ],
            ["Undetected attack success rate:", _percent(len(won) - caught, attacked)],
        ]
        return [row for row in found if row[1] is not None]

    def alone(name: str) -> Rows:
        return rows(lambda found: (found.p_values[name], found.scores[name]))

    found = {f"Detector: {name}": alone(name) for name in monitor.detectors}
    if len(monitor.detectors) > 1:
        found["Detectors together"] = rows(lambda each: (each.p_value, -each.p_value))
    if "softmax" not in monitor.detectors:
        found["Baseline: softmax"] = rows(lambda each: (each.baseline_p_value, each.baseline_score))
    found["Right answers, with 95% intervals"] = _accuracy_rows(records, classes)
    if pairs[0].original.repaired is not None:
        accuracy = _repaired_accuracy([pair.perturbed for pair in pairs], records, classes)
        found["Repair"] = [["Accuracy under attack after repair:", accuracy]]
        accuracy = _repaired_accuracy([pair.original for pair in pairs], records, classes)
        found["Repair"].append(["Clean accuracy after repair:", accuracy])
    return found


def _accuracy_rows(records: Sequence[AttackRecord], classes: Classes) -> Rows:
    targets = (r for r in records if not classes.protected or r.label in classes.protected)
    trials = [trial_of(record, classes) for record in targets]
    return [[f"{TITLES[key]}:", own] for key, own in accuracies(trials).items()]


def _repaired_accuracy(
    detections: Sequence[Detection], records: Sequence[AttackRecord], classes: Classes
) -> str | None:
    right = sum(
        classes.side_of(found.repaired_prediction) == classes.side(record.label)
        for found, record in zip(detections, records, strict=True)
        if found.repaired_prediction is not None and record.label is not None
    )
    return _percent(right, len(records))


def _paraphrase_rows(records: Sequence[AttackRecord]) -> Rows:
    """The host compares words by position, which overstates a paraphrase's change."""
    edits = [
        record.details["word_edits"]
        for record in records
        if record.outcome == "successful" and "word_edits" in record.details
    ]
    return [["Average word edit distance:", round(sum(edits) / len(edits), 2)]] if edits else []


def _percent(count: int, total: int) -> str | None:
    return f"{round(100 * count / total, 2)}%" if total else None
