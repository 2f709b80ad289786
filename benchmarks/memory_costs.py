"""What the memory costs: honest texts that it holds, and the time that it adds when it is full."""

import argparse
import gc
import itertools
import json
import time
from pathlib import Path

import numpy as np
import psutil
from design_texts import INPUTS
from memory_attacks import by_victim
from served_answers import guard_of

from textattack_detect import Memory, Monitor
from textattack_detect._defaults import MEMORY_TEXTS
from textattack_detect._io.datasets import texts_of
from textattack_detect._text import Text, in_chunks

TIMED = 2000


def honest_holds(monitor: Monitor, earlier: list[Text], texts: list[Text]) -> None:
    """Only `texts` are scored by the guard. The traffic before them has the victim's verdicts."""
    memory = Memory(monitor, feedback_file=False)
    for chunk in in_chunks(earlier):
        memory.judge(chunk, by_victim(monitor, chunk))
    rulings = [memory.score([text])[0] for text in texts]
    allowed = [own for own in rulings if not own.blocked]
    held = [own.reason for own in allowed if own.action == "review" and not own.flagged]
    print(
        f"At a threshold of {monitor.memory_profile.threshold:.1f}, after {len(earlier):,} texts, "
        f"it holds {len(held)} more of {len(allowed):,} honest ones: {', '.join(map(str, held))}"
    )


def time_when_full(monitor: Monitor, texts: list[Text], url: str | None) -> None:
    """The texts that fill it are halves of two real ones, with the verdicts of real ones."""
    memory, rng = Memory(monitor, url, feedback_file=False), np.random.default_rng(0)
    words, verdicts = [str(text).split() for text in texts], by_victim(monitor, texts[:500])
    draws = (rng.integers(len(words), size=2) for _ in itertools.count())
    made = (
        " ".join(words[a][: len(words[a]) // 2] + words[b][len(words[b]) // 2 :]) for a, b in draws
    )
    rows, size = (
        zip(made, itertools.cycle(verdicts), strict=False),
        psutil.Process().memory_info().rss,
    )
    while len(memory) < MEMORY_TEXTS:
        memory.judge(*zip(*itertools.islice(rows, 500), strict=True))
    gc.collect()
    size, times = psutil.Process().memory_info().rss - size, []
    for text, verdict in itertools.islice(rows, TIMED):
        start = time.perf_counter()
        memory.judge([text], [verdict])
        times.append(1000 * (time.perf_counter() - start))
    print(
        f"It holds {len(memory):,} texts in {size / 1e6:.0f} MB. A text takes "
        f"{np.median(times):.2f} ms, and 99 in 100 take under {np.quantile(times, 0.99):.2f} ms."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", help="one that design_texts.py has written")
    parser.add_argument("--full", type=Path, help="time it, filled from the texts of this file")
    parser.add_argument("--url", help="of an empty Redis or Valkey server, for the timing")
    arguments = parser.parse_args()
    monitor = guard_of(path := INPUTS / f"{arguments.task}.json", "guard")
    task, protects = json.loads(path.read_bytes()), monitor.victim.protects
    if arguments.full:
        time_when_full(monitor, texts_of(arguments.full), arguments.url)
    else:
        honest = [text for text, side in task["honest"]["clean"] if not (protects and side)]
        honest_holds(monitor, task["reference"], [*honest, *task["calibration"] * (not protects)])


if __name__ == "__main__":
    main()
