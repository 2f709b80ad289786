"""Suspect texts whose prediction hangs on their most salient tokens."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._models.saliency import saliency
from textattack_detect._models.victim import softmax
from textattack_detect._settings import About
from textattack_detect._text.words import find_words
from textattack_detect.detectors._base import Detector, SuspectWord, suspect
from textattack_detect.detectors._geometry import Floats


@dataclass
class GradMask(Detector):
    """Squared change in confidence when the most salient tokens are masked (Moon et al. 2022)."""

    needs = "the victim's gradients"
    cost = "about 3 more victim passes"
    explanation_rank = 1

    tokens: Annotated[int, About("how many tokens are masked, together", 1)] = 1

    def prepare(self, sample: Batch) -> None:
        tokenizer = sample._encoder().tokenizer
        if tokenizer.mask_token_id is None:
            if tokenizer.unk_token_id is None:
                raise DetectError("the victim's tokenizer has neither a mask nor an unknown token.")
            self.state["note"] = "masks with the unknown token, as the victim has no mask token"
        saliency(sample)

    def score(self, batch: Batch) -> Floats:
        encoder, found = batch._encoder(), saliency(batch)
        mask = encoder.tokenizer.mask_token_id
        masked = [np.array(ids) for ids in found.tokens["input_ids"]]
        for ids, norms in zip(masked, found.norms, strict=True):
            ids[self._most_salient(norms)] = (
                encoder.tokenizer.unk_token_id if mask is None else mask
            )
        after = softmax(encoder.logits(found.tokens | {"input_ids": [i.tolist() for i in masked]}))
        # A user's wrapper may rescale or reorder the model's outputs, so compare like with like.
        plain = batch._victim.call is None
        before = batch.probabilities if plain else softmax(encoder.logits(found.tokens))
        change = (before - after)[np.arange(len(batch)), before.argmax(axis=1)]
        return np.asarray(np.square(change))

    def explain(self, batch: Batch) -> list[list[SuspectWord]]:
        found, explained = saliency(batch), []
        for row, text in enumerate(batch.texts):
            norms, words = found.norms[row], find_words(text)
            chosen = norms[self._most_salient(norms)]
            explained.append(
                [
                    suspect(word, norm / norms[norms > 0].sum())
                    for word, norm in zip(words, found.of_words(row, words), strict=True)
                    if norm > 0 and norm >= chosen.min()
                ]
            )
        return explained

    def _most_salient(self, norms: NDArray[np.float32]) -> NDArray[np.intp]:
        top = np.argsort(-norms, kind="stable")[: self.tokens]
        return top[norms[top] >= 0]
