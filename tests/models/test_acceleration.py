"""The fast matrix products give torch's own results."""

import contextlib

import pytest
import tiny_classifiers
import torch

from textattack_detect._models.acceleration import fast_matmul, packed_matmul


@pytest.mark.parametrize("family", ["bert", "gpt2", "bart"])
def test_outputs_and_gradients_are_torch_s(family, tmp_path):
    model, tokenizer = tiny_classifiers.classifier(tmp_path, family)
    inputs = tokenizer(tiny_classifiers.TEXTS[:5], padding=True, return_tensors="pt")
    found = []
    for context in (contextlib.nullcontext(), fast_matmul(learning=True)):
        with context:
            logits = model(**inputs).logits
        weights = list(model.parameters())
        found.append([logits, *torch.autograd.grad(logits.square().sum(), weights)])
    torch.testing.assert_close(found[1], found[0], rtol=1e-3, atol=1e-3)


def test_packed_weights_give_the_same_outputs():
    layer, states = torch.nn.Linear(70, 50), torch.linspace(-1, 1, 420).view(2, 3, 70)
    expected = layer(states)
    with torch.inference_mode(), packed_matmul(layer):
        torch.testing.assert_close(layer(states), expected)
