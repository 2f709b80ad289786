"""A detector of your own: `--detector examples/wdr.py:WDR`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier

from textattack_detect import Batch, Detector


@dataclass
class WDR(Detector):
    """Word-level differential reaction (Mosca et al. 2022).

    For each word: the predicted class's logit less the best other's, with that word hidden. These
    are sorted by the words' saliency, padded, and given to a small neural network.
    """

    needs = "logits, and gradients if there are any"
    cost = "a victim pass for each word"

    words: int = 16  # A setting: wdr.words

    def train(self, clean: Batch, attacked: Batch) -> None:
        rows = np.concatenate([self.reactions(clean), self.reactions(attacked)])
        network = MLPClassifier((32,), alpha=1, max_iter=2000, random_state=self.seed)
        network.fit(rows, np.arange(len(rows)) >= len(clean))
        self.state = {"weights": network.coefs_, "biases": network.intercepts_}

    def score(self, batch: Batch) -> NDArray[np.float64]:
        (first, last), (first_bias, last_bias) = self.state["weights"], self.state["biases"]
        hidden = np.maximum(self.reactions(batch) @ first + first_bias, 0)
        return np.asarray(hidden @ last + last_bias)

    def reactions(self, batch: Batch) -> NDArray[np.float64]:
        return np.array(batch.per_text(("wdr", self.words), self.measured))

    def measured(self, batch: Batch) -> NDArray[np.float64]:
        rows = np.zeros((len(batch), self.words))
        for row, (words, saliency) in enumerate(zip(batch.words, batch.saliency, strict=True)):
            chosen = [words[i] for i in np.argsort(-saliency, kind="stable")[: self.words]]
            logits = batch.of(batch.edited(row, {word: batch.mask_token}) for word in chosen).logits
            own = batch.predictions[row]
            rows[row, : len(chosen)] = logits[:, own] - np.delete(logits, own, axis=1).max(axis=1)
        return rows
