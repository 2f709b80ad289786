"""What the scripts that measure speed share."""

import argparse
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textattack_detect._defaults import DEMO_VICTIM
from textattack_detect._io import result_files, storage
from textattack_detect._io.datasets import read_examples
from textattack_detect._io.records import AttackRecord, record_of
from textattack_detect._monitor.identity import library_versions
from textattack_detect._text import Text

VICTIM = DEMO_VICTIM
LabelledTexts = Sequence[tuple[Text, int]]


class Noting:
    """Takes a victim's place in a goal, and notes the texts that it reads and the time."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper, self.model, self.tokenizer = wrapper, wrapper.model, wrapper.tokenizer
        self.texts: list[Text] = []
        self.seconds = 0.0

    def __call__(self, texts: list[Text]) -> Any:
        outputs, seconds = timed(lambda: self._wrapper(texts))
        self.texts, self.seconds = [*self.texts, *texts], self.seconds + seconds
        return outputs


def parser_of(description: str | None, examples: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("file", type=Path, help="texts labelled 0 (negative) or 1")
    parser.add_argument("--examples", type=int, default=examples)
    return parser


def with_save(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("--save", type=Path, help="keep the figures in this file, for tables.py")
    return parser


def save(file: Path | None, **figures: Any) -> None:
    if file:
        machine = {
            "processor": f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}",
            "threads": torch.get_num_threads(),
            "cuda": torch.cuda.is_available(),
        }
        content = {"machine": machine, "versions": library_versions(), "figures": figures}
        storage.write_whole(file, result_files.as_json("speed", content))


def random_rows(file: Path, count: int) -> LabelledTexts:
    examples = read_examples(file, need_labels=True)
    rows = list(zip(examples.texts, map(int, examples.labels or []), strict=True))
    return [rows[row] for row in np.random.default_rng(0).permutation(len(rows))[:count]]


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def warmed(attack: Any) -> Any:
    """Run the attack once, so that its set-up is not timed, and return it."""
    attack.attack("A good film.", 1)
    return attack


def race(
    attacks: Mapping[str, Any], rows: LabelledTexts
) -> tuple[dict[str, list[AttackRecord]], dict[str, float]]:
    """Return each attack's records and seconds.

    The attacks take turns on each text, so that a slow spell of the machine hits all alike.
    """
    from textattack.shared.utils import set_seed

    records: dict[str, list[AttackRecord]] = {name: [] for name in attacks}
    seconds = dict.fromkeys(attacks, 0.0)
    for number, row in enumerate(rows):
        for name, attack in attacks.items():
            set_seed(number)
            start = time.perf_counter()
            records[name].append(record_of(attack.attack(*row)))
            seconds[name] += time.perf_counter() - start
    return records, seconds


def successes(records: Sequence[AttackRecord]) -> int:
    return sum(record.outcome == "successful" for record in records)
