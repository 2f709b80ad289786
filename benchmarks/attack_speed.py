"""Attack throughput with the plugin's batching against stock TextAttack, on the same examples."""

import argparse
import time
from pathlib import Path
from typing import Any

from textattack.attack_recipes import DeepWordBugGao2018
from textattack.models.wrappers import HuggingFaceModelWrapper
from textattack.shared.utils import set_seed

from textattack_detect._io.data import read_examples
from textattack_detect._io.records import AttackRecord, record_of
from textattack_detect._models.victim import load_classifier
from textattack_detect.recipes._wrapper import accelerated

VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def attack_all(wrapper: Any, rows: list[tuple[Any, int]]) -> tuple[list[AttackRecord], float]:
    attack = DeepWordBugGao2018.build(wrapper)
    wrapper(["A first call pays for one-off set-up."])
    set_seed(0)
    start = time.perf_counter()
    records = [record_of(attack.attack(text, label)) for text, label in rows]
    return records, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="labelled SST-2 sentences")
    parser.add_argument("--examples", type=int, default=12)
    arguments = parser.parse_args()
    examples = read_examples(arguments.file, need_labels=True)
    labels = map(int, examples.labels or [])
    rows = list(zip(examples.texts, labels, strict=True))[: arguments.examples]

    stock_wrapper = HuggingFaceModelWrapper(*load_classifier(VICTIM, "VICTIM"))
    ours, our_seconds = attack_all(accelerated(stock_wrapper), rows)
    stock, stock_seconds = attack_all(stock_wrapper, rows)
    same = sum(a == b for a, b in zip(ours, stock, strict=True))
    print(f"deepwordbug, {len(rows)} examples, {sum(r.queries or 0 for r in stock)} queries")
    print(f"stock {stock_seconds:.1f} s, plugin {our_seconds:.1f} s")
    print(
        f"{stock_seconds / our_seconds:.1f}x; same text, outcome and queries: {same} of {len(rows)}"
    )


if __name__ == "__main__":
    main()
