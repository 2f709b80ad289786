"""The parts of `combined`, and how it is trained."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from noise import with_slips
from tiny_classifiers import TEXTS, fit_on, settings_for
from toy_wrappers import WordWeights

from textattack_detect import AttackRecord, DetectError, Monitor
from textattack_detect._benchmark.controls import respaced
from textattack_detect._language.corruption import Corrupter
from textattack_detect._monitor import weights
from textattack_detect._monitor.weights import auroc
from textattack_detect._text.words import Word, find_words, replace
from textattack_detect.detectors._combined import heads, signals
from textattack_detect.detectors._combined.reader import plain_passages
from textattack_detect.detectors._geometry import margins


def fit(models, **options):
    settings = settings_for(models, "combined")
    settings |= {"combined.encoder": models.victim, "combined.training_words": 20_000}
    return Monitor.fit(
        models.victim,
        TEXTS[:600],
        "combined",
        calibration=TEXTS[600:700],
        settings=settings,
        **options,
    )


@pytest.fixture(scope="module")
def monitor(models):
    return fit(models)


def spelled_out(text):
    return [passage.spelled_out()[0] for passage, _ in plain_passages(text)]


@pytest.mark.parametrize(
    "text",
    [
        "It's a well-made film (really), isn't it... \u201cFun\u201d \u2014 yes!",
        "it 's a well - made film -LRB- really -RRB- , is n't it ... `` fun '' -- yes !",
        "IT\u2019S A  WELL-MADE FILM<br />( REALLY ) ,ISN\u2019T IT\u2026 FUN--YES!\n",
    ],
)
def test_the_reader_sees_one_form_of_a_text(text):
    assert spelled_out(text) == [" it's a well-made film (really), isn't it... fun -- yes!"]
    for _, words in plain_passages(text):
        assert all(text[word.start : word.end] == word.text for word in words)


@given(
    st.sampled_from([*TEXTS[:20], "don\u2019t go<br />-lrb- cafe\u0301 -rrb-"]), st.integers(0, 99)
)
def test_reformatting_is_hidden_from_the_reader(text, seed):
    other = respaced(text, np.random.default_rng(seed))
    assert other != text
    assert spelled_out(other) == spelled_out(text)


def test_a_margin_is_the_lead_over_the_best_other_class():
    scores = np.array([[5.0, 3.0, 4.0], [5.0, 3.0, 4.0]])
    assert margins(scores, np.array([0, 1])).tolist() == [1, -2]


def test_the_heads_learn_swapped_words_and_the_class(monitor):
    detector, victim = monitor._state.fitted[0].detector, monitor._state.victim
    texts = TEXTS[700:]
    swapped = [replace(text, {find_words(text)[1]: "qzxvkj"}) for text in texts]
    reading = heads.tag(detector._reader, detector.state, list(map(plain_passages, swapped)))
    others = np.concatenate([probabilities[2:] for probabilities in reading.swapped])
    assert auroc(others, np.array([probabilities[1] for probabilities in reading.swapped])) > 0.8
    positive = victim.probabilities(texts).argmax(axis=1) == 1
    leads = np.diff(reading.class_scores())[:, 0]
    assert auroc(leads[~positive], leads[positive]) > 0.9


def test_typos_count_only_when_they_change_the_prediction(monitor, victim):
    rng, texts = np.random.default_rng(0), TEXTS[700:]
    slips = [with_slips(text, rng) for text in texts * 3]
    before = np.tile(victim.probabilities(texts).argmax(axis=1), 3)
    found = monitor.score(slips)
    flipped = np.array([each.prediction for each in found]) != before
    flagged = np.array([each.flagged for each in found])
    assert flipped.sum() > 20
    assert flagged[flipped].mean() > 0.6
    assert flagged[~flipped].mean() < 0.15
    assert np.mean([each.repaired_prediction for each in found] == before) > 0.95


def test_a_suspect_after_a_reading_keeps_its_place():
    text = ("w o n d e r flm odd", "odd flm zzz")
    changes = {Word("w o n d e r", 0, 0, 11): "wonder", Word("flm", 0, 12, 15): "film"}
    changes |= {Word("flm", 1, 4, 7): "film"}
    words = find_words(replace(text, changes))
    swapped = np.array([0.8, 0, 0.9, 0.1, 0, 0])
    found = signals.suspects(changes, changes, words, swapped, [], words[-1:])
    assert sorted((s.field, s.start, s.word, s.replacement) for s in found) == [
        (0, 0, "w o n d e r", "wonder"),
        (0, 12, "flm", "film"),
        (0, 16, "odd", None),
        (1, 4, "flm", "film"),
        (1, 8, "zzz", None),
    ]


def test_bad_grammar_is_another_form_of_a_word_or_another_small_word():
    corrupter = Corrupter({"film": 1}, {}, np.random.default_rng(0))
    words = ["The", "actors", "walked", "to", "Zorblax"] * 200
    changes = {(words[n], new.split(" ")[-1]) for n, new in corrupter.blunders(words).items()}
    assert {("actors", "actor"), ("walked", "walks"), ("The", "A"), ("to", "")} <= changes
    assert {new for old, new in changes if old == "Zorblax"} == {"zorblax"}


def test_a_log_joins_its_own_adversaries(models, monitor):
    log = [
        AttackRecord(original=original, perturbed=other, outcome="successful")
        for original, other in zip(TEXTS[700:800], TEXTS[801:], strict=False)
    ]
    alone, both = (
        m.describe()["detectors"]["combined"] for m in (monitor, fit(models, attacks=log))
    )
    assert alone["training"].endswith("self-made adversaries")
    assert "self-made adversaries and" in both["training"]
    assert "by the victim's gradients" in both["note"]


def test_a_victim_that_never_flips_is_said_so(models, caplog):
    settings = settings_for(models, "combined")
    monitor = fit_on(
        WordWeights({"the": 0.1, "tuesday": -3}, bias=2), TEXTS[:200], "combined", settings=settings
    )
    described = monitor.describe()["detectors"]["combined"]
    assert "without labels" in described["training"]
    assert "words weighed equally" in described["note"]
    assert caplog.text.count("fool the victim on only 0 texts") == 1


def test_refusals_name_their_cause(models, tmp_path):
    with pytest.raises(DetectError, match=r"--detector-setting combined\.encoder=NAME"):
        fit_on(models.victim, TEXTS, "combined", settings={"combined.encoder": str(tmp_path)})
    marks = [f"{'!' * (n // 20)}?{'.' * (n % 20)}" for n in range(200)]
    with pytest.raises(DetectError, match=r"^combined: the reference holds no words"):
        fit_on(models.victim, marks, "combined", settings=settings_for(models, "combined"))


def test_a_rising_detector_s_column_never_lowers_the_score():
    rng = np.random.default_rng(0)
    clean, attacked = rng.normal(size=(200, 3)), rng.normal([2, -2, 1], size=(200, 3))
    assert np.sign(weights.trained(clean, attacked).slopes).tolist() == [1, -1, 1]
    assert np.sign(weights.trained(clean, attacked, rising=True).slopes).tolist() == [1, 0, 1]
