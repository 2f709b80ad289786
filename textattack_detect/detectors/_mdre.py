"""Distance to the nearest reference text of the same predicted class, under several encoders."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._settings import Resource
from textattack_detect.detectors._base import Detector
from textattack_detect.detectors._geometry import Floats, class_members, joined, nearest_distances


@dataclass
class MDRE(Detector):
    """Nearest-neighbour distance under each of several encoders (Liu et al. 2022)."""

    needs = "the victim's last layer, if `victim` is among its encoders"
    cost = "the shared victim pass, and a pass of each other encoder"
    needs_layers = self_trains = True

    encoders: Annotated[
        tuple[str, ...], Resource("`victim`, hub names or folders", keywords=("victim",))
    ] = (
        "victim",
        "sentence-transformers/all-MiniLM-L6-v2",
    )

    def prepare(self, sample: Batch) -> None:
        if not self.encoders:
            raise DetectError("encoders must name at least one model.")
        self._embeddings(sample)

    def fit(self, reference: Batch) -> None:
        members, note = class_members(reference, self.name)
        self.state = {
            "members": members,
            "note": joined(f"encoders: {', '.join(self.encoders)}", note),
        }
        for number, points in enumerate(self._embeddings(reference)):
            self.state[f"points-{number}"] = points.copy()

    def score(self, batch: Batch) -> Floats:
        distances = np.empty((len(batch), len(self.encoders)))
        for number, queries in enumerate(self._embeddings(batch)):
            for label in np.unique(batch.predictions):
                rows = batch.predictions == label
                points = self.state[f"points-{number}"][self.state["members"][label]]
                distances[rows, number] = nearest_distances(queries[rows], points, 1)[:, 0]
        return distances

    def _embeddings(self, batch: Batch) -> list[Floats]:
        return [
            batch.embeddings
            if name.lower() == "victim"
            else batch.embeddings_under(name, "--detector-setting mdre.encoders=...")
            for name in self.encoders
        ]
