"""DeepWordBug in stock TextAttack, with its padding fixed by hand, and as the plugin runs it."""

from collections.abc import Callable
from typing import Any

import torch
from tabulate import tabulate
from textattack import Attack
from textattack.attack_recipes import DeepWordBugGao2018
from textattack.models.wrappers import HuggingFaceModelWrapper
from timing import VICTIM, parser_of, race, save, successes, warmed, with_save

from textattack_detect._io.datasets import read_examples
from textattack_detect.recipes import with_quick_victim, wrap


class PaddedByHand(HuggingFaceModelWrapper):
    """The stock wrapper with one change: a batch is padded to its longest text."""

    def __call__(self, texts: list[str]) -> Any:
        inputs = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():
            return self.model(**inputs.to(self.model.device)).logits


def builders() -> dict[str, Callable[[], Attack]]:
    ours, build = wrap(VICTIM), DeepWordBugGao2018.build
    parts = ours.model, ours.tokenizer
    ours.freeze()
    quick = {"--quick-victim": lambda: with_quick_victim(build(ours))}
    return {
        "stock": lambda: build(HuggingFaceModelWrapper(*parts)),
        "padded by hand": lambda: build(PaddedByHand(*parts)),
        "plugin": lambda: build(ours),
        **(quick if torch.cuda.is_available() else {}),
    }


def main() -> None:
    parser = with_save(parser_of(__doc__, 24))
    parser.add_argument("--query-budget", type=int)
    parser.add_argument("--without-stock", action="store_true")
    arguments = parser.parse_args()
    examples = read_examples(arguments.file, need_labels=True)
    labels = map(int, examples.labels or [])
    rows = list(zip(examples.texts, labels, strict=True))[: arguments.examples]

    attacks = {name: warmed(build()) for name, build in builders().items()}
    if arguments.without_stock:
        del attacks["stock"]
    for attack in attacks.values():
        attack.goal_function.query_budget = arguments.query_budget or float("inf")
    records, seconds = race(attacks, rows)

    first = next(iter(attacks))
    table = [
        {
            "": name,
            "seconds": seconds[name],
            f"times {first}": seconds[first] / seconds[name],
            "times padded": seconds["padded by hand"] / seconds[name],
            "same records": sum(a == b for a, b in zip(own, records[first], strict=True)),
            "successes": successes(own),
            "queries": sum(record.queries or 0 for record in own),
            "attacked again": sum(bool(record.details) for record in own),
        }
        for name, own in records.items()
    ]
    print(f"{len(rows)} texts", tabulate(table, "keys", "github", floatfmt=".2f"), sep="\n")
    save(arguments.save, texts=len(rows), seconds=seconds)


if __name__ == "__main__":
    main()
