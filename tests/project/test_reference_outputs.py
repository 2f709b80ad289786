"""Tiny fits, attacks and figures repeat what was recorded under their declared versions.

`make reference-outputs` sets RECORD, which stores the outputs of new versions.
"""

import itertools
import json
import os
import re
import runpy
import zlib
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_suites
import torch
import transformers
from tiny_classifiers import SAMPLE, TEXTS, classifier, config, save, tokenizer

from textattack_detect import recipes
from textattack_detect._defaults import DETECTOR_METHODS, RECIPES, RESULTS_VERSION
from textattack_detect._monitor.registry import BUILT_IN
from textattack_detect._text.disguises import ENTITIES, USUAL_KINDS
from textattack_detect.recipes import _rewrite, _sea

HERE = Path(__file__).parents[1]
RECORDED = HERE / "data/reference-outputs.json"
verify = SimpleNamespace(**runpy.run_path(HERE.parent / "benchmarks/verify.py"))
# It is trained in double precision, so another processor finds the same attacks on it.
FILTER = """
import csv
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

with open({!r}, encoding="utf-8") as file:
    rows = list(csv.reader(file, delimiter="\\t", quoting=csv.QUOTE_NONE))[1:]
model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(*zip(*rows))
""".format(str(SAMPLE))  # noqa: UP032
TWO_COLUMNS = '''
from dataclasses import dataclass
from textattack_detect import Detector

@dataclass
class Shape(Detector):
    """Doubt and unknown words."""
    def score(self, batch):
        return list(zip(-batch.probabilities.max(axis=1), map(len, batch.unreadable)))
'''


def check(*outputs):
    problems = [verify.problem_with(output, RECORDED, "RECORD" in os.environ) for output in outputs]
    assert list(filter(None, problems)) == []


def with_fixed_weights(model):
    """Weights that depend on no version of torch or transformers."""
    for name, weights in model.named_parameters():
        drawn = np.random.default_rng(zlib.crc32(name.encode())).normal(0, 0.3, weights.shape)
        is_scale = re.search(r"(LayerNorm|ln_\w)\.weight", name)
        weights.data.copy_(torch.tensor(drawn + bool(is_scale)))
    return model.eval()


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    root = tmp_path_factory.mktemp("fixed")
    victim, vocabulary = classifier(root / "victim")
    with torch.no_grad():  # Balance the classes.
        inputs = vocabulary(TEXTS[:99], padding=True, truncation=True, return_tensors="pt")
        with_fixed_weights(victim).classifier.bias -= victim(**inputs).logits.mean(0)
    masked = with_fixed_weights(transformers.BertForMaskedLM(config("bert", vocabulary)))
    causal = with_fixed_weights(transformers.GPT2LMHeadModel(config("gpt2", vocabulary)))
    with_start = tokenizer(root / "lm")
    with_start.bos_token = "[CLS]"
    words = sorted(set(re.findall("[a-z]{4,}", " ".join(TEXTS).lower())))
    common = ["film", "good", "never", "story"]
    synonyms = {word: [common[len(word) % 4], common[ord(word[0]) % 4]] for word in words}
    (root / "synonyms.json").write_text(json.dumps(synonyms))
    (root / "filter.py").write_text(FILTER)
    return SimpleNamespace(
        victim=save(root / "victim", victim, vocabulary),
        masked=save(root / "masked", masked, vocabulary),
        lm=save(root / "lm", causal, with_start),
        synonyms=str(root / "synonyms.json"),
        script=root / "filter.py",
        filter=runpy.run_path(root / "filter.py")["model"],
    )


@pytest.mark.parametrize("task", ["plain", "pairs", "protected"])
def test_new_fits_give_the_recorded_scores(fixed, task):
    settings = {
        "lm.model": fixed.lm,
        "fgws.synonyms": fixed.synonyms,
        **{f"disp.{part}": fixed.masked for part in ("discriminator", "estimator", "vectors")},
        "combined.encoder": fixed.masked,
        **{f"{name}.training_words": 2000 for name in ("combined", "disp")},
        **{f"{name}.speller": fixed.masked for name in ("combined", "fgws", "disp")},
    }
    if task == "protected":
        check(*verify.fits(task, fixed.filter, protect="negative", settings=settings))
    else:
        settings |= {"mdre.encoders": f"victim,{fixed.masked}", "rde.components": 4}
        check(*verify.fits(task, fixed.victim, settings=settings))


