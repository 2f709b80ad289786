"""A small scikit-learn classifier, in each form that a user may give it."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from textattack.models.wrappers import SklearnModelWrapper
from tiny_classifiers import LABELS, TEXTS

NAMES = np.array(["negative", "positive"])[LABELS]


def trained(last, labels=NAMES):
    return make_pipeline(TfidfVectorizer(), last).fit(TEXTS, labels)


PIPELINE = trained(LogisticRegression(C=10))


FORMS = {
    "pipeline": PIPELINE,
    "rows": PIPELINE.predict_proba,
    "logits": PIPELINE.decision_function,
    "percentages": lambda texts: 100 * PIPELINE.predict_proba(texts),
    "one text": lambda text: PIPELINE.predict_proba([text.strip()])[0],
    "a dict": lambda text: dict(
        zip(["positive", "negative"], PIPELINE.predict_proba([text.strip()])[0][::-1], strict=True)
    ),
    "dicts": lambda texts: [
        {"negative": p, "positive": q} for p, q in PIPELINE.predict_proba(texts)
    ],
    "one probability": lambda texts: PIPELINE.predict_proba(texts)[:, 1],
    "the host's wrapper": SklearnModelWrapper(PIPELINE[-1], PIPELINE[0]),
}
