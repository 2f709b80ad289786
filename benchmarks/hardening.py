"""Harden a design task's victim, and report on the task's own test texts."""

import argparse
import json
from pathlib import Path

from design_texts import INPUTS, setup_of
from timing import timed

from textattack_detect import harden


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the suite's data folder")
    parser.add_argument("task", help="one whose victim the suite trains, such as spam-tfidf")
    arguments = parser.parse_args()
    setup = setup_of(arguments.task, arguments.data, logs=False)
    victim, (job,) = setup.victim(), setup.tunings.values()
    out = INPUTS / f"{arguments.task}-hardened{'.jsonl' if victim.black_box else ''}"
    report = out.with_suffix(".json")
    _, seconds = timed(
        lambda: harden(victim, job.rows[job.held :], test=setup.corpus.test, out=out, report=report)
    )
    for side in ("before", "after"):
        print(side, json.loads(report.read_bytes())[side]["attacks"])
    print(f"It took {seconds:.0f} seconds.")


if __name__ == "__main__":
    main()
