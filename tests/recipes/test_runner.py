"""The one runner: how it builds, how it seeds, and what it gives for an error."""

import random

import pytest
import textattack
import torch
from toy_wrappers import WordWeights

from textattack_detect import DetectError
from textattack_detect._models.victim import Victim
from textattack_detect._text import LabelledText, digest
from textattack_detect.recipes._runner import AttackSpec, Seeding, attack_row, attack_text

TEXT = "The film is good."


@pytest.fixture
def toy():
    return Victim.of(WordWeights({"good": 2}))


def test_a_spec_gives_the_attack_its_budget_and_goal(toy):
    attack = AttackSpec("pruthi-greedy", query_budget=7, min_confidence=0.9).build(toy)
    assert (attack.goal_function.query_budget, attack.goal_function.min_confidence) == (7, 0.9)
    with pytest.raises(DetectError, match=r"^Oh: .*nonesuch"):
        AttackSpec("nonesuch").build(toy, explain=lambda error: f"Oh: {error}")


OF_THE_TEXT = digest("5", TEXT) % 2**32


@pytest.mark.parametrize(
    ("seeding", "python_seed", "torch_seed"),
    [
        (Seeding.NONE, 1, 1),
        (Seeding.BY_TEXT, OF_THE_TEXT, OF_THE_TEXT),
        (Seeding.BY_TEXT_EXCEPT_TORCH, OF_THE_TEXT, 5),
    ],
)
def test_each_seeding_stays_as_stored_attacks_need_it(toy, seeding, python_seed, torch_seed):
    attack, seen = AttackSpec("pruthi-greedy").build(toy), []

    def failing(*_):
        seen.append((random.random(), torch.initial_seed()))
        raise ValueError("odd text")

    attack.attack = failing
    textattack.shared.utils.set_seed(1)
    record, result = attack_text(attack, TEXT, 1, seeding, 5)
    assert seen == [(random.Random(python_seed).random(), torch_seed)]
    assert (record.outcome, record.error, result) == ("error", "ValueError: odd text", None)


def test_a_beam_search_with_one_query_fails_without_an_error(toy, tmp_path):
    script = tmp_path / "greedy.py"
    script.write_text(
        "import textattack as t\n"
        "def attack(model):\n"
        "    goal = t.goal_functions.UntargetedClassification(model)\n"
        "    search = t.search_methods.GreedySearch()\n"
        "    return t.Attack(goal, [], t.transformations.WordDeletion(), search)\n"
    )
    attack = AttackSpec(str(script), is_script=True, query_budget=1).build(toy)
    record = attack_row(attack, LabelledText(TEXT, 1), seed=0, index=3)
    assert (record.outcome, record.queries, record.index) == ("failed", 1, 3)
