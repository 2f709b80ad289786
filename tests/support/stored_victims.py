"""Classifiers whose answers the second format of monitors misread, and those monitors' maker.

Run it in a folder under tests/data with the victims' names, once for a new format version. The
monitors in format-2/victims were written by commit d888cc4.
"""

import json
import sys
from pathlib import Path

import numpy as np
import transformers
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from tiny_classifiers import LABELS, TEXTS

from textattack_detect import Monitor

TWO_LABELS = np.c_[LABELS, ["the" in text for text in TEXTS]]
ONE_NEVER_APPLIES = np.c_[LABELS, np.zeros(len(LABELS), int)]
THREE_CLASSES = np.array(LABELS) + TWO_LABELS[:, 1]
BERT = str(Path(__file__).parents[1] / "data/format-2/bert")
SCORED = TEXTS[700:760]


def trained(last, labels):
    return make_pipeline(TfidfVectorizer(), last).fit(TEXTS[:400], labels[:400])


class Cautious(LogisticRegression):
    def predict(self, features):
        return (self.predict_proba(features)[:, 1] >= 0.7).astype(int)


def huber():
    return SGDClassifier("modified_huber", alpha=0.003, random_state=0)


def percentages():
    model = trained(LogisticRegression(C=10), LABELS)
    return lambda texts: 100 * model.predict_proba(texts)


def with_a_stray():
    """One of the calibration texts gets an answer that is no probability."""
    model = trained(LogisticRegression(C=10), LABELS)
    return lambda text: [-0.28, 1.28] if text == TEXTS[555] else model.predict_proba([text + ""])[0]


def cut_pipeline():
    return transformers.pipeline("text-classification", BERT, truncation=True, max_length=16)


VICTIMS = {
    "forest": (
        lambda: trained(RandomForestClassifier(21, random_state=0), ONE_NEVER_APPLIES),
        {"protect": 0},
    ),
    "neighbours": (lambda: trained(KNeighborsClassifier(4), TWO_LABELS), {"protect": 0}),
    "margin-threshold": (
        lambda: trained(
            FixedThresholdClassifier(huber(), threshold=0.3, response_method="decision_function"),
            LABELS,
        ),
        {},
    ),
    "one-vs-rest": (
        lambda: trained(OneVsRestClassifier(SVC(probability=True, random_state=0)), THREE_CLASSES),
        {},
    ),
    "own-threshold": (lambda: trained(KNeighborsClassifier(5), TWO_LABELS), {"threshold": 0.7}),
    "percentages": (percentages, {}),
    "cut-pipeline": (cut_pipeline, {}),
    "stray": (with_a_stray, {}),
    "own-predict": (lambda: trained(Cautious(C=10), LABELS), {}),
}


def fitted(model, **stated):
    return Monitor.fit(model, TEXTS[400:500], "softmax", None, TEXTS[500:700], 0.2, **stated)


def main():
    for name in sys.argv[1:]:
        make, stated = VICTIMS[name]
        monitor = fitted(make(), **stated)
        if hasattr(monitor, "undo_recalibration") and name == "percentages":
            monitor.recalibrate(TEXTS[760:], 0.1, force=True)
        monitor.save(name)
        found = [[d.prediction, d.flagged, d.scores["softmax"]] for d in monitor.score(SCORED)]
        Path(f"{name}.json").write_text(json.dumps(found) + "\n")
        for file in Path(name).rglob("*.json"):
            file.write_text(file.read_text().replace(str(Path(__file__).parents[1]), "/moved"))


if __name__ == "__main__":
    main()
