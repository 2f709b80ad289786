"""A victim gives the answers of the user's classifier, and no text changes how another is read."""

import copy
import json
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from stored_victims import (
    BERT,
    ONE_NEVER_APPLIES,
    SCORED,
    TWO_LABELS,
    VICTIMS,
    Cautious,
    cut_pipeline,
    fitted,
    trained,
)
from tiny_classifiers import LABELS, TEXTS, fit_on, settings_for
from tiny_pipelines import PIPELINE

from textattack_detect import DetectError, Detector, Monitor
from textattack_detect._heads import Head
from textattack_detect._models.classes import Classes
from textattack_detect._models.victim import Victim

DATA = Path(__file__).parents[1] / "data"
NO_PREDICT = ("own-threshold", "percentages", "stray")
MORE = {
    "margins of each label": lambda: trained(
        MultiOutputClassifier(SVC(probability=True, random_state=0)), TWO_LABELS
    ),
    "forest, all labels": VICTIMS["forest"][0],
    "a margin that never applies": lambda: trained(
        OneVsRestClassifier(LinearSVC()), ONE_NEVER_APPLIES
    ),
    "one-vs-rest labels": lambda: trained(
        OneVsRestClassifier(SVC(probability=True, random_state=0)), TWO_LABELS
    ),
    "named labels": lambda: trained(
        MultiOutputClassifier(KNeighborsClassifier(4)), np.array(["no", "yes"])[ONE_NEVER_APPLIES]
    ),
}


def own_answers(model, texts):
    if isinstance(model, transformers.Pipeline):
        return [int(found["label"][-1]) for found in model(texts)]
    predicted = model.predict(texts)
    if predicted.ndim == 1:
        return predicted.tolist()
    return [tuple(np.flatnonzero(np.isin(row.astype(str), ["1", "yes"]))) for row in predicted]


def predictions(monitor, texts):
    return [found.prediction for found in monitor.score(texts)]


@pytest.mark.parametrize("name", sorted({*VICTIMS, *MORE} - {*NO_PREDICT, "own-predict"}))
def test_a_monitor_gives_the_classifier_s_own_answers(name, tmp_path):
    make, stated = VICTIMS.get(name) or (MORE[name], {})
    monitor = fitted(model := make(), **stated)
    monitor.save(tmp_path)
    expected = own_answers(model, TEXTS[500:])
    assert len(set(expected)) > 1
    for each in (monitor, Monitor.load(tmp_path, model)):
        assert predictions(each, TEXTS[500:]) == expected
        adopted = each.adopt(Victim.of(model))
        assert adopted.classes.answers(adopted.outputs(TEXTS[500:])) == expected


def test_a_saved_copy_of_a_pipeline_cuts_where_the_pipeline_does(tmp_path):
    fitted(model := cut_pipeline()).save(tmp_path)
    found = Monitor.load(tmp_path).score(SCORED)
    assert [each.prediction for each in found] == own_answers(model, SCORED)
    assert all(each.truncated for each in found)
    assert model.tokenizer.model_max_length == 64


def test_a_threshold_of_the_user_s_is_reached_at_a_tie(tmp_path):
    model = VICTIMS["neighbours"][0]()
    fitted(model, threshold=0.5, protect=0).save(tmp_path)
    blocked = [found.blocked for found in Monitor.load(tmp_path, model).score(SCORED)]
    assert blocked == (model.predict_proba(SCORED)[0][:, 1] >= 0.5).tolist()
    assert blocked != (model.predict(SCORED)[:, 0] == 1).tolist()


@pytest.mark.parametrize(
    ("version", "name"),
    [
        (version, name)
        for version in (2, 3)
        for name in VICTIMS
        if (version, name) != (3, "own-predict")
    ],
)
def test_a_stored_monitor_opens_and_keeps_its_verdicts(version, name, tmp_path):
    folder, model = DATA / f"format-{version}/victims", VICTIMS[name][0]()
    stored = json.loads((folder / f"{name}.json").read_text())
    Monitor.load(folder / name, model).save(tmp_path)
    threshold = VICTIMS[name][1].get("threshold")
    is_stated = name in NO_PREDICT
    then = [tuple(answer) if isinstance(answer, list) else answer for answer, *_ in stored]
    expected = then if is_stated else own_answers(model, SCORED)
    assert (then == expected) == (is_stated or version > 2)
    for place in (folder / name, tmp_path):
        found = Monitor.load(place, model).score(SCORED)
        assert [each.prediction for each in found] == expected
        Monitor.load(place, model).adopt(Victim.of(model, Head.stated(threshold=threshold)))
        kept = [
            (each.flagged, pytest.approx(each.scores["softmax"], abs=1e-3)) == (flagged, score)
            for each, answer, (_, flagged, score) in zip(found, then, stored, strict=True)
            if each.prediction == answer or name != "neighbours"
        ]
        assert all(kept) or (version, name) == (2, "cut-pipeline")


