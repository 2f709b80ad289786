"""DeepWordBug in stock TextAttack, with its padding fixed by hand, and as the plugin runs it."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from make_attacks import VICTIM
from tabulate import tabulate
from textattack import Attack
from textattack.attack_recipes import DeepWordBugGao2018
from textattack.models.wrappers import HuggingFaceModelWrapper
from textattack.shared.utils import set_seed

from textattack_detect._io.data import read_examples
from textattack_detect._io.records import AttackRecord, record_of
from textattack_detect._models.victim import load_classifier
from textattack_detect.recipes import with_quick_victim
from textattack_detect.recipes._wrapper import FastModelWrapper


class PaddedByHand(HuggingFaceModelWrapper):
    """The stock wrapper with one change: a batch is padded to its longest text."""

    def __call__(self, texts: list[str]) -> Any:
        inputs = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():
            return self.model(**inputs.to(self.model.device)).logits


def builders() -> dict[str, Callable[[], Attack]]:
    parts, build = load_classifier(VICTIM, "VICTIM"), DeepWordBugGao2018.build
    ours = FastModelWrapper(*parts)
    ours.freeze()
    return {
        "stock": lambda: build(HuggingFaceModelWrapper(*parts)),
        "padded by hand": lambda: build(PaddedByHand(*parts)),
        "plugin": lambda: build(ours),
        "--quick-victim": lambda: with_quick_victim(build(ours)),
    }


def attack_all(attack: Attack, rows: list[tuple[Any, int]]) -> tuple[list[AttackRecord], float]:
    attack.attack("Good.", 1)  # Pays for one-off set-up.
    set_seed(0)
    start = time.perf_counter()
    records = [record_of(attack.attack(text, label)) for text, label in rows]
    return records, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="texts labelled 0 (negative) or 1")
    parser.add_argument("--examples", type=int, default=12)
    parser.add_argument("--query-budget", type=int)
    parser.add_argument(
        "--repeats", type=int, default=3, help="of all but stock; the median counts"
    )
    parser.add_argument("--without-stock", action="store_true")
    arguments = parser.parse_args()
    examples = read_examples(arguments.file, need_labels=True)
    labels = map(int, examples.labels or [])
    rows = list(zip(examples.texts, labels, strict=True))[: arguments.examples]

    attacks = {name: build() for name, build in builders().items()}
    if arguments.without_stock:
        del attacks["stock"]
    records: dict[str, list[AttackRecord]] = {}
    times: dict[str, list[float]] = {name: [] for name in attacks}
    # In turns, so that a slow spell of the machine hits all alike.
    for turn in range(arguments.repeats):
        for name, attack in attacks.items():
            if name != "stock" or turn == 0:
                attack.goal_function.query_budget = arguments.query_budget or float("inf")
                records[name], seconds = attack_all(attack, rows)
                times[name].append(seconds)

    first = next(iter(attacks))
    medians = {name: statistics.median(own) for name, own in times.items()}
    table = [
        {
            "": name,
            "seconds": medians[name],
            f"times {first}": medians[first] / medians[name],
            "times padded": medians["padded by hand"] / medians[name],
            "same records": sum(a == b for a, b in zip(own, records[first], strict=True)),
            "successes": sum(record.outcome == "successful" for record in own),
            "queries": sum(record.queries or 0 for record in own),
            "attacked again": sum(bool(record.details) for record in own),
        }
        for name, own in records.items()
    ]
    print(f"{len(rows)} texts", tabulate(table, "keys", "github", floatfmt=".2f"), sep="\n")


if __name__ == "__main__":
    main()
