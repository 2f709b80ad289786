"""Inputs on which stock TextAttack goes wrong, for the faults that no other file covers."""

import json
import math
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
import tiny_marian
import torch
from textattack.shared import AttackedText
from tiny_classifiers import LABELS, TEXTS, classifier, wrapped
from toy_wrappers import WordWeights

from textattack_detect import DetectError
from textattack_detect._io.records import record_of
from textattack_detect.recipes import SEA, AlzantotTXL, PruthiGreedy, PruthiRandom, harder, wrap
from textattack_detect.recipes._base import SkipStopWords


class Fixed(WordWeights):
    """`weights` maps a text to its outputs."""

    def __call__(self, texts):
        return torch.tensor([self.weights.get(text, self.bias) for text in texts])


def probabilities(wrapper, texts, **head):
    goal = PruthiGreedy.build(wrapper, **head).goal_function
    return torch.stack(goal._call_model(list(map(AttackedText, texts)))).flatten().tolist()


def test_one_rounded_row_does_not_make_logits_of_a_batch():
    wrapper = Fixed({"a": [0.9999, 0.0], "b": [0.9, 0.1]})
    assert probabilities(wrapper, "ab") == pytest.approx([1, 0, 0.9, 0.1])


def test_logits_that_add_up_to_one_are_still_logits():
    low = 1 / (1 + math.exp(5))
    assert probabilities(Fixed({"a": [3.0, -2.0]}, [2.0, -1.0]), "a") == pytest.approx(
        [1 - low, low]
    )


@pytest.mark.parametrize(("usual", "positive"), [(0.9, 0.25), (-3.0, 1 / (1 + math.exp(-0.25)))])
def test_a_single_output_is_the_second_class_s(usual, positive):
    wrapper = Fixed({"a": [0.25]}, [usual])
    assert probabilities(wrapper, "a", head="one-logit") == pytest.approx([1 - positive, positive])


@pytest.mark.parametrize("usual", [[0.7, 0.6], [0.99, 0.01]])
def test_sigmoids_are_never_put_through_a_softmax(usual):
    with pytest.raises(DetectError, match="multi-label"):
        probabilities(Fixed({"a": [0.9, 0.8]}, usual), "a")


def test_small_logits_are_not_taken_for_sigmoids():
    assert probabilities(Fixed({"a": [0.3, 0.3]}, [2.0, -1.0]), "a") == [0.5, 0.5]


def test_many_classes_get_one_softmax(tmp_path):
    model, tokenizer = classifier(tmp_path, num_labels=500)
    # One sure class among many equal ones: the sum then misses 1 by more than the host allows.
    model.classifier.weight.data[1:] = 0
    model.classifier.bias.data[0] = 10
    texts = TEXTS[:200]
    expected = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.softmax(1)
    wrapper = wrapped(model, tokenizer)
    found = probabilities(wrapper, texts)
    assert found == pytest.approx(expected.flatten().tolist(), abs=1e-5)


def test_a_rounding_black_box_can_reach_a_high_confidence():
    wrapper = Fixed({"good film": [0.0, 0.999]}, [0.999, 0.0])
    result = harder(PruthiGreedy.build(wrapper), min_confidence=0.99).attack("good film", 1)
    assert record_of(result).outcome == "successful"


def test_stop_words_are_shielded_in_any_case():
    assert SkipStopWords()._get_modifiable_indices(AttackedText("This this film THIS")) == {2}


@pytest.mark.parametrize("wrong", [False, True], ids=["failed", "skipped"])
def test_a_run_with_no_success_ends_without_warnings(attack, victim, wrong):
    label = victim.probabilities(["10/10 film"]).argmax() ^ wrong
    Path("none.csv").write_text(f"text,label\n10/10 film,{label}\n")
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        attack("--log-summary-to-json=s.json", "--query-budget=1", data="none.csv", count=1)
    summary = json.loads(Path("s.json").read_text())["Attack Results"]
    assert summary["Number of successful attacks:"] == 0


def outcomes(attacks):
    torch.manual_seed(0)
    rows = list(zip(TEXTS[:4], LABELS, strict=False))
    return [[record_of(attack.attack(*row)) for row in rows] for attack in attacks]


def test_every_recipe_gives_the_same_results_in_a_spawned_worker(models, tmp_path_factory):
    wrapper = wrap(models.victim)
    attacks = [
        PruthiGreedy.build(wrapper),
        harder(PruthiRandom.build(wrapper, max_steps=5), min_confidence=0.6),
        AlzantotTXL.build(wrapper, synonyms=models.synonyms, language_model=models.lm),
        SEA.build(
            wrapper,
            translators=str(tiny_marian.pivots_file(tmp_path_factory.getbasetemp())),
            guard=models.pairs,
            language_model=models.lm,
        ),
    ]
    expected = outcomes(attacks)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        assert worker.submit(outcomes, attacks).result() == expected
    assert all(any(record.queries > 1 for record in own) for own in expected[:3])