def test_a_stored_monitor_keeps_its_earlier_calibration():
    monitor = Monitor.load(DATA / "format-3/victims/percentages", VICTIMS["percentages"][0]())
    assert (monitor.fpr, monitor.undo_recalibration().fpr) == (0.1, 0.2)
    stored = json.loads((DATA / "format-2/victims/percentages.json").read_text())
    assert [each.flagged for each in monitor.score(SCORED)] == [own[1] for own in stored]


def test_a_predict_of_its_own_stops_the_fit_unless_the_threshold_is_stated():
    model = trained(Cautious(C=10), LABELS)
    with pytest.raises(DetectError, match=r"than its own predict for \d+ of 300 .* --threshold"):
        fitted(model)
    assert predictions(fitted(model, threshold=0.7), SCORED) == own_answers(model, SCORED)


def test_a_pipeline_that_reads_other_text_stops_the_fit():
    class Reversing(transformers.TextClassificationPipeline):
        def preprocess(self, text, **options):
            return super().preprocess(text[::-1], **options)

    with pytest.raises(DetectError, match="another class than its own call"):
        fitted(transformers.pipeline("text-classification", BERT, pipeline_class=Reversing))


@pytest.mark.parametrize(
    ("stated", "message"),
    [({}, "gives the class ham to all"), ({"protect": "spam"}, "allows all")],
)
def test_a_victim_that_never_leaves_one_class_is_refused(stated, message):
    def model(text):
        return {"ham": 0.501 + len(text) % 3 / 1000, "spam": 0.499 - len(text) % 3 / 1000}

    with pytest.raises(DetectError, match=message):
        fitted(model, **stated)


@given(
    st.lists(st.sampled_from([-800, -1.0, 0.0, 2.0, 800]), min_size=3, max_size=3),
    st.sets(st.integers(0, 2)),
    st.integers(0, 2),
)
def test_moved_outputs_give_the_wanted_answer_and_right_ones_stay(logits, labels, number):
    cases = [
        ("multi-label", logits, tuple(sorted(labels))),
        ("single-label", logits, number),
        ("one-logit", logits[:1], number % 2),
    ]
    for kind, row, answer in cases:
        classes = Classes(kind, None, len(row), Head())
        outputs = torch.tensor([row], dtype=torch.float64)
        moved = classes.moved_to(outputs, [answer])
        assert classes.answers(moved) == [answer]
        assert torch.equal(moved, outputs) == (classes.answers(outputs) == [answer])


ODD_ANSWERS = {
    "out of range": lambda: {"ham": -0.28, "spam": 1.28},
    "percentages": lambda: {"ham": 40, "spam": 60},
    "no sum of one": lambda: {"ham": 0.1, "spam": 0.1},
    "not a number": lambda: {"ham": float("nan"), "spam": 0.1},
    "another class": lambda: {"ham": 0.5, "spam": 0.3, "scam": 0.2},
    "nothing": lambda: None,
    "an error": lambda: {}["A secret"],
}


def filter_that(odd):
    def model(texts):
        rows = PIPELINE.predict_proba(texts)
        answers = (dict(zip(("ham", "spam"), row, strict=True)) for row in rows)
        return [odd() if "secret" in t else own for t, own in zip(texts, answers, strict=True)]

    return model


