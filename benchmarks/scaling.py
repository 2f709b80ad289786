"""Time and peak memory of `fit` and `score` at the usual size and at ten times that.

No small corpus has enough sentences, so the texts are distinct runs of words from IMDB reviews.
They are short, which keeps the victim's share of the time low and any other growth in view.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scoring_speed import SETTINGS, SHARING
from tabulate import tabulate

from textattack_detect._defaults import DEMO_VICTIM
from textattack_detect._io.datasets import texts_of

WORDS = 5
REFERENCES, SCORED, CALIBRATION = (8000, 80_000), (10_000, 100_000), 1000
# Set aside for the training of column weights.
TRAINING = 300


def measured(folder: Path, *arguments: object) -> list[float]:
    """Seconds and megabytes of one command, its start included."""
    command = [sys.executable, "-m", "textattack_detect", *map(str, arguments)]
    variables = os.environ | {"TEXTATTACK_DETECT_CACHE": str(folder / "cache")}
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return [time.perf_counter() - start, usage.ru_maxrss / 1000]


def write_texts(corpus: Path, sizes: dict[Path, int]) -> None:
    runs: dict[str, None] = {}
    for review in texts_of(corpus):
        words = list(filter(str.isalpha, str(review).lower().split()))
        runs |= dict.fromkeys(map(" ".join, zip(*[iter(words)] * WORDS, strict=False)))
        if len(runs) >= sum(sizes.values()):
            break
    for path, size in sizes.items():
        path.write_text("".join(f"{runs.popitem()[0]}\n" for _ in range(size)), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds corpora/imdb")
    corpus = parser.parse_args().data / "corpora" / "imdb" / "train.jsonl.gz"
    options = ["--model", DEMO_VICTIM, "--detector", ",".join(SHARING), "--calibration", "held.txt"]
    options += [f"--detector-setting={name}={value}" for name, value in SETTINGS.items()]
    sizes = {f"reference-{size}": size + TRAINING for size in REFERENCES}
    sizes |= {f"new-{size}": size for size in SCORED} | {"held": CALIBRATION}
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_texts(corpus, {folder / f"{stem}.txt": size for stem, size in sizes.items()})
        for size in REFERENCES:
            own = ["--reference", f"reference-{size}.txt", "--reference-size", size]
            rows.append(["fit", size, None, *measured(folder, "fit", size, *own, *options)])
        for size, count in [*((REFERENCES[0], n) for n in SCORED), (REFERENCES[1], SCORED[0])]:
            rows.append(
                ["score", size, count, *measured(folder, "score", size, f"new-{count}.txt")]
            )
    titles = ["", "reference", "scored", "seconds", "peak MB"]
    print(tabulate(rows, titles, "github", floatfmt=",.0f", intfmt=","))


if __name__ == "__main__":
    main()
