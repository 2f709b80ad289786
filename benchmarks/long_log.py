"""Time and memory of reading, evaluating and reporting one long log. Run it once for each size.

The victim is a bag of words, so that the time is the evaluation's own and not a transformer's.
"""

import argparse
import contextlib
import csv
import random
import resource
import tempfile
import time
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from textattack_detect import Monitor, evaluate, read_log
from textattack_detect._io.datasets import read_examples


@contextlib.contextmanager
def measured(step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{step}: {time.perf_counter() - start:.1f} s, peak {peak:.0f} MB", flush=True)


def write_log(path: Path, texts: list[str], rows: int) -> None:
    """Each original joins two reviews, and its attack reverses half of its words' letters."""
    rng = random.Random(0)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["original_text", "perturbed_text", "result_type"])
        for pair in rng.sample(range(len(texts) ** 2), rows):
            original = " ".join(texts[row] for row in divmod(pair, len(texts)))
            words = [rng.choice([word, word[::-1]]) for word in original.split()]
            writer.writerow([original, " ".join(words), "Successful"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("--report", type=Path, help="keep the page here")
    arguments = parser.parse_args()
    sample = resources.files("textattack_detect") / "_resources" / "reviews.tsv"
    examples = read_examples(str(sample), need_labels=True)
    texts = list(map(str, examples.texts))
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, examples.labels)
    with measured("fit"):
        monitor = Monitor.fit(model, texts, "softmax", calibration=texts)

    with tempfile.TemporaryDirectory() as folder:
        write_log(Path(folder) / "log.csv", texts, arguments.rows)
        with measured("read"):
            log = read_log(Path(folder) / "log.csv")
        with measured("evaluate"):
            evaluation = evaluate(monitor, log)
        page = arguments.report or Path(folder) / "report.html"
        with measured("report"):
            evaluation.save(page)
        (found,) = evaluation.to_dict()["logs"]
        size = page.stat().st_size / 1e6
        print(f"{found['attacks']:,} attacks, {found['clean']:,} clean texts, page {size:.1f} MB")


if __name__ == "__main__":
    main()
