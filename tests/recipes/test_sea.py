import json
import math
import pickle
import re
import runpy
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace

import ctranslate2
import pytest
import tiny_marian
from hypothesis import given
from hypothesis import strategies as st
from textattack import Attack
from textattack.constraints.pre_transformation import InputColumnModification
from textattack.goal_functions import UntargetedClassification
from toy_wrappers import WordWeights

from textattack_detect._errors import DetectError
from textattack_detect._io.records import UNEDITABLE, record_of, to_line
from textattack_detect._language import engines, sentences, translation
from textattack_detect._language.paraphrase import Scores
from textattack_detect.recipes import _sea
from textattack_detect.recipes._sea import SEA, SentenceParaphrases, SentenceSearch

WEIGHTS = {"good": 2, "superb": 3, "nice": 1, "fine": -1, "decent": -3}


class Scripted:
    """Rewordings from a table of back-translations. Records what it was asked for."""

    def __init__(self, table, unsound=(), max_edits=9):
        self.table, self.unsound, self.max_edits = table, unsound, max_edits
        self.asked, self.scored = [], []

    def edit_limit(self, sentence):
        return self.max_edits

    def rewordings(self, sentence):
        self.asked.append(sentence)
        others = self.table.get(sentence, [])
        return [change for other in others for change in sentences.rewordings(sentence, other)]

    def scores(self, sentence, paraphrase):
        self.scored.append(paraphrase)
        return None if any(w in paraphrase for w in self.unsound) else Scores(None, -1.0, 0.9)

    def log_ratio(self, sentence, paraphrase):
        return -len(sentence) / 10


def run(text, table, *, bias=0.0, budget=math.inf, max_sentences=None, constraints=(), **more):
    victim, script = WordWeights(WEIGHTS, bias), Scripted(table, **more)
    goal = UntargetedClassification(victim, query_budget=budget)
    paraphrases = SentenceParaphrases(script, keep_links=True)
    attack = Attack(
        goal, list(constraints), paraphrases, SentenceSearch(paraphrases, max_sentences)
    )
    return attack.attack(text, 1), script


OPTIONS = {
    "A good film.": ["A very decent film.", "A decent film.", "A fine film.", "A nice film."]
}


def test_prefers_few_edits_and_scores_only_what_it_would_keep():
    result, script = run("A good film.", OPTIONS)
    record = record_of(result)
    assert (record.outcome, record.perturbed, record.queries) == ("successful", "A decent film.", 5)
    assert script.scored == ["A decent film."]
    assert json.loads(to_line(record))["details"] == {
        "semantic_score": 0.301194,
        "forward_score": -1.0,
        "entailment": 0.9,
        "word_edits": 1,
        "sentences_rewritten": 1,
    }


def test_a_flip_that_changes_the_meaning_is_no_success():
    assert (
        record_of(run("A good film.", OPTIONS, unsound=["decent"])[0]).perturbed == "A fine film."
    )
    assert (
        record_of(run("A good film.", OPTIONS, unsound=["decent", "fine"])[0]).outcome == "failed"
    )


LONG = "A good cast, a nice plot and a superb end."
APART = {LONG: ["A fine cast, a nice story.", "One fine plot and a fine end."]}


def test_rewordings_of_several_back_translations_add_up_within_the_limit():
    record = record_of(run(LONG, APART, bias=-0.5)[0])
    assert record.perturbed == "A fine cast, a nice plot and a fine end."
    assert (record.outcome, record.details["word_edits"]) == ("successful", 2)
    assert record_of(run(LONG, APART, bias=-0.5, max_edits=1)[0]).outcome == "failed"


@pytest.mark.parametrize(
    ("new", "old_marked", "new_marked"),
    [
        ("A very fine film", "A [[good]] film", "A [[very]] [[fine]] film"),
        ("Fine film", "[[A]] [[good]] film", "[[Fine]] film"),
    ],
)
def test_longer_and_shorter_outputs_print(new, old_marked, new_marked):
    result, _ = run("A good film", {"A good film": [new]})
    before, after = result.diff_color("file")
    assert before.startswith(old_marked)
    assert after == new_marked


REVIEW = "We went.<br /><br />The cast is nice.  The plot is superb!\nThe score is good. 8/10"
SOFTER = {
    "We went.": ["We did go."],
    "The cast is nice.": ["The cast is fine."],
    "The plot is superb!": ["The plot is good!"],
    "The score is good.": ["The score is really decent."],
}


def test_a_review_is_translated_lazily_in_order_of_importance():
    result, script = run(REVIEW, SOFTER, bias=-5.5)
    assert script.asked == ["The plot is superb!"]
    assert record_of(result).perturbed == REVIEW.replace("superb", "good")


def test_rewrites_add_up_and_all_else_is_untouched():
    record = record_of(run(REVIEW, SOFTER, bias=1.5)[0])
    expected = REVIEW.replace("good", "really decent").replace("superb", "good")
    assert record.perturbed == expected.replace("nice", "fine")
    assert record.details["semantic_score"] == pytest.approx(math.exp(-1.9), abs=1e-6)
    assert (record.details["word_edits"], record.details["sentences_rewritten"]) == (4, 3)


