"""Black-box victims whose behaviour a test can work out by hand."""

import re

import numpy as np
from textattack.models.wrappers import ModelWrapper


class WordWeights(ModelWrapper):
    """Class 1's logit is `bias` plus the weights of the words present. Records its queries."""

    def __init__(self, weights, bias=0.0):
        self.model = self
        self.weights = weights
        self.bias = bias
        self.queries = []

    def __call__(self, texts):
        self.queries.extend(texts)
        joined = [text if isinstance(text, str) else " ".join(text) for text in texts]
        sums = [sum(self.weights.get(w, 0) for w in re.findall(r"\w+", t.lower())) for t in joined]
        positive = 1 / (1 + np.exp(-(np.array(sums, dtype=float) + self.bias)))
        return np.stack([1 - positive, positive], axis=1)
