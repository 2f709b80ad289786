"""Attacks with a stricter goal: a confident wrong class, or no flag from a monitor."""

import json
import pickle
from dataclasses import dataclass

import pytest
import textattack
from hypothesis import given
from hypothesis import strategies as st
from textattack.constraints.overlap import MaxWordsPerturbed
from textattack.constraints.pre_transformation import MaxModificationRate, RepeatModification
from textattack.goal_functions import TargetedClassification, UntargetedClassification
from textattack.search_methods import GreedySearch, GreedyWordSwapWIR
from textattack.transformations import WordDeletion, WordSwap
from toy_wrappers import WordWeights

from textattack_detect import DetectError, Detector, Monitor
from textattack_detect._io.records import record_of
from textattack_detect._monitor import fitting
from textattack_detect.recipes import PruthiGreedy, harder

TEXT = "good fine nice plot"
WEIGHTS = {"good": 2, "fine": 1, "nice": 1, "xawful": -9, "poor": -1, "weak": -1, "meh": -0.5}
SWAPS = {"good": ["xawful", "poor"], "fine": ["weak"], "nice": ["meh"], "plot": ["story"]}


class Listed(WordSwap):
    def _get_replacement_words(self, word):
        return SWAPS.get(word, [])


@dataclass
class Letter(Detector):
    """Flags any text with this letter."""

    letter: str = "x"

    def score(self, batch):
        return [text.count(self.letter) for text in batch.texts]


def swapping(*constraints, search=GreedySearch, edits=Listed, budget=float("inf")):
    goal = UntargetedClassification(WordWeights(WEIGHTS), query_budget=budget)
    return textattack.Attack(goal, [RepeatModification(), *constraints], edits(), search())


def guard(model, letter="x"):
    texts = [f"text {n}".replace("x", "s").replace("e", "a") for n in range(200)]
    texts[0] = "good, wonderful"  # A victim whose output never varies is refused.
    return Monitor.fit(model, texts[:150], Letter(letter), calibration=texts[150:])


def evading(attack, letter="x", **options):
    return harder(attack, evade=guard(attack.goal_function.model, letter), **options)


def outcome(attack, text=TEXT, label=1):
    return record_of(attack.attack(text, label))


def test_a_minimum_confidence_goes_on_past_the_first_flip():
    victim = WordWeights({"good": 1, "fine": 1, "nice": 1}, bias=-2.5)
    plain = PruthiGreedy.build(victim, max_share=None)
    found = {p: outcome(harder(plain, min_confidence=p)) for p in (0.6, 0.8, 0.9, 0.95)}
    # One, two and three typos leave the wrong class at 0.62, 0.82 and 0.92.
    changed = [len(set(r.perturbed.split()) - set(TEXT.split())) for r in found.values()]
    assert changed[:3] == [1, 2, 3]
    assert [r.outcome for r in found.values()] == ["successful"] * 3 + ["failed"]
    assert outcome(plain).perturbed == found[0.6].perturbed  # The first attack is as it was.


def test_an_error_of_the_victim_is_skipped_however_unsure_it_is():
    assert outcome(harder(swapping(), min_confidence=0.999), "meh", 1).outcome == "skipped"
    assert outcome(evading(swapping()), "xawful", 1).outcome == "skipped"


def test_the_confidence_is_one_wrong_class_and_not_their_sum():
    class Three(WordWeights):
        def __call__(self, texts):
            return [[0.1, 0.45, 0.45] if "poor" in t else [0.8, 0.1, 0.1] for t in texts]

    goal = UntargetedClassification(Three({}))
    attack = textattack.Attack(goal, [RepeatModification()], Listed(), GreedySearch())
    assert outcome(harder(attack, min_confidence=0.4), label=0).outcome == "successful"
    assert outcome(harder(attack, min_confidence=0.6), label=0).outcome == "failed"


@pytest.mark.parametrize("search", [GreedySearch, lambda: GreedyWordSwapWIR("delete")])
def test_evasion_takes_back_an_edit_that_is_flagged(search):
    assert outcome(swapping(search=search)).perturbed == "xawful fine nice plot"
    found = outcome(evading(swapping(search=search)))
    assert found.outcome == "successful"
    assert found.perturbed.startswith("poor")
    assert found.perturbed_prediction == 0


@pytest.mark.parametrize("limit", [MaxWordsPerturbed(max_num_words=1), MaxModificationRate(0.25)])
def test_evasion_keeps_the_constraints_and_stops_when_nothing_is_left(limit):
    found = outcome(evading(swapping(limit)))
    assert (found.outcome, found.perturbed) == ("failed", "xawful fine nice plot")
    assert found.queries < 20


@given(budget=st.integers(1, 60))
def test_evasion_keeps_the_budget(budget):
    # Every way to flip the victim holds an o or an x, and so is flagged.
    attack = harder(swapping(budget=budget), evade=guard(WordWeights(WEIGHTS), "o"))
    found = outcome(attack)
    assert found.outcome == "failed"
    assert found.queries <= budget == attack.goal_function.query_budget


def test_evasion_without_a_budget_ends_and_repeats_itself():
    attack = evading(PruthiGreedy.build(WordWeights({"wonderful": 2}, -1), max_share=None), "w")
    first, second = (outcome(attack, "wonderful picture, splendid actors") for _ in range(2))
    assert (first.outcome, first.queries) == ("failed", 2000)
    assert first == second


