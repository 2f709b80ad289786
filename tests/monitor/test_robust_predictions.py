"""The answer to serve, and the accuracy figures that rest on it."""

import csv
import dataclasses
import io

import numpy as np
import pytest
import scripted_logs
import torch
from hypothesis import given
from hypothesis import strategies as st
from scripted_logs import Digits, Reading, log, record
from tiny_classifiers import TEXTS, fit_on, settings_for

from textattack_detect import DetectError, evaluate
from textattack_detect._heads import Head
from textattack_detect._models.classes import Classes
from textattack_detect._monitor.detection import from_logged
from textattack_detect._reports.attack_summary import tables


def answers(monitor, *texts):
    return [(own.flagged, own.prediction, own.robust_prediction) for own in monitor.score(texts)]


def test_only_a_flag_and_evidence_together_change_the_answer():
    monitor = scripted_logs.monitor([Reading()])
    found = answers(monitor, "A g00d film", "A good film of 2000", "A fine film")
    assert found == [(True, 0, 1), (True, 1, 1), (False, 0, 0)]


def test_evidence_alone_does_not_change_it():
    class Contrary(Digits):
        def reconsider(self, batch):
            return -batch.logits

    found = answers(scripted_logs.monitor([Contrary()]), "A good film", "A good film of 2000")
    assert found == [(False, 1, 1), (True, 1, 0)]


def test_it_is_the_prediction_where_no_detector_offers_one():
    (found,) = scripted_logs.monitor([Digits(), "softmax"]).score(["A g00d film"])
    assert (found.flagged, found.repaired_prediction, found.robust_prediction) == (True, 1, 0)


@pytest.mark.parametrize("given", [lambda n: np.ones(n), lambda n: np.full((n, 2), np.nan)])
def test_bad_evidence_is_refused_by_name(given):
    class Broken(Digits):
        def reconsider(self, batch):
            return given(len(batch))

    with pytest.raises(DetectError, match=r"broken: reconsider must give .* \(1, 2\)"):
        scripted_logs.monitor([Broken()]).score(["A film"])


@given(
    st.sampled_from(["single-label", "multi-label"]),
    st.sets(st.sampled_from("012"), min_size=1, max_size=2),
    st.lists(st.tuples(*[st.floats(-5, 5)] * 4), min_size=1, max_size=4),
    st.sampled_from([0, 1]),
)
def test_an_answer_for_a_side_is_on_that_side(kind, protect, rows, side):
    classes, outputs = Classes(kind, None, 4, Head(protect=tuple(protect))), torch.tensor(rows)
    found = classes.answers_on(outputs, [side] * len(rows))
    assert {classes.side_of(answer) for answer in found} == {side}
    for own, answer in zip(classes.answers(outputs), found, strict=True):
        assert answer == own or classes.side_of(own) != side


@pytest.fixture(scope="module")
def combined(models):
    settings = settings_for(models, "combined")
    return fit_on(models.victim, TEXTS[:500], "combined", settings=settings)


def test_combined_gives_the_class_of_a_disguised_text_as_it_is_read(combined):
    clean = TEXTS[700:760]
    disguised = [text.replace("e", "\u0435").replace("o", "\u043e") for text in clean]
    pairs = zip(combined.score(clean), combined.score(disguised), strict=True)
    fooled = [(a.prediction, b.robust_prediction) for a, b in pairs if a.prediction != b.prediction]
    assert len(fooled) >= 10
    assert np.mean([meant == served for meant, served in fooled]) >= 0.9


def test_causing_a_flag_does_not_make_combined_turn_its_answer(combined):
    found = combined.score(f"{text} \u2603x\u2603 qzxv wkjq zzkx" for text in TEXTS[700:800])
    flagged = [own for own in found if own.flagged]
    assert len(flagged) >= 10
    assert np.mean([own.robust_prediction != own.prediction for own in flagged]) <= 0.35


def test_a_verdict_that_was_logged_without_one_gets_the_prediction():
    (found,) = scripted_logs.monitor().score(["A good film"])
    logged = dataclasses.asdict(found)
    del logged["robust_prediction"]
    assert from_logged({"original": logged, "perturbed": logged}).perturbed == found


def test_evaluate_counts_right_answers_by_original_text():
    wrong = record("that is bad", "good", "skipped", label=0, original="A good mess")
    twice = record(0, "fine")  # This original also has an attack that is corrected.
    records = [*log(caught=30, missed=10, alarms=9), wrong, twice]
    evaluation = evaluate(scripted_logs.monitor([Reading()]), records)
    found = evaluation.to_dict()["logs"][0]["accuracy"]
    assert found.pop("texts") == 50
    assert {key: own["value"] for key, own in found.items()} == pytest.approx(
        {
            "clean": 49 / 50,
            "clean_guarded": 49 / 50,
            "attacked": 9 / 50,
            "attacked_guarded": 38 / 50,
            "corrected": 29 / 40,
        }
    )
    assert (found["corrected"]["low"], found["corrected"]["high"]) == pytest.approx(
        (0.5717, 0.8389), abs=1e-4
    )
    for style in ("text", "markdown", "latex", "html"):
        assert "72.5" in evaluation.render(style).partition("Right answers on 50 texts")[2]
    own, baseline = csv.DictReader(io.StringIO(evaluation.render("csv")))
    assert (own["accuracy_corrected"], baseline["accuracy_corrected"]) == ("0.725", "")


@pytest.mark.parametrize(("size", "caught"), [(98, None), (99, 0.75)])
def test_the_share_caught_at_one_percent_needs_enough_calibration_texts(size, caught):
    evaluation = evaluate(scripted_logs.monitor(size=size), log())
    figures = evaluation.to_dict()["logs"][0]["detectors"]["digits"]
    assert figures.get("caught_at_1", {}).get("value") == caught
    assert figures["caught_at_5"] == figures["caught"]
    assert ("Caught at 1%" in str(evaluation), "Caught at 5%" in str(evaluation)) == (
        bool(caught),
        False,
    )


def test_a_harder_goal_s_failures_are_not_taken_for_the_victim_s_successes():
    monitor = scripted_logs.monitor([Reading()])
    failed = record(50, outcome="failed", run={"evade": ["reading"]})
    found = evaluate(monitor, [*log(), failed]).to_dict()["logs"][0]["accuracy"]
    assert found.keys() == {"texts", "clean", "clean_guarded", "corrected"}
    logged = dataclasses.replace(
        failed, detections=dataclasses.asdict(monitor.score_result(failed))
    )
    rows = dict(tables([logged], monitor, None)["Right answers, with 95% intervals"])
    assert (rows["Attacked:"].value, rows["Attacked, guarded:"].value) == (0, 1)