def test_a_rewrite_that_the_flip_does_not_need_is_undone():
    result, script = run(REVIEW, SOFTER, bias=-1.5)
    assert script.asked == ["The plot is superb!", "The score is good."]
    assert record_of(result).perturbed == REVIEW.replace("good", "really decent")


def test_a_rewrite_that_changes_the_meaning_is_not_built_on():
    record = record_of(run(REVIEW, SOFTER, bias=-1.5, unsound=["plot is good"])[0])
    assert record.perturbed == REVIEW.replace("good", "really decent")
    assert record_of(run(REVIEW, SOFTER, bias=1.5, unsound=["plot is good"])[0]).outcome == "failed"


def test_leaving_a_sentence_out_is_no_success():
    result, script = run(REVIEW, {}, bias=-5.5, max_sentences=2)
    assert (record_of(result).outcome, record_of(result).perturbed) == ("failed", REVIEW)
    assert len(script.asked) == 2


PAIR = OrderedDict(premise="The plot is superb!", hypothesis="The cast is nice.")


def test_both_halves_of_a_pair_can_change():
    result, _ = run(PAIR, SOFTER, bias=-1.5)
    assert record_of(result).perturbed == ("The plot is good!", "The cast is fine.")
    assert result.perturbed_result.attacked_text.column_labels == ["premise", "hypothesis"]
    assert re.findall(r"\[\[([a-z]+)\]\]", result.diff_color("file")[1]) == ["good", "fine"]


def test_a_column_can_be_shielded():
    shield = InputColumnModification(["premise", "hypothesis"], {"premise"})
    assert run(PAIR, SOFTER, constraints=[shield])[1].asked == ["The cast is nice."]


@given(st.integers(1, 12), st.sampled_from([REVIEW, PAIR, "The cast is nice."]))
def test_the_query_budget_holds(budget, text):
    result, script = run(text, SOFTER, bias=1.5, budget=budget)
    assert result.num_queries <= budget
    assert len(script.asked) < budget


@pytest.mark.parametrize("text", ["", "10/10 !!!", "<br />", "a good <SPLIT> film"])
def test_texts_with_nothing_to_paraphrase_are_reported(text):
    assert record_of(run(text, {}, bias=1.0)[0]).error == UNEDITABLE


@pytest.mark.parametrize(("script", "preset"), [("sea", "marian"), ("sea_hub_only", "t5")])
def test_scripts_end_to_end_and_after_pickling(script, preset, tiny_pivots, monkeypatch):
    monkeypatch.setattr(translation, "PRESETS", {"t5": (), preset: tiny_pivots})
    monkeypatch.setattr(_sea, "Entailment", lambda *_: None)
    monkeypatch.setattr(_sea, "load_language_model", lambda *_: None)
    build = runpy.run_path(str(Path(__file__).parents[2] / "recipes" / f"{script}.py"))["attack"]
    attack = build(WordWeights(WEIGHTS))
    record = record_of(attack.attack("The film is good . 9/10", 1))
    assert (record.outcome, record.perturbed) == ("successful", "The film is fine . 9/10")
    copy = pickle.loads(pickle.dumps(attack))
    assert record_of(copy.attack("The film is good . 9/10", 1)) == record


@pytest.fixture(scope="module")
def tiny_pivots(tmp_path_factory):
    return tiny_marian.default_pivots(tmp_path_factory.getbasetemp())


@pytest.mark.parametrize(("has_cublas_12", "expected"), [(False, "cpu"), (True, "cuda")])
def test_on_a_gpu_without_cublas_12_it_translates_on_the_cpu(
    tiny_pivots, monkeypatch, caplog, has_cublas_12, expected
):
    def library(name):
        if not has_cublas_12:
            raise OSError(f"{name}: cannot open shared object file")

    def engine(folder, device, device_index, **options):
        if device == "cuda" and not has_cublas_12:
            raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
        loaded = stock(folder, **options)
        devices.add(device)
        return loaded

    stock, devices = ctranslate2.Translator, set()
    monkeypatch.setitem(translation.PRESETS, "marian", tiny_pivots)
    monkeypatch.setattr(ctranslate2, "Translator", engine)
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(engines, "ctypes", SimpleNamespace(CDLL=library), raising=False)
    monkeypatch.setenv("TA_DEVICE", "cuda:1")
    attack = SEA.build(WordWeights({"movie": -2}, 1), guard=None, language_model=None)
    # The toy models' unlikely translations differ between processors.
    assert "movie" in record_of(attack.attack("The film is good.", 1)).perturbed
    assert devices == {attack.detect_provenance["translator_device"]} == {expected}
    assert caplog.text.count("sea translates on the CPU") == (not has_cublas_12)


def test_a_bad_setting_stops_before_any_model_loads():
    with pytest.raises(DetectError, match="log_threshold must be at most 0"):
        SEA.build(WordWeights(WEIGHTS), log_threshold="0.5")
