"""Suspect texts that lie far from their predicted class's Gaussian."""

from dataclasses import dataclass

import numpy as np
from sklearn.covariance import empirical_covariance, ledoit_wolf

from textattack_detect._models.batch import Batch
from textattack_detect.detectors._base import Detector
from textattack_detect.detectors._geometry import (
    Floats,
    class_members,
    joined,
    mahalanobis,
    whitening,
)

# With fewer texts per dimension, a covariance's small directions are noise.
_TEXTS_PER_DIMENSION = 2


@dataclass
class MLE(Detector):
    """Mahalanobis distance in the last layer (Lee et al. 2018, as in Yoo et al. 2022).

    score(x) = (z - m)' S^-1 (z - m), where z is the text's last layer, and m and S are the mean and
    covariance of the reference texts with the same prediction.

    Lee, Lee, Lee & Shin, "A Simple Unified Framework for Detecting Out-of-Distribution Samples and
    Adversarial Attacks", NeurIPS 2018.
    """

    needs = "the victim's last layer"
    cost = "the shared victim pass"
    needs_layers = True

    def prepare(self, sample: Batch) -> None:
        _ = sample.layers

    def fit(self, reference: Batch) -> None:
        points = reference.embeddings.astype(np.float64)
        members, note = class_members(reference, self.name)
        groups = [points[rows] for rows in members]
        shrink = min(map(len, groups)) < _TEXTS_PER_DIMENSION * points.shape[1]
        covariances = [
            ledoit_wolf(group)[0] if shrink else empirical_covariance(group) for group in groups
        ]
        self.state = {
            "means": np.stack([group.mean(axis=0) for group in groups]),
            "whitenings": np.stack([whitening(covariance) for covariance in covariances]),
            "note": joined("Ledoit-Wolf shrinkage, as a class is small" if shrink else "", note),
        }

    def score(self, batch: Batch) -> Floats:
        return mahalanobis(
            batch.embeddings, batch.predictions, self.state["means"], self.state["whitenings"]
        )
