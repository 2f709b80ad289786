"""Every family of transformers gives a text, in any batch, the answer that it gives it alone."""

import contextlib
import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from textattack.models.wrappers import HuggingFaceModelWrapper
from tiny_classifiers import TEXTS, WINDOW, classifier, fit_on, save, wrapped

from textattack_detect import Batch, DetectError, Monitor
from textattack_detect._models import acceleration
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.families import IGNORE_PADDING
from textattack_detect._models.victim import Victim

BATCH = [TEXTS[0], "Dull.", "good " * 200, "was [CLS]$20[SEP] now $10", "fine", TEXTS[1], "good"]
READ_LAST = ("xlnet", "bart", "t5", "gpt2", "llama", "mistral", "qwen2", "qwen3", "gemma")
CASES = {family: (family, {}) for family in [*sorted(IGNORE_PADDING), "convbert", "fnet"]}
CASES |= {
    "big_bird": ("big_bird", {}),
    "canine": ("canine", {}),
    "mean-pooled": ("modernbert", {"classifier_pooling": "mean"}),
    "another pad id": ("llama", {"pad_token_id": 1}),
    "no pad id": ("llama", {"pad_token_id": None}),
    "a negative pad id": ("llama", {"pad_token_id": -1}),
}


def alone(model, tokenizer, text):
    """On a copy, as BigBird changes itself."""
    inputs = tokenizer(text, truncation=True, return_tensors="pt")
    if model.config.model_type == "canine":  # It takes no fewer than four tokens.
        inputs = (
            tokenizer(text, padding="max_length", max_length=4, return_tensors="pt")
            if len(inputs["input_ids"][0]) < 4
            else inputs
        )
    with torch.no_grad():
        output = copy.deepcopy(model)(**inputs, output_hidden_states=True)
    states = (output.get("decoder_hidden_states") or output.hidden_states)[-1][0]
    if getattr(model.config, "classifier_pooling", None) == "mean":
        return output.logits.softmax(1)[0].numpy(), states.mean(0).numpy()
    return output.logits.softmax(1)[0].numpy(), states[
        -(model.config.model_type in READ_LAST)
    ].numpy()


@pytest.mark.parametrize("case", CASES)
def test_a_batch_gives_what_each_text_gets_alone(tmp_path, case):
    model, tokenizer = classifier(tmp_path, CASES[case][0], **CASES[case][1])
    if CASES[case][0] == "llama":
        tokenizer.padding_side = "left"
    probabilities, states = map(
        np.array, zip(*(alone(model, tokenizer, t) for t in BATCH), strict=True)
    )
    assert np.ptp(probabilities[:, 0]) > 1e-3
    wrapper = wrapped(model, tokenizer)
    assert wrapper(BATCH).numpy() == pytest.approx(probabilities, abs=1e-4)
    batch = Batch(BATCH, Victim.of(wrapper))
    assert batch.probabilities == pytest.approx(probabilities, abs=1e-4)
    assert batch.embeddings == pytest.approx(states, abs=2e-3)
    if case != "canine":  # It has no table of word embeddings.
        norms = batch.token_saliency
        assert [len(own) for own in norms[1:3]] == [4, WINDOW]
        assert norms[1] == pytest.approx(
            Batch(BATCH[1:2], batch._victim).token_saliency[0], rel=0.01
        )
        assert all(weights.grad is None for weights in model.parameters())


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_skipping_the_last_layer_s_other_tokens_keeps_the_gradients(tmp_path, family, monkeypatch):
    victim = Victim.of(wrapped(*classifier(tmp_path, family)))
    found = np.concatenate(Batch(BATCH, victim).token_saliency)
    monkeypatch.setattr(acceleration, "first_token_only", lambda _: contextlib.nullcontext())
    assert found == pytest.approx(np.concatenate(Batch(BATCH, victim).token_saliency), rel=0.01)
    assert found.all()


@pytest.mark.parametrize("family", ["bert", "xlnet", "bart", "gpt2"])
def test_a_bare_body_is_pooled_as_its_classifier_is(tmp_path, family):
    model, tokenizer = classifier(tmp_path, family)
    layers = Encoder(model, tokenizer).encode(BATCH)[1]
    assert layers.shape == (len(BATCH), 2, 32)
    assert Encoder(model.base_model, tokenizer).encode(BATCH)[1] == pytest.approx(layers, abs=1e-5)


@pytest.mark.parametrize("family", ["roberta", "mpnet", "longformer"])
def test_a_tokenizer_that_states_no_limit_stays_within_the_positions(tmp_path, family):
    model, tokenizer = classifier(tmp_path, family, pad_token_id=1)
    tokenizer.model_max_length = int(1e30)
    inputs = tokenizer("good " * 200, truncation=True, max_length=WINDOW, return_tensors="pt")
    found = Victim.of(HuggingFaceModelWrapper(model, tokenizer)).probabilities(["good " * 200])
    assert found == pytest.approx(model(**inputs).logits.softmax(1).detach().numpy(), abs=1e-4)


def test_a_classifier_s_weights_count_for_more_than_its_stated_architecture(tmp_path):
    model, tokenizer = classifier(tmp_path, "xlnet")
    config = Path(save(tmp_path, model, tokenizer)) / "config.json"
    stated = json.loads(config.read_text()) | {"architectures": ["XLNetLMHeadModel"]}
    config.write_text(json.dumps(stated))
    expected = alone(model, tokenizer, "Dull.")[0]
    assert Victim.of(tmp_path).probabilities(["Dull."])[0] == pytest.approx(expected, abs=1e-4)
    save(tmp_path, transformers.XLNetLMHeadModel(model.config), tokenizer)
    with pytest.raises(DetectError, match="is a XLNetLMHeadModel"):
        Victim.of(tmp_path)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("filler", [".", " ", "good "])
def test_a_long_text_gets_the_tokens_and_places_of_the_whole(tmp_path, side, filler):
    model, tokenizer = classifier(tmp_path)
    tokenizer.truncation_side = side
    text = f"A dull start{filler * 30_000} and a fine end"
    whole = tokenizer([text], truncation=True, return_offsets_mapping=True)
    found = Encoder(model, tokenizer).tokens([text], spans=True)
    assert {name: found[name] for name in whole} == dict(whole)


@pytest.mark.parametrize("classifier_on", ["cpu", "disk"])
def test_a_victim_with_a_device_map(models, attack, tmp_path, classifier_on):
    Path("victim.py").write_text(f"""
import textattack, transformers
parts = {{"bert": "cpu", "classifier": "{classifier_on}", "dropout": "cpu"}}
model = textattack.models.wrappers.HuggingFaceModelWrapper(
    transformers.AutoModelForSequenceClassification.from_pretrained(
        {models.victim!r}, device_map=parts, offload_folder="offload"
    ),
    transformers.AutoTokenizer.from_pretrained({models.victim!r}),
)
""")
    assert "Detector: gradmask" in attack(
        "--model-from-file=victim.py", "--detector=gradmask,mle", model=None
    )
    exec(Path("victim.py").read_text(), names := {})
    monitor = fit_on(names["model"], TEXTS[:200], "mle")
    monitor.save("guard")
    for loaded in (Monitor.load("guard"), Monitor.load("guard", models.victim)):
        assert loaded.score("fine")[0].scores == pytest.approx(
            monitor.score("fine")[0].scores, rel=1e-3
        )
