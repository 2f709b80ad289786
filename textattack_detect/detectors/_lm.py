"""Suspect texts that a language model finds unlikely."""

import functools
import itertools
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from textattack_detect._language.lm import LanguageModel, TokenLosses, load_language_model
from textattack_detect._models.batch import Batch
from textattack_detect._settings import Resource
from textattack_detect._text import fields
from textattack_detect._text.words import find_words
from textattack_detect.detectors._base import Detector, SuspectWord
from textattack_detect.detectors._geometry import Floats

# A word is suspect from this loss in nats, which is a probability of one in three million.
_SUSPECT_LOSS = 15.0


@dataclass
class LM(Detector):
    """Mean negative log-likelihood per token under a causal language model.

    score(x) = -mean_t log p(x_t | x_1 ... x_t-1), the logarithm of the perplexity.

    It is a baseline of Liu, Dras & Zhang, "Detecting Textual Adversarial Examples Based on
    Distributional Characteristics of Data Representations", RepL4NLP 2022.
    """

    needs = "only the text; a language model"
    cost = "a pass of the language model"
    explanation_rank = 2

    model: Annotated[str, Resource("a causal model or Transformer-XL: hub name or folder")] = (
        "distilbert/distilgpt2"
    )

    def prepare(self, sample: Batch) -> None:
        _ = self._language_model
        self.state["note"] = self.model

    def score(self, batch: Batch) -> Floats:
        losses = [np.concatenate([part.losses for part in parts]) for parts in self._losses(batch)]
        return np.array([values.mean() if len(values) else 0.0 for values in losses])

    def explain(self, batch: Batch) -> list[list[SuspectWord]]:
        explained = []
        for text, parts in zip(batch.texts, self._losses(batch), strict=True):
            suspects = []
            for word in find_words(text):
                part = parts[word.field]
                # A token's span may begin at the space before its word, so go by its end.
                first, last = np.searchsorted(part.spans[:, 1], [word.start, word.end], "right")
                if (loss := part.losses[first:last].sum()) > _SUSPECT_LOSS:
                    suspects.append(SuspectWord.of(word, loss))
            explained.append(suspects)
        return explained

    @functools.cached_property
    def _language_model(self) -> LanguageModel:
        return load_language_model(self.model, "--detector-setting lm.model=NAME")

    def _losses(self, batch: Batch) -> list[list[TokenLosses]]:
        def compute() -> list[list[TokenLosses]]:
            parts = [fields(text) for text in batch.texts]
            losses = iter(self._language_model.token_losses(list(itertools.chain(*parts))))
            return [[next(losses) for _ in own] for own in parts]

        return batch.remember(self.key, compute)
