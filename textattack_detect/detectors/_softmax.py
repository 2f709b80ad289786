"""Suspect texts that the victim is unsure of."""

from dataclasses import dataclass

import numpy as np

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect.detectors._base import Detector
from textattack_detect.detectors._geometry import Floats


@dataclass
class Softmax(Detector):
    """One minus the top probability: the baseline to beat (Hendrycks & Gimpel 2017).

    score(x) = 1 - max_c p(c | x)

    Hendrycks & Gimpel, "A Baseline for Detecting Misclassified and Out-of-Distribution Examples in
    Neural Networks", ICLR 2017.
    """

    cost = "the shared victim pass"
    needs_scores = True

    def prepare(self, sample: Batch) -> None:
        if np.isin(sample.probabilities, (0, 1)).all():
            raise DetectError(
                "the victim gives only 0 and 1, so it has no confidence to read, and every text "
                "would pass. Give its probabilities, or pick another detector."
            )

    def score(self, batch: Batch) -> Floats:
        # Summing the other classes keeps the digits that 1 - p would lose.
        return np.asarray(np.sort(batch.probabilities, axis=1)[:, :-1].sum(axis=1))
