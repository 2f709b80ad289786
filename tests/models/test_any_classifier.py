"""Any classifier is attacked, guarded, saved, loaded and evaluated, with no wrapper class."""

import json
from pathlib import Path

import numpy as np
import pytest
import textattack
import tiny_suites
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from textattack.attack_recipes import DeepWordBugGao2018
from textattack.models.wrappers import HuggingFaceModelWrapper
from tiny_classifiers import LABELS, SAMPLE, TEXTS, classifier, fit_on, save, settings_for
from tiny_pipelines import FORMS, PIPELINE, trained

from textattack_detect import Batch, DetectError, Detector, Monitor, evaluate, read_log
from textattack_detect._cli import main
from textattack_detect._heads import Head
from textattack_detect._models.classes import Classes
from textattack_detect._models.transformer_classifiers import load_classifier
from textattack_detect._models.victim import Victim
from textattack_detect.detectors import Softmax
from textattack_detect.recipes import PruthiGreedy, harder, wrap

SCRIPT = f"""
import pandas
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

rows = pandas.read_csv({str(SAMPLE)!r}, sep="\\t", quoting=3)
model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(*rows.T.values)

def function(text):
    return dict(zip(model.classes_, model.predict_proba([text])[0]))
"""


def attacked(model, monitor, log, count=30, **stated):
    rows = list(zip(TEXTS[-count:], LABELS[-count:], strict=True))
    attacker = textattack.Attacker(
        PruthiGreedy.build(model, **stated),
        textattack.datasets.Dataset(rows),
        textattack.AttackArgs(num_examples=-1, disable_stdout=True, silent=True),
    )
    monitor.attach(attacker, log_to_jsonl=log)
    attacker.attack_dataset()
    return read_log(log)


@pytest.mark.parametrize("form", ["pipeline", "a dict", "transformers"])
def test_from_the_attack_to_the_evaluation(models, tmp_path, form):
    model = FORMS.get(form) or transformers.pipeline("text-classification", models.victim)
    options = {"protect": "Negative", "settings": settings_for(models, "combined")}
    monitor = Monitor.fit(model, TEXTS[:400], calibration=TEXTS[400:700], **options)
    assert monitor.detectors == ("combined",)
    log = attacked(model, monitor, tmp_path / "log.jsonl")
    assert {record.outcome for record in log if record.label == 1} == {"skipped"}
    won = [record for record in log if record.outcome == "successful"]
    assert len(won) >= 5

    monitor.save(tmp_path / "guard")
    assert {path.suffix for path in (tmp_path / "guard").iterdir()} <= {".json", ".safetensors", ""}
    loaded = Monitor.load(tmp_path / "guard", model)
    assert loaded.score(TEXTS[700:720]) == monitor.score(TEXTS[700:720])
    (figures,) = evaluate(loaded, log, clean=TEXTS[700:860]).to_dict()["logs"]
    allowed = [found for found in loaded.score(TEXTS[700:860]) if not found.blocked]
    own = figures["detectors"]["combined"]
    assert (figures["attacks"], figures["clean"]) == (len(won), len(allowed))
    assert own["false_alarms"]["value"] == pytest.approx(np.mean([d.flagged for d in allowed]))
    assert own["caught"]["value"] > 0.5


def test_a_black_box_must_be_given_again_and_be_the_same(tmp_path):
    fit_on(PIPELINE, TEXTS[:200], "softmax").save(tmp_path)
    with pytest.raises(DetectError, match="Pass it again"):
        Monitor.load(tmp_path)
    with pytest.raises(DetectError, match="has other outputs"):
        Monitor.load(tmp_path, trained(LogisticRegression(C=0.1)))
    assert Monitor.load(tmp_path, FORMS["dicts"]).classes == ["negative", "positive"]


def test_all_leaves_out_by_name_what_needs_layers(models, caplog):
    names = ("combined", "softmax", "lm", "fgws", "disp")
    monitor = fit_on(PIPELINE, TEXTS[:200], "all", settings=settings_for(models, *names))
    assert monitor.detectors == names
    assert caplog.text.count("`all` leaves out mle, rde, lid, mdre, gradmask") == 1


