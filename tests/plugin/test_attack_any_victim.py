"""The whole command on victims of many kinds, and every recipe on any text that people type."""

import json
from pathlib import Path

import pytest
import tiny_marian
from tiny_classifiers import classifier, save

from textattack_detect import read_log
from textattack_detect._io.records import UNEDITABLE

ODD_TEXTS = [
    "10/10 !!! :-)",
    "\U0001f600 tr\u00e8s \u00e9mouvant \u5f88\u597d \u0445\u043e\u0440\u043e\u0448\u043e",
    "go\u200bod \x00\x1b[31m <b>film</b> [[bad]] <SPLIT> [MASK] wonderful",
    "a" * 5000,
    "A wonderful film that never drags. " * 20,
]
SCIKIT_LEARN = """
import textattack
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from tiny_classifiers import LABELS, TEXTS

words = CountVectorizer().fit(TEXTS)
regression = LogisticRegression().fit(words.transform(TEXTS), LABELS)
model = textattack.models.wrappers.SklearnModelWrapper(regression, words)
"""
LSTM = """
import re
from unittest import mock

import numpy as np
import textattack
import torch
from textattack.models import helpers
from tiny_classifiers import TEXTS


def small_embedding(emb_layer_trainable):
    words = sorted(set(re.findall("[a-z]+", " ".join(TEXTS).lower())))
    vectors = np.random.default_rng(0).normal(size=(len(words), 16))
    return helpers.glove_embedding_layer.EmbeddingLayer(embedding_matrix=vectors, word_list=words)


torch.manual_seed(0)
with mock.patch.object(helpers.lstm_for_classification, "GloveEmbeddingLayer", small_embedding):
    network = helpers.LSTMForClassification(hidden_size=16, max_seq_length=32).eval()
model = textattack.models.wrappers.PyTorchModelWrapper(network, network.tokenizer)
network.out.bias.data -= torch.as_tensor(model(TEXTS[:60])).mean(0)  # So it gives both classes.
"""


def with_detectors(models, names):
    own = (f"{k}={v}" for k, v in models.settings.items() if k.split(".")[0] in names.split(","))
    common = ["--log-to-jsonl=out.jsonl", "--detector-reference-size=100", "--query-budget=60"]
    common.append("--label-map=negative:0,positive:1")
    return [f"--detector={names}", *common, *(f"--detector-setting={item}" for item in own)]


def check(count, names):
    records = read_log("out.jsonl")
    assert len(records) == count
    assert {record.error for record in records} <= {None, UNEDITABLE}
    assert any(record.outcome != "skipped" for record in records)
    for record in (record for record in records if not record.error):
        assert record.detections["original"]["prediction"] == record.original_prediction
        assert list(record.detections["perturbed"]["scores"]) == names.split(",")


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2", "bart", "gpt2"])
def test_transformers(attack, models, tmp_path, family):
    model, tokenizer = classifier(tmp_path / family, family, num_labels=2)
    tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names
    victim = save(tmp_path / family, model, tokenizer)
    names = "mle,gradmask,combined"
    attack(*with_detectors(models, names), "--detector-fpr=0.5", "--shuffle", model=victim)
    check(6, names)


@pytest.mark.parametrize("script", [SCIKIT_LEARN, LSTM], ids=["scikit-learn", "lstm"])
def test_black_boxes(attack, models, script):
    Path("victim.py").write_text(script)
    names = "softmax,combined"
    attack("--model-from-file=victim.py", *with_detectors(models, names), model=None)
    check(6, names)


@pytest.mark.parametrize("recipe", ["pruthi-greedy", "pruthi-random", "alzantot-txl", "sea"])
@pytest.mark.parametrize("goal", [[], ["--evade", "--min-confidence=0.6"]], ids=["plain", "harder"])
def test_any_text(attack, models, victim, tmp_path_factory, recipe, goal):
    labels = [("negative", "positive")[i] for i in victim.probabilities(ODD_TEXTS).argmax(axis=1)]
    rows = ({"text": text, "label": label} for text, label in zip(ODD_TEXTS, labels, strict=True))
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("clean.txt").write_text("".join(f"a good film, take {n}\n" for n in range(150)))
    options = [*with_detectors(models, "softmax"), "--detector-reference=clean.txt", *goal]
    options.append("--detector-calibration=clean.txt")
    if recipe == "alzantot-txl":
        options += [f"--synonyms={models.synonyms}", f"--language-model={models.lm}"]
    if recipe == "sea":
        options += [f"--translators={tiny_marian.pivots_file(tmp_path_factory.getbasetemp())}"]
        options += [f"--recipe-setting=guard={models.pairs}", f"--language-model={models.lm}"]
    attack(*options, data="odd.jsonl", recipe=recipe)
    check(len(ODD_TEXTS), "softmax")
