"""The tables that follow the host's summary."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from textattack_detect._io.records import KEPT_CLASS, AttackRecord
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._monitor.weights import auroc

Rows = list[list[Any]]
_Verdict = dict[str, Any]


def tables(records: Sequence[AttackRecord], monitor: Monitor | None) -> dict[str, Rows]:
    """By title. A figure that the run cannot give is left out."""
    errors = sum(record.outcome == "error" for record in records)
    records = [record for record in records if record.outcome != "error"]
    found = {
        "Errors": [["Texts left out of all figures:", errors]] if errors else [],
        "Paraphrases": _paraphrase_rows(records),
    }
    if monitor is not None:
        seen = monitor._has_seen(record.original for record in records)
        records = list(itertools.compress(records, ~seen))
        counts = {
            "Texts that the monitor has seen:": int(seen.sum()),
            "Successes that keep the class:": sum(
                KEPT_CLASS.items() <= record.details.items() for record in records
            ),
        }
        found["Not in the detectors' figures"] = [[*row] for row in counts.items() if row[1]]
    if records and monitor is not None:
        fpr = monitor.fpr
        first = records[0].detections["original"]
        for name in first["scores"]:
            found[f"Detector: {name}"] = _detector_rows(
                records,
                lambda verdict, name=name: verdict["p_values"][name] <= fpr,  # type: ignore[misc]
                lambda verdict, name=name: verdict["scores"][name],  # type: ignore[misc]
            )
        if len(first["scores"]) > 1:
            found["Detectors together"] = _detector_rows(
                records, lambda verdict: verdict["flagged"], lambda verdict: -verdict["p_value"]
            )
        if first["repaired"] is not None:
            found["Repair"] = _repair_rows(records)
    return {title: rows for title, rows in found.items() if rows}


def _detector_rows(
    records: Sequence[AttackRecord],
    flagged: Callable[[_Verdict], bool],
    score: Callable[[_Verdict], float],
) -> Rows:
    originals = [record.detections["original"] for record in records]
    successes = [r.detections["perturbed"] for r in records if r.outcome == "successful"]
    attacked = sum(record.outcome != "skipped" for record in records)
    caught = sum(map(flagged, successes))
    rows: Rows = [
        ["Successful attacks caught:", caught],
        ["Share caught:", _percent(caught, len(successes))],
        ["False alarms on originals:", _percent(sum(map(flagged, originals)), len(originals))],
    ]
    if successes:
        area = auroc(np.array(list(map(score, originals))), np.array(list(map(score, successes))))
        rows.append(["AUROC:", round(area, 3)])
    rows.append(["Undetected attack success rate:", _percent(len(successes) - caught, attacked)])
    return [row for row in rows if row[1] is not None]


def _repair_rows(records: Sequence[AttackRecord]) -> Rows:
    def accuracy(side: str) -> str | None:
        right = sum(r.detections[side]["repaired_prediction"] == r.label for r in records)
        return _percent(right, len(records))

    return [
        ["Accuracy under attack after repair:", accuracy("perturbed")],
        ["Clean accuracy after repair:", accuracy("original")],
    ]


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
