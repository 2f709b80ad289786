"""Suspect texts that the victim is unsure of."""

from dataclasses import dataclass

import numpy as np

from textattack_detect._models.batch import Batch
from textattack_detect.detectors._base import Detector
from textattack_detect.detectors._geometry import Floats


@dataclass
class Softmax(Detector):
    """One minus the top probability: the baseline that any detector should beat."""

    cost = "the shared victim pass"

    def score(self, batch: Batch) -> Floats:
        # Summing the other classes keeps the digits that 1 - p would lose.
        return np.asarray(np.sort(batch.probabilities, axis=1)[:, :-1].sum(axis=1))
