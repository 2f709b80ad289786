"""Time the fit of the default guard on SST-2, and save it for the scripts that need a guard."""

import argparse
from pathlib import Path

from timing import VICTIM, save, timed, with_save

from textattack_detect import Monitor
from textattack_detect._io.datasets import texts_of
from textattack_detect._monitor.splits import shuffled

CALIBRATION = 500


def main() -> None:
    parser = with_save(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("data", type=Path, help="holds corpora/sst2")
    parser.add_argument("guard", type=Path, help="the folder to save it in")
    arguments = parser.parse_args()
    corpus = arguments.data / "corpora" / "sst2"
    calibration = shuffled(texts_of(corpus / "test.jsonl.gz"), 0)[:CALIBRATION]
    monitor, seconds = timed(
        lambda: Monitor.fit(VICTIM, corpus / "train.jsonl.gz", calibration=calibration, cache=False)
    )
    monitor.save(arguments.guard)
    print(f"{seconds / 60:.1f} minutes, with {CALIBRATION} calibration texts")
    save(arguments.save, calibration=CALIBRATION, minutes=seconds / 60)


if __name__ == "__main__":
    main()
