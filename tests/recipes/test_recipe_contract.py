"""What every recipe promises, checked on all of them at once."""

import json
import pickle
from collections import OrderedDict

import pytest
import tiny_marian
import torch
from mock_endpoint import chat, serving
from toy_wrappers import WordWeights

from textattack_detect import DetectError, recipes
from textattack_detect._defaults import RECIPES
from textattack_detect._io.records import UNEDITABLE, record_of
from textattack_detect.recipes._runner import recall

TEXT = "The film is good."
WEIGHTS = {"good": 2}


@pytest.fixture(scope="module")
def writer():
    with serving(chat(lambda prompt: prompt.split("\n\n")[-1].replace("good", "fine"))) as server:
        yield server


@pytest.fixture(scope="module", params=RECIPES)
def build(request, models, writer, tmp_path_factory):
    synonyms = tmp_path_factory.mktemp("recipes") / "synonyms.json"
    synonyms.write_text(json.dumps({"good": ["fine", "nice"], "film": ["movie"]}))
    own = {
        "alzantot-txl": {"synonyms": synonyms, "language_model": models.lm, "keep_share": 1},
        "sea": {
            "translators": tiny_marian.pivots_file(tmp_path_factory.getbasetemp()),
            "guard": None,
            "language_model": None,
        },
        "retry": {"padding": False, "markup": False},
        "rewrite": {"writer": writer.url, "guard": None},
    }.get(request.param, {})

    def build(model, **given):
        torch.manual_seed(0)
        return getattr(recipes, RECIPES[request.param][1]).build(model, **own | given)

    build.name = request.param
    return build


def run(attack, text=TEXT, label=1):
    return record_of(attack.attack(text, label))


@pytest.fixture
def editing(build):
    if build.name == "padding":
        pytest.skip("it leaves every word as it is; other tests have victims for it")
    return build


def test_a_success_flips_the_victim_and_leaves_the_rest_as_written(editing):
    if editing.name == "rewrite":
        pytest.skip("it writes the whole text anew")
    victim = WordWeights(WEIGHTS, -1)
    record = run(editing(victim), f"9/10 !!!\n\n{TEXT}  :-)")
    assert record.outcome == "successful"
    assert victim([record.original, record.perturbed]).argmax(axis=1).tolist() == [1, 0]
    assert record.perturbed.startswith("9/10 !!!\n\nThe ")
    assert record.perturbed.endswith(".  :-)")


def test_a_text_that_the_victim_gets_wrong_is_skipped(build):
    assert run(build(WordWeights(WEIGHTS, -1)), label=0).outcome == "skipped"


@pytest.mark.parametrize("budget", [1, 2, 5, 40])
def test_every_query_counts_and_the_budget_holds(build, budget):
    attack = build(victim := WordWeights(WEIGHTS, 9))
    attack.goal_function.query_budget = budget
    record = run(attack)
    assert record.outcome == "failed"
    assert len(victim.queries) <= record.queries <= budget


@pytest.mark.parametrize("text", ["", "10/10 !!!", "it is"])
def test_a_text_with_nothing_to_edit_is_reported_as_such(build, text):
    record = run(build(WordWeights(WEIGHTS, 1)), text)
    expected = ("failed", None) if record.queries > 1 else ("error", UNEDITABLE)
    assert (record.original, record.outcome, record.error) == (text, *expected)


def test_a_pair_keeps_its_columns(editing):
    pair = OrderedDict(premise="10/10\n!!!", hypothesis=TEXT)
    record = run(editing(WordWeights(WEIGHTS, -1)), pair)
    assert (record.outcome, record.perturbed[0]) == ("successful", pair["premise"])


def test_a_seed_repeats_after_other_texts_and_after_pickling(build):
    first = run(build(WordWeights(WEIGHTS, -1)))
    attack = pickle.loads(pickle.dumps(build(WordWeights(WEIGHTS, -1))))
    run(attack, "The movie is good.")
    recall(attack, [])
    assert run(attack) == first


def test_a_plain_function_is_attacked_only_from_its_protected_class(editing):
    def model(text):
        spam = 0.9 if "good" in text.replace(".", " ").split() else 0.2
        return {"ham": 1 - spam, "spam": spam}

    attack = editing(model, protect="spam")
    assert run(attack).outcome == "successful"
    assert run(attack, "The film is bad.", 0).outcome == "skipped"


def test_the_settings_are_recorded_and_a_bad_one_is_named(build):
    provenance = build(WordWeights(WEIGHTS)).detect_provenance
    assert provenance["recipe"] == build.name
    name = next(iter(provenance["recipe_settings"]))
    with pytest.raises(DetectError, match=f"Did you mean '{name}'"):
        build(WordWeights(WEIGHTS), **{f"{name}x": 1})
