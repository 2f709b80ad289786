"""Write a design task's texts to one file, from which any release's guard can be measured."""

import argparse
import json
from pathlib import Path
from typing import Any

from textattack_detect._benchmark.controls import EDITED, controls, noisy_pairs
from textattack_detect._benchmark.sources import Folders
from textattack_detect._benchmark.stages import TaskRun
from textattack_detect._benchmark.suite import locate, read_suite
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._text import Text

HERE = Path(__file__).parent.resolve()
INPUTS = HERE / "inputs"
CONTROL_TEXTS = 500


def setup_of(task: str, data: Path, *, logs: bool = True) -> Setup:
    """Return the design task with large controls. Its victim is tuned if it needs that."""
    suite = read_suite(HERE / "design.toml")
    own = suite.tasks[task]
    attacks = {name: each for name, each in own.attacks.items() if logs or not each.log}
    own = own.model_copy(update={"controls": CONTROL_TEXTS, "attacks": attacks})
    suite = suite.model_copy(update={"tasks": {task: own}})
    folders = Folders(HERE, data.resolve(), INPUTS / "work", HERE / "design")
    return _tuned(Setup(suite, task, 0, folders))


def published_setup(task: str, data: Path) -> Setup:
    """Return that task of the cpu suite, with its victim tuned."""
    path = locate("cpu")
    folders = Folders(path.parent, data.resolve(), INPUTS / "work", HERE / "results/cpu")
    return _tuned(Setup(read_suite(path), task, 0, folders))


def _tuned(setup: Setup) -> Setup:
    for job in setup.untuned(setup.task.victim):
        job()
    return setup


def honest_sets(setup: Setup) -> dict[str, list[tuple[Text, int | None]]]:
    """Return the clean texts and each control, with the true class where it is known."""
    rows, side = setup.corpus.test[: 2 * CONTROL_TEXTS], setup.classes.side
    found: dict[str, list[tuple[Text, int | None]]] = {"clean": [(t, side(n)) for t, n in rows]}
    rows = [row for row in rows if row.label not in setup.classes.protected]
    # A small task's texts are edited under further seeds, until each control has enough.
    for kind in EDITED:
        found[kind] = []
    for seed in range(3):
        for row in rows:
            for kind, texts in controls([row], 1, lambda own: [0] * len(own), seed).items():
                if kind in EDITED and len(found[kind]) < CONTROL_TEXTS:
                    found[kind] += [(text, side(row.label)) for text in texts]
    others = {"other_domain": [row.text for row in setup.corpus.other_domain]}
    for name, noisy in setup.task.noisy.items():
        pairs = noisy_pairs(setup.folders.data_file(noisy.file), noisy.half)
        others[name] = [text for text, _ in pairs]
    return found | {k: [(text, None) for text in own[:CONTROL_TEXTS]] for k, own in others.items()}


def texts_of_task(setup: Setup) -> dict[str, Any]:
    side, samples = setup.classes.side, TaskRun(setup, {}, None, False).samples
    return {
        "victim": setup.victim_name.name,
        "protect": list(setup.classes.head.protect),
        "reference": [*setup.splits.fit, *setup.splits.training],
        "calibration": setup.splits.calibration,
        "honest": honest_sets(setup),
        "attacks": {
            name: list(zip(own.attacks, map(side, own.labels), strict=True))
            for name, own in samples.items()
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the suite's data folder")
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--no-logs", action="store_true", help="leave out others' attack logs")
    arguments = parser.parse_args()
    for task in arguments.tasks:
        content = json.dumps(
            texts_of_task(setup_of(task, arguments.data, logs=not arguments.no_logs))
        )
        (path := INPUTS / f"{task}.json").write_text(content)
        print(path)


if __name__ == "__main__":
    main()
