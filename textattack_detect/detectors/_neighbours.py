"""LID and MDRE: suspect texts by their distances to the nearest reference texts."""

import warnings
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from textattack_detect._defaults import DETECTOR_METHODS
from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._settings import About, Resource
from textattack_detect.detectors._base import Detector
from textattack_detect.detectors._geometry import Floats, class_members, joined, nearest_distances

_LIU_GRID = (*range(10, 41, 2), 100, 1000)
_UNTUNED_K = 20
# Keeps the estimate finite where all k neighbours are equally far.
_MIN_LOG_RATIO = 1e-3
# MDRE counts steps, not epochs, so that a small reference trains a head as far as a large one.
_STEPS = 1500
_STEP_TEXTS = 200
_PENALTY = 0.4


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


@dataclass
class MDRE(Detector):
    """Nearest-neighbour distance under each of several encoders (Liu et al. 2022).

    Column j is min_r |e_j(x) - e_j(r)|, over the reference texts r with x's predicted class.
    e_j(x) = tanh(W_j h_j(x) + b_j) is the hidden layer of a head on encoder j's state h_j(x),
    trained to give the victim's predictions. The monitor weighs the columns.

    The paper fine-tunes BERT, RoBERTa, XLNet and BART. Frozen encoders need no labels and take
    seconds. As the second one, all-mpnet-base-v2 catches a little more than the default, at several
    times the cost. Of a victim that is no transformer, such as an LSTM, h(x) is its logits.

    Liu, Dras & Zhang, "Detecting Textual Adversarial Examples Based on Distributional
    Characteristics of Data Representations", RepL4NLP 2022.
    """

    method_version = DETECTOR_METHODS["mdre"]
    needs = "the victim's last layer, or else its logits; other encoders"
    cost = "the shared victim pass, and a pass of each other encoder"
    needs_layers = self_trains = True

    encoders: Annotated[
        tuple[str, ...], Resource("`victim`, hub names or folders", keywords=("victim",))
    ] = ("victim", "intfloat/e5-small-v2")
    head_size: Annotated[int, About("units in each encoder's head; 0 for no head", 0, 4096)] = 32

    def prepare(self, sample: Batch) -> None:
        if not self.encoders:
            raise DetectError("encoders must name at least one model.")
        self._states(sample)

    def fit(self, reference: Batch) -> None:
        members, note = class_members(reference, self.name)
        used = ", ".join(
            "the victim's logits"
            if name.lower() == "victim" and not _has_layers(reference)
            else name
            for name in self.encoders
        )
        self.state = {"members": members, "note": joined(f"encoders: {used}", note)}
        for number, states in enumerate(self._states(reference)):
            if self.head_size:
                self.state[f"head-{number}"] = self._head(states, reference.predictions)
            self.state[f"points-{number}"] = self._embedded(number, states).copy()

    def column_names(self) -> tuple[str, ...]:
        return self.encoders

    def score(self, batch: Batch) -> Floats:
        distances = np.empty((len(batch), len(self.encoders)))
        for number, states in enumerate(self._states(batch)):
            queries = self._embedded(number, states)
            for label in np.unique(batch.predictions):
                rows = batch.predictions == label
                points = self.state[f"points-{number}"][self.state["members"][label]]
                distances[rows, number] = nearest_distances(queries[rows], points, 1)[:, 0]
        return distances

    def _states(self, batch: Batch) -> list[Floats]:
        return [
            (batch.embeddings if _has_layers(batch) else batch.logits)
            if name.lower() == "victim"
            else batch.embeddings_under(name, "--detector-setting mdre.encoders=...")
            for name in self.encoders
        ]

    def _head(self, states: Floats, classes: NDArray[np.intp]) -> list[Floats]:
        """Train a classifier on the states, and return the W and b of its hidden layer."""
        centre, spread = states.mean(axis=0), states.std(axis=0).mean() or 1
        step = min(_STEP_TEXTS, len(states))
        epochs = max(1, _STEPS * step // len(states))
        network = MLPClassifier(
            (self.head_size,),
            activation="tanh",
            alpha=_PENALTY,
            batch_size=step,
            max_iter=epochs,
            n_iter_no_change=epochs,
            random_state=self.seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit((states - centre) / spread, classes)
        slopes = network.coefs_[0] / spread
        return [slopes, network.intercepts_[0] - centre @ slopes]

    def _embedded(self, number: int, states: Floats) -> Floats:
        if not self.head_size:
            return states
        slopes, intercepts = self.state[f"head-{number}"]
        return np.asarray(np.tanh(states @ slopes + intercepts))


def _has_layers(batch: Batch) -> bool:
    try:
        _ = batch.embeddings
    except DetectError:
        return False
    return True
