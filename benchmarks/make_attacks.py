"""Write the attack logs that the other benchmarks score. A stopped run continues where it was.

python benchmarks/make_attacks.py DATA_FOLDER typos test 200
"""

import argparse
import gzip
import json
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from textattack import Attack
from textattack.attack_recipes import DeepWordBugGao2018
from textattack.constraints.pre_transformation import RepeatModification
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import GreedyWordSwapWIR
from textattack.transformations import WordSwap, WordSwapMaskedLM

from textattack_detect._io.records import record_of, to_line
from textattack_detect._models.victim import load_classifier
from textattack_detect._text import Text, fields
from textattack_detect._text.words import in_case_of
from textattack_detect.recipes import AlzantotTXL, PruthiGreedy, harder
from textattack_detect.recipes._base import SkipStopWords
from textattack_detect.recipes._wrapper import FastModelWrapper

VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MASKED_LM = "google-bert/bert-base-uncased"
KINDS = ("typos", "synonyms", "far", "genetic", "deepwordbug", "masked-lm")
NLI_VICTIM = "cross-encoder/nli-MiniLM2-L6-H768"
# The corpus numbers entailment, neutral, contradiction; the victim contradiction first.
NLI_LABELS = (1, 2, 0)
INPUTS = Path(__file__).parent / "inputs"
# Designs are chosen on those that end in "dev". No suite tests on their texts.
SPLITS = {
    "dev": "sst2/dev",
    "test": "sst2/test",
    "imdb": "imdb/test",
    "imdb-dev": "imdb/train",
    "mnli-dev": "mnli/dev_matched",
}
# A typo attack on a review of the usual length takes minutes on one core.
SHORT_REVIEW_WORDS = 100


class ListedSynonyms(WordSwap):
    def __init__(self, neighbours: dict[str, list[str]]) -> None:
        self.neighbours = neighbours

    def _get_replacement_words(self, word: str) -> list[str]:
        return [in_case_of(word, other) for other in self.neighbours.get(word.lower(), [])]


def masked_lm_swaps() -> WordSwap:
    """BAE's replacements, without its constraints, which need TensorFlow Hub."""
    return WordSwapMaskedLM("bae", MASKED_LM, max_length=64, max_candidates=20)


def victim_of(split: str) -> str:
    return NLI_VICTIM if split == "mnli-dev" else VICTIM


def shuffled_rows(data: Path, split: str) -> list[tuple[int, Text, int]]:
    """Row number, text and label. Attacks take texts from the start, clean sets from the end."""
    with gzip.open(data / "corpora" / f"{SPLITS[split]}.jsonl.gz") as file:
        rows: list[dict[str, Any]] = [json.loads(line) for line in file]
    examples = [
        (row["text"], row["label"])
        if "text" in row
        else ((row["premise"], row["hypothesis"]), NLI_LABELS[row["label"]])
        for row in rows
    ]
    examples = [
        (text, label)
        for text, label in examples
        if len(" ".join(fields(text)).split()) <= SHORT_REVIEW_WORDS
    ]
    torch.manual_seed(0)
    return [(index, *examples[index]) for index in torch.randperm(len(examples)).tolist()]


def as_example(text: Text) -> Any:
    return text if isinstance(text, str) else OrderedDict(premise=text[0], hypothesis=text[1])


def build(kind: str, data: Path, model: str) -> Attack:
    victim = FastModelWrapper(*load_classifier(model, "VICTIM"))
    if kind == "typos":
        return PruthiGreedy.build(victim)
    if kind == "genetic":
        return AlzantotTXL.build(victim, synonyms="hub", language_model="distilbert/distilgpt2")
    if kind == "deepwordbug":
        return DeepWordBugGao2018.build(victim)
    neighbours = json.loads((data / "lexical" / "counterfitted_neighbors.json").read_bytes())
    attack = Attack(
        UntargetedClassification(victim),
        [SkipStopWords(), RepeatModification()],
        masked_lm_swaps() if kind == "masked-lm" else ListedSynonyms(neighbours),
        GreedyWordSwapWIR("delete"),
    )
    return harder(attack, min_confidence=0.99) if kind == "far" else attack


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpora and lexical")
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("split", choices=SPLITS, help="SST-2's dev or test, or another corpus")
    parser.add_argument("successes", type=int)
    arguments = parser.parse_args()

    INPUTS.mkdir(exist_ok=True)
    log = INPUTS / f"{arguments.split}-{arguments.kind}.jsonl"
    log.touch()
    lines = [line for line in log.read_text().splitlines(keepends=True) if line.endswith("\n")]
    log.write_text("".join(lines))
    successes = sum(json.loads(line)["outcome"] == "successful" for line in lines)

    attack = build(arguments.kind, arguments.data, victim_of(arguments.split))
    with log.open("a") as file:
        for index, text, label in shuffled_rows(arguments.data, arguments.split)[len(lines) :]:
            if successes >= arguments.successes:
                break
            record = record_of(attack.attack(as_example(text), label), index=index)
            successes += record.outcome == "successful"
            print(to_line(record), end="", file=file, flush=True)


if __name__ == "__main__":
    main()
