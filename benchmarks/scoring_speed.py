"""Five detectors together against one pass of the victim, on SST-2's test sentences."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from timing import VICTIM, save, with_save

from textattack_detect import Monitor
from textattack_detect._io.datasets import texts_of

SHARING = ("softmax", "mle", "rde", "lid", "mdre")
SETTINGS = {"mdre.encoders": "victim"}
TEXTS, TURNS, BATCH = 512, 7, 64


def plain_pass(encoder: Any, texts: list[Any]) -> None:
    """As a careful user would write it: sorted by length, and padded to the longest of a batch."""
    rows = sorted(encoder.tokenizer(texts, truncation=True)["input_ids"], key=len)
    with torch.inference_mode():
        for start in range(0, len(rows), BATCH):
            inputs = encoder.tokenizer.pad({"input_ids": rows[start : start + BATCH]}, True)
            encoder.model(**inputs.convert_to_tensors("pt").to(encoder.model.device))


def main() -> None:
    parser = with_save(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("data", type=Path, help="holds corpora/sst2")
    arguments = parser.parse_args()
    corpus = arguments.data / "corpora" / "sst2"
    train, dev, test = (texts_of(corpus / f"{name}.jsonl.gz") for name in ("train", "dev", "test"))
    monitor = Monitor.fit(VICTIM, train, SHARING, calibration=dev, settings=SETTINGS)
    victim = monitor.victim
    works: dict[str, Callable[..., object]] = {
        "a plain pass": lambda texts: plain_pass(victim.encoder, texts),
        "the plugin's own pass": victim.probabilities,
        "scoring": monitor.score,
    }
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(TURNS):
        for name, work in works.items():
            start = time.perf_counter()
            work(test[:TEXTS])
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(own) for name, own in times.items()}
    print(f"{TEXTS} texts, the median of {TURNS} turns")
    for name, seconds in medians.items():
        print(
            f"{name}: {seconds:.2f} s; scoring takes {medians['scoring'] / seconds:.2f} times that"
        )
    save(arguments.save, texts=TEXTS, seconds=medians)


if __name__ == "__main__":
    main()
