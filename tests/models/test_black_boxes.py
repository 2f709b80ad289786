"""How the scores of functions and scikit-learn models are read, and which are refused."""

import tracemalloc

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from tiny_classifiers import LABELS, TEXTS, fit_on
from tiny_pipelines import FORMS, PIPELINE, trained

from textattack_detect import Batch, DetectError, Monitor
from textattack_detect._heads import Head
from textattack_detect._models.victim import Victim


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_one_classifier_gives_its_probabilities(form):
    head = Head(kind="one-logit" if form == "logits" else None)
    found = Victim.of(FORMS[form], head).probabilities(TEXTS[:40])
    assert found == pytest.approx(PIPELINE.predict_proba(TEXTS[:40]), abs=1e-9)


def test_a_margin_classifier_keeps_its_classes():
    model = trained(LinearSVC())
    monitor = fit_on(model, TEXTS[:200], "softmax")
    found = [monitor.classes[each.prediction] for each in monitor.score(TEXTS[200:])]
    assert found == model.predict(TEXTS[200:]).tolist()


@pytest.mark.parametrize("kind", [OneVsRestClassifier, MultiOutputClassifier])
def test_scikit_learn_s_multi_label_models_need_no_stating(kind):
    labels = np.array([[1 - label, "the" in t] for t, label in zip(TEXTS, LABELS, strict=True)])
    model = trained(kind(LogisticRegression(C=10)), labels)
    found = fit_on(model, TEXTS[:400], "softmax", protect=[0]).score(TEXTS[400:])
    expected = [tuple(np.flatnonzero(row)) for row in model.predict(TEXTS[400:])]
    assert [each.prediction for each in found] == expected


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(TfidfVectorizer(), LinearSVC()), "fit it first"),
        (PIPELINE[-1], "fails on a list of texts"),
        (PIPELINE.predict, "softmax: it needs scores"),
        (lambda text: {text: 1.0}, "the same classes every time|fails on"),
    ],
)
def test_a_model_that_gives_no_scores_is_refused(model, message):
    with pytest.raises(DetectError, match=message):
        fit_on(model, TEXTS[:200], "softmax")


@pytest.mark.parametrize(
    "answer", [lambda text: float(len(text) % 3), lambda text: 1 + len(text) / 50]
)
def test_a_regression_value_is_not_taken_for_a_logit(answer):
    with pytest.raises(DetectError, match="one number for a text, and it is no probability"):
        fit_on(lambda texts: list(map(answer, texts)), TEXTS[:200], "softmax")


@pytest.mark.parametrize("count", [2, 5, 6, 7])
def test_a_function_of_one_text_may_have_any_number_of_classes(count):
    def model(text):
        return np.eye(count)[len(text) % count] / 2 + 0.5 / count

    found = fit_on(model, TEXTS[:200], "softmax").score(TEXTS[-20:])
    assert [each.prediction for each in found] == [len(text) % count for text in TEXTS[-20:]]


@pytest.mark.parametrize(
    "final",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.55),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.55, pos_label=0),
        FixedThresholdClassifier(LinearSVC(), threshold=0.3),
        TunedThresholdClassifierCV(LogisticRegression(), scoring="f1"),
        SVC(probability=True, class_weight={0: 1, 1: 0.8}, random_state=0),
    ],
)
def test_a_scikit_learn_model_s_own_threshold_decides_its_prediction(final, tmp_path):
    model = make_pipeline(TfidfVectorizer(), final).fit(TEXTS[:400], LABELS[:400])
    fit_on(model, TEXTS[400:600], "softmax").save(tmp_path)
    found = Monitor.load(tmp_path, model).score(TEXTS[600:])
    assert [each.prediction for each in found] == model.predict(TEXTS[600:]).tolist()


def test_a_black_box_s_saliency_takes_few_queries_and_little_memory_for_a_long_text():
    sizes = []

    def model(texts):
        sizes.extend(map(len, texts))
        return [[0.1, 0.9] if "prize" in text else [0.9, 0.1] for text in texts]

    batch = Batch(["word " * 5000 + "prize " + "word " * 5000, ""], Victim.of(model))
    _ = batch.words
    tracemalloc.start()
    saliency, empty = batch.saliency
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(saliency), len(empty), saliency[5000]) == (10_001, 0, pytest.approx(0.8))
    assert np.count_nonzero(saliency > 1e-9) == 40
    assert len(sizes) < 300
    assert peak < sum(sizes) / 5


@pytest.mark.parametrize(
    "last",
    [
        RidgeClassifier(),
        GridSearchCV(OneVsRestClassifier(LinearSVC()), {"estimator__C": [1]}, cv=2),
    ],
)
def test_a_multi_label_model_is_known_by_what_it_predicts(last):
    model = trained(last, np.c_[LABELS, ["film" in text for text in TEXTS]])
    found = fit_on(model, TEXTS[:300], "softmax", protect=np.int64(0)).score(TEXTS[300:])
    assert [each.blocked for each in found] == (model.predict(TEXTS[300:])[:, 0] == 1).tolist()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: trained(Ridge(), LABELS), "Ridge has neither predict_proba nor"),
        (lambda: trained(SVC(decision_function_shape="ovo"), np.arange(900) % 3), "pairs of class"),
        (lambda: lambda text: text.lower() / 0, "on one text .TypeError at .*test_black_boxes"),
    ],
)
def test_a_classifier_that_cannot_be_read_is_refused_with_its_cause(model, message):
    with pytest.raises(DetectError, match=message):
        fit_on(model(), TEXTS[:200], "softmax")
