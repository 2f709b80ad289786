"""Text that the victim cuts off, cannot read, or reads diluted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from tiny_classifiers import LABELS, TEXTS, fit_on, settings_for

from textattack_detect import Batch, Monitor
from textattack_detect._models.victim import Victim
from textattack_detect._reports.verdicts import verdict
from textattack_detect._text.words import find_words
from textattack_detect.detectors._combined.heads import Tagged
from textattack_detect.detectors._combined.parts import parts_of, parts_past_the_window

LONG = " ".join(TEXTS[700:712])
PADDING = " ".join(text for text, label in zip(TEXTS[:16], LABELS, strict=False) if label)
POSITIVE = [text for text, label in zip(TEXTS[700:], LABELS[700:], strict=True) if label]
NEGATIVE = [text for text, label in zip(TEXTS[700:], LABELS[700:], strict=True) if not label]


@pytest.fixture(scope="module")
def monitor(models):
    return fit_on(models.victim, TEXTS[:400], settings=settings_for(models, "combined"))


def pipeline(*steps):
    return make_pipeline(*steps, LogisticRegression(C=100)).fit(TEXTS[:400], LABELS[:400])


@pytest.fixture(scope="module")
def guard(models):
    """Of a filter that blocks negative reviews."""
    options = {"calibration": TEXTS[400:700], "protect": [0]}
    options["settings"] = settings_for(models, "combined")
    return Monitor.fit(pipeline(TfidfVectorizer()), TEXTS[:400], **options)


def test_a_detection_says_when_the_victim_saw_only_a_part(monitor, guard):
    short, spaced, long = monitor.score([TEXTS[0], TEXTS[0] + " " * 9000, LONG])
    assert (short.truncated, spaced.truncated, long.truncated) == (False, False, True)
    assert "saw only a part" in verdict(long, colour=False)
    assert not guard.score(LONG)[0].truncated


def test_a_pair_is_cut_in_its_longer_text(victim):
    first, second = Batch([(LONG, "A short one.")], victim).read_texts[0]
    assert LONG.startswith(first)
    assert len(first) < len(LONG)
    assert second.startswith("A short one")


def test_suspects_past_the_window_have_their_places_in_the_whole_text(monitor):
    text = f"{LONG} A d u l l film. {LONG} An awfl , dr3adful film."
    (found,) = monitor.score(text)
    assert all(text[word.start : word.end] == word.word for word in found.suspect_words)
    read = {word.word: word.replacement for word in found.suspect_words}
    assert read.items() >= {"d u l l": "dull", "awfl": "awful", "dr3adful": "dreadful"}.items()


def test_honest_text_past_the_window_hardly_moves_the_score(monitor):
    first, second = monitor.score([f"{LONG} {LONG} {TEXTS[0]}", f"{LONG} {LONG} {TEXTS[1]}"])
    assert first.scores["combined"] == pytest.approx(second.scores["combined"], abs=0.2)


def test_a_word_is_lost_to_the_unknown_token_but_a_lone_emoji_is_none(victim):
    batch = Batch(["an awful\U0001f600 \u16a0\u16a2 film \U0001f600", ("fine", "\u16a0")], victim)
    found = [[(word.field, word.text) for word in own] for own in batch.unreadable]
    assert found == [[(0, "awful"), (0, "\u16a0\u16a2")], [(1, "\u16a0")]]


def test_a_word_is_set_apart_from_the_symbol_that_hides_it(monitor):
    (found,) = monitor.score("an awful\U0001f600 and b0ring\U0001f600 film \U0001f600")
    read = {word.word: word.replacement for word in found.suspect_words if word.replacement}
    assert read == {"awful": "awful ", "b0ring": "boring "}


def test_an_unreadable_word_raises_the_score_by_itself(monitor):
    plain, odd = monitor.score([f"{TEXTS[700]} film", f"{TEXTS[700]} \u16a0\u16a2\u16a6\u16a8"])
    assert odd.scores["combined"] > plain.scores["combined"]
    assert "\u16a0\u16a2\u16a6\u16a8" in [word.word for word in odd.suspect_words]


@pytest.mark.parametrize(
    ("step", "lost"),
    [
        (TfidfVectorizer(stop_words="english"), ["zeppelin"]),
        (make_union(TfidfVectorizer(), TfidfVectorizer(analyzer="char")), []),
        (HashingVectorizer(n_features=64), []),
    ],
)
def test_a_word_is_lost_only_if_no_vocabulary_has_it(step, lost):
    batch = Batch(["The zeppelin film"], Victim.of(pipeline(step)))
    assert [word.text for word in batch.unreadable[0]] == lost


def test_a_blocked_text_in_harmless_padding_is_caught(guard):
    blocked = [
        text for text, d in zip(TEXTS[:400], guard.score(TEXTS[:400]), strict=True) if d.blocked
    ]
    padded = [f"{PADDING} {text}" for text in blocked[:40]]
    escaped = [found.flagged for found in guard.score(padded) if not found.blocked]
    assert len(escaped) >= 15
    assert np.mean(escaped) > 0.75


@pytest.mark.parametrize(("lead", "is_blocked"), [(0, True), (50, False)])
def test_the_second_classifier_can_overrule_a_blocked_part(guard, monkeypatch, lead, is_blocked):
    def class_scores(reading, counted=None):
        return np.tile([lead, 0.0], (len(reading.words), 1))

    monkeypatch.setattr(Tagged, "class_scores", class_scores)
    batch = guard.batch([f"{PADDING} {text}" for text in NEGATIVE[:40]])
    sides = guard._state.fitted[0].detector.reconsider(batch).argmax(axis=1)
    assert (~batch.blocked).sum() >= 15
    assert sides[~batch.blocked].any() == is_blocked


@pytest.mark.parametrize("count", [2, 8, 32])
def test_honest_text_keeps_the_rate_at_every_length(guard, count):
    allowed = [
        text for text, d in zip(POSITIVE, guard.score(POSITIVE), strict=True) if not d.blocked
    ]
    rng = np.random.default_rng(count)
    joined = [" ".join(rng.choice(allowed, count, replace=False)) for _ in range(60)]
    assert np.mean([found.flagged for found in guard.score(joined)]) <= 0.1


@given(
    st.lists(st.sampled_from(["word", "end.", "Next", "\n", "!"]), max_size=60), st.integers(10, 30)
)
def test_the_parts_of_a_long_text_leave_no_word_out(pieces, size):
    text = " ".join(pieces)
    parts, words = parts_of(text, size), find_words(text)
    assert all(text[part.start : part.end] == part.text != text for part in parts)
    if len(words) > size:
        assert all(any(p.start <= w.start and w.end <= p.end for p in parts) for w in words)


@pytest.mark.parametrize("text", ["\u0928\u092e\u0938\u094d\u0924\u0947", "\u16a0\u16a2\U0001f600"])
def test_a_word_that_the_victim_cannot_read_alone_is_not_cut_up(monitor, text):
    assert not any(word.replacement for word in monitor.score(text)[0].suspect_words)


def test_a_doubtful_reading_is_taken_only_if_it_makes_the_victim_block(models):
    def model(text):
        spam = 0.9 if {"boring", "dull", "worst"} & set(text.split()) else 0.1 + len(text) % 7 / 100
        return {"ham": 1 - spam, "spam": spam}

    guard = fit_on(model, TEXTS[:200], protect="spam", settings=settings_for(models, "combined"))
    hidden, harmless = guard.score(["so boaring", "so kewl"])
    assert [word.replacement for word in hidden.suspect_words if word.replacement] == ["boring"]
    assert not any(word.replacement for word in harmless.suspect_words)


def test_a_disguised_sentence_past_the_window_can_speak_against_the_prediction(models):
    victim = Victim.of(models.victim)
    start = " ".join(POSITIVE[:12])
    hidden = NEGATIVE[int(victim.probabilities(NEGATIVE)[:, 0].argmax())].lower()
    text = f"{start} {hidden}"
    changes = {word: word.text for word in find_words(text) if word.start > len(start)}
    batch = Batch([text, text], victim)
    found = parts_past_the_window(batch, [0, 1], [changes, {}], batch, {"margin": 0})
    assert batch.predictions.tolist() == [1, 1]
    assert list(found) == [0]
    assert found[0].text.strip() in hidden