def test_evasion_draws_a_random_transformation_often():
    victim = WordWeights({"wonderful": 2}, -1)
    attack = evading(textattack.attack_recipes.DeepWordBugGao2018.build(victim), "w")
    textattack.shared.utils.set_seed(0)
    found = outcome(attack, "wonderful")
    assert (found.outcome, found.perturbed[-8:]) == ("successful", "onderful")


def test_a_long_ranking_of_words_does_not_end_the_recipe_s_search():
    attack = evading(swapping(search=lambda: GreedyWordSwapWIR("delete"), budget=110), "z")
    found = outcome(attack, "plot " * 50 + "good " + "plot " * 50)
    assert (found.outcome, found.queries) == ("successful", 104)


def test_both_goals_hold_together():
    found = outcome(evading(swapping(), min_confidence=0.9))
    assert (found.outcome, found.perturbed[:13]) == ("successful", "poor weak meh")


def test_a_recipe_that_swaps_no_words_keeps_its_own_search():
    attack = evading(swapping(edits=WordDeletion))
    assert outcome(attack, "good good good good good xawful").outcome == "failed"
    assert outcome(attack, "good poor").perturbed == "poor"


def test_a_minimum_confidence_survives_pickling_for_a_worker():
    attack = pickle.loads(pickle.dumps(harder(swapping(), min_confidence=0.9995)))
    assert outcome(attack).perturbed.startswith("xawful")
    assert "fine" not in outcome(attack).perturbed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_confidence": 99}, "between 0 and 1"),
        ({"min_confidence": float("nan")}, "between 0 and 1"),
        ({"min_confidence": "0.9"}, "between 0 and 1"),
        ({"evade": "combined"}, "must be a Monitor"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(DetectError, match=message):
        harder(swapping(), **options)


def test_other_goals_and_other_victims_are_refused():
    targeted = TargetedClassification(WordWeights(WEIGHTS), target_class=0)
    with pytest.raises(DetectError, match="not TargetedClassification"):
        harder(textattack.Attack(targeted, [], Listed(), GreedySearch()), min_confidence=0.9)
    with pytest.raises(DetectError, match="harder goal already"):
        harder(harder(swapping(), min_confidence=0.9), min_confidence=0.99)
    with pytest.raises(DetectError, match="fitted for"):
        harder(swapping(), evade=guard(WordWeights({"good": -4}, bias=3)))


def test_the_options_on_the_command_line(attack, models, victim, tmp_path):
    attack("--min-confidence=0.9", "--log-to-jsonl=far.jsonl", recipe="deepwordbug", count=12)
    evade = ["--evade", "--detector=lm", "--detector-fpr=0.6", "--query-budget=300"]
    evade.append(f"--detector-setting=lm.model={models.lm}")
    attack(*evade, "--log-to-jsonl=evade.jsonl", count=12)
    far, evaded = (
        [r for r in map(json.loads, (tmp_path / name).open()) if r["outcome"] == "successful"]
        for name in ("far.jsonl", "evade.jsonl")
    )
    assert victim.probabilities([record["perturbed"] for record in far]).max(axis=1).min() >= 0.9
    assert far[0]["run"]["min_confidence"] == 0.9
    assert evaded[0]["run"]["evade"] == ["lm"]
    assert not any(record["detections"]["perturbed"]["flagged"] for record in evaded)
    assert max(record["queries"] for record in evaded) <= 300


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--evade"], "give --detector or --monitor"),
        (["--min-confidence=0"], "between 0 and 1"),
        (
            ["--recipe=input-reduction", "--evade", "--detector=lid"],
            "InputReduction, is not to change",
        ),
    ],
)
def test_the_command_refuses_before_it_fits(attack, options, message, monkeypatch):
    monkeypatch.delattr(fitting, "fit")
    with pytest.raises(SystemExit, match=message):
        attack(*options, recipe=None if "recipe" in options[0] else "pruthi-greedy")


@dataclass
class Doubting(Letter):
    """Flags an x, and knows the class only of a text that has lost its `fine`."""

    def reconsider(self, batch):
        return [[0, 1] if "fine" not in text else [1, 0] for text in batch.texts]


@pytest.mark.parametrize(("aims_at_answer", "flagged"), [(False, False), (True, True)])
def test_an_attacker_on_the_answer_is_content_with_a_flag(aims_at_answer, flagged):
    attack = swapping(MaxWordsPerturbed(max_num_words=1))
    texts = [f"tast {n}" for n in range(200)]
    monitor = Monitor.fit(
        attack.goal_function.model, ["good", *texts[:150]], Doubting(), None, texts[150:]
    )
    sly = harder(attack, evade=monitor, evade_answer=aims_at_answer)
    found = outcome(sly)
    assert (found.outcome == "successful") == flagged
    assert outcome(sly, "good nice nice plot").outcome == "failed"  # Flagged, and corrected.
    if flagged:
        verdict = monitor.score_result(found).perturbed
        assert (verdict.flagged, verdict.robust_prediction) == (True, 0)


def test_aiming_at_the_answer_needs_a_monitor():
    with pytest.raises(DetectError, match="needs a monitor"):
        harder(swapping(), evade_answer=True)
