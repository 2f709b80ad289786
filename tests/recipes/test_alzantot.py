"""The genetic attack on victims that can be worked out by hand."""

import json
import pickle
import runpy
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from textattack import Attack
from textattack.attack_results import FailedAttackResult, SuccessfulAttackResult
from textattack.constraints import Constraint
from textattack.models.wrappers import HuggingFaceModelWrapper
from textattack.shared import AttackedText
from tiny_language_models import save_causal_model, save_transformer_xl
from toy_wrappers import WordWeights

from textattack_detect._errors import DetectError
from textattack_detect._language.lm import Slot, load_language_model
from textattack_detect.recipes import AlzantotTXL, _alzantot
from textattack_detect.recipes._genetic import _Breeding, parent_odds

NEIGHBOURS = {
    "good": ["fine", "nice"],
    "fine": ["thin"],
    "film": ["movie", "picture"],
    "plot": ["story"],
    "cast": ["actors", "the", "all star", "crew-members"],
    "city": ["river", "war", "metropolis"],
    "big": ["large", "huge", "vast", "great", "grand"],
}
TEXT = "good film, good plot, good cast"
# Each replacement takes 1 from the logit, so a bias of n - 0.5 needs n of them.
WEIGHTS = dict.fromkeys(["fine", "nice", "movie", "picture", "story", "actors"], -1)


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alzantot")
    (folder / "neighbours.json").write_text(json.dumps(NEIGHBOURS))
    return {
        "synonyms": str(folder / "neighbours.json"),
        "language_model": save_causal_model(folder / "causal"),
    }


@pytest.fixture(scope="module", params=[True, False], ids=["guided", "blind"])
def build(resources, request):
    def build(victim, seed=0, **given):
        torch.manual_seed(seed)
        return AlzantotTXL.build(
            victim, **resources | {"keep_share": 1, "guided": request.param} | given
        )

    return build


def perturbed(result):
    return result.perturbed_result.attacked_text.tokenizer_input


def changes(text, original=TEXT):
    return sum(old != new for old, new in zip(original.split(), text.split(), strict=True))


def test_only_the_replaced_word_changes_and_it_keeps_its_case(build):
    result = build(WordWeights({"story": -2}, 1)).attack("The  PLOT <SPLIT>\tis (so) odd!", 1)
    assert isinstance(result, SuccessfulAttackResult)
    assert perturbed(result) == "The  STORY <SPLIT>\tis (so) odd!"
    assert result.perturbed_result.attacked_text.attack_attrs["details"] == {"generation": 0}


def test_both_texts_of_a_pair_can_change(build):
    pair = OrderedDict(premise="The plot.", hypothesis="A cast!")
    result = build(WordWeights(WEIGHTS, 1.5)).attack(pair, 1)
    assert perturbed(result) == ("The story.", "A actors!")
    assert "[[story]]" in result.__str__(color_method="file")


def test_the_language_model_decides_which_synonyms_stay(build, resources):
    text = "a Big film"
    words = [word.title() for word in NEIGHBOURS["big"]]
    model = load_language_model(resources["language_model"], "")
    for right_context in (0, 1):
        (losses,) = model.slot_losses(text, [Slot(2, 5, words)], right_context)
        swaps = build(WordWeights({}), keep_share=0.6, right_context=right_context).transformation
        assert swaps.candidates(AttackedText(text), [1]) == {
            1: [words[i] for i in losses.argsort()[:3]]
        }


def test_transformer_xl_ranks_from_the_word_before_and_drops_unknown_words(build, tmp_path):
    attack = build(WordWeights({"war": -2}, 1), language_model=save_transformer_xl(tmp_path))
    north, end = (
        "The city is on the north side of the city",
        "He was born in London , and died at the end of the city",
    )
    assert attack.transformation.candidates(AttackedText(north), [9]) == {9: ["river", "war"]}
    assert attack.transformation.candidates(AttackedText(end), [12]) == {12: ["war", "river"]}
    assert perturbed(attack.attack(end, 1)) == end.replace("city", "war")


