"""What every detector promises, checked on all of them at once."""

import dataclasses
import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import numpy as np
import pytest
import torch
from tiny_classifiers import fit_on, settings_for
from toy_wrappers import WordWeights

from textattack_detect import DetectError, Monitor
from textattack_detect._models import hub
from textattack_detect._monitor.registry import BUILT_IN
from textattack_detect._text import fields
from textattack_detect._text.words import find_words

ODD_TEXTS = [
    "",
    "   ",
    "10/10 !!! :-)",
    "\U0001f600 très émouvant 很好的电影 хорошо",
    "go\u200bod \x00\x1b[31m <b>film</b> [[bad]] <SPLIT> [MASK]",
    "a" * 5000,
    "A wonderful, mvoing film that never drags. " * 40,
]
BLACK_BOX = ("softmax", "lm", "fgws", "disp", "combined")


def fit(models, reviews, pairs, **options):
    texts = list(itertools.pairwise(reviews)) if pairs else reviews
    model = models.pairs if pairs else models.victim
    options = {"settings": models.settings, "cache": False, "fpr": 0.3} | options
    return Monitor.fit(model, texts[:300], "all", calibration=texts[300:360], **options)


@pytest.fixture(scope="module", params=[False, True], ids=["single", "pairs"])
def pairs(request):
    return request.param


@pytest.fixture(scope="module")
def monitor(models, reviews, pairs):
    return fit(models, reviews, pairs)


@pytest.fixture(scope="module")
def texts(reviews, pairs):
    singles = [*reviews[400:420], *ODD_TEXTS]
    return list(zip(singles, singles[::-1], strict=True)) if pairs else singles


@pytest.fixture(scope="module")
def detections(monitor, texts):
    return monitor.score(texts)


def column(detections, name):
    return np.array([detection.scores[name] for detection in detections])


def repeated(detections):
    """A GPU adds in no fixed order. That rounds scores otherwise, and reorders words that tie."""
    if hub.device().type == "cpu":
        return detections
    return [
        dataclasses.replace(d, scores=pytest.approx(d.scores, abs=1e-6), suspect_words=ANY)
        for d in detections
    ]


@pytest.mark.parametrize("name", BUILT_IN)
def test_scores_are_finite_and_vary(detections, name):
    scores = column(detections, name)
    assert np.isfinite(scores).all()
    assert len(set(scores)) > 3
    assert all(0 < detection.p_values[name] <= 1 for detection in detections)


def test_scores_do_not_depend_on_batching(monitor, texts, detections):
    alone = [monitor.score([text])[0] for text in texts]
    for name in BUILT_IN:
        expected = column(detections, name)
        assert column(alone, name) == pytest.approx(expected, rel=2e-3, abs=1e-4), name


def test_one_monitor_serves_several_threads(monitor, texts):
    parts = [texts[start : start + 3] for start in range(0, len(texts), 3)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(monitor.score, parts))
    assert together == [repeated(monitor.score(part)) for part in parts]


def test_a_saved_monitor_gives_the_same_detections(monitor, texts, detections, tmp_path):
    monitor.save(tmp_path / "monitor")
    loaded = Monitor.load(tmp_path / "monitor")
    assert loaded.describe() == monitor.describe()
    assert loaded.score(texts) == repeated(detections)


def test_the_same_seed_gives_the_same_detections_and_spares_global_generators(
    models, reviews, pairs, texts, detections
):
    torch.manual_seed(99)
    before = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    again = fit(models, reviews, pairs).score(texts)
    after = (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    assert again == repeated(detections)
    assert after == before


@pytest.mark.parametrize("name", ["lm", "gradmask", "fgws", "disp", "combined"])
def test_suspect_words_are_words_of_the_text(monitor, texts, name):
    from textattack_detect import Batch

    (fitted,) = (item for item in monitor._state.fitted if item.name == name)
    explained = fitted.detector.explain(Batch(texts, monitor._state.victim))
    assert any(explained)
    for text, suspects in zip(texts, explained, strict=True):
        found = {(item.word, item.field, item.start, item.end) for item in suspects}
        assert found <= set(find_words(text))


def test_repair_changes_only_the_suspect_words_of_flagged_texts(monitor, texts, detections):
    assert any(w.replacement for d in detections if not d.flagged for w in d.suspect_words)
    assert any(d.repaired != text for text, d in zip(texts, detections, strict=True))
    for text, detection in zip(texts, detections, strict=True):
        parts = list(fields(text))
        for item in sorted(detection.suspect_words * detection.flagged, key=lambda w: -w.start):
            part = parts[item.field]
            parts[item.field] = (
                part[: item.start] + (item.replacement or item.word) + part[item.end :]
            )
        assert fields(detection.repaired) == tuple(parts)
        weights = [item.weight for item in detection.suspect_words]
        assert weights == sorted(weights, reverse=True)
    repaired = monitor._state.victim.probabilities([d.repaired for d in detections])
    assert [d.repaired_prediction for d in detections] == repaired.argmax(axis=1).tolist()


def test_black_box_detectors_need_only_probabilities(models, reviews):
    wrapper = WordWeights({"good": 2, "never": -2, "film": 0.5, "story": -0.5}, bias=0.1)
    monitor = fit_on(wrapper, reviews[:200], BLACK_BOX, settings=settings_for(models, *BLACK_BOX))
    detections = monitor.score(reviews[400:440])
    assert all(len(set(column(detections, name))) > 1 for name in BLACK_BOX)


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {*BLACK_BOX, "mdre"}))
def test_the_others_refuse_a_black_box_before_any_work(reviews, name):
    wrapper = WordWeights({"good": 2})
    with pytest.raises(DetectError, match=f"^{name}: it needs the layers"):
        fit_on(wrapper, reviews, ["softmax", name])
    assert len(set(wrapper.queries) & set(reviews)) < len(reviews) / 4
