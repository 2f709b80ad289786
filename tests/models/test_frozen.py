"""The frozen helper models give the numbers of a plain pass, as arrays, and leave no mode on."""

import numpy as np
import pytest
import torch
import transformers

from textattack_detect._language.passages import passages_of, word_tokens
from textattack_detect._models.frozen import FrozenPromptedLM, FrozenTextEncoder, FrozenWordEncoder

TEXTS = ["a good film , and a story worth the time", "the film"]


def plain_layers(folder, text):
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    output = transformers.AutoModel.from_pretrained(folder)(**inputs, output_hidden_states=True)
    return [layer[0].detach().numpy() for layer in output.hidden_states]


@pytest.mark.parametrize(("depths", "layers"), [((), [-1]), ((0.01,), [1]), ((0.01, 1), [1, -1])])
def test_a_word_s_state_is_that_of_its_layers_and_the_caller_keeps_its_mode(models, depths, layers):
    encoder = FrozenWordEncoder(models.encoder, "", depths)
    passages = [passage for text in TEXTS for passage, _ in passages_of(text)]
    found = {}
    for row, states in encoder.word_states(word_tokens(encoder, passages)):
        assert torch.is_grad_enabled()
        assert isinstance(states, np.ndarray)
        found[row] = states
    assert found[0].shape == (9, encoder.width)
    plain = plain_layers(models.encoder, TEXTS[1])
    assert found[1] == pytest.approx(np.hstack([plain[layer][1:-1] for layer in layers]), abs=1e-4)


def test_a_text_s_embedding_is_its_pooled_last_layer(models):
    encoder = FrozenTextEncoder(models.encoder, "")
    found = encoder.embeddings(encoder.tokens(TEXTS))
    assert isinstance(found, np.ndarray)
    assert found[1] == pytest.approx(plain_layers(models.encoder, TEXTS[1])[-1][0], abs=1e-4)
    assert encoder.embeddings(encoder.tokens([])).shape == (0, found.shape[1])


def test_each_line_is_continued_as_if_it_followed_the_prompt_alone(models):
    model = FrozenPromptedLM(models.lm, "", "it is")
    plain = transformers.AutoModelForCausalLM.from_pretrained(models.lm)
    prompt, *lines = model.token_ids(["it is", *TEXTS])
    for line, ids, probabilities in zip(lines, *model.next_tokens(lines, 3), strict=True):
        expected = plain(torch.tensor([prompt + line])).logits[0, -1].softmax(0).topk(3)
        assert ids.tolist() == expected.indices.tolist()
        assert probabilities == pytest.approx(expected.values.tolist(), abs=1e-4)
