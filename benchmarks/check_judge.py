"""The judge of meaning on 100 model-written, model-labelled pairs. None was used to build it."""

import argparse
import csv
from collections import Counter
from pathlib import Path

from textattack_detect._language.meaning import Judge


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judge", default="facebook/bart-large-mnli")
    judge = Judge(parser.parse_args().judge, "--judge")
    right: Counter[str] = Counter()
    with Path(__file__).with_name("meaning_pairs.tsv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    for original, changed, label in rows:
        if judge.keeps_meaning(original, changed) == (label == "yes"):
            right[label] += 1
        else:
            print(f"Wrong: {original} -> {changed}")
    for label, count in Counter(label for *_, label in rows).items():
        print(f"Keeps the meaning, {label}: the judge agrees on {right[label]} of {count}.")


if __name__ == "__main__":
    main()
