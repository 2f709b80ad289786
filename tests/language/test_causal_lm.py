"""Causal models, against plain passes through transformers."""

import pickle

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tiny_language_models import save_causal_model

from textattack_detect._errors import DetectError
from textattack_detect._language.lm import Slot, load_language_model
from textattack_detect._text.words import find_words

FLAG = "--language-model"
TEXTS = st.text("a good film.\n\u00e9\U0001f600", max_size=50)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load_language_model(save_causal_model(tmp_path_factory.mktemp("causal")), FLAG)


def ids_of(model, text):
    return model.tokenizer(text)["input_ids"]


@torch.no_grad()
def plain_losses(model, ids):
    inputs = torch.tensor([model.tokenizer.eos_token_id, *ids])
    logits = model.model(inputs[None, :-1].to(model.model.device)).logits[0].cpu()
    return torch.nn.functional.cross_entropy(logits, inputs[1:], reduction="none").numpy()


def assert_slots_equal_plain_passes(model, right_context):
    text, choices = "a good film is a fine plot", ["good", "a", "worse"]
    words = find_words(text)
    slots = [Slot(word.start, word.end, choices) for word in words]
    for n, losses in enumerate(model.slot_losses(text, slots, right_context)):
        before, after = text.split()[:n], text.split()[n + 1 :][:right_context]
        shared = len(ids_of(model, " ".join(before)))
        passes = [
            plain_losses(model, ids_of(model, " ".join([*before, c, *after]))) for c in choices
        ]
        np.testing.assert_allclose(losses, [p[shared:].sum() for p in passes], atol=1e-4)


def test_losses_and_spans_are_those_of_a_plain_pass(model):
    spans, losses = model.token_losses(["a good film", "the plot is a fine plot"])[0]
    assert spans.tolist() == [[0, 1], [1, 6], [6, 11]]
    np.testing.assert_allclose(losses, plain_losses(model, ids_of(model, "a good film")), atol=1e-5)


def test_nothing_to_score(model):
    ((spans, losses),) = model.token_losses([""])
    assert (spans.shape, losses.shape) == ((0, 2), (0,))
    assert model.token_losses([]) == model.slot_losses("a film", []) == []
    assert model.slot_losses("a film", [Slot(2, 6, [])])[0].shape == (0,)


def test_a_special_token_in_a_text_is_plain_characters(model):
    assert model.start_id not in model.tokenize(["a <end> film"])[0].ids


def test_windows_cover_a_long_text_and_keep_half_their_length_as_context(model):
    text = "the plot is a fine film and a good film " * 15
    ids, losses = ids_of(model, text), model.token_losses([text])[0].losses
    windows = [
        plain_losses(model, ids[start : start + 64]) for start in range(0, len(ids) - 32, 32)
    ]
    assert len(windows) == 4
    expected = np.concatenate([windows[0][:32], *(window[32:] for window in windows)])
    np.testing.assert_allclose(losses, expected, atol=1e-4)


@given(st.lists(TEXTS, max_size=4))
def test_losses_do_not_depend_on_the_batch(model, texts):
    for text, (spans, losses) in zip(texts, model.token_losses(texts), strict=True):
        np.testing.assert_allclose(losses, model.token_losses([text])[0].losses, atol=1e-4)
        assert (losses > 0).all()
        assert {i for start, end in spans for i in range(start, end)} == set(range(len(text)))


@pytest.mark.parametrize("right_context", [0, 2])
def test_a_shared_prefix_scores_as_a_full_pass_does(model, right_context):
    assert_slots_equal_plain_passes(pickle.loads(pickle.dumps(model)), right_context)


def test_all_candidates_of_a_sentence_take_one_pass(model):
    slots = [Slot(2, 6, ["fine", "xyz"]), Slot(7, 11, ["plot", "film"])]
    model.slot_losses("a good film", slots)  # The first call also tries out the mask.
    shapes = []
    with model.model.register_forward_hook(lambda _, inputs, __: shapes.append(inputs[0].shape)):
        model.slot_losses("a good film", slots)
    # The start token, "a" and " good"; then " ", "x" and "y", which lead to the end of " xyz".
    assert shapes == [(1, 6)]


def test_a_slot_far_into_a_long_text_is_scored_alone_as_among_others(model):
    text = "the plot is a fine film and a good film " * 15
    slots = [Slot(word.start, word.end, ["good", "worse", "x" * 99]) for word in find_words(text)]
    together = model.slot_losses(text, slots[::-1])[::-1]
    for n in (0, 31, 32, 149):
        np.testing.assert_allclose(together[n], model.slot_losses(text, [slots[n]])[0], atol=1e-3)
    ids = ids_of(model, text)[128:149] + ids_of(model, " good")
    assert together[149][0] == pytest.approx(plain_losses(model, ids)[-1], abs=1e-4)


@pytest.mark.parametrize(
    ("config", "settings", "shares"),
    [
        ("LlamaConfig", {"intermediate_size": 16}, True),
        ("BloomConfig", {}, False),
        (
            "GPTNeoConfig",
            {
                "attention_types": [[["local"], 1]],
                "num_layers": 1,
                "num_hidden_layers": 1,
                "window_size": 8,
            },
            False,
        ),
    ],
)
def test_other_architectures_give_exact_scores(tmp_path, caplog, config, settings, shares):
    folder = save_causal_model(tmp_path, getattr(transformers, config), **settings)
    assert_slots_equal_plain_passes(load_language_model(folder, FLAG), 1)
    assert caplog.text.count("cannot share one prefix") == (not shares)


def test_a_masked_model_is_refused(tmp_path):
    folder = save_causal_model(tmp_path, transformers.BertConfig, intermediate_size=16)
    with pytest.raises(DetectError, match=f"not a left-to-right language model. .* {FLAG}"):
        load_language_model(folder, FLAG)


def test_a_folder_with_no_model_is_one_line_that_names_the_flag(tmp_path):
    with pytest.raises(DetectError, match=rf"^cannot load [^\n]* Pick another with {FLAG}\.$"):
        load_language_model(str(tmp_path), FLAG)


@pytest.mark.slow
def test_distilgpt2_prefers_english():
    model = load_language_model("distilbert/distilgpt2", FLAG)
    (losses,) = model.slot_losses("It is a good film.", [Slot(8, 12, ["great", "buena"])])
    assert losses[0] + 8 < losses[1]


@given(TEXTS, st.lists(st.tuples(st.integers(0, 50), TEXTS), max_size=4))
def test_added_losses_are_the_differences_of_whole_passes(model, sentence, endings):
    sentence = sentence[:6]  # The tiny model's window is short.
    variants = [sentence[:place] + ending[:2] for place, ending in endings]
    base, *whole = (own.losses.sum() for own in model.token_losses([sentence, *variants]))
    found = model.added_losses(sentence, variants)
    np.testing.assert_allclose(found, np.array(whole) - base, atol=1e-3)