def test_a_synonym_of_a_synonym_is_never_tried(build):
    victim = WordWeights({"fine": -1, "thin": -9}, 2)
    attack = build(victim)
    assert isinstance(attack.attack("good", 1), FailedAttackResult)
    assert sorted(victim.queries) == ["fine", "good", "nice"]
    (fine,) = [t for t in attack.transformation(AttackedText("good")) if t.text == "fine"]
    assert [text.text for text in attack.transformation(fine)] == ["nice"]


def test_the_better_parent_is_drawn_more_often(build):
    np.testing.assert_allclose(parent_odds([0.45, 0.05], 0.3), [0.7914, 0.2086], atol=1e-4)
    assert parent_odds([0.9, 0.1], 0.001).tolist() == [1, 0]

    attack = build(WordWeights({"fine": -2.8}, 3), population=1001)  # Scores 0.45 and 0.05.
    initial, _ = attack.goal_function.init_attack_example(AttackedText("good plot"), 1)
    evolution = _Breeding(attack.search_method, initial, {0: ["fine", "nice"], 1: ["story"]})
    parents = evolution._mutants((), 0)
    results, _ = attack.goal_function.get_results([evolution.texts[each] for each in parents])
    evolution.results.update(zip(parents, results, strict=True))
    children = evolution._offspring(parents)
    assert np.mean([(0, "fine") in child for child in children]) == pytest.approx(0.79, abs=0.04)


@pytest.mark.parametrize("limit", [{"max_words": 2}, {"max_share": 0.3}])
def test_children_keep_the_limit_on_changed_words(build, limit):
    for seed in range(5):
        victim = WordWeights(WEIGHTS, 2.5)
        result = build(victim, seed, generations=3, **limit).attack(TEXT, 1)
        assert isinstance(result, FailedAttackResult)
        assert max(map(changes, victim.queries)) == changes(perturbed(result)) == 2
    assert changes(perturbed(build(victim, max_words=3).attack(TEXT, 1))) == 3


def test_children_keep_a_users_own_constraint(build):
    class NotBoth(Constraint):
        def _check_constraint(self, text, _):
            return not {"story", "actors"} <= set(text.words)

    victim = WordWeights({"story": -1, "actors": -1}, 1.5)
    ours = build(victim)
    attack = Attack(ours.goal_function, [NotBoth(True)], ours.transformation, ours.search_method)
    assert isinstance(attack.attack("plot cast", 1), FailedAttackResult)
    assert sorted(victim.queries) == ["plot actors", "plot cast", "story cast"]


def test_the_last_generation_counts(build):
    victim = WordWeights(WEIGHTS, 1.5)
    assert isinstance(build(victim, generations=0).attack("plot cast", 1), FailedAttackResult)
    result = build(victim, generations=1, population=4).attack("plot cast", 1)
    assert isinstance(result, SuccessfulAttackResult)
    assert (perturbed(result), result.num_queries) == ("story actors", 4)


def test_changes_build_up_over_generations(build):
    result = build(WordWeights(WEIGHTS, 5.5)).attack(TEXT, 1)
    assert isinstance(result, SuccessfulAttackResult)
    assert changes(perturbed(result)) == 6


@pytest.mark.parametrize("text", ["", "!!!", "it is the", "unlisted words"])
def test_a_text_with_no_candidates_fails_after_one_query(build, text):
    result = build(WordWeights({}, 1)).attack(text, 1)
    assert (type(result), perturbed(result), result.num_queries) == (FailedAttackResult, text, 1)


@settings(max_examples=30)
@given(
    words=st.lists(st.sampled_from([*NEIGHBOURS, "the", "odd"]), min_size=1, max_size=7),
    budget=st.just(1) | st.integers(1, 60),
    max_words=st.integers(1, 4),
    bias=st.floats(0.1, 4),
)
def test_invariants(build, words, budget, max_words, bias):
    text, weights = " ".join(words), WEIGHTS | {"fine": 0}
    victim = WordWeights(weights, bias)
    attack = build(victim, max_words=max_words, generations=3)
    attack.goal_function.query_budget = budget
    result = attack.attack(text, 1)
    queries = victim.queries[:]
    assert len(set(queries)) == result.num_queries <= budget
    # Only a change of class is asked about again, to confirm it.
    assert all(victim([text])[0, 1] <= 0.5 for text in queries if queries.count(text) > 1)
    for query in queries:
        assert changes(query, text) <= max_words
        pairs = zip(words, query.split(), strict=True)
        assert all(new in (old, *NEIGHBOURS.get(old, [])) for old, new in pairs)
    lowest = victim(queries)[:, 1].min()
    assert isinstance(result, SuccessfulAttackResult) == (lowest <= 0.5)
    assert victim([perturbed(result)])[0, 1] <= max(lowest, 0.5)


