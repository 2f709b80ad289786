"""Write what a release says of 60 texts with each monitor that it stored.

Run it in tests/data/format-N, with the package of the release that wrote that folder: commit
0ffdb2f for format 1, and d888cc4 for format 2. Never run it with a later one.
"""

import json
import re
from pathlib import Path

from textattack_detect import Monitor

SAMPLE = Path(__file__).parents[2] / "textattack_detect/_resources/reviews.tsv"
EDITS = (
    str,
    lambda text: re.sub(r"(\w\w)(\w)(\w)(\w\w+)", r"\1\3\2\4", text, count=2),
    lambda text: re.sub(r"\w{5,}", lambda word: word[0].replace("e", "3").replace("o", "0"), text),
    lambda text: re.sub(r"\w{5,}", lambda word: ".".join(word[0]), text, count=1),
    lambda text: re.sub(r"\w{6,}", "documentary", text, count=1).upper(),
)


def main():
    rows = SAMPLE.read_text(encoding="utf-8").splitlines()[201:261]
    # The stored victims read single letters, so a text's first words fill their window.
    starts = (" ".join(row.split("\t")[0].split()[:9]) for row in rows)
    texts = [EDITS[number % len(EDITS)](text) for number, text in enumerate(starts)]
    for name in ("monitor", "combined-monitor"):
        monitor, lines = Monitor.load(name), []
        for text in texts:
            (found,) = monitor.score([text])
            verdict = {
                "text": text,
                "scores": {key: float(f"{score:.6g}") for key, score in found.scores.items()},
                "flagged": found.flagged,
                "prediction": found.prediction,
                "robust_prediction": getattr(found, "robust_prediction", found.prediction),
                "repaired": found.repaired,
            }
            lines.append(json.dumps(verdict) + "\n")
        Path(f"{name}-verdicts.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
