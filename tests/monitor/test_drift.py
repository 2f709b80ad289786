"""Noticing that the flag rate has moved, and setting the threshold anew."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest
import wordfreq
from scripted_logs import WEIGHTS
from toy_wrappers import WordWeights

from textattack_detect import DetectError, Detector, DriftWatch, Monitor
from textattack_detect._cli import main
from textattack_detect._monitor.calibration import p_values


def watch(scores, fpr=0.05):
    return DriftWatch(SimpleNamespace(detectors=["a"], calibration_scores={"a": scores}, fpr=fpr))


def first_alarm(drift, p_values, start=0):
    for number, p_value in enumerate(map(float, p_values)):
        if drift.add([str(start + number)], [SimpleNamespace(p_value=p_value, blocked=None)]):
            return number
    return None


def stream(rng, count, flagged=0.05, near=0.2):
    """With these shares of p-values at or under 0.05 and 0.2."""
    return np.interp(rng.random(count), [0, flagged, near, 1], [0, 0.05, 0.2, 1])


@pytest.mark.parametrize("size", [19, 100, 1000])
def test_streams_like_the_calibration_set_seldom_raise_an_alarm(size):
    """Each has its own calibration set, and so its own true rate."""
    rng, alarms = np.random.default_rng(size), 0
    for _ in range(100):
        clean = rng.random(size)
        found = p_values(clean[:, None], rng.random((2000, 1)))[:, 0]
        alarms += first_alarm(watch(clean), found) is not None
    assert alarms <= 3


@pytest.mark.parametrize(
    ("rate", "near", "within", "sign"),
    [
        (0.17, 0.2, 500, "were flagged"),
        (0.6, 0.6, 70, "were flagged"),
        (0, 0.2, 1000, "were flagged"),
        (0.1, 0.4, 500, "had a p-value of 0.2 or less, and the calibration allows up to 23.7%"),
    ],
)
def test_a_change_is_reported_soon_and_the_alarm_ends_after_it(rate, near, within, sign):
    rng = np.random.default_rng(1)
    drift = watch(rng.random(500))
    assert first_alarm(drift, stream(rng, 3000)) is None
    assert first_alarm(drift, stream(rng, within, rate, near), 10_000) is not None
    assert sign in drift.alarm
    assert ("an attack" in drift.alarm) == (rate > 0.05)
    assert first_alarm(drift, stream(rng, 2000), 20_000) is None
    assert drift.alarm is None


def test_repeated_empty_and_blocked_texts_are_no_evidence():
    drift, flagged = watch(np.arange(500.0)), SimpleNamespace(p_value=0.01, blocked=False)
    drift.add(["Buy now", "BUY  now", "", " "] * 100, [flagged] * 400)
    drift.add(map(str, range(5000)), [SimpleNamespace(p_value=1, blocked=True)] * 5000)
    assert drift.alarm is None


def test_a_detector_whose_clean_scores_tie_may_flag_nothing():
    assert first_alarm(watch(np.zeros(500)), [1] * 5000) is None


WORDS = [word for word in wordfreq.top_n_list("en", 3000) if word not in WEIGHTS]


class Length(Detector):
    def score(self, batch):
        return list(map(len, batch.texts))


def texts(count, longest, seed, word="good"):
    rng = random.Random(seed)
    lengths = [30 + rng.randrange(longest) for _ in range(count)]
    return [f"{word} {' '.join(rng.choices(WORDS, k=n))[:n]}" for n in lengths]


def flag_rate(monitor, sample):
    return np.mean([found.flagged for found in monitor.score(sample)])


@pytest.fixture
def monitor():
    reference = [*texts(100, 100, 0), "A bad one"]
    return Monitor.fit(
        WordWeights(WEIGHTS, -1), reference, Length(), calibration=texts(300, 100, 1)
    )


def test_recalibrating_brings_the_rate_back_and_is_saved(monitor, tmp_path):
    later, scores = texts(1000, 200, 3), monitor.score(texts(5, 200, 3))
    assert flag_rate(monitor, later) > 0.4
    monitor.allow_list = ["Zorblax"]
    monitor.recalibrate(texts(500, 200, 2)).save(tmp_path)
    again = Monitor.load(tmp_path, WordWeights(WEIGHTS, -1), detectors=[Length])
    assert 0.025 < flag_rate(again, later) == flag_rate(monitor, later) < 0.08
    assert [own.scores for own in again.score(later[:5])] == [own.scores for own in scores]
    assert again.allow_list == ("Zorblax",)
    assert again.describe()["sizes"]["calibration"] == 500
    assert again.has_seen([texts(500, 200, 2)[0], texts(100, 100, 0)[0]]).all()
    assert flag_rate(again.recalibrate(texts(500, 200, 2), fpr=0.2), later) > 0.14


@pytest.mark.parametrize(
    ("sample", "fpr", "message"),
    [
        (texts(99, 9, 2) * 3 + [" "], None, "at least 100 distinct texts .* there are 99"),
        (texts(100, 100, 0) + texts(50, 9, 2), None, "there are 50"),
        (texts(300, 9, 2), 0.001, "at least 999"),
        (texts(300, 9, 2), 5.0, "between 0 and 1"),
        ([("a", "b")] * 200, None, "sentence pairs"),
    ],
)
def test_a_sample_that_cannot_serve_leaves_the_monitor_as_it_was(monitor, sample, fpr, message):
    before = monitor.describe()
    with pytest.raises(DetectError, match=message):
        monitor.recalibrate(sample, fpr)
    assert monitor.describe() == before


def test_with_protected_classes_only_allowed_texts_calibrate():
    mixed = texts(100, 100, 0) + texts(100, 100, 4, "bad")
    clean = texts(100, 100, 1, "bad")
    monitor = Monitor.fit(WordWeights(WEIGHTS, -1), mixed, Length(), None, clean, protect=1)
    monitor.recalibrate(texts(150, 100, 2, "bad") + texts(150, 100, 3))
    assert monitor.describe()["sizes"]["calibration"] == 150
    with pytest.raises(DetectError, match="texts that the model allows, and there are 0"):
        monitor.recalibrate(texts(150, 100, 3))


def test_score_reports_drift_until_the_monitor_is_recalibrated(
    saved, reviews, tmp_path, caplog, capsys
):
    odd = [
        " ".join(sorted(text.lower().split(), key=len)[:3]) + f" {text[::-1]}" for text in reviews
    ]
    for file, own in {"sample": odd[200:500], "later": odd[500:], "usual": reviews[500:]}.items():
        (tmp_path / file).write_text("".join(json.dumps({"text": text}) + "\n" for text in own))
    main(["score", str(saved), str(tmp_path / "usual")])
    assert "drift" not in caplog.text + capsys.readouterr().err
    main(["score", str(saved), str(tmp_path / "later")])
    assert "the calibration allows" in caplog.text
    assert "drifted" in capsys.readouterr().err
    before = (saved / "arrays.safetensors").read_bytes()
    main(["recalibrate", str(saved), str(tmp_path / "sample"), f"--out={tmp_path}/new", "--force"])
    assert "calibration texts are from sample" in capsys.readouterr().out
    assert (saved / "arrays.safetensors").read_bytes() == before
    main(["score", str(tmp_path / "new"), str(tmp_path / "later")])
    assert "drifted" not in capsys.readouterr().err
