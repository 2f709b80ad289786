import json
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from textattack.models.wrappers import HuggingFaceModelWrapper
from tiny_classifiers import classifier, save, wrapped
from transformers.modeling_outputs import SequenceClassifierOutput

from textattack_detect import Batch, DetectError
from textattack_detect._heads import Head
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.families import length_groups
from textattack_detect._models.victim import Victim

TEXTS = ["A good film that never drags, with a story worth the time.", "Dull.", "good " * 200]


def test_shortcuts_leave_the_model_as_it_was(tmp_path):
    model, tokenizer = classifier(tmp_path)
    wrapped(model, tokenizer)(TEXTS)
    states = model.base_model(**tokenizer("Dull.", return_tensors="pt")).last_hidden_state
    assert states.shape == (1, 4, 32)
    assert not any(module._forward_hooks for module in model.modules())


def test_a_user_s_own_head_sees_every_token(tmp_path):
    model, tokenizer = classifier(tmp_path)

    class BertForSequenceClassification(type(model)):
        def forward(self, **inputs):
            last = self.bert(**inputs).last_hidden_state[:, -1]
            return SequenceClassifierOutput(logits=self.classifier(last))

    model.__class__ = BertForSequenceClassification
    expected = model(**tokenizer("Dull.", return_tensors="pt")).logits.softmax(1).detach().numpy()
    found = wrapped(model, tokenizer)(["Dull."])
    assert found.numpy() == pytest.approx(expected, abs=1e-5)


def test_a_sentence_encoder_is_mean_pooled(tmp_path):
    model, tokenizer = classifier(tmp_path)
    save(tmp_path, model.base_model, tokenizer)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_mean_tokens": True}))
    states = model.base_model(**tokenizer("Dull.", return_tensors="pt")).last_hidden_state
    found = Encoder.load(str(tmp_path), "--flag").encode(TEXTS)[1][1, -1]
    assert found == pytest.approx(states[0].mean(0).detach().numpy(), abs=1e-4)


def test_a_user_s_wrapper_keeps_its_own_call_and_lends_its_layers(tmp_path):
    class Reversed(HuggingFaceModelWrapper):
        def __call__(self, texts):
            return super().__call__(texts).flip(1)

    parts = classifier(tmp_path)
    wrapper = Reversed(*parts)
    batch, stock = (
        Batch(TEXTS, Victim.of(wrapper)),
        Batch(TEXTS, Victim.of(wrapped(*parts))),
    )
    assert batch.probabilities == pytest.approx(stock.probabilities[:, ::-1], abs=1e-4)
    assert batch.layers == pytest.approx(stock.layers)


def test_a_model_in_training_mode_runs_without_dropout_and_is_left_as_it_was(tmp_path):
    model, tokenizer = classifier(tmp_path)
    wrapper = wrapped(model, tokenizer)
    expected = wrapper(TEXTS)
    model.train()
    assert torch.equal(wrapper(TEXTS), expected)
    assert model.training


def test_a_tokenizer_without_a_pad_token_uses_its_end_token(tmp_path):
    model, tokenizer = classifier(tmp_path, "gpt2", pad_token_id=None)
    tokenizer.pad_token, tokenizer.eos_token = None, "[MASK]"
    wrapper = wrapped(model, tokenizer)
    assert wrapper(TEXTS)[1].numpy() == pytest.approx(wrapper(TEXTS[1:2])[0].numpy(), abs=1e-5)


def test_half_precision_scores_add_up_to_one(tmp_path):
    model, tokenizer = classifier(tmp_path, num_labels=4)
    totals = wrapped(model.bfloat16(), tokenizer)(TEXTS).sum(1)
    assert ((totals - 1).abs() < 1e-6).all()


def test_a_binary_head_becomes_two_classes(tmp_path):
    model, tokenizer = classifier(tmp_path, num_labels=1, problem_type="multi_label_classification")
    positive = model(**tokenizer("Dull.", return_tensors="pt")).logits.sigmoid().item()
    found = wrapped(model, tokenizer)(["Dull."])[0].tolist()
    assert found == pytest.approx([1 - positive, positive], abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_labels": 1}, "regression"),
        ({"num_labels": 3, "problem_type": "regression"}, "regression"),
    ],
)
def test_other_kinds_of_head_are_refused(tmp_path, options, message):
    with pytest.raises(DetectError, match=message):
        Victim.of(save(tmp_path, *classifier(tmp_path, **options)))


def test_models_that_do_not_classify_are_refused(tmp_path, models):
    with pytest.raises(DetectError, match="GPT2LMHeadModel; only classifiers"):
        Victim.of(models.lm)
    model, tokenizer = classifier(tmp_path, "bart")
    with pytest.raises(DetectError, match="sequence-to-sequence"):
        Victim.of(save(tmp_path, model.base_model, tokenizer))
    model, tokenizer = classifier(tmp_path)
    with pytest.raises(DetectError, match="no trained BertForSequenceClassification weights"):
        Victim.of(save(tmp_path, model.base_model, tokenizer))
    with pytest.raises(DetectError, match="do not show its classes"):
        Victim.of(lambda texts: texts).probabilities(["translate me"])


@pytest.mark.parametrize(
    ("outputs", "positive"),
    [
        ([3.0, -2.0], 1 / (1 + math.exp(5))),
        ([0.9999, 0.0], 0.0),
        ([0.25], 0.25),
        ([-2.0], 1 / (1 + math.exp(2))),
    ],
)
def test_a_black_box_s_outputs_become_probabilities(outputs, positive):
    head = Head(kind="one-logit" if len(outputs) == 1 else None)
    victim = Victim.of(lambda texts: [outputs] * len(texts), head)
    assert victim.probabilities(["a"])[0] == pytest.approx([1 - positive, positive])


@given(st.lists(st.integers(1, 50), max_size=40), st.integers(1, 200))
def test_groups_hold_every_row_once_and_keep_the_budget(lengths, budget):
    groups = list(length_groups(lengths, budget, torch.device("cpu")))
    assert sorted(row for group in groups for row in group) == list(range(len(lengths)))
    for group in groups:
        assert len(group) == 1 or len(group) * max(lengths[row] for row in group) <= budget


def test_only_a_cpu_makes_more_passes_to_spare_padding():
    lengths = [5] * 20 + [60, 61]
    short, long = list(range(20)), [20, 21]
    assert list(length_groups(lengths, 2048, torch.device("cpu"))) == [short, long]
    assert list(length_groups(lengths, 2048, torch.device("cuda"))) == [short + long]