def test_only_allowed_texts_are_flagged_and_the_rate_is_their_share():
    monitor = Monitor.fit(PIPELINE, TEXTS[:100], "softmax", None, TEXTS[100:500], 0.2, protect=[0])
    found = monitor.score(TEXTS[500:])
    assert [each.prediction for each in found] == PIPELINE.predict_proba(TEXTS[500:]).argmax(
        1
    ).tolist()
    assert all(each.blocked == (each.prediction == 0) for each in found)
    assert not any(each.flagged for each in found if each.blocked)
    assert np.mean([d.flagged for d in found if not d.blocked]) == pytest.approx(0.2, abs=0.08)


def test_self_made_adversaries_go_only_from_blocked_to_allowed():
    seen = {}

    class Watcher(Detector):
        def train(self, clean, attacked):
            seen.update(clean=clean.texts, attacked=attacked.texts)

        def score(self, batch):
            return batch.probabilities[:, 1]

    fit_on(PIPELINE, TEXTS[:600], Watcher, protect="positive")
    assert len(seen["attacked"]) > 20
    assert set(PIPELINE.predict(seen["clean"] + seen["attacked"])) == {"negative"}


def test_an_attack_must_leave_every_protected_class():
    def model(text):
        spam, scam = text.count("prize") + 0.5 * text.count("win"), 2 * text.count("bank")
        odds = np.exp([0.8, 3 * spam, scam])
        return dict(zip(["ham", "spam", "scam"], odds / odds.sum(), strict=True))

    ham, scam, spam = range(3)
    free = PruthiGreedy.build(model).attack("prize bank", spam).perturbed_result
    assert free.output == scam
    for attack in (
        PruthiGreedy.build(model, protect="spam,scam", max_share=None),
        harder(DeepWordBugGao2018.build(wrap(model)), protect=["spam", "scam"]),
    ):
        assert attack.attack("prize bank", spam).perturbed_result.output == ham
        assert type(attack.attack("hello there", ham)).__name__ == "SkippedAttackResult"


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """Three labels, and a config that does not say that each applies on its own."""
    folder = tmp_path_factory.mktemp("tagger")
    model, tokenizer = classifier(folder, id2label={0: "rude", 1: "threat", 2: "question"})
    with torch.no_grad():
        inputs = tokenizer(TEXTS, padding=True, truncation=True, return_tensors="pt")
        model.classifier.bias -= model(**inputs).logits.quantile(0.7, dim=0)
        return save(folder, model, tokenizer), model(**inputs).logits.sigmoid().numpy()


@pytest.mark.parametrize(
    ("threshold", "cuts"),
    [
        (None, 0.5),
        (0.6, 0.6),
        ({"rude": 0.4, "Threat": 0.7}, [0.4, 0.7, 0.5]),
        ("rude=.4, threat=.7", [0.4, 0.7, 0.5]),
    ],
)
def test_any_protected_label_blocks_at_its_threshold(tagger, threshold, cuts, tmp_path):
    folder, probabilities = tagger
    stated = {"head": "multi-label", "threshold": threshold, "protect": ["rude", "threat"]}
    fit_on(folder, TEXTS[:300], "softmax,gradmask,mle", **stated).save(tmp_path)
    applies, found = probabilities[300:400] >= cuts, Monitor.load(tmp_path).score(TEXTS[300:400])
    assert [each.prediction for each in found] == [tuple(np.flatnonzero(row)) for row in applies]
    assert [each.blocked for each in found] == applies[:, :2].any(axis=1).tolist()
    assert {each.blocked for each in found} == {True, False}


def test_a_pipeline_s_sigmoid_states_its_head(tagger):
    model = transformers.pipeline("text-classification", tagger[0], function_to_apply="sigmoid")
    found = Batch(TEXTS[:50], Victim.of(model)).blocked
    assert found.tolist() == (tagger[1][:50] >= 0.5).any(axis=1).tolist()


