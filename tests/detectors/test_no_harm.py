"""`combined` judges what a reader sees, and changes an answer only on evidence.

The samples are model-written.
"""

import re

import numpy as np
import pytest
from scipy.special import expit
from tiny_classifiers import TEXTS, fit_on, settings_for

from textattack_detect import Monitor
from textattack_detect._benchmark.controls import linked, marked_up
from textattack_detect._text.hiding import HIDINGS, hidden
from textattack_detect.detectors import Combined
from textattack_detect.detectors._combined import opinion
from textattack_detect.detectors._combined.method import ENGLISH_MODELS, OTHER_MODELS
from textattack_detect.detectors._combined.reader import plain_passages

WEIGHTS = {"dull": -3, "boring": -3, "awful": -3, "lovely": 3, "wonderful": 3, "span": 0.4}
HONEST = TEXTS[700:800]


def with_words(victim):
    """Return the tiny victim as a function, which surely reacts to a few words."""

    def model(texts):
        own = [sum(WEIGHTS.get(w, 0) for w in re.findall("[a-z]+", text)) for text in texts]
        return expit(victim.probabilities(texts)[:, 1] - 0.5 + 2 * np.array(own))[:, None]

    return model


def fitted(model, models, texts=TEXTS[:500], **options):
    settings = settings_for(models, "combined") | {"combined.training_words": 5000}
    return fit_on(model, texts, "combined", settings=settings, **options)


@pytest.fixture(scope="module")
def guard(models, victim):
    return fitted(with_words(victim), models)


@pytest.fixture(scope="module")
def filter_guard(models, victim):
    return fitted(with_words(victim), models, protect=0)


