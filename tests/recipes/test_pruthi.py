import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA
from textattack.shared import AttackedText
from toy_wrappers import WordWeights

from textattack_detect import DetectError
from textattack_detect._io.records import UNEDITABLE, record_of
from textattack_detect._text.typos import KINDS, typos
from textattack_detect._text.words import is_stop_word
from textattack_detect.recipes import PruthiGreedy, PruthiRandom
from textattack_detect.recipes._base import located_words, replace_words

RECIPES = [PruthiGreedy, PruthiRandom]
PIECES = ["good", "Great", "FINE", "This", "it's", "well-made", "très", "10/10", "<SPLIT>", "很好"]
PIECES += ["[[film]]", "\U0001f600", "a", "x" * 60, "\u200b", "\x00", "<br />", "I"]
texts = st.lists(
    st.tuples(st.sampled_from(PIECES), st.sampled_from([" ", ",  ", "\n", ". "])), max_size=8
).map(lambda parts: "".join(word + gap for word, gap in parts))


def run(recipe, text, weights, bias=-0.5, budget=None, seed=0, **settings):
    wrapper = WordWeights(weights, bias)
    attack = recipe.build(wrapper, **settings)
    if budget:
        attack.goal_function.query_budget = budget
    torch.manual_seed(seed)
    return record_of(attack.attack(text, 1)), wrapper


def test_the_four_edits():
    assert typos("great", "swap") == ["gerat", "graet"]
    assert typos("great", "drop") == ["geat", "grat", "gret"]
    assert set(typos("cat", "key")) == {"cst", "cqt", "czt"}
    assert set(typos("BAD", "key")) == {"BSD", "BQD", "BZD"}
    # Three gaps; an "o" gives the same word in each.
    assert len(typos("good", "add")) == 3 * 26 - 2
    assert not any(typos(word, kind) for word in ("to", "1990s", "很好的") for kind in KINDS)


@given(st.text("abcdeXYZé-'", min_size=1, max_size=9), st.sampled_from(KINDS))
def test_a_typo_is_one_edit_that_spares_the_ends(word, kind):
    for variant in typos(word, kind):
        assert OSA.distance(word, variant) == 1
        assert (variant[0], variant[-1]) == (word[0], word[-1])


@pytest.mark.parametrize("recipe", RECIPES)
@given(text=texts, budget=st.integers(1, 40), limit=st.integers(1, 3))
def test_any_text_gets_only_allowed_edits_within_the_budgets(recipe, text, budget, limit):
    weights = {"good": 1, "great": 1, "fine": 1}
    record, wrapper = run(recipe, text, weights, bias=9, budget=budget, max_words=limit)
    assert record.outcome == "failed" or (record.error, record.queries) == (UNEDITABLE, 1)
    assert len(wrapper.queries) <= record.queries <= budget
    words = located_words(AttackedText(text))
    for query in wrapper.queries:
        changed = {
            index: new
            for index, (old, new) in enumerate(zip(words, AttackedText(query).words, strict=True))
            if old.text != new
        }
        assert len(changed) <= limit
        assert replace_words(AttackedText(text), changed).text == query
        for index, new in changed.items():
            old = words[index].text
            assert not is_stop_word(old)
            assert (new[0], new[-1]) == (old[0], old[-1])


def test_greedy_goes_for_the_words_that_matter():
    text = "Plenty of  padding around one good, one great idea; nothing else matters here at all."
    record, _ = run(PruthiGreedy, text, {"good": 1, "great": 2})
    assert record.outcome == "successful"
    pairs = zip(text.split(" "), record.perturbed.split(" "), strict=True)
    assert [old for old, new in pairs if old != new] == ["good,", "great"]
    assert record.queries < 100


def test_the_exhaustive_search_tries_every_edit():
    _, wrapper = run(PruthiGreedy, "this good", {"good": 1}, exhaustive=True)
    variants = {f"this {variant}" for kind in KINDS for variant in typos("good", kind)}
    assert set(wrapper.queries) == variants | {"this good"}


def test_the_share_of_changed_words_is_limited():
    weights = dict.fromkeys(["good", "great", "fine", "nice"], 1)
    assert run(PruthiGreedy, "good great fine nice", weights)[0].outcome == "failed"
    assert (
        run(PruthiGreedy, "good great fine nice", weights, max_share=1)[0].outcome == "successful"
    )


def test_the_walk_is_not_guided_by_scores():
    text = "several quite ordinary words"
    flat, steep = (run(PruthiRandom, text, w, 9, max_steps=6)[1] for w in ({}, {"quite": 5}))
    assert flat.queries == steep.queries
    assert len(flat.queries) > 12


def test_the_walk_takes_half_the_victim_s_window(models):
    assert PruthiRandom.build(models.victim).search_method.max_steps == 32


@pytest.mark.parametrize("recipe", RECIPES)
def test_another_seed_gives_other_typos(recipe):
    text, weights = "a truly good and rather great film", {"good": 1, "great": 1}
    assert len({run(recipe, text, weights, seed=seed)[0].perturbed for seed in (1, 2)}) == 2


def test_a_share_is_no_percentage():
    with pytest.raises(DetectError, match="max_share must be at most 1"):
        PruthiRandom.build(WordWeights({}), max_share=20)
