"""Any classifier is attacked, guarded, saved, loaded and evaluated, with no wrapper class."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas
import pytest
import textattack
import tiny_suites
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from textattack.attack_recipes import DeepWordBugGao2018
from textattack.models.wrappers import HuggingFaceModelWrapper, SklearnModelWrapper
from tiny_classifiers import LABELS, SAMPLE, TEXTS, classifier, fit_on, save, settings_for

from textattack_detect import Batch, DetectError, Detector, Monitor, evaluate, read_log
from textattack_detect._cli import main
from textattack_detect._heads import Head
from textattack_detect._models.checkpoints import load_classifier
from textattack_detect._models.classes import Classes
from textattack_detect._models.victim import Victim
from textattack_detect.recipes import PruthiGreedy, harder, wrap

NAMES = np.array(["negative", "positive"])[LABELS]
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


def trained(last, labels=NAMES):
    return make_pipeline(TfidfVectorizer(), last).fit(TEXTS, labels)


PIPELINE = trained(LogisticRegression(C=10))
FORMS = {
    "pipeline": PIPELINE,
    "rows": PIPELINE.predict_proba,
    "logits": PIPELINE.decision_function,
    "percentages": lambda texts: 100 * PIPELINE.predict_proba(texts),
    "one text": lambda text: PIPELINE.predict_proba([text.strip()])[0],
    "a dict": lambda text: dict(
        zip(["positive", "negative"], PIPELINE.predict_proba([text.strip()])[0][::-1], strict=True)
    ),
    "dicts": lambda texts: [
        {"negative": p, "positive": q} for p, q in PIPELINE.predict_proba(texts)
    ],
    "one probability": lambda texts: PIPELINE.predict_proba(texts)[:, 1],
    "the host's wrapper": SklearnModelWrapper(PIPELINE[-1], PIPELINE[0]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_one_classifier_gives_its_probabilities(form):
    head = Head(kind="one-logit" if form == "logits" else None)
    found = Victim.of(FORMS[form], head).probabilities(TEXTS[:40])
    assert found == pytest.approx(PIPELINE.predict_proba(TEXTS[:40]), abs=1e-9)


def test_a_margin_classifier_keeps_its_classes():
    model = trained(LinearSVC())
    monitor = fit_on(model, TEXTS[:200], "softmax")
    found = [monitor.classes[each.prediction] for each in monitor.score(TEXTS[200:])]
    assert found == model.predict(TEXTS[200:]).tolist()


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
    folder, chances = tagger
    stated = {"head": "multi-label", "threshold": threshold, "protect": ["rude", "threat"]}
    fit_on(folder, TEXTS[:300], "softmax,gradmask,mle", **stated).save(tmp_path)
    applies, found = chances[300:400] >= cuts, Monitor.load(tmp_path).score(TEXTS[300:400])
    assert [each.prediction for each in found] == [tuple(np.flatnonzero(row)) for row in applies]
    assert [each.blocked for each in found] == applies[:, :2].any(axis=1).tolist()
    assert {each.blocked for each in found} == {True, False}


def test_a_pipeline_s_sigmoid_states_its_head(tagger):
    model = transformers.pipeline("text-classification", tagger[0], function_to_apply="sigmoid")
    found = Batch(TEXTS[:50], Victim.of(model)).blocked
    assert found.tolist() == (tagger[1][:50] >= 0.5).any(axis=1).tolist()


@pytest.mark.parametrize("kind", [OneVsRestClassifier, MultiOutputClassifier])
def test_scikit_learn_s_multi_label_models_need_no_stating(kind):
    labels = np.array([[1 - label, "the" in t] for t, label in zip(TEXTS, LABELS, strict=True)])
    model = trained(kind(LogisticRegression(C=10)), labels)
    found = fit_on(model, TEXTS[:400], "softmax", protect=[0]).score(TEXTS[400:])
    expected = [tuple(np.flatnonzero(row)) for row in model.predict(TEXTS[400:])]
    assert [each.prediction for each in found] == expected


def test_a_one_logit_head_has_its_threshold(tmp_path):
    model, tokenizer = classifier(tmp_path, num_labels=1, id2label={0: "spam"})
    inputs = tokenizer(TEXTS[:300], padding=True, truncation=True, return_tensors="pt")
    chances = model(**inputs).logits.sigmoid()[:, 0].detach().numpy()
    cut = float(np.sort(chances)[200:202].mean())
    with pytest.raises(DetectError, match="--head one-logit"):
        fit_on(save(tmp_path, model, tokenizer), TEXTS[:300], "softmax")
    stated = {"head": "one-logit", "threshold": cut, "protect": "spam"}
    monitor = fit_on(tmp_path, TEXTS[:300], "softmax", **stated)
    assert monitor.classes == ["not spam", "spam"]
    assert [each.blocked for each in monitor.score(TEXTS[:300])] == (chances >= cut).tolist()


@given(
    st.lists(st.floats(0.01, 0.99), min_size=3, max_size=3),
    st.lists(st.floats(0.01, 0.99), min_size=3, max_size=3),
    st.sets(st.sampled_from("abc"), min_size=1),
)
def test_detectors_and_attacks_see_the_side_that_the_answer_is_on(chances, cuts, protected):
    head = Head.stated("multi-label", dict(zip("abc", cuts, strict=True)), protected)
    classes = Classes("multi-label", list("abc"), 3, head)
    outputs = torch.tensor([chances], dtype=torch.float64).logit()
    blocked = any(
        p >= cut for p, cut, n in zip(chances, cuts, "abc", strict=True) if n in protected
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
        ({"protect": 0, "threshold": 1e-9}, "allows only 0 of the calibration texts"),
    ],
)
def test_a_head_that_cannot_be_is_refused(stated, message):
    with pytest.raises(DetectError, match=message):
        fit_on(PIPELINE, TEXTS[:200], "softmax", **stated)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(TfidfVectorizer(), LinearSVC()), "fit it first"),
        (PIPELINE[-1], "fails on a list of texts"),
        (PIPELINE.predict, "does not return class scores"),
        (lambda text: {text: 1.0}, "the same classes every time|fails on"),
    ],
)
def test_a_model_that_gives_no_scores_is_refused(model, message):
    with pytest.raises(DetectError, match=message):
        fit_on(model, TEXTS[:200], "softmax")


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
    folder, chances = tagger
    rows = [{"text": t, "label": int(c[0] >= 0.5)} for t, c in zip(TEXTS, chances, strict=True)]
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


@pytest.mark.parametrize("answer", [lambda text: len(text) % 3, lambda text: 1 + len(text) / 50])
def test_a_class_number_or_a_regression_value_is_not_taken_for_a_logit(answer):
    with pytest.raises(DetectError, match="one number for a text, and it is no probability"):
        fit_on(lambda texts: list(map(answer, texts)), TEXTS[:200], "softmax")


@pytest.mark.parametrize("count", [2, 5, 6, 7])
def test_a_function_of_one_text_may_have_any_number_of_classes(count):
    def model(text):
        return np.eye(count)[len(text) % count] / 2 + 0.5 / count

    found = fit_on(model, TEXTS[:200], "softmax").score(TEXTS[-20:])
    assert [each.prediction for each in found] == [len(text) % count for text in TEXTS[-20:]]


@pytest.mark.parametrize(
    "final",
    [
        FixedThresholdClassifier(LogisticRegression(), threshold=0.55),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.55, pos_label=0),
        FixedThresholdClassifier(LinearSVC(), threshold=0.3),
        TunedThresholdClassifierCV(LogisticRegression(), scoring="f1"),
        SVC(probability=True, class_weight={0: 1, 1: 0.5}, random_state=0),
    ],
)
def test_a_scikit_learn_model_s_own_threshold_decides_its_prediction(final, tmp_path):
    model = make_pipeline(TfidfVectorizer(), final).fit(TEXTS[:400], LABELS[:400])
    fit_on(model, TEXTS[400:600], "softmax").save(tmp_path)
    found = Monitor.load(tmp_path, model).score(TEXTS[600:])
    assert [each.prediction for each in found] == model.predict(TEXTS[600:]).tolist()


def test_a_black_box_s_saliency_takes_few_queries_and_little_memory_for_a_long_text():
    sizes = []

    def model(texts):
        sizes.extend(map(len, texts))
        return [[0.1, 0.9] if "prize" in text else [0.9, 0.1] for text in texts]

    batch = Batch(["word " * 5000 + "prize " + "word " * 5000, ""], Victim.of(model))
    _ = batch.words
    tracemalloc.start()
    saliency, empty = batch.saliency
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(saliency), len(empty), saliency[5000]) == (10_001, 0, pytest.approx(0.8))
    assert np.count_nonzero(saliency > 1e-9) == 40
    assert len(sizes) < 300
    assert peak < sum(sizes) / 5


@pytest.mark.parametrize(
    "last",
    [
        RidgeClassifier(),
        GridSearchCV(OneVsRestClassifier(LinearSVC()), {"estimator__C": [1]}, cv=2),
    ],
)
def test_a_multi_label_model_is_known_by_what_it_predicts(last):
    model = trained(last, np.c_[LABELS, ["film" in text for text in TEXTS]])
    found = fit_on(model, TEXTS[:300], "softmax", protect=np.int64(0)).score(TEXTS[300:])
    assert [each.blocked for each in found] == (model.predict(TEXTS[300:])[:, 0] == 1).tolist()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: trained(Ridge(), LABELS), "Ridge has neither predict_proba nor"),
        (lambda: trained(SVC(decision_function_shape="ovo"), np.arange(900) % 3), "pairs of class"),
        (lambda: lambda text: text.lower() / 0, "on one text .TypeError at .*test_classifiers"),
    ],
)
def test_a_classifier_that_cannot_be_read_is_refused_with_its_cause(model, message):
    with pytest.raises(DetectError, match=message):
        fit_on(model(), TEXTS[:200], "softmax")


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


def escaped_and_caught(monitor, attack, texts, clean):
    """Of the attacks on these blocked texts, the count and the share caught; and false alarms."""
    results = [attack.attack(text, 1) for text in texts]
    (log,) = evaluate(monitor, results, clean=clean).to_dict()["logs"]
    figures = log["detectors"]["softmax"]
    return log["attacks"], figures["caught"]["value"], figures["false_alarms"]["value"]


@pytest.mark.parametrize("as_function", [False, True])
def test_a_real_spam_filter(shared_data, tmp_path, as_function):
    files = [shared_data / f"corpora/sms_spam/{name}.jsonl.gz" for name in ("train", "dev", "test")]
    train, _, test = (pandas.read_json(file, lines=True) for file in files)
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
    pipeline.fit(train.text, train.label.map({0: "ham", 1: "spam"}))

    def function(text):
        return dict(zip(pipeline.classes_, pipeline.predict_proba([text])[0], strict=True))

    model = function if as_function else pipeline
    Monitor.fit(model, files[0], "softmax", calibration=files[1], protect="spam").save(tmp_path)
    attack, spam = PruthiGreedy.build(model, protect="spam"), test.text[test.label == 1][:20]
    clean = test.text[test.label == 0].tolist()
    count, caught, alarms = escaped_and_caught(Monitor.load(tmp_path, model), attack, spam, clean)
    assert count >= 8
    assert caught > 0.8
    assert 0.02 < alarms < 0.08


@pytest.mark.slow
def test_a_real_toxicity_filter(tmp_path):
    name = "unitary/toxic-bert"
    Monitor.fit(name, TEXTS[:100], "softmax", None, TEXTS[100:300], protect="toxic").save(tmp_path)
    monitor = Monitor.load(tmp_path)
    insults = [f"The author is an {word}." for word in ("idiot", "imbecile", "ignorant moron")]
    (blocked,) = monitor.score(insults[0])
    assert blocked.blocked
    assert "toxic" in [monitor.classes[label] for label in blocked.prediction]
    attack = PruthiGreedy.build(name, protect="toxic")
    count, _, alarms = escaped_and_caught(monitor, attack, insults, TEXTS[300:400])
    assert count >= 2
    assert alarms < 0.15
