"""The judge of meaning, and the misspellings that serve as controls."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_classifiers import TEXTS

from textattack_detect import DetectError
from textattack_detect._benchmark.controls import misspellings, misspelt
from textattack_detect._language import meaning
from textattack_detect._language.meaning import Entailment, Judge, changed_passages, without_slips
from textattack_detect._models.transformer_classifiers import load_classifier


@pytest.mark.parametrize(
    ("changed", "read"),
    [
        ("The bsest flim, truly.", "The best film, truly."),
        ("The bust film, trluy.", "The bust film, truly."),
        ("The zorblax film, truly.", "The zorblax film, truly."),
    ],
)
def test_a_slip_is_read_through_unless_it_is_a_word(changed, read):
    assert without_slips("The best film, truly.", changed) == read


@pytest.mark.parametrize(
    ("changed", "passages"),
    [
        ("WE WENT .  It was good. We left.", []),
        ("We went. It was fine. We left.", [("It was good.", "It was fine.")]),
        (
            "We went and it was fine. We left.",
            [("We went. It was good.", "We went and it was fine.")],
        ),
        ("We went. We left.", [("We went. It was good. We left.", "We went. We left.")]),
    ],
)
def test_only_what_changed_is_compared(changed, passages):
    assert list(changed_passages("We went. It was good. We left.", changed)) == passages


def test_each_changed_text_of_a_pair_must_hold_both_ways(models, monkeypatch):
    def contains(self, pairs):
        return [float(set(second.split()) <= set(first.split())) for first, second in pairs]

    monkeypatch.setattr(meaning.Entailment, "entails", contains)
    judge, pair = Judge(models.pairs, ""), ("A big dog ran", "It was red and round")
    assert judge.keeps_meaning(pair, ("A big dgo ran", "It was round and red"))
    assert not judge.keeps_meaning(pair, ("A dog ran", pair[1]))
    assert not judge.keeps_meaning(pair, (pair[0], "It was red and very round"))


def test_entailment_is_found_by_its_name(models):
    model = Entailment(models.pairs, "")
    plain, tokenizer = load_classifier(models.pairs, "")
    logits = plain(**tokenizer("a film", "a story", return_tensors="pt").to(plain.device)).logits
    assert model.entails([("a film", "a story")]) == pytest.approx(
        [logits.softmax(1)[0, 1].item()], abs=1e-5
    )
    with pytest.raises(DetectError, match=r"no class 'entailment'.*--judge"):
        Entailment(models.victim, "--judge")


def test_misspellings_are_those_of_a_writer():
    pairs = [
        "definitely definately",
        "receive recieve",
        "their there",
        "didn't didnt",
        "really realy",
    ]
    assert all(wrong in misspellings(word) for word, wrong in map(str.split, pairs))


@given(st.sampled_from(TEXTS), st.integers(0, 99))
def test_at_most_three_words_are_misspelt(text, seed):
    new = misspelt(text, np.random.default_rng(seed))
    assert sum(a != b for a, b in zip(text.split(), new.split(), strict=True)) <= 3


@pytest.mark.slow
def test_the_real_judge_tells_a_synonym_from_an_opposite():
    judge = Judge("facebook/bart-large-mnli", "")
    texts = ["The food was awful.", "The food was trerible.", "The food was tasty."]
    assert [judge.keeps_meaning("The food was terrible.", t) for t in texts] == [True, True, False]