class Thesaurus:
    """Stands in for a translator, whose int8 arithmetic differs from processor to processor."""

    fingerprint = "thesaurus"

    def fits(self, text):
        return True

    def spelling(self, text):
        return text

    def log_probabilities(self, pairs):
        return [0.0] * len(pairs)

    def translate(self, texts, beams):
        def variants(text):
            swaps = itertools.product(re.findall("[a-z]{4,}", text), ["wonderful", "awful"])
            return [text, *(text.replace(old, new, 1) for old, new in swaps)][:beams]

        return [variants(re.sub(r"^>>\w+<< ", "", text)) for text in texts]


def reworded(prompts):
    texts = (prompt.rpartition("\n")[2] for prompt in prompts)
    return [Thesaurus().translate([text], 9)[0][-1 - n % 3] for n, text in enumerate(texts)]


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_finds_the_recorded_attacks(fixed, recipe, monkeypatch):
    least_sure = fixed.filter.predict_proba(TEXTS).max(axis=1).round(6).argsort(kind="stable")
    settings, texts = {}, [TEXTS[row] for row in least_sure[:200:40]]
    if recipe == "alzantot-txl":
        settings = {"synonyms": fixed.synonyms, "language_model": fixed.lm}
    elif recipe == "sea":
        monkeypatch.setattr(_sea, "load_translators", lambda _: defaultdict(Thesaurus))
        settings = {"guard": None, "language_model": None}
    elif recipe == "rewrite":
        monkeypatch.setattr(_rewrite, "load_writer", lambda *_: reworded)
        settings = {"guard": None}
    rows = list(zip(texts, fixed.filter.predict_proba(texts).argmax(axis=1).tolist(), strict=True))
    attack = recipes.build(recipe, fixed.filter, **settings)
    attack.goal_function.query_budget = 300
    check(verify.attacks(recipe, attack, rows))


@pytest.mark.parametrize("protect", ["", "negative"])
def test_a_suite_gives_the_recorded_figures(fixed, protect, tmp_path):
    (tmp_path / "shape.py").write_text(TWO_COLUMNS)
    task = f"controls = 20\nprotect = '{protect}'" if protect else "controls = 20"
    text = tiny_suites.suite(SimpleNamespace(victim=fixed.script), "", task, '["shape.py:Shape"]')
    kinds = [kind for kind in USUAL_KINDS if kind != ENTITIES]
    tiny_suites.run(
        tmp_path, text.replace('"deepwordbug"', f'"disguise"\nsettings.kinds = {kinds}')
    )
    for name in ("softmax", "shape"):
        result = tiny_suites.result(tmp_path, f"detectors/{name}.json")
        parts = {key: result[key] for key in ("cells", "accuracy", "controls")}
        for key, figures in flattened(parts):
            title = f"suite/{protect or 'plain'}/{name}/{key}"
            check(verify.Output(title, [RESULTS_VERSION], figures))


def flattened(parts):
    """Each part's figures as short strings, so that every one of them must repeat."""

    def lines(value, path):
        if isinstance(value, dict):
            return [line for key, own in value.items() for line in lines(own, f"{path} {key}")]
        return [f"{path} {sum(value) if path.endswith('draws') else value}".strip()]

    return [(key, [lines(own, "")]) for key, own in parts.items()]


def test_a_change_without_a_new_version_is_noticed_and_cannot_be_recorded(tmp_path):
    path, first = tmp_path / "outputs.json", verify.Output("lid", [1], [0.0, 1.0, 2.0])
    assert "no record" in verify.problem_with(first, path, False)
    assert verify.problem_with(first, path, True) is None
    assert verify.problem_with(first._replace(values=[0.0, 1.001, 2.0]), path, False) is None
    changed = first._replace(values=[0.0, 1.1, 2.0])
    assert "raise its version" in verify.problem_with(changed, path, True)
    assert verify.problem_with(changed._replace(version=[2]), path, True) is None
    assert "no record" in verify.problem_with(first, path, False)


def test_the_table_of_method_versions_is_that_of_the_detectors():
    assert {name: kind.method_version for name, kind in BUILT_IN.items()} == DETECTOR_METHODS
