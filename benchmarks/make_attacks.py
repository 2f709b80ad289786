"""Write the attack logs that the other benchmarks score. A stopped run continues where it was.

python benchmarks/make_attacks.py DATA_FOLDER typos test 200
"""

import argparse
import gzip
import json
from pathlib import Path
from typing import Any

import torch
from textattack import Attack
from textattack.constraints.pre_transformation import RepeatModification
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import GreedyWordSwapWIR
from textattack.transformations import WordSwap

from textattack_detect._io.records import record_of, to_line
from textattack_detect._language.words import in_case_of
from textattack_detect._models.victim import load_classifier
from textattack_detect.recipes import PruthiGreedy
from textattack_detect.recipes._base import SkipStopWords
from textattack_detect.recipes._wrapper import FastModelWrapper

VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
INPUTS = Path(__file__).parent / "inputs"
# A typo attack on a review of the usual length takes minutes on one core.
SHORT_REVIEW_WORDS = 100


class ListedSynonyms(WordSwap):
    def __init__(self, neighbours: dict[str, list[str]]) -> None:
        self.neighbours = neighbours

    def _get_replacement_words(self, word: str) -> list[str]:
        return [in_case_of(word, other) for other in self.neighbours.get(word.lower(), [])]


def build(kind: str, data: Path) -> Attack:
    victim = FastModelWrapper(*load_classifier(VICTIM, "VICTIM"))
    if kind == "typos":
        return PruthiGreedy.build(victim)
    neighbours = json.loads((data / "lexical" / "counterfitted_neighbors.json").read_bytes())
    return Attack(
        UntargetedClassification(victim),
        [SkipStopWords(), RepeatModification()],
        ListedSynonyms(neighbours),
        GreedyWordSwapWIR("delete"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpora and lexical")
    parser.add_argument("kind", choices=["typos", "synonyms", "far"])
    parser.add_argument("split", choices=["dev", "test", "imdb"], help="SST-2's, or IMDB's test")
    parser.add_argument("successes", type=int)
    arguments = parser.parse_args()

    INPUTS.mkdir(exist_ok=True)
    log = INPUTS / f"{arguments.split}-{arguments.kind}.jsonl"
    log.touch()
    lines = [line for line in log.read_text().splitlines(keepends=True) if line.endswith("\n")]
    log.write_text("".join(lines))
    successes = sum(json.loads(line)["outcome"] == "successful" for line in lines)
    name = "imdb/test" if arguments.split == "imdb" else f"sst2/{arguments.split}"
    with gzip.open(arguments.data / "corpora" / f"{name}.jsonl.gz") as file:
        rows: list[dict[str, Any]] = [json.loads(line) for line in file]
    rows = [row for row in rows if len(row["text"].split()) <= SHORT_REVIEW_WORDS]

    attack = build(arguments.kind, arguments.data)
    torch.manual_seed(0)
    # The files are not shuffled, and the benchmark's clean texts are the end of the same order.
    order = torch.randperm(len(rows)).tolist()
    with log.open("a") as file:
        for index in order[len(lines) :]:
            if successes >= arguments.successes:
                break
            text, label = rows[index]["text"], rows[index]["label"]
            # "far" goes on until the wrong class has 0.99, but must still skip the victim's errors.
            wrong = attack.goal_function.model([text]).argmax() != label
            attack.goal_function.target_max_score = (
                0.01 if arguments.kind == "far" and not wrong else None
            )
            record = record_of(attack.attack(text, label), index=index)
            successes += record.outcome == "successful"
            print(to_line(record), end="", file=file, flush=True)


if __name__ == "__main__":
    main()
