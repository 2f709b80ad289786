"""`harden`, on a small model-written spam task and on tiny transformers."""

import copy
import json
import random
from pathlib import Path

import numpy as np
import pandas
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tiny_classifiers import LABELS, TEXTS

from textattack_detect import DetectError, harden
from textattack_detect._cli import main
from textattack_detect._hardening import data, learners
from textattack_detect._io.datasets import labelled_of
from textattack_detect._models.victim import Victim
from textattack_detect._text import group_key

WORDS = "claim prize cash winner urgent voucher bonus jackpot offer reward ringtone credit".split()  # noqa: SIM905
_RNG = random.Random(0)
SPAMS = [f"{' '.join(_RNG.sample(WORDS, 6))} to 80{n % 4}55 www.win.example" for n in range(120)]
X, Y = [*TEXTS[:400], *SPAMS], ["ham"] * 400 + ["spam"] * 120
SCRIPT = """
import pandas
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

rows = pandas.read_csv("train.csv")
model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(rows.message, rows.kind)
"""


def fitted(texts=X, labels=Y):
    return make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(texts, labels)


@pytest.fixture(autouse=True)
def _small(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for kind, rounds in ((learners.Refitting, 4), (learners.Tuning, 1)):
        sizes = {"rounds": rounds, "attacked_texts": 45, "checked_texts": 10, "tested_texts": 20}
        for name, size in sizes.items():
            monkeypatch.setattr(kind, name, size)


def test_a_pipeline_s_clone_is_harder_to_evade_and_the_original_is_as_it_was(capsys):
    model = fitted()
    weights, state = model[-1].coef_.copy(), random.getstate()
    found = harden(model, (X, Y), protect="spam")
    assert (model[-1].coef_ == weights).all()
    assert (found is not model, hasattr(model, "hardening_"), random.getstate()) == (
        True,
        False,
        state,
    )
    before, after = (found.hardening_[side] for side in ("before", "after"))
    assert (
        after["attacks"]["retries"]["successes"]
        <= before["attacks"]["retries"]["successes"] / 2
        > 0
    )
    assert np.mean(found.predict(TEXTS[400:]) == "ham") > 0.97
    assert "New attempts with retries" in capsys.readouterr().err


def test_reviewed_texts_close_a_hole_and_the_command_writes_the_rows(capsys):
    hole = [f"=lovely pills shipped quietly, pharmacy {text}" for text in TEXTS[500:540]]
    pandas.DataFrame({"message": X, "kind": Y}).to_csv("train.csv", index=False)
    pandas.DataFrame({"Text": hole[:30], "Label": "Block"}).to_csv("seen.csv", index=False, sep=";")
    Path("filter.py").write_text(SCRIPT)
    main(
        [
            "harden",
            "filter.py",
            "train.csv",
            "--protect=spam",
            "--reviewed=seen.csv",
            "--report=r.json",
        ]
    )
    rows, report = pandas.read_csv("hardened.csv"), json.loads(Path("r.json").read_text())
    assert list(rows) == ["message", "label"]
    assert len(rows) >= sum(report["rows"].values()) >= len(X) + 30
    assert set(X) <= set(rows.message)
    assert not rows.message.str.startswith("=").any()
    assert set(fitted().predict(hole[30:])) == {"ham"}
    assert set(fitted(rows.message, rows.label).predict(hole[30:])) == {"spam"}
    assert "Fit your pipeline on hardened.csv" in capsys.readouterr().out


def test_no_text_has_two_roles():
    victim = Victim.of(fitted())
    found = data.read(victim, (X + [x.upper() for x in X], Y * 2), [(X[0], "spam")], None, None, 0)
    roles = found.learning, found.validation, found.test, found.reviewed
    keys = [{group_key(row.text) for row in own} for own in roles]
    assert sum(map(len, keys)) == len(set().union(*keys)) == len(set(map(group_key, X)))


@pytest.mark.parametrize(
    "source",
    [
        (["a b", "c d"], np.array([0, 1])),
        [("a b", 0), ("c d", 1)],
        pandas.DataFrame({"label": [0, 1], "text": ["a b", "c d"]}),
        [({"text": "a b"}, 0), ({"text": "c d"}, 1)],
    ],
)
def test_labelled_texts_come_in_any_usual_form(source):
    found = labelled_of(source)
    assert (found.texts, found.labels) == (["a b", "c d"], ["0", "1"])


@pytest.mark.parametrize("head", ["single-label", "multi-label"])
def test_a_transformer_gets_a_tuned_copy(victim, head):
    given = victim.copied()
    weights = copy.deepcopy(given.encoder.model.state_dict())
    options = {"reviewed": [("zzz film", 1)] * 3, "head": head, "protect": 1}
    folder = harden(
        given, (TEXTS[:300], LABELS[:300]), test=(TEXTS[300:360], LABELS[300:360]), **options
    )
    assert all(
        (own == weights[name]).all() for name, own in given.encoder.model.state_dict().items()
    )
    tuned = Victim.of(folder)
    assert tuned.encoder.fingerprint() != victim.encoder.fingerprint()
    assert tuned.classes == victim.classes
    report = json.loads((folder / "hardening.json").read_text())
    assert report["after"]["accuracy"]["value"] > report["before"]["accuracy"]["value"] - 0.1
    with pytest.raises(DetectError, match="already there"):
        harden(given, (TEXTS[:300], LABELS[:300]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": lambda text: 0.3}, "needs a transformer, or a scikit-learn"),
        ({"train": X}, "expected labelled texts"),
        ({"train": (X, Y[1:])}, "520 texts and 519 labels"),
        ({"train": (X[:405], Y[:405])}, "the class spam has 5"),
        ({"reviewed": [("a text", "perhaps")]}, "reviewed texts.*perhaps"),
        ({"test": (X, Y)}, "all among those"),
        ({"attacks": "magic"}, "family of attacks"),
        ({"out": "model.pkl"}, "rows to train on"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(DetectError, match=message):
        harden(**{"model": fitted(), "train": (X, Y), "protect": "spam"} | change)


def test_a_harmful_round_of_a_transformer_is_taken_halfway(victim):
    other = victim.copied()
    next(other.encoder.model.parameters()).data.add_(2)
    middle = learners.Tuning.halfway(victim, other)
    first, mean = (next(own.encoder.model.parameters()) for own in (victim, middle))
    assert (mean - first).detach().numpy() == pytest.approx(1, abs=1e-5)
