"""Detection, false alarms, repair and explanation on SST-2, with DistilBERT as the victim.

Write the attacks with `make_attacks.py` first. Designs are chosen with `--split dev`; the docs
give `--split test`. No detector sees an attack log.
"""

import argparse
import dataclasses
import functools
import json
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from make_attacks import INPUTS, VICTIM, shuffled_rows
from sklearn.metrics import roc_curve

from textattack_detect import AttackRecord, Batch, Detection, Monitor, read_log
from textattack_detect._io.data import read_examples
from textattack_detect._monitor.weights import auroc
from textattack_detect._settings import assignments
from textattack_detect._text.words import find_words
from textattack_detect._verdicts import monitor_lines

CLEAN_SIZE = {"dev": 400, "test": 1000}
# The dev attacks end before this place in the shuffled order.
DEV_ATTACKED = 250


def alone(monitor: Monitor, name: str) -> Monitor:
    """The monitor that fitting this one detector would give."""
    held, column = monitor._contents, monitor.detectors.index(name)
    only = {"fitted": [held.fitted[column]], "calibration": held.calibration[:, [column]]}
    return Monitor(dataclasses.replace(held, **only))  # type: ignore[arg-type]


def separation(clean: Sequence[Detection], attacked: Sequence[Detection]) -> dict[str, float]:
    def scores(detections: Sequence[Detection]) -> np.ndarray:
        one = len(detections[0].scores) == 1
        return np.array([sum(d.scores.values()) if one else -d.p_value for d in detections])

    negatives, positives = scores(clean), scores(attacked)
    labels = np.arange(len(clean) + len(attacked)) >= len(clean)
    false, true, _ = roc_curve(labels, np.concatenate([negatives, positives]))
    return {
        "auroc": auroc(negatives, positives),
        "tpr_at_10": true[false <= 0.1].max(),
        "caught": np.mean([detection.flagged for detection in attacked]).item(),
    }


def top_suspect_was_changed(record: AttackRecord, detection: Detection) -> bool:
    if not detection.suspect_words:
        return False
    # Both attacks swap single words, and a hyphenated one counts as its parts.
    untouched = {word.text for word in find_words(record.original)}
    return detection.suspect_words[0].word not in untouched


def measure(
    monitor: Monitor,
    clean: tuple[Batch, list[int]],
    attacks: dict[str, tuple[Batch, list[AttackRecord]]],
) -> dict[str, dict[str, float]]:
    batch, labels = clean
    passed = monitor._detections(batch)
    repairs = passed[0].repaired is not None
    figures = {"clean": {"false_alarms": np.mean([d.flagged for d in passed]).item()}}
    if repairs:
        figures["clean"] |= {
            "accuracy": np.equal([d.prediction for d in passed], labels).mean(),
            "repaired": (np.array([d.repaired_prediction for d in passed]) == labels).mean(),
        }
    for kind, (batch, records) in attacks.items():
        found = monitor._detections(batch)
        figures[kind] = separation(passed, found)
        if any(detection.suspect_words for detection in found):
            hits = list(map(top_suspect_was_changed, records, found))
            figures[kind]["top_suspect"] = np.mean(hits).item()
        if repairs:
            right = [d.repaired_prediction == r.label for r, d in zip(records, found, strict=True)]
            figures[kind]["repaired"] = np.mean(right).item()
    return {kind: {k: round(float(v), 3) for k, v in row.items()} for kind, row in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpora/sst2")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--detector", default="all")
    parser.add_argument("--detector-setting", action="append", default=[])
    parser.add_argument("--time-fit", metavar="NAME", help="fit it first; needs an empty cache")
    arguments = parser.parse_args()
    corpus, split = arguments.data / "corpora" / "sst2", arguments.split

    rows = shuffled_rows(arguments.data, split)[-CLEAN_SIZE[split] :]
    calibration = read_examples(corpus / "dev.jsonl.gz").texts
    if split == "dev":
        between = shuffled_rows(arguments.data, split)[DEV_ATTACKED : -len(rows)]
        calibration = [text for _, text, _ in between]
    fit = functools.partial(Monitor.fit, VICTIM, corpus / "train.jsonl.gz", calibration=calibration)
    if arguments.time_fit:
        start = time.perf_counter()
        fit(detectors=arguments.time_fit)
        print(f"{arguments.time_fit}: fitted and calibrated in {time.perf_counter() - start:.0f} s")
    settings = assignments(arguments.detector_setting, "--detector-setting")
    monitor = fit(detectors=arguments.detector, settings=settings)
    print(*monitor_lines(monitor.describe()), sep="\n")

    victim, attacks = monitor._contents.victim, {}
    for log in sorted(INPUTS.glob(f"{split}-*.jsonl"), reverse=True):
        everything = read_log(log)
        assert not {record.index for record in everything} & {index for index, _, _ in rows}
        records = [record for record in everything if record.outcome == "successful"]
        kind = log.stem.removeprefix(f"{split}-")
        attacks[kind] = (Batch([record.perturbed for record in records], victim), records)
        print(f"{kind}: {len(records)} successes in {len(everything)} texts")
    clean = (Batch([text for _, text, _ in rows], victim), [label for _, _, label in rows])

    monitors = {name: alone(monitor, name) for name in monitor.detectors}
    if len(monitors) > 1:
        monitors["together"] = monitor
    for name, each in monitors.items():
        for kind, figures in measure(each, clean, attacks).items():
            print(f"{name:9} {kind:9} {json.dumps(figures)}", flush=True)


if __name__ == "__main__":
    main()
