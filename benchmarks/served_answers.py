"""What the default guard does to honest texts and to attacks, from a file of design_texts.py.

To set another release beside this one, put its checkout on PYTHONPATH and give another --name.
"""

import argparse
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from textattack_detect import Monitor
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._heads import Head


def guard_of(texts: Path, name: str) -> Monitor:
    """Load the task's guard, which is fitted on first use."""
    task, folder = json.loads(texts.read_bytes()), texts.with_name(f"{texts.stem}-{name}")
    victim = VictimName(task["victim"], Head(protect=tuple(task["protect"]))).load()
    if not folder.exists():
        start = time.perf_counter()
        Monitor.fit(victim, task["reference"], calibration=task["calibration"]).save(folder)
        print(f"The fit took {time.perf_counter() - start:.0f} seconds.", flush=True)
    return Monitor.load(folder, victim)


def figures(monitor: Monitor, rows: Sequence[Any]) -> Mapping[str, float]:
    """Return shares in percent. Without a label, the victim's own answer counts as right."""
    found, side = monitor.score([text for text, _ in rows]), monitor.victim.classes.side_of
    own = np.array([side(each.prediction) for each in found])
    served = np.array([side(each.robust_prediction) for each in found])
    truth = np.array([own[n] if label is None else label for n, (_, label) in enumerate(rows)])
    shares = {
        "flagged": [each.flagged for each in found if not each.blocked],
        "victim right": own == truth,
        "served right": served == truth,
        "right turned wrong": (served != truth)[own == truth],
    }
    return {name: 100 * float(np.sum(own)) / max(1, len(own)) for name, own in shares.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--name", default="guard", help="of the guard's folder, beside the file")
    arguments = parser.parse_args()
    monitor, task = (
        guard_of(arguments.texts, arguments.name),
        json.loads(arguments.texts.read_bytes()),
    )
    for kind in ("honest", "attacks"):
        table = [
            {kind: name, "texts": len(rows), **figures(monitor, rows)}
            for name, rows in task[kind].items()
            if rows
        ]
        print(tabulate(table, "keys", "github", floatfmt=".1f"), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
