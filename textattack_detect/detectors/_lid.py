"""Local intrinsic dimension around a text, in each layer of the victim."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._settings import About
from textattack_detect.detectors._base import Detector
from textattack_detect.detectors._geometry import Floats, nearest_distances

_LIU_GRID = (*range(10, 41, 2), 100, 1000)
_UNTUNED_K = 20
# Keeps the estimate finite where all k neighbours are equally far.
_MIN_LOG_RATIO = 1e-3


@dataclass
class LID(Detector):
    """Local intrinsic dimension per layer (Ma et al. 2018, as in Liu et al. 2022).

    Each layer gives a column, -1 / mean_i log(r_i / r_k), where r_1 to r_k are the distances to the
    k nearest reference texts in that layer.

    Ma et al., "Characterizing Adversarial Subspaces Using Local Intrinsic Dimensionality", ICLR
    2018. Liu, Dras & Zhang, "Detecting Textual Adversarial Examples Based on Distributional
    Characteristics of Data Representations", RepL4NLP 2022.
    """

    needs = "all the victim's layers"
    cost = "the shared victim pass"
    needs_layers = True
    self_trains = True

    k: Annotated[int | None, About("neighbours; none: picked on validation data", 2)] = None

    def prepare(self, sample: Batch) -> None:
        _ = sample.layers

    def fit(self, reference: Batch) -> None:
        if (self.k or _UNTUNED_K) >= len(reference):
            raise DetectError(f"k must be below the {len(reference)} texts of the reference.")
        self.state = {"layers": np.ascontiguousarray(reference.layers.swapaxes(0, 1))}

    def choices(self) -> dict[str, list[int]]:
        size = self.state["layers"].shape[1]
        return {} if self.k else {"k": [k for k in _LIU_GRID if k < size]}

    def score(self, batch: Batch) -> Floats:
        k = self.k or _UNTUNED_K
        # One search for 100 neighbours serves all but one of the values of k that are tried.
        searched = max(k, 100)
        distances = batch.remember((self.key, searched), lambda: self._distances(batch, searched))
        nearest = np.ma.masked_invalid(distances[:, :, :k])
        mean_log_ratio = np.ma.log(nearest.max(axis=2, keepdims=True) / nearest).mean(axis=2)
        return np.asarray(1 / np.maximum(mean_log_ratio.filled(0), _MIN_LOG_RATIO))

    def column_names(self) -> list[str]:
        return [f"layer {number + 1}" for number in range(len(self.state["layers"]))]

    def _distances(self, batch: Batch, k: int) -> Floats:
        per_layer = [
            nearest_distances(batch.layers[:, layer], points, k, skip_same=True)
            for layer, points in enumerate(self.state["layers"])
        ]
        return np.stack(per_layer, axis=1)
