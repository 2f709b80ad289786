"""Suspect texts whose prediction hangs on their most salient tokens."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from textattack_detect._models.batch import Batch
from textattack_detect._settings import About
from textattack_detect.detectors._base import Detector, SuspectWord
from textattack_detect.detectors._geometry import Floats


@dataclass
class GradMask(Detector):
    """Squared change in confidence when the most salient tokens are masked (Moon et al. 2022).

    score(x) = (p(y | x) - p(y | x'))^2, where y is the prediction and x' has the tokens masked at
    whose embeddings the loss for y has the largest gradient.

    Moon, Joty & Chi, "GradMask: Gradient-Guided Token Masking for Textual Adversarial Example
    Detection", KDD 2022.
    """

    needs = "the victim's gradients"
    cost = "about 3 more victim passes"
    needs_layers = True
    explanation_rank = 1

    tokens: Annotated[int, About("how many tokens are masked, together", 1)] = 1

    def prepare(self, sample: Batch) -> None:
        self.score(sample)
        if not sample.mask_token:
            self.state["note"] = "masks with the unknown token, as the victim has no mask token"

    def score(self, batch: Batch) -> Floats:
        chosen = list(map(self._most_salient, batch.token_saliency))
        before, after = batch.probabilities_masking(chosen)
        return np.asarray((before - after)[np.arange(len(batch)), before.argmax(axis=1)] ** 2)

    def explain(self, batch: Batch) -> list[list[SuspectWord]]:
        return [
            [
                SuspectWord.of(word, norm / norms[norms > 0].sum())
                for word, norm in zip(words, own, strict=True)
                if norm > 0 and norm >= norms[self._most_salient(norms)].min()
            ]
            for words, own, norms in zip(
                batch.words, batch.saliency, batch.token_saliency, strict=True
            )
        ]

    def _most_salient(self, norms: NDArray[np.float32]) -> NDArray[np.intp]:
        top = np.argsort(-norms, kind="stable")[: self.tokens]
        return top[norms[top] >= 0]
