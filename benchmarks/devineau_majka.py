"""Devineau & Majka's comparison of RDE with MLE on IMDB, with softmax beside them.

Write our own attack first: `make_attacks.py DATA_FOLDER typos imdb 50`.
"""

import argparse
from pathlib import Path

from tabulate import tabulate

from textattack_detect import Monitor, evaluate

VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
INPUTS = Path(__file__).parent / "inputs"
LOGS = {"TextFooler": "textfooler", "PWWS": "pwws", "BAE": "bae", "TF-adj": "tfadj"}
DETECTORS = ("rde", "mle", "softmax")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpora/imdb and wild/rde")
    parser.add_argument("--protocol", default="yoo-1", help="theirs is yoo-1")
    parser.add_argument("--report", metavar="FILE.html")
    arguments = parser.parse_args()

    # This victim was not trained on IMDB, so a held-out part of the reference can calibrate.
    reference = arguments.data / "corpora" / "imdb" / "train.jsonl.gz"
    monitor = Monitor.fit(VICTIM, reference, ["rde", "mle"])
    logs = {
        name: arguments.data / "wild" / "rde" / f"bert-base-uncased-imdb_{stem}.csv.gz"
        for name, stem in LOGS.items()
    }
    logs["Pruthi"] = INPUTS / "imdb-typos.jsonl"
    evaluation = evaluate(monitor, logs, protocol=arguments.protocol)
    if arguments.report:
        evaluation.save(arguments.report)
    print(evaluation, end="\n\n")

    rows = []
    for log in evaluation.to_dict()["logs"]:
        areas = (log["detectors"][name]["auroc"] for name in DETECTORS)
        cells = [
            f"{100 * a['value']:.1f} [{100 * a['low']:.0f}, {100 * a['high']:.0f}]" for a in areas
        ]
        rows.append([log["name"], log["origin"], log["attacks"], *cells])
    print(tabulate(rows, ["AUROC", "Origin", "Attacks", *DETECTORS], "github"))


if __name__ == "__main__":
    main()