def test_a_one_logit_head_has_its_threshold(tmp_path):
    model, tokenizer = classifier(tmp_path, num_labels=1, id2label={0: "spam"})
    inputs = tokenizer(TEXTS[:300], padding=True, truncation=True, return_tensors="pt")
    probabilities = model(**inputs).logits.sigmoid()[:, 0].detach().numpy()
    cut = float(np.sort(probabilities)[200:202].mean())
    with pytest.raises(DetectError, match="--head one-logit"):
        fit_on(save(tmp_path, model, tokenizer), TEXTS[:300], "softmax")
    stated = {"head": "one-logit", "threshold": cut, "protect": "spam"}
    monitor = fit_on(tmp_path, TEXTS[:300], "softmax", **stated)
    assert monitor.classes == ["not spam", "spam"]
    assert [each.blocked for each in monitor.score(TEXTS[:300])] == (probabilities >= cut).tolist()


@given(
    st.lists(st.floats(0.01, 0.99), min_size=3, max_size=3),
    st.lists(st.floats(0.01, 0.99), min_size=3, max_size=3),
    st.sets(st.sampled_from("abc"), min_size=1),
)
def test_detectors_and_attacks_see_the_side_that_the_answer_is_on(probabilities, cuts, protected):
    head = Head.stated("multi-label", dict(zip("abc", cuts, strict=True)), protected)
    classes = Classes("multi-label", list("abc"), 3, head)
    outputs = torch.tensor([probabilities], dtype=torch.float64).logit()
    blocked = any(
        p >= cut for p, cut, n in zip(probabilities, cuts, "abc", strict=True) if n in protected
    )
    assert classes.class_of(classes.answers(outputs)[0]) == blocked
    assert classes.decisions(outputs).argmax() == classes.logits(outputs).argmax() == blocked


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"protect": "negatve"}, "negative"),
        ({"protect": [0, 1]}, "every class is protected"),
        ({"head": "multilabel"}, "head must be .*'multi-label'"),
        ({"head": "one-logit"}, "has 2 outputs"),
        ({"threshold": 50}, "threshold must be below 1"),
        ({"protect": 0, "threshold": 1e-9}, "blocks all 200 of the texts"),
    ],
)
def test_a_head_that_cannot_be_is_refused(stated, message):
    with pytest.raises(DetectError, match=message):
        fit_on(PIPELINE, TEXTS[:200], "softmax", **stated)


def test_a_monitor_refuses_an_attack_that_protects_other_classes(models, tmp_path):
    wrapper = HuggingFaceModelWrapper(*load_classifier(models.victim, ""))
    monitor = fit_on(wrapper, TEXTS[:200], "softmax", protect=0)
    with pytest.raises(DetectError, match="other protected classes"):
        attacked(wrapper, monitor, tmp_path / "log.jsonl", protect=1)


