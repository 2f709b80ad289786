"""The one corrupter and the one search that detectors train on."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA
from tiny_classifiers import TEXTS

from textattack_detect import Batch
from textattack_detect._language.corruption import Corrupter
from textattack_detect._monitor.training_examples import adversaries, harmless
from textattack_detect._text.words import find_words

WORDS = [word.text for text in TEXTS for word in find_words(text)]


def corrupter(seed=0):
    return Corrupter(
        Counter(map(str.lower, WORDS)), {"film": ["movie"]}, np.random.default_rng(seed)
    )


@given(st.text("abAB\u00e9", min_size=3, max_size=40), st.integers(0, 99))
def test_a_typo_is_one_edit(word, seed):
    assert OSA.distance(word, corrupter(seed).typo(word)) == 1


def test_every_corruption_changes_its_word():
    changes = corrupter().at_random(WORDS, typo_share=0.4)
    assert all(WORDS[number].lower() != new.lower() for number, new in changes.items())
    assert len(changes) / len(WORDS) == pytest.approx(0.13, abs=0.03)


def test_a_swap_is_mostly_a_near_word_in_the_same_case():
    swap = corrupter().swap
    assert np.mean([swap("Film") == "Movie" for _ in range(400)]) == pytest.approx(0.85, abs=0.06)


def test_adversaries_flip_the_victim_and_harmless_typos_do_not(victim):
    batch, rows = Batch(TEXTS[:100], victim), list(range(20, 100))
    for search, flips in ((adversaries, True), (harmless, False)):
        origins, texts = zip(*search(batch, rows, corrupter(), 0), strict=True)
        assert len(set(origins)) > 20
        assert set(origins) <= set(rows)
        after = victim.probabilities(texts).argmax(axis=1)
        assert set(after != batch.predictions[list(origins)]) == {flips}
        assert not set(texts) & set(batch.texts)
