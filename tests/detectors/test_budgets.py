"""No text causes much more work than prose of its length. The tests count work, not seconds."""

import runpy
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tiny_classifiers import LABELS, TEXTS, fit_on, settings_for

from textattack_detect import Batch
from textattack_detect._language.spelling import Context, Speller, candidates
from textattack_detect._language.spelling.english import English
from textattack_detect._language.spelling.lexicon import Index
from textattack_detect._text.budgets import scripts_of
from textattack_detect._text.words import find_words
from textattack_detect.detectors import FGWS
from textattack_detect.detectors._combined.parts import parts_of, parts_past_the_window

costly = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks/text_cost.py"))
LENGTH = 3000
PROSE = " ".join(TEXTS[400:])[:LENGTH]
WORDS = [word for word in PROSE.split() if word.isalpha() and len(word) > 2]
POSITIVE = [text for text, label in zip(TEXTS[700:], LABELS[700:], strict=True) if label]
NEGATIVE = [text for text, label in zip(TEXTS[700:], LABELS[700:], strict=True) if not label]


@pytest.fixture(scope="module")
def guard(models):
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=100))
    model.fit(TEXTS[:400], LABELS[:400])
    return fit_on(model, TEXTS[:300], protect=[0], settings=settings_for(models, "combined"))


@pytest.fixture
def work(monkeypatch):
    """The tokens that pass through any model, and the paths that the speller tries."""
    counts, beam_search = Counter(), candidates.beam_search

    def note_tokens(module, inputs):
        if isinstance(module, torch.nn.Embedding) and module.padding_idx is not None:
            counts["tokens"] += int((inputs[0] != module.padding_idx).sum())

    def note_paths(*arguments):
        for path in beam_search(*arguments):
            counts["paths"] += 1
            yield path

    monkeypatch.setattr(candidates, "beam_search", note_paths)
    with torch.nn.modules.module.register_module_forward_pre_hook(note_tokens):
        yield counts


@pytest.mark.parametrize("kind", costly.KINDS)
def test_no_text_takes_four_times_the_work_of_prose(guard, work, kind):
    def cost(text):
        work.clear()
        guard.score(text)
        # With the real models, a token takes as long as about eighty paths.
        return work["tokens"] + work["paths"] / 80

    assert cost(costly.made(kind, LENGTH, WORDS)) <= 4 * cost(PROSE)


def test_the_search_is_bounded_however_long_the_text(guard, work):
    guard.score(costly.made("signs for letters", 2 * LENGTH, WORDS))
    assert work["paths"] < 15 * 2 * LENGTH


@pytest.mark.parametrize("kind", ["signs for letters", "misspelt", "dotted letters", "emoji"])
def test_garbage_hides_no_disguised_word(guard, kind):
    garbage = costly.made(kind, 1500, WORDS)
    (found,) = guard.score(f"{garbage} so t3rr1bl3 and d u l l , an awfl film {garbage}")
    assert {word.replacement for word in found.suspect_words} >= {"terrible", "dull", "awful"}
    assert found.flagged or found.blocked


def test_a_text_that_swamps_the_speller_is_suspect_and_one_with_many_slips_is_not(guard):
    slips = PROSE.replace(" film ", " flim ").replace(" story ", " stroy ")
    batch = guard.batch([costly.made("signs for letters", 1500, WORDS), slips])
    swaps = guard._state.fitted[0].detector.score(batch)[:, 1]
    assert swaps[0] > 0 > swaps[1]


def test_a_word_among_plain_ones_keeps_its_context_after_any_garbage(models, monkeypatch):
    asked, context = [], Context(models.masked, "")
    monkeypatch.setattr(
        context, "log_probabilities", lambda gaps: asked.append(gaps) or [{}] * len(gaps)
    )
    plain = "it is the story of a man " * 8
    text, garbage = f"{plain}b*d {plain}", costly.made("starred letters", 2000, WORDS)
    for own in (text, f"{garbage} {text} {garbage}"):
        Speller({}, context).weighed([own])
    assert asked[0]
    assert set(asked[0]) <= set(asked[1])


def test_a_costly_text_changes_no_other_s_verdict(guard):
    texts = ["An aw*ul and b0ring film", costly.made("starred letters", 1500, WORDS)]
    alone = [guard.score(text)[0] for text in texts]
    together = guard.score([costly.made("signs for letters", 1500, WORDS), *texts])[1:]
    for one, other in zip(alone, together, strict=True):
        assert one.repaired == other.repaired
        assert one.scores == pytest.approx(other.scores, abs=1e-3)


def test_the_tagger_loses_no_plain_word_to_garbage_nor_any_of_the_reference_s_script(guard):
    reader = guard._state.fitted[0].detector._reader

    def read(text, counts):
        return [word.text for _, own in reader.passages(text, scripts_of(counts)) for word in own]

    garbage = costly.made("dotted letters", 2000, WORDS)
    words = read(text := f"{garbage} the wonderful story {garbage}", {"film": 500, "caf\u00e9": 1})
    assert {"the", "wonderful", "story"} <= set(words)
    assert len(words) < len(find_words(text))
    cyrillic = "\u044f,\u044e!" * 300
    assert (
        len(read(cyrillic, {"film": 100})) < len(read(cyrillic, {"\u044f": 9, "film": 100})) == 600
    )


def test_tiny_sentences_do_not_multiply_a_text_s_parts():
    assert len(parts_of("a b c\n" * (LENGTH // 6), 24)) <= 4 * len(parts_of(PROSE, 24))


@pytest.mark.parametrize("is_pair", [False, True])
def test_disguised_sentences_past_the_window_are_asked_within_a_budget(victim, work, is_pair):
    text = " ".join(POSITIVE[:12]) + "".join(f" The story is great {n}." for n in range(1000))
    text = (text, " ".join(POSITIVE[:12])) if is_pair else text
    changes = {word: "superb" for word in find_words(text) if word.text == "great"}
    batch = Batch([text], victim)
    assert batch.predictions.tolist() == [1]
    work.clear()
    found = parts_past_the_window(batch, [0], [changes], batch, {"margin": 100})
    assert work["tokens"] < 0.35 * 26_000
    assert found[0].weight == 1  # What was not asked about is not taken for harmless.


def test_fgws_looks_up_every_word_and_garbage_within_a_budget(victim, models, monkeypatch):
    asked, detector = [], FGWS(synonyms=(models.synonyms,), speller=None)
    detector.fit(Batch(TEXTS[:200], victim))
    monkeypatch.setattr(FGWS, "_substitutes", lambda _, own: asked.extend(own) or Counter())
    garbage = costly.made("look-alikes", LENGTH, WORDS)
    detector.explain(Batch([f"{garbage} unconscionable"], victim))
    assert "unconscionable" in asked
    assert len("".join(asked).encode()) < 0.6 * LENGTH


@given(st.lists(st.text("abcde\u00e9\u0441", min_size=3, max_size=5), min_size=1, max_size=30))
def test_the_quick_look_up_misses_no_near_word(words):
    index, own = Index(dict.fromkeys(words, 0.0), English()), words[0]
    for slips in (1, 2):
        near = (word for word in words if OSA.distance(own, word) <= slips)
        assert all(word in index.maybe_near(own, len(word), slips) for word in near)