@pytest.mark.parametrize("kind", ODD_ANSWERS)
def test_a_text_with_an_odd_answer_fails_alone(kind, tmp_path):
    model = filter_that(ODD_ANSWERS[kind])
    monitor = fitted(model, protect="spam")
    monitor.save(tmp_path)
    before = monitor.score(SCORED)
    for each in (monitor, Monitor.load(tmp_path, model)):
        (alone,) = each.score(["A secret"])
        assert (alone.flagged, alone.blocked, alone.robust_prediction) == (True, False, None)
        assert "the model" in alone.victim_error
        assert "secret" not in alone.victim_error
        assert each.score([*SCORED[:9], "A secret", *SCORED[9:]]) == [
            *before[:9],
            alone,
            *before[9:],
        ]
        with pytest.raises((DetectError, KeyError)):
            each.score(["A secret"], strict=True)
        assert each.score(SCORED) == before


def test_a_fit_and_a_recalibration_leave_out_a_text_with_an_odd_answer(caplog):
    def model(texts):
        # One in some hundred of the fit's own edits fails too.
        strays = [zlib.crc32(text.encode()) % 97 == 0 and text not in TEXTS for text in texts]
        odd = filter_that(ODD_ANSWERS["out of range"])
        return odd(["secret" if stray else text for text, stray in zip(texts, strays, strict=True)])

    class Learning(Detector):
        def train(self, clean, attacked):
            self.state["attacks"] = len(attacked)

        def score(self, batch):
            return -batch.probabilities.max(axis=1)

    clean = [text for text in TEXTS if "secret" not in text]
    monitor = Monitor.fit(
        model, ["A secret", *clean[:300]], Learning, None, ["My secret", *clean[300:450]]
    )
    assert "left out 2 texts that the model has no answer for" in caplog.text
    assert monitor.describe()["sizes"]["calibration"] == 150
    assert (
        monitor.recalibrate(["No secret", *clean[450:650]]).describe()["sizes"]["calibration"]
        == 200
    )


def test_a_copy_of_a_monitor_has_a_threshold_of_its_own():
    monitor = fitted(PIPELINE)
    for twin in (copy.copy(monitor), copy.deepcopy(monitor)):
        assert (twin.recalibrate(TEXTS[700:], 0.1).fpr, monitor.fpr) == (0.1, 0.2)


def test_the_first_text_does_not_decide_the_kind_of_output():
    victim = Victim.of(filter_that(ODD_ANSWERS["out of range"]))
    with pytest.raises(DetectError, match=r"gives probabilities, and \[-0.28, 1.28\] are none"):
        victim.probabilities(["A secret"])
    assert victim.probabilities(SCORED) == pytest.approx(PIPELINE.predict_proba(SCORED))


def test_logits_that_look_like_percentages_stay_logits():
    def model(texts):
        return [[40, 60] if text == "odd" else [0, len(text) % 7 - 3] for text in texts]

    assert fitted(model).score("odd")[0].scores["softmax"] < 1e-8


def test_a_victim_that_is_down_fails_the_whole_call():
    def model(texts):
        if down:
            raise ConnectionError
        return PIPELINE.predict_proba(texts)

    down = False
    monitor, down = fitted(model), True
    with pytest.raises(ConnectionError):
        monitor.score(SCORED)


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")]
)
def test_the_caller_s_torch_mode_changes_no_verdict(models, mode, tmp_path):
    options = {"settings": settings_for(models, "combined") | {"combined.training_words": 500}}
    expected = fit_on(models.victim, TEXTS[:120], "combined,gradmask", **options).score(SCORED[:9])
    with mode():
        monitor = fit_on(models.victim, TEXTS[:120], "combined,gradmask", cache=False, **options)
        monitor.save(tmp_path)
        assert monitor.score(SCORED[:9]) == Monitor.load(tmp_path).score(SCORED[:9]) == expected


def test_pickling_a_monitor_says_what_to_do_instead(saved):
    with pytest.raises(DetectError, match=r"cannot be pickled\. Save it with monitor.save"):
        pickle.dumps(Monitor.load(saved))


def test_scores_reach_the_processor_before_they_get_double_precision():
    """Apple's GPUs have no double precision, and this tensor stands in for one of theirs."""

    class OnApple(torch.Tensor):
        def double(self):
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    def model(texts):
        return torch.tensor(PIPELINE.predict_proba(texts)).float().as_subclass(OnApple)

    found = Victim.of(model).probabilities(SCORED)
    assert found == pytest.approx(PIPELINE.predict_proba(SCORED), abs=1e-6)
