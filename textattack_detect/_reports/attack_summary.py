"""The tables that follow the host's summary of an attack run. The host's loggers draw them."""

import itertools
from collections.abc import Sequence
from typing import Any

from textattack_detect._evaluation import figures
from textattack_detect._evaluation.from_verdicts import table_of_attack_run
from textattack_detect._evaluation.intervals import Interval
from textattack_detect._evaluation.scored_texts import BASELINE, TOGETHER, ScoredTexts
from textattack_detect._io.records import KEPT_CLASS, UNANSWERED, UNEDITABLE, AttackRecord
from textattack_detect._models.classes import Classes
from textattack_detect._monitor.detection import Detection, from_logged
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._reports.evaluation import ACCURACY_TITLES
from textattack_detect._reports.table import bounds, percent
from textattack_detect._text import Text

SummaryRows = list[list[Any]]
"""A table in the form that the host's loggers take: each row has a title and a value."""


def tables(
    records: Sequence[AttackRecord], monitor: Monitor | None, clean: list[Text] | None
) -> dict[str, SummaryRows]:
    """Return the tables by title. A figure that the run cannot give is left out."""
    uneditable = sum(record.error == UNEDITABLE for record in records)
    errors = sum(record.outcome == "error" for record in records) - uneditable
    unanswered = sum(record.details.get(UNANSWERED, 0) for record in records)
    records = [record for record in records if record.outcome != "error"]
    found = {
        "Errors": [["Texts left out of all figures:", errors]] if errors else [],
        "Not attacked": [["Texts that the recipe cannot edit:", uneditable]] if uneditable else [],
        "Unanswered": [["Tries that got no class as answer:", unanswered]] if unanswered else [],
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


def cells_for(rows: SummaryRows, *, is_text: bool) -> SummaryRows:
    """Return a copy of the rows for one of the host's loggers, which change what they are given.

    Only the text logger can show an interval. For the others it becomes three rows of numbers.
    """
    found: SummaryRows = []
    for title, own in rows:
        if not isinstance(own, Interval):
            found.append([title, own])
        elif is_text:
            found.append([title, f"{percent(own.value)}% {bounds(own, 1, '[{}%, {}%]')}"])
        else:
            ends = {":": own.value, ", low:": own.low, ", high:": own.high}
            found += ([title[:-1] + end, f"{percent(share, 2)}%"] for end, share in ends.items())
    return found


def _detector_tables(
    records: Sequence[AttackRecord], monitor: Monitor, clean: list[Text] | None
) -> dict[str, SummaryRows]:
    classes, texts = monitor.victim.classes, table_of_attack_run(records, monitor, clean)
    titles = {name: f"Detector: {name}" for name in monitor.detectors}
    if len(monitor.detectors) > 1:
        titles[TOGETHER] = "Detectors together"
    if monitor.victim.gives_scores:
        titles.setdefault(BASELINE, f"Baseline: {BASELINE}")
    attacked = sum(record.outcome != "skipped" for record in records)
    clean_kind = "allowed texts" if classes.protected else "originals"
    found = {
        title: _detector_rows(texts, name, attacked, clean_kind) for name, title in titles.items()
    }
    found["Right answers, with 95% intervals"] = [
        [f"{ACCURACY_TITLES[key]}:", own] for key, own in figures.accuracies(texts).items()
    ]
    pairs = [from_logged(record.detections) for record in records]
    if pairs[0].original.repaired is not None:
        accuracy = _repaired_accuracy([pair.perturbed for pair in pairs], records, classes)
        found["Repair"] = [["Accuracy under attack after repair:", accuracy]]
        accuracy = _repaired_accuracy([pair.original for pair in pairs], records, classes)
        found["Repair"].append(["Clean accuracy after repair:", accuracy])
    return found


def _detector_rows(texts: ScoredTexts, name: str, attacked: int, clean_kind: str) -> SummaryRows:
    """Return one detector's rows. `attacked` counts the texts that the host did not skip."""
    caught, auroc = figures.caught(texts, name), figures.auroc(texts, name)
    rows: SummaryRows = [["Successful attacks caught:", caught.hits]]
    rows.append(["Share caught:", _percent(*caught)])
    for rate in texts.standard_rates.values():
        if rate != texts.fpr:
            share = _percent(*figures.caught(texts, name, rate))
            rows.append([f"Share caught at {rate:.0%} false alarms:", share])
    rows += [
        [f"False alarms on {clean_kind}:", _percent(*figures.false_alarms(texts, name))],
        ["AUROC:", None if auroc is None else round(auroc, 3)],
        ["Undetected attack success rate:", _percent(caught.total - caught.hits, attacked)],
    ]
    return [row for row in rows if row[1] is not None]


def _repaired_accuracy(
    detections: Sequence[Detection], records: Sequence[AttackRecord], classes: Classes
) -> str | None:
    right = sum(
        classes.side_of(found.repaired_prediction) == classes.side(record.label)
        for found, record in zip(detections, records, strict=True)
        if found.repaired_prediction is not None and record.label is not None
    )
    return _percent(right, len(records))


def _paraphrase_rows(records: Sequence[AttackRecord]) -> SummaryRows:
    """Return the mean edit distance. The host compares words by position, which overstates it."""
    edits = [
        record.details["word_edits"]
        for record in records
        if record.outcome == "successful" and "word_edits" in record.details
    ]
    return [["Average word edit distance:", round(sum(edits) / len(edits), 2)]] if edits else []


def _percent(count: int, total: int) -> str | None:
    return f"{round(100 * count / total, 2)}%" if total else None