@pytest.mark.parametrize("script", ["filter.py", "filter.py^function"])
def test_every_command_takes_a_model_from_a_file(attack, capsys, script):
    Path("filter.py").write_text(SCRIPT)
    for name, texts in {"train": TEXTS[100:300], "held": TEXTS[300:600]}.items():
        Path(f"{name}.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    model = f"--model-from-file={script}"
    files = ["--reference=train.jsonl", "--calibration=held.jsonl"]
    main(["fit", "guard", model, *files, "--protect=negative", "--detector=softmax"])
    shown = attack(model, "--monitor=guard", "--log-to-jsonl=log.jsonl", model=None, count=20)
    assert "False alarms on allowed texts" in shown
    assert {record.label for record in read_log("log.jsonl")} == {0}
    main(["evaluate", "guard", "log.jsonl", model, "--report=report.html"])
    assert "among allowed texts" in capsys.readouterr().out
    main(["score", "guard", "train.jsonl", model, "--jsonl"])
    found = [json.loads(line)["blocked"] for line in capsys.readouterr().out.splitlines()]
    assert found == (PIPELINE.predict(TEXTS[100:300]) == "negative").tolist()


@pytest.mark.parametrize("recipe", ["pruthi-greedy", "deepwordbug"])
def test_a_multi_label_model_is_attacked_from_the_command_line(attack, tagger, recipe):
    folder, probabilities = tagger
    rows = [
        {"text": t, "label": int(c[0] >= 0.5)} for t, c in zip(TEXTS, probabilities, strict=True)
    ]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = [
        "--head=multi-label",
        "--protect=rude",
        "--detector=softmax",
        "--log-to-jsonl=o.jsonl",
    ]
    attack(*options, model=folder, data="rows.jsonl", recipe=recipe)
    won = [record for record in read_log("o.jsonl") if record.outcome == "successful"]
    model = transformers.pipeline("text-classification", folder, function_to_apply="sigmoid")
    assert len(won) >= 3
    for record in won:
        before, after = (
            {each["label"]: each["score"] for each in model(text, top_k=None)}["rude"]
            for text in (record.original, record.perturbed)
        )
        assert before >= 0.5 > after


def test_a_suite_takes_a_script_and_protects_a_class(models, tmp_path):
    (tmp_path / "filter.py").write_text(SCRIPT)
    text = tiny_suites.suite(models, task="protect = 'negative'", detectors='["softmax"]')
    tiny_suites.run(tmp_path, text.replace(models.victim, "filter.py"))
    task = tiny_suites.result(tmp_path, "task.json")
    assert task["protect"] == ["negative"]
    assert task["sizes"]["calibration"] < 45 > task["cells"]["greedy"]["attacks"] >= 20
    cell = tiny_suites.result(tmp_path, "detectors/softmax.json")["cells"]["greedy"]
    assert cell["default"]["auroc"][0] > 0.8


def test_a_command_ends_with_one_line_if_the_classifier_raises(tmp_path):
    script = tmp_path / "filter.py"
    script.write_text("def model(text):\n    return [0.5, 0.5] if len(text) < 60 else {}[text]\n")
    files = [f"--{role}={SAMPLE}" for role in ("reference", "calibration")]
    with pytest.raises(SystemExit, match=r"the model failed .KeyError at .*filter.py, line 2"):
        main(["fit", f"{tmp_path}/m", f"--model-from-file={script}", "--detector=softmax", *files])
    with pytest.raises(SystemExit, match="give it as --model-from-file"):
        main(["fit", f"{tmp_path}/m", f"--model={script}", *files])


def test_the_label_filter_takes_the_names_in_the_file(attack):
    attack("--filter-by-labels", "Positive", "--log-to-jsonl=out.jsonl")
    assert {record.label for record in read_log("out.jsonl")} == {1}


def test_a_suite_attacks_again_after_an_edit_that_leaves_clean_text_alone(models, tmp_path):
    script = f"{SCRIPT}\npipeline = model\nmodel = lambda texts: pipeline.predict_proba(texts)\n"
    task = "label_map = 'negative:0,positive:1'"
    text = tiny_suites.suite(models, "", task, '["softmax"]').replace(models.victim, "filter.py")
    (tmp_path / "filter.py").write_text(script)
    first = tiny_suites.run(tmp_path, text[: text.index("[tasks.reviews.attacks.stock]")])
    (tmp_path / "filter.py").write_text(f"# A comment.\n{script}")
    assert tiny_suites.run(tmp_path) == []
    edited = script.replace("proba(texts)", "proba([text.strip('#') for text in texts])")
    (tmp_path / "filter.py").write_text(edited)
    assert len(tiny_suites.run(tmp_path)) == len(first)


def test_a_cached_fit_is_not_reused_for_a_function_that_differs_only_on_attacks(monkeypatch):
    fits = []
    monkeypatch.setattr(Softmax, "fit", lambda self, reference: fits.append(1))
    for strip in ("\u200b", "\u200b", "@@"):

        def model(texts, strip=strip):
            return PIPELINE.predict_proba([text.replace(strip, "") for text in texts])

        fit_on(model, TEXTS[333:555], "softmax")
    assert len(fits) == 2
