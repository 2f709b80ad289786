"""Print SEA's results on the SST-2 sentences that the victim is least sure of, to be read.

python benchmarks/sea_sample.py DATA_FOLDER dev 12 > sample.jsonl
"""

import argparse
import gzip
import json
from pathlib import Path

from textattack_detect._io.records import record_of, to_line
from textattack_detect.recipes import wrap
from textattack_detect.recipes._sea import SEA

VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MAX_TOKENS = 22


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpora/sst2")
    parser.add_argument("split", choices=["dev", "test"])
    parser.add_argument("successes", type=int)
    arguments = parser.parse_args()

    with gzip.open(arguments.data / "corpora" / "sst2" / f"{arguments.split}.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    short = [index for index, row in enumerate(rows) if len(row["text"].split()) <= MAX_TOKENS]
    victim = wrap(VICTIM)
    outputs = victim([rows[index]["text"] for index in short])
    ranked = sorted((float(p[rows[i]["label"]]), i) for i, p in zip(short, outputs, strict=True))

    attack, successes = SEA.build(victim, translators="t5"), 0
    for confidence, index in ranked:
        if successes >= arguments.successes:
            break
        if confidence > 0.5:
            result = attack.attack(rows[index]["text"], rows[index]["label"])
            record = record_of(result, index=index, run={"confidence": confidence})
            successes += record.outcome == "successful"
            print(to_line(record), end="", flush=True)


if __name__ == "__main__":
    main()
