"""A quick victim guides the search, and the exact one has the last word."""

import pickle

import pytest
import torch
from textattack.attack_recipes import DeepWordBugGao2018
from textattack.models.wrappers import HuggingFaceModelWrapper
from tiny_classifiers import LABELS, TEXTS, classifier, wrapped
from toy_wrappers import WordWeights

from textattack_detect import DetectError, read_log
from textattack_detect._io.records import record_of
from textattack_detect._models import hub
from textattack_detect.recipes import PruthiGreedy, harder, with_quick_victim, wrap

ROWS = list(zip(TEXTS[:12], LABELS, strict=False))


@pytest.fixture
def halved(monkeypatch):
    """Takes the way of a GPU on any device."""
    half = torch.autocast(hub.device().type, torch.float16)
    monkeypatch.setattr("textattack_detect.recipes._victim.half_precision", lambda _: half)


@pytest.fixture
def wrapper(models, halved):
    return wrap(models.victim)


def records(attack):
    return [record_of(attack.attack(*row)) for row in ROWS]


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2", "bart", "gpt2"])
def test_half_precision_is_near_the_exact_model_and_packing_is_exact(tmp_path, family, halved):
    wrapper = wrapped(*classifier(tmp_path, family))
    exact, rough = wrapper(TEXTS[:20]), wrapper.rough()(TEXTS[:20])
    assert 0 < (rough - exact).abs().mean() < 0.05
    wrapper.freeze()
    torch.testing.assert_close(wrapper(TEXTS[:20]), exact, atol=1e-4, rtol=0)


def test_each_result_holds_the_exact_victim_s_outputs(wrapper):
    attack = with_quick_victim(PruthiGreedy.build(wrapper))
    results = [attack.attack(*row) for row in ROWS]
    assert sum(record_of(result).outcome == "successful" for result in results) > 3
    for side in (s for r in results for s in (r.original_result, r.perturbed_result)):
        exact = wrapper([side.attacked_text.text])[0].tolist()
        assert side.raw_output.tolist() == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("lie", ["every edit flips", "every original is wrong"])
def test_a_false_result_is_attacked_again(wrapper, lie):
    attack, originals = with_quick_victim(PruthiGreedy.build(wrapper)), dict(ROWS)

    def lying(texts):
        label = attack.goal_function.ground_truth_output
        right = [text in originals and lie == "every edit flips" for text in texts]
        return torch.eye(2)[[label if each else 1 - label for each in right]]

    attack.quick, lying.model = lying, None
    pairs = list(zip(records(attack), records(PruthiGreedy.build(wrapper)), strict=True))
    again = [(ours, exact) for ours, exact in pairs if ours.details]
    assert len(again) > 5
    for ours, exact in again:
        assert ours.details == {"attacked_again_exactly": True}
        assert (ours.perturbed, ours.queries) == (exact.perturbed, exact.queries)
    for ours, _ in pairs:
        flipped = wrapper([ours.perturbed]).argmax().item() != ours.label
        assert flipped == (ours.outcome != "failed")


def test_on_a_cpu_the_search_is_exact_and_says_so(models, caplog):
    wrapper = wrap(models.victim)
    wrapper.model.cpu()
    attack = with_quick_victim(PruthiGreedy.build(wrapper))
    assert attack.detect_provenance["quick_victim"] == "exact"
    assert "needs a GPU" in caplog.text
    assert records(attack) == records(PruthiGreedy.build(wrapper))


def test_it_survives_pickling_after_use(wrapper):
    wrapper.freeze()
    attack = with_quick_victim(PruthiGreedy.build(wrapper))
    first = records(attack)
    assert records(pickle.loads(pickle.dumps(attack))) == first


@pytest.mark.parametrize("goal", [[], ["--evade", "--min-confidence=0.7"]])
def test_the_command_logs_the_precision(attack, victim, goal, halved):
    options = ["--quick-victim", "--detector=softmax", "--log-to-jsonl=out.jsonl", *goal]
    attack(*options, "--query-budget=200", recipe="deepwordbug", count=10)
    won = [record for record in read_log("out.jsonl") if record.outcome == "successful"]
    assert won[0].run["quick_victim"] == "float16"
    for record, outputs in zip(won, victim.probabilities([r.perturbed for r in won]), strict=True):
        assert outputs[1 - record.label] >= (0.7 if goal else 0.5)
        assert not (goal and record.detections["perturbed"]["flagged"])


def test_refusals(wrapper):
    with pytest.raises(DetectError, match=r"Hugging Face transformer .* not WordWeights"):
        with_quick_victim(PruthiGreedy.build(WordWeights({})))
    stock = DeepWordBugGao2018.build(HuggingFaceModelWrapper(wrapper.model, wrapper.tokenizer))
    with pytest.raises(DetectError, match="quick victim last"):
        harder(with_quick_victim(stock), min_confidence=0.9)
