"""RDE's fit on 8,000 embeddings against scikit-learn's default KernelPCA and MinCovDet."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.covariance import MinCovDet
from sklearn.decomposition import KernelPCA
from timing import VICTIM, save, with_save

from textattack_detect import Batch
from textattack_detect._io.datasets import texts_of
from textattack_detect._models.victim import Victim
from textattack_detect.detectors import RDE

SIZE = 8000


def main() -> None:
    parser = with_save(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("data", type=Path, help="holds corpora/sst2")
    arguments = parser.parse_args()
    corpus = arguments.data / "corpora" / "sst2"
    texts = [text for name in ("train", "test") for text in texts_of(corpus / f"{name}.jsonl.gz")]
    victim, ours = Victim.of(VICTIM), RDE()
    reference, others = Batch(texts[:SIZE], victim), Batch(texts[SIZE:], victim)
    points, classes = reference.embeddings.astype(np.float64), reference.predictions

    start = time.perf_counter()
    ours.fit(reference)
    our_seconds = time.perf_counter() - start

    start = time.perf_counter()
    analysis = KernelPCA(ours.components, kernel="rbf")
    projected = analysis.fit_transform(points)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The covariance matrix associated")
        estimates = [MinCovDet(random_state=0).fit(projected[classes == label]) for label in (0, 1)]
    their_seconds = time.perf_counter() - start

    queries = analysis.transform(others.embeddings.astype(np.float64))
    theirs = np.choose(others.predictions, [each.mahalanobis(queries) for each in estimates])
    agreement = spearmanr(theirs, ours.score(others)).statistic
    print(f"{points.shape}: scikit-learn {their_seconds:.1f} s, rde {our_seconds:.1f} s")
    print(f"{their_seconds / our_seconds:.1f}x; rank correlation on {len(others)}: {agreement:.4f}")
    save(arguments.save, texts=SIZE, seconds={"scikit-learn": their_seconds, "rde": our_seconds})


if __name__ == "__main__":
    main()