def test_a_seed_repeats_after_other_texts_and_after_pickling(build):
    def queries(attack):
        asked = attack.goal_function.model.model.queries
        asked.clear()
        attack.attack(TEXT, 1)
        return asked[:]

    attack = build(WordWeights(WEIGHTS, 4.5), seed=1, guided=False)
    first = queries(attack)
    attack.attack("a big city", 1)
    assert queries(attack) == queries(pickle.loads(pickle.dumps(attack))) == first
    assert queries(build(WordWeights(WEIGHTS, 4.5), seed=2, guided=False)) != first


def test_words_that_the_victim_never_reads_are_left_alone(build, resources):
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        resources["language_model"], model_max_length=8, pad_token="<end>"
    )
    config = transformers.BertConfig(
        vocab_size=len(tokenizer), hidden_size=12, num_hidden_layers=1, intermediate_size=4
    )
    model = transformers.BertForSequenceClassification(config)
    attack = build(HuggingFaceModelWrapper(model, tokenizer))
    review = "a" + " good film" * 200
    assert sorted(attack.get_indices_to_order(AttackedText(review))[1]) == [1, 2, 3, 4, 5, 6, 7]
    pair = AttackedText(OrderedDict(premise=review, hypothesis="a film"))
    assert sorted(attack.get_indices_to_order(pair)[1]) == [1, 2, 3, 4, 5, 402]


def test_a_review_longer_than_the_language_models_window(build):
    review = "It is a film. " * 40 + "What a plot!"
    result = build(WordWeights({"story": -2}, 1)).attack(review, 1)
    assert isinstance(result, SuccessfulAttackResult)
    assert perturbed(result) == review.replace("plot", "story")


def test_both_missing_defaults_are_named_at_once(resources, monkeypatch):
    def unreachable(name, flag):
        raise DetectError(f"cannot load {name!r}. Pick another with {flag}.")

    for loader in ("load_synonyms", "load_language_model"):
        monkeypatch.setattr(_alzantot, loader, unreachable)
    with pytest.raises(DetectError, match=r"2 things.*counter-fitted.*transfo-xl.*--hub-only"):
        AlzantotTXL.build(WordWeights({}))
    with pytest.raises(DetectError, match=r"with --language-model\.$"):
        AlzantotTXL.build(WordWeights({}), **resources)


def test_guided_it_gives_up_long_before_the_blind_search(build):
    asked = {}
    for guided in (True, False):
        result = build(WordWeights(WEIGHTS, 9), guided=guided).attack(TEXT, 1)
        assert changes(perturbed(result)) == 6
        asked[guided] = result.num_queries
    assert asked[True] < asked[False] / 2


def test_guided_it_undoes_the_changes_that_the_flip_does_not_need(build):
    victim = WordWeights({"fine": -0.1, "story": -2, "actors": -2, "movie": -2}, 5.5)
    assert (
        perturbed(build(victim, guided=True).attack(TEXT, 1))
        == "good movie, good story, good actors"
    )


@pytest.mark.slow
def test_the_hub_only_script_flips_a_real_victim():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    victim = HuggingFaceModelWrapper(
        transformers.AutoModelForSequenceClassification.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    script = runpy.run_path(Path(__file__).parents[2] / "recipes" / "alzantot_hub_only.py")
    torch.manual_seed(0)
    result = script["attack"](victim).attack("It is a strange, simple and rather funny film.", 1)
    assert isinstance(result, SuccessfulAttackResult)
    perturbed = result.perturbed_result.attacked_text
    assert victim([perturbed.text]).argmax() == 0
    # How many words it takes depends on the processor's rounding; which may change does not.
    assert [perturbed.words[i] for i in (0, 1, 2, 5)] == ["It", "is", "a", "and"]
