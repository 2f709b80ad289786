import json
import math
import pickle
import re
import runpy
from collections import OrderedDict
from pathlib import Path

import pytest
import tiny_marian
from hypothesis import given
from hypothesis import strategies as st
from textattack import Attack
from textattack.constraints.pre_transformation import InputColumnModification
from textattack.goal_functions import UntargetedClassification
from toy_wrappers import WordWeights

from textattack_detect._errors import DetectError
from textattack_detect._io.records import record_of, to_line
from textattack_detect._language import pivots
from textattack_detect._language.paraphrase import Paraphrase
from textattack_detect.recipes._sea import SEA, SentenceParaphrases, SentenceSearch

WEIGHTS = {"good": 2, "superb": 3, "nice": 1, "fine": -1, "decent": -3}


class Scripted:
    """Paraphrases from a table of (text, log ratio, edits). Records what it was asked for."""

    def __init__(self, table):
        self.table, self.asked = table, []

    def __call__(self, sentence):
        self.asked.append(sentence)
        return [Paraphrase(new, log, -1.0, n) for new, log, n in self.table.get(sentence, [])]


def run(text, table, *, bias=0.0, budget=math.inf, max_sentences=None, constraints=()):
    victim, script = WordWeights(WEIGHTS, bias), Scripted(table)
    goal = UntargetedClassification(victim, query_budget=budget)
    search = SentenceSearch(max_sentences)
    attack = Attack(goal, list(constraints), SentenceParaphrases(script), search)
    return attack.attack(text, 1), script.asked


def test_prefers_few_edits_then_a_high_score():
    options = [
        ("One decent movie.", 0.0, 3),
        ("A decent film.", -2.0, 1),
        ("A fine film.", -1.0, 1),
        ("A nice film.", 0.5, 1),
    ]
    record = record_of(run("A good film.", {"A good film.": options})[0])
    assert (record.outcome, record.perturbed, record.queries) == ("successful", "A fine film.", 4)
    assert json.loads(to_line(record))["details"] == {
        "semantic_score": 0.367879,
        "forward_score": -1.0,
        "word_edits": 1,
        "sentences_rewritten": 1,
    }


@pytest.mark.parametrize(
    ("new", "old_marked", "new_marked"),
    [
        ("This is one fine film", "[[A]] [[good]]", "[[This]] [[is]] [[one]] [[fine]] film"),
        ("Fine", "[[A]] [[good]] [[film]]", "[[Fine]]"),
        ("A film so fine", "A [[good]] film", "A film [[so]] [[fine]]"),
        ("A film, good or decent", "A good [[film]]", "A [[film]], good [[or]] [[decent]]"),
    ],
)
def test_longer_shorter_and_reordered_outputs_print(new, old_marked, new_marked):
    result, _ = run("A good film", {"A good film": [(new, 0.0, 3)]})
    before, after = result.diff_color("file")
    assert before.startswith(old_marked)
    assert after == new_marked


REVIEW = "We went.<br /><br />The cast is nice.  The plot is superb!\nThe score is good. 8/10"
SOFTER = {
    "We went.": [("We did go.", 0.0, 2)],
    "The cast is nice.": [("The cast is fine.", -0.5, 1)],
    "The plot is superb!": [("The plot is good!", -2.0, 1)],
    "The score is good.": [("The score is really decent.", -1.0, 2)],
}


def test_a_review_is_translated_lazily_in_order_of_importance():
    result, asked = run(REVIEW, SOFTER, bias=-5.5)
    assert asked == ["The plot is superb!"]
    assert record_of(result).perturbed == REVIEW.replace("superb", "good")


def test_rewrites_add_up_and_all_else_is_untouched():
    record = record_of(run(REVIEW, SOFTER, bias=1.5)[0])
    expected = REVIEW.replace("good", "really decent").replace("superb", "good")
    assert record.perturbed == expected.replace("nice", "fine")
    assert record.details["semantic_score"] == pytest.approx(math.exp(-2), abs=1e-6)
    assert (record.details["word_edits"], record.details["sentences_rewritten"]) == (4, 3)


def test_a_rewrite_that_the_flip_does_not_need_is_undone():
    result, asked = run(REVIEW, SOFTER, bias=-1.5)
    assert asked == ["The plot is superb!", "The score is good."]
    assert record_of(result).perturbed == REVIEW.replace("good", "really decent")


def test_leaving_a_sentence_out_is_no_success():
    result, asked = run(REVIEW, {}, bias=-5.5, max_sentences=2)
    assert (record_of(result).outcome, record_of(result).perturbed) == ("failed", REVIEW)
    assert len(asked) == 2


PAIR = OrderedDict(premise="The plot is superb!", hypothesis="The cast is nice.")


def test_both_halves_of_a_pair_can_change():
    result, _ = run(PAIR, SOFTER, bias=-1.5)
    assert record_of(result).perturbed == ("The plot is good!", "The cast is fine.")
    assert result.perturbed_result.attacked_text.column_labels == ["premise", "hypothesis"]
    assert re.findall(r"\[\[([a-z]+)\]\]", result.diff_color("file")[1]) == ["good", "fine"]


def test_a_column_can_be_shielded():
    shield = InputColumnModification(["premise", "hypothesis"], {"premise"})
    assert run(PAIR, SOFTER, constraints=[shield])[1] == ["The cast is nice."]


@given(st.integers(1, 12), st.sampled_from([REVIEW, PAIR, "The cast is nice."]))
def test_the_query_budget_holds(budget, text):
    result, asked = run(text, SOFTER, bias=1.5, budget=budget)
    assert result.num_queries <= budget
    assert len(asked) < budget


@pytest.mark.parametrize("text", ["", "10/10 !!!", "<br />", "a good <SPLIT> film"])
def test_texts_with_nothing_to_paraphrase_fail(text):
    assert record_of(run(text, {}, bias=1.0)[0]).outcome == "failed"


@pytest.mark.parametrize(("script", "preset"), [("sea", "marian"), ("sea_hub_only", "t5")])
def test_scripts_end_to_end_and_after_pickling(script, preset, tiny_pivots, monkeypatch):
    monkeypatch.setattr(pivots, "PRESETS", {"t5": (), preset: tiny_pivots})
    build = runpy.run_path(str(Path(__file__).parents[1] / "recipes" / f"{script}.py"))["attack"]
    attack = build(WordWeights(WEIGHTS))
    record = record_of(attack.attack("The film is good . 9/10", 1))
    assert (record.outcome, record.perturbed) == ("successful", "The film is fine . 9/10")
    copy = pickle.loads(pickle.dumps(attack))
    assert record_of(copy.attack("The film is good . 9/10", 1)) == record


@pytest.fixture(scope="module")
def tiny_pivots(tmp_path_factory):
    return tiny_marian.default_pivots(tmp_path_factory.getbasetemp())


def test_a_bad_setting_stops_before_any_model_loads():
    with pytest.raises(DetectError, match="log_threshold must be at most 0"):
        SEA.build(WordWeights(WEIGHTS), log_threshold="0.5")
