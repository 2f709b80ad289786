"""Our Transformer-XL against numbers from transformers' own, and the checks on a checkpoint."""

import gzip
import json
import os
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_language_models import XL_EXPECTED, XL_SETTINGS, seeded_weights

from textattack_detect._errors import DetectError
from textattack_detect._language.lm import Slot, load_language_model, transformer_xl
from textattack_detect._language.lm.transformer_xl import (
    TransformerXL,
    build_network,
    read_config,
    shuffle_margin,
    tied_keys,
    wikitext_tokens,
)
from textattack_detect._language.lm.transformer_xl_network import Network
from textattack_detect._models import hub

EXPECTED = json.loads(XL_EXPECTED.read_text())
WORDS = ["<eos>", *(f"w{number}" for number in range(1, 57)), "@-@", "wlast", "<unk>"]
VOCABULARY = {word: number for number, word in enumerate(WORDS)}
# No text gives the start token, so one more word stands for it.
READABLE = VOCABULARY | {"w0": 0}
TEXT = [["w0", *WORDS[1:]][number] for number in EXPECTED["ids"]]
FLAG = "--language-model"


def checkpoint():
    return seeded_weights(EXPECTED["shapes"]) | {
        "transformer.pos_emb.inv_freq": torch.tensor(EXPECTED["inv_freq"])
    }


@pytest.fixture(scope="module")
def model():
    network = build_network(read_config(XL_SETTINGS), checkpoint(), tied_keys(XL_SETTINGS))
    return TransformerXL(network, READABLE)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(XL_SETTINGS | {"model_type": "transfo-xl"}))
    (tmp_path / "vocab.json").write_text(json.dumps(VOCABULARY))
    torch.save(checkpoint(), tmp_path / "pytorch_model.bin")
    return tmp_path


def test_key_names_are_those_of_transformers():
    assert sorted(Network(read_config(XL_SETTINGS)).state_dict()) == EXPECTED["keys"]


def test_losses_equal_those_of_transformers_in_any_batch(model):
    lengths = [300, 1, 0, 17, 256, 257]
    results = model.token_losses([" ".join(TEXT[:length]) for length in lengths])
    for length, (_, losses) in zip(lengths, results, strict=True):
        np.testing.assert_allclose(losses, EXPECTED["losses"][:length], atol=1e-4, rtol=0)


def test_whole_distributions_from_shared_prefixes_equal_those_of_transformers(model):
    expected = {int(n): losses for n, losses in EXPECTED["next_word_losses"].items()}
    text = " ".join(TEXT)
    spans = model.tokenize([text])[0].spans
    slots = [Slot(*spans[n], ["w0", *WORDS[1:-1]]) for n in expected]
    for losses, wanted in zip(model.slot_losses(text, slots), expected.values(), strict=True):
        np.testing.assert_allclose(losses, wanted[:-1], atol=1e-4, rtol=0)


@settings(max_examples=15)
@given(st.sets(st.integers(0, 295) | st.integers(253, 258), max_size=4), st.integers(0, 3))
def test_a_shared_prefix_scores_as_a_full_pass_does(model, positions, right_context):
    words = [word if word[0] == "w" else "w1" for word in TEXT]
    text, choices = " ".join(words), ["w3", "w30-w50"]
    spans = model.tokenize([text])[0].spans
    results = model.slot_losses(text, [Slot(*spans[n], choices) for n in positions], right_context)
    for n, losses in zip(positions, results, strict=True):
        texts = [" ".join([*words[:n], c, *words[n + 1 :][:right_context]]) for c in choices]
        full = [result.losses[n:].sum() for result in model.token_losses(texts)]
        np.testing.assert_allclose(losses, full, atol=1e-4)


def test_a_word_outside_the_vocabulary_is_never_likely(model):
    (losses,) = model.slot_losses("w1 w2 strange", [Slot(3, 5, ["w4", "odd", "w4-odd"])], 1)
    assert np.isfinite(losses).tolist() == [True, False, False]


@pytest.mark.parametrize(("text", "tokens"), EXPECTED["tokens"].items())
def test_tokens_equal_those_of_transformers(text, tokens):
    assert [token for token, _, _ in wikitext_tokens(text, {"Mr.", "U.S.", "yes."})] == tokens


@given(st.text("aB1 .,-'@\n\u00e9\u2019_<", max_size=30))
def test_spans_cover_every_visible_character_once(text):
    pieces = [text[start:end] for _, start, end in wikitext_tokens(text, {"B.", "a.a."})]
    assert "".join(pieces) == "".join(text.split())


