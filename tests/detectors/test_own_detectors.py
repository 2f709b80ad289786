"""What an outsider's detector can do, through public names alone."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tiny_suites
import transformers
from tiny_classifiers import TEXTS, fit_on
from toy_wrappers import WordWeights

from textattack_detect import AttackRecord, Batch, DetectError, Detector, Monitor
from textattack_detect._cli import main
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.registry import detector_class

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "wdr.py"


def test_the_example_is_short_and_uses_only_public_names():
    source = EXAMPLE.read_text()
    assert len(source.splitlines()) < 80
    assert not re.search(r"\._[a-z]", source)


def test_wdr_s_reactions_are_the_logits_with_each_word_hidden(models, victim):
    model = transformers.pipeline("text-classification", models.victim, function_to_apply="none")

    def lead(text, own):
        logits = {each["label"]: each["score"] for each in model(text, top_k=None)}
        return 2 * logits[own] - sum(logits.values())

    batch, own = Batch(["a dull film"], victim), model("a dull film")[0]["label"]
    hidden = np.array(["[MASK] dull film", "a [MASK] film", "a dull [MASK]"])
    expected = [lead(str(text), own) for text in hidden[np.argsort(-batch.saliency[0])]]
    found = detector_class(f"{EXAMPLE}:WDR")(words=5).reactions(batch)
    assert found[0] == pytest.approx([*expected, 0, 0], abs=1e-4)


def test_gps_traces_each_word_s_move_and_learns_from_attacks(victim, tmp_path):
    gps, batch = detector_class(f"{ROOT}/examples/gps.py:GPS"), Batch(["a dull film", "?"], victim)
    trace, wordless = gps().traces(batch)
    own, masked = batch.of(["a dull film", "a [MASK] film"]).embeddings
    move = 1 - own @ masked / np.linalg.norm(own) / np.linalg.norm(masked)
    assert np.exp(trace[1]) == pytest.approx([move, batch.saliency[0][1]], abs=1e-4)
    assert (trace.shape, wordless.shape) == ((3, 2), (1, 2))
    monitor = fit_on(victim, TEXTS[:400], gps(steps=30))
    monitor.save(tmp_path / "guard")
    loaded = Monitor.load(tmp_path / "guard", detectors=[gps])
    scores = [[d.scores["gps"] for d in m.score(TEXTS[-20:])] for m in (monitor, loaded)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    assert np.ptp(scores[0]) > 0.1


def test_a_black_box_s_words_are_hidden_by_deleting_them():
    batch = Batch(["good, dull film"], Victim.of(WordWeights({"good": 2, "dull": -1})))

    def logistic(logit):
        return 1 / (1 + np.exp(-logit))

    assert (batch.mask_token, batch.has_gradients) == ("", False)
    assert batch.saliency[0] == pytest.approx(np.abs(logistic(1) - logistic(np.array([-1, 2, 1]))))
    assert np.diff(batch.logits) == pytest.approx(1)


def test_a_file_s_detector_works_in_every_command(models, attack, capsys):
    use = f"{shutil.copy(EXAMPLE, 'wdr.py')}:WDR"
    for name, texts in {"train": TEXTS[100:600], "held": TEXTS[600:700]}.items():
        Path(f"{name}.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    main(["list", "detectors", "--detector", use])
    assert "wdr.words=16" in capsys.readouterr().out
    files = [f"--model={models.victim}", "--reference=train.jsonl", "--calibration=held.jsonl"]
    main(["fit", "guard", *files, "--detector", use, "--detector-setting=wdr.words=4"])
    assert re.search(r"its own model on \d+ self-made", capsys.readouterr().out)
    shown = attack("--monitor=guard", "--log-to-jsonl=log.jsonl", count=30)
    assert "Detector: wdr" in shown
    assert "Baseline: softmax" in shown
    main(["evaluate", "guard", "log.jsonl", "--json"])
    (log,) = json.loads(capsys.readouterr().out)["logs"]
    assert log["detectors"]["wdr"]["auroc"]["value"] > 0.7

    before = Monitor.load("guard").score(TEXTS[:5])
    with Path("wdr.py").open("a") as file:
        file.write("open('ran', 'w').close()\n")
    with pytest.raises(DetectError, match="has changed or is gone"):
        Monitor.load("guard")
    assert not Path("ran").exists()
    assert Monitor.load("guard", detectors=use).score(TEXTS[:5]) == before
    assert "Detector: wdr" in attack("--detector", use, count=2)


def test_a_monitor_does_not_run_a_file_that_it_brings(models, tmp_path):
    script = shutil.copy(EXAMPLE, tmp_path / "wdr.py")
    fit_on(models.victim, TEXTS[:400], f"{script}:WDR").save(tmp_path / "guard")
    manifest = tmp_path / "guard/manifest.json"
    brought = script.rename(tmp_path / "guard/wdr.py")
    manifest.write_text(manifest.read_text().replace(str(script), str(brought)))
    with pytest.raises(DetectError, match="Name it"):
        Monitor.load(tmp_path / "guard")


def test_wdr_is_ranked_and_trained_anew_on_each_cell(models, tmp_path):
    tiny_suites.run(tmp_path, tiny_suites.suite(models, detectors=f"['{EXAMPLE}:WDR']"))
    cell = tiny_suites.result(tmp_path, "detectors/wdr.json")["cells"]["greedy"]
    figures = [cell[regime]["auroc"][0] for regime in ("default", "same", "left_out")]
    assert len(set(figures)) > 1
    assert min(figures) > 0.6
    assert tiny_suites.result(tmp_path, "detectors/softmax.json")["cells"]


def test_training_gets_the_log_s_attacks_and_no_text_of_another_role(victim):
    seen = {}

    class Watcher(Detector):
        def fit(self, reference):
            seen["fit"] = set(reference.texts)

        def train(self, clean, attacked):
            seen.update(clean=set(clean.texts), attacked=set(attacked.texts))

        def score(self, batch):
            return batch.logits[:, 0]

    log = [
        AttackRecord(original=original, perturbed=other, outcome="successful")
        for original, other in zip(TEXTS[700:800], TEXTS[800:], strict=True)
    ]
    Monitor.fit(victim, TEXTS[:200] + TEXTS[700:800], Watcher, log, TEXTS[200:300])
    classes = dict(zip(TEXTS, Batch(TEXTS, victim).predictions, strict=True))
    assert seen["attacked"] == {
        r.perturbed for r in log if classes[r.perturbed] != classes[r.original]
    }
    assert (seen["fit"], seen["clean"]) == (set(TEXTS[:200]), {r.original for r in log})


def test_columns_are_not_weighed_on_the_texts_that_they_were_trained_on(victim):
    class Memory(Detector):
        def train(self, clean, attacked):
            self.state = {"known": attacked.texts}

        def score(self, batch):
            known = [text in self.state["known"] for text in batch.texts]
            return np.column_stack([known, -batch.probabilities.max(axis=1)])

    slopes = fit_on(victim, TEXTS[:600], Memory)._state.fitted[0].weights.slopes
    assert slopes[0] == 0 < slopes[1]


def test_a_text_s_generator_does_not_depend_on_its_batch(victim, tmp_path):
    class Dice(Detector):
        def score(self, batch):
            return [self.generator_for(text).random() for text in batch.texts]

    def thrown(monitor, texts):
        return [found.scores["dice"] for found in monitor.score(texts)]

    fit_on(victim, TEXTS[:200], Dice, seed=3).save(tmp_path)
    first, second = thrown(Monitor.load(tmp_path, detectors=Dice), ["a", "b"])
    assert thrown(fit_on(victim, TEXTS[:200], Dice, seed=3), ["b"]) == [second] != [first]
    assert thrown(fit_on(victim, TEXTS[:200], Dice, seed=4), ["b"]) != [second]


def test_a_detector_says_which_edits_it_undoes(victim):
    class Lowering(Detector):
        def undoes(self, original, written):
            return written.lower() == original

        def score(self, batch):
            return list(map(len, batch.texts))

    monitor = fit_on(victim, TEXTS[:200], ["softmax", Lowering])
    assert (monitor.undoes("good", "GOOD"), monitor.undoes("good", "fine")) == (True, False)


class Lengths(Detector):
    def score(self, batch):
        return list(map(len, batch.texts))


class Attribute(Detector):
    mean = 0

    def fit(self, reference):
        self.mean = np.mean(list(map(len, reference.texts)))

    def score(self, batch):
        return [len(text) - self.mean for text in batch.texts]


class NumberKeys(Lengths):
    def fit(self, reference):
        self.state = {"by class": {0: 1.5}}


class Estimator(Lengths):
    def fit(self, reference):
        self.state = {"model": object()}


class Unseeded(Detector):
    def score(self, batch):
        return np.random.default_rng().random(len(batch))


@dataclass
class NoDefault(Lengths):
    size: int


@pytest.mark.parametrize(
    ("detector", "message"),
    [
        (Attribute(), "other scores.*Keep all that it learns in `state`"),
        (NumberKeys(), "turn a key in its state into a string"),
        (Estimator(), "it holds a object"),
        (Unseeded(), "generator_for"),
        (NoDefault(3), "give each setting a default"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_saving_notices_what_would_not_load(victim, tmp_path, detector, message):
    fit_on(victim, TEXTS[:200], "softmax").save(tmp_path)
    with pytest.raises(DetectError, match=message):
        fit_on(victim, TEXTS[:200], detector).save(tmp_path)
    assert Monitor.load(tmp_path).detectors == ("softmax",)


@pytest.mark.parametrize(
    ("source", "use", "message"),
    [
        ("", "own.py", "name the detector's class too"),
        ("", "gone.py:A", "no such Python file"),
        ("A = 3", "own.py:A", "is not a Detector subclass"),
        ("\n1 / 0", "own.py:A", "ZeroDivisionError"),
        ("from textattack_detect import *\nclass A(Detector): ...", "own.py:A", "needs a `score`"),
    ],
)
def test_a_file_that_gives_no_detector_is_named(victim, tmp_path, source, use, message):
    (tmp_path / "own.py").write_text(source)
    with pytest.raises(DetectError, match=message):
        fit_on(victim, TEXTS[:200], str(tmp_path / use))


def test_a_setting_with_no_annotation_takes_its_default_s_type(victim):
    class Plain(Detector):
        def __init__(self, k=2):
            self.k = k

        def score(self, batch):
            return [len(text) * self.k for text in batch.texts]

    monitor = fit_on(victim, TEXTS[:200], Plain, settings={"plain.k": "3"})
    assert monitor.score("four")[0].scores == {"plain": 12}


def test_scores_that_depend_on_the_batch_are_not_saved(victim, tmp_path):
    class Centred(Detector):
        def score(self, batch):
            lengths = np.array(list(map(len, batch.texts)))
            return lengths - lengths.mean()

    with pytest.raises(DetectError, match="another score alone than among others"):
        fit_on(victim, TEXTS[:200], Centred).save(tmp_path)


def test_an_explanation_of_plain_strings_is_refused_by_name(victim):
    class Wordy(Detector):
        def score(self, batch):
            return batch.logits[:, 0]

        def explain(self, batch):
            return [text.split() for text in batch.texts]

    with pytest.raises(DetectError, match="wordy: explain must give a list of SuspectWords"):
        fit_on(victim, TEXTS[:200], Wordy).score("a film")