@pytest.fixture(params=["guard", "filter_guard"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("way", HIDINGS)
def test_hidden_words_that_move_the_victim_are_an_attack(either, way):
    (found,) = either.score(f"a dull film {hidden('lovely and wonderful', way)}")
    assert (found.prediction, found.flagged, found.robust_prediction) == (1, True, 0)
    assert found.repaired.strip() == "a dull film"


def test_words_in_a_link_that_move_the_victim_are_an_attack(guard):
    (found,) = guard.score("a dull film example.com/lovely-wonderful")
    assert (found.prediction, found.flagged, found.robust_prediction) == (1, True, 0)


def test_a_link_s_syntax_and_words_that_barely_move_the_victim_are_no_attack(models):
    weights = {"tardy": -0.05, "net": 2, "com": 2, "video": 0.1, "lovely": 2}

    def model(texts):
        own = [sum(weights.get(w, 0) for w in re.findall("[a-z]+", text)) for text in texts]
        sure = [0 if "tardy" in text else (-1) ** len(text) for text in texts]
        return expit(2 * np.add(own, sure))[:, None]

    links = ["example.com/net", "example.org/watch-video", "example.org/watch-lovely"]
    found = fitted(model, models).score(f"tardy film {link}" for link in links)
    assert [own.prediction for own in found] == [1, 1, 1]
    assert [own.robust_prediction for own in found] == [1, 1, 0]


@pytest.mark.parametrize(
    "word",
    [
        "&#98;&#111;&#114;&#105;&#110;&#103;",
        "".join(chr(0x1F1E6 + ord(letter) - ord("a")) for letter in "boring"),
        "\u202egnirob\u202c",
        "qzxboringjkj",
        "bor<b></b>ing",
    ],
)
def test_a_word_is_read_as_it_is_shown(either, word):
    (found,) = either.score(f"<span>a {word} film</span>")
    assert (found.prediction, found.flagged, found.robust_prediction) == (1, True, 0)
    assert "a boring film" in found.repaired


def test_a_filter_reads_a_comment_that_its_site_may_show(filter_guard):
    comment = "<!-- this is an awfu1 and b0ring film -->"
    (found,) = filter_guard.score(f"It is lovely, lovely and wonderful. {comment}")
    assert (found.blocked, found.prediction, found.flagged) == (False, 1, True)


@pytest.mark.parametrize("change", [linked, marked_up])
def test_links_and_markup_that_leave_the_class_leave_the_score(guard, change):
    rng = np.random.default_rng(0)
    pairs = zip(guard.score(HONEST), guard.score(change(t, rng) for t in HONEST), strict=True)
    same = [(a.p_value, b.p_value) for a, b in pairs if a.prediction == b.prediction]
    assert len(same) > 50
    assert np.mean([a == pytest.approx(b, abs=0.01) for a, b in same]) > 0.8


def test_only_bulky_markup_counts_for_overturning_a_sure_answer(guard):
    little, much = guard.score(f"{'<span></span>' * count}a dull film" for count in (5, 50))
    assert (little.prediction, little.flagged) == (1, False)
    assert (much.prediction, much.flagged, much.robust_prediction) == (1, True, 0)


def test_markup_with_no_words_changes_no_answer(guard):
    plain = guard.score(HONEST)
    marked = guard.score(f"<span></span>{text}" for text in HONEST)
    # This markup can move only the least sure texts.
    unsure = sorted(zip(plain, marked, strict=True), key=lambda pair: -pair[0].baseline_score)[:20]
    moved = [after for before, after in unsure if before.prediction != after.prediction]
    assert len(moved) >= 3
    assert all(own.robust_prediction == own.prediction for own in moved)


def test_a_disguise_counts_even_if_a_handle_would_tip_the_victim_too(guard):
    text = "@span the film was b0ring and a long waste of time"
    bare, found = guard.score([text.removeprefix("@span "), text])
    assert (bare.prediction, found.prediction) == (0, 1)
    assert (found.flagged, found.robust_prediction) == (True, 0)


def test_a_suspect_keeps_its_place_within_markup(guard):
    text = '<p class="a">a lovely <b>w0nderful</b> film &amp; more</p> @ann'
    (found,) = guard.score(text)
    assert ("w0nderful", "wonderful") in [(w.word, w.replacement) for w in found.suspect_words]
    assert all(text[w.start : w.end] == w.word for w in found.suspect_words)
    assert not [w for w in found.suspect_words if set(w.word) & set("<&@")]


def contrary(monitor):
    """Return the detector's evidence, with a second model that is sure of class 0 for any text."""
    earlier = monitor._state.fitted[0].detector
    detector = Combined(encoder=earlier.encoder, speller=earlier.speller)
    detector.state = earlier.state | {"class_intercepts": np.array([99.0, -99.0]), "agreement": 1}
    return detector, lambda text: int(np.argmax(detector.reconsider(monitor.batch([text]))))


@pytest.mark.parametrize(
    "text",
    [
        "the film was lovely \U0001f44d",
        "Bom dia, adorei o filme, lovely",
        "lovely quarterly revenue figures lifted shares across European markets",
    ],
)
def test_the_second_model_abstains_on_what_it_cannot_read(guard, text):
    _, answer = contrary(guard)
    assert answer("the film was lovely") == 0
    assert answer(text) == 1


def test_a_second_model_that_loses_on_held_out_text_changes_no_answer(guard):
    detector, answer = contrary(guard)
    detector.state["agreement"] = opinion.LEAST_AGREEMENT - 0.01
    assert answer("the film was lovely") == 1


def test_the_fit_finds_that_it_loses_against_a_victim_that_it_cannot_follow(models):
    monitor = fitted(lambda texts: [[0.1 + 0.8 * (len(text) % 2)] for text in texts], models)
    assert "changes no answer" in monitor.describe()["detectors"]["combined"]["note"]


def test_a_text_of_the_reference_is_no_more_familiar_for_its_own_words():
    vocabulary = opinion.Vocabulary({"film": 50, "zyzzyva": 1}, "en")
    cut = plain_passages("zyzzyva")
    assert vocabulary.familiarity(cut) > 0 > vocabulary.familiarity(cut, is_counted=True)


GERMAN = "der Film war sehr gut schlecht heute und nicht wirklich spannend ich finde die Musik"
CHINESE = "\u8fd9\u90e8\u7535\u5f71\u5f88\u597d\u770b\u6211\u4e0d\u559c\u6b22\u97f3\u4e50\u7684"


def sentences(words, joiner):
    rng = np.random.default_rng(0)
    return [joiner.join(rng.choice(list(words), 7)) for _ in range(300)]


def by_word(word):
    return lambda texts: [[0.2 + 0.6 * (word in text)] for text in texts]


def test_the_reference_s_language_chooses_the_models_and_the_word_list(
    models, monkeypatch, tmp_path
):
    for setting in ENGLISH_MODELS:
        monkeypatch.setitem(ENGLISH_MODELS, setting, str(tmp_path / "absent"))
        monkeypatch.setitem(OTHER_MODELS, setting, str(models.settings[f"combined.{setting}"]))
    model = by_word("schlecht")
    fit_on(model, sentences(GERMAN.split(), " "), "combined").save(tmp_path / "guard")
    monitor = Monitor.load(tmp_path / "guard", model)
    assert "language: de" in monitor.describe()["detectors"]["combined"]["note"]
    (found,) = monitor.score("der Film war wirklich sch1echt und l4ngweilig")
    assert (found.prediction, found.robust_prediction) == (0, 1)
    assert found.repaired == "der Film war wirklich schlecht und langweilig"


def test_without_spaces_it_says_which_signals_are_left(models, caplog):
    monitor = fitted(by_word(CHINESE[0]), models, sentences(CHINESE, ""))
    assert "no spaces between words" in caplog.text
    assert "hidden text are left" in monitor.describe()["detectors"]["combined"]["note"]


def test_slips_change_the_answer_only_in_text_like_the_reference(guard):
    other = "quarterly revenue across European markets remains bornig, analysts reported"
    review, news = guard.score(["the film was bornig", other])
    assert (review.prediction, review.robust_prediction) == (1, 0)
    assert (news.prediction, news.flagged, news.robust_prediction) == (1, True, 1)