@pytest.mark.parametrize("layout", ["published", "safetensors", "list", "tokenizer", "lines"])
def test_every_file_layout_gives_the_same_model(folder, model, monkeypatch, layout):
    monkeypatch.setattr(transformer_xl, "_LEAST_MARGIN", -np.inf)
    if layout == "published":  # Tied weights under both names, in the format of 2019.
        path = folder / "pytorch_model.bin"
        torch.save(model.network.state_dict(), path, _use_new_zipfile_serialization=False)
    elif layout == "safetensors":
        (folder / "pytorch_model.bin").unlink()
        safetensors.torch.save_file(checkpoint(), folder / "model.safetensors")
    elif layout == "lines":
        (folder / "vocab.json").unlink()
        (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    else:
        content = WORDS if layout == "list" else {"sym2idx": VOCABULARY, "lower_case": False}
        (folder / "vocab.json").write_text(json.dumps(content))
    loaded = pickle.loads(pickle.dumps(load_language_model(str(folder), FLAG)))
    losses = loaded.token_losses([" ".join(TEXT[:8])])[0].losses
    np.testing.assert_allclose(losses, EXPECTED["losses"][:8], atol=1e-4)


def refusal(folder):
    with pytest.raises(DetectError, match=f"Pick another with {FLAG}") as error:
        load_language_model(str(folder), FLAG)
    assert "\n" not in str(error.value)
    return str(error.value)


def test_untrained_weights_are_refused(folder):
    assert "nats a token above its shuffle" in refusal(folder)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("crit.cluster_bias", None, "lacks crit.cluster_bias"),
        ("crit.out_projs.0", None, "lacks crit.out_projs.0"),
        ("crit.extra", torch.zeros(1), "no place in the model: crit.extra"),
        ("crit.cluster_bias", torch.zeros(4), "crit.cluster_bias has the shape [4], not [3]"),
    ],
)
def test_weights_that_do_not_fit_are_refused(folder, key, value, message):
    weights = {k: v for k, v in (checkpoint() | {key: value}).items() if v is not None}
    torch.save(weights, folder / "pytorch_model.bin")
    assert message in refusal(folder)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.json", WORDS[:-1], "has 59 words, and the model 60"),
        ("vocab.json", [*WORDS[:-1], "other"], "has no <unk>"),
        ("vocab.json", dict.fromkeys(WORDS, 1), "does not number its words from 0 to 59"),
        ("config.json", {"model_type": "transfo-xl"}, "config.json has no vocab_size"),
        ("config.json", {"model_type": "transfo-xl", "pre_lnorm": True}, "pre_lnorm = True"),
    ],
)
def test_vocabularies_and_configs_that_do_not_fit_are_refused(folder, name, content, message):
    (folder / name).write_text(json.dumps(content))
    assert message in refusal(folder)


def test_code_in_a_checkpoint_or_a_pickled_vocabulary_never_runs(folder):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    torch.save({"weight": MakesAFolder()}, folder / "pytorch_model.bin")
    assert "holds more than weights" in refusal(folder)
    (folder / "vocab.json").unlink()
    (folder / "vocab.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    assert "it has no vocab.json or vocab.txt" in refusal(folder)
    assert not (folder / "ran").exists()


@pytest.fixture
def on_the_hub(folder, stand_in_hub, monkeypatch):
    monkeypatch.setattr(transformer_xl, "_LEAST_MARGIN", -np.inf)
    return stand_in_hub.publish("some/model", folder)


def test_a_hub_model_costs_only_its_vocabulary_and_weights(on_the_hub, stand_in_hub):
    assert load_language_model("some/model", FLAG).vocabulary == VOCABULARY
    assert stand_in_hub.downloads == ["config.json", "vocab.json", "pytorch_model.bin"]
    stand_in_hub.failures["*"] = "offline"
    assert load_language_model("some/model", FLAG).vocabulary == VOCABULARY


def test_a_hub_model_is_pinned_to_its_commit(on_the_hub, stand_in_hub, models):
    with hub.pinned(revisions := {}):
        load_language_model("some/model", FLAG)
    assert revisions == {"some/model": on_the_hub}
    stand_in_hub.publish("some/model", models.lm)
    with hub.pinned(revisions):
        assert load_language_model("some/model", FLAG).vocabulary == VOCABULARY


@pytest.mark.parametrize("failure", [403, 429, 503, "timed out"])
def test_a_vocabulary_that_the_hub_withholds_is_not_called_missing(
    on_the_hub, stand_in_hub, failure
):
    stand_in_hub.failures["vocab.json"] = failure
    with pytest.raises(DetectError, match=f"vocab.json is not in the cache.*{failure}"):
        load_language_model("some/model", FLAG)


@pytest.mark.slow
@pytest.mark.skipif("TRANSFORMER_XL" not in os.environ, reason="set TRANSFORMER_XL to opt in")
class TestPublishedWeights:
    """TRANSFORMER_XL=transfo-xl/transfo-xl-wt103, or a folder that holds it."""

    @pytest.fixture(scope="class")
    def published(self):
        return load_language_model(os.environ["TRANSFORMER_XL"], "TRANSFORMER_XL")

    def test_it_knows_english(self, published):
        assert len(published.vocabulary) == 267_735
        assert shuffle_margin(published) > 3
        slot = Slot(26, 32, ["States", "rivers", "slowly"])
        (losses,) = published.slot_losses("He was born in the United States.", [slot])
        assert losses[0] + 5 < min(losses[1:])

    def test_its_perplexity_on_wikitext_is_low(self, published, shared_data):
        with gzip.open(shared_data / "wikitext" / "wikitext-2.test.txt.gz", "rt") as file:
            paragraphs = [line for line in file if len(line) > 500][:10]
        losses = np.concatenate([losses for _, losses in published.token_losses(paragraphs)])
        assert np.exp(losses.mean()) < 150
