import dataclasses
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import EntryPoint

import numpy as np
import pandas
import pytest
from textattack.models.wrappers import HuggingFaceModelWrapper
from tiny_classifiers import fit_on, settings_for
from toy_wrappers import WordWeights

from textattack_detect import AttackRecord, Batch, DetectError, Detector, Monitor, evaluate
from textattack_detect._io.records import to_line
from textattack_detect._language.corruption import Corrupter
from textattack_detect._models.transformer_classifiers import load_classifier
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry
from textattack_detect._monitor.training_examples import adversaries
from textattack_detect.detectors import LID, MLE


@dataclass
class Length(Detector):
    """A third party's detector."""

    scale: float = 1.0

    def fit(self, reference):
        self.state = {"mean": np.array(np.mean([len(text) for text in reference.texts]))}

    def score(self, batch):
        return [self.scale * (len(text) - self.state["mean"]) for text in batch.texts]


@pytest.fixture(scope="module")
def attacks(victim, reviews):
    originals = reviews[700:800]
    corrupter = Corrupter(Counter(" ".join(reviews).split()), {}, np.random.default_rng(5))
    made = dict(adversaries(Batch(originals, victim), list(range(100)), corrupter, seed=5))
    return [
        AttackRecord(original=originals[row], perturbed=text, outcome="successful")
        for row, text in made.items()
    ]


def test_the_false_alarm_rate_on_unseen_text_follows_the_setting(victim, reviews):
    names = ["softmax", "mle", "lid"]
    monitor = Monitor.fit(victim, reviews[:200], names, calibration=reviews[200:550], fpr=0.2)
    detections = monitor.score(reviews[550:])
    assert np.mean([d.flagged for d in detections]) == pytest.approx(0.2, abs=0.07)
    assert all(d.flagged == (d.p_value <= 0.2) for d in detections)


def test_detectors_share_one_pass_through_the_victim(models, victim, reviews, monkeypatch):
    settings = {"mdre.encoders": "victim", "rde.components": 4}
    monitor = fit_on(victim, reviews[:200], "softmax,mle,rde,lid,mdre", settings=settings)
    rows = []
    with victim.encoder.model.register_forward_hook(
        lambda _m, _i, out: rows.append(len(out.logits))
    ):
        monitor.score(reviews[300:340])
    assert sum(rows) == 40


def test_the_output_says_what_a_detector_was_trained_on(models, victim, reviews, attacks, tmp_path):
    def training(name, log=None):
        monitor = fit_on(victim, reviews[:300], name, log, settings=settings_for(models, name))
        return monitor.describe()["detectors"][name]

    own = training("lid")
    assert own["training"].startswith(f"k={own['settings']['k']} by cross-validation, logistic")
    assert own["training"].endswith("self-made adversaries")
    (tmp_path / "log.jsonl").write_text("".join(map(to_line, attacks[:20])))
    logged = training("mdre", [tmp_path / "log.jsonl", attacks[20:]])
    assert (
        logged["training"] == f"logistic regression on {len(attacks)} logged attacks of log.jsonl"
    )
    named = [dataclasses.replace(each, run={"recipe": "/own/swap.py"}) for each in attacks]
    assert training("mdre", named)["training"].endswith("logged attacks of swap.py")
    assert training("fgws")["settings"]["percentile"] is None
    assert training("fgws", attacks)["settings"]["percentile"] in range(0, 101, 10)


def test_tuning_keeps_the_best_choice(victim, reviews, attacks):
    known = {record.perturbed for record in attacks}

    @dataclass
    class Oracle(Detector):
        sign: int | None = None

        def choices(self):
            return {"sign": [0, 1, -1]}

        def score(self, batch):
            return [(self.sign or 0) * (text in known) for text in batch.texts]

    monitor = fit_on(victim, reviews[:200], Oracle, attacks)
    assert monitor.describe()["detectors"]["oracle"]["settings"] == {"sign": 1}


def test_a_log_from_another_victim_is_refused(victim, reviews):
    harmless = [AttackRecord(original=t, perturbed=t, outcome="successful") for t in reviews[700:]]
    with pytest.raises(DetectError, match="on only 0 texts"):
        fit_on(victim, reviews[:200], "lid", harmless)


def test_a_second_fit_comes_from_the_cache(models, reviews, monkeypatch):
    fits = []
    stock = MLE.fit
    monkeypatch.setattr(MLE, "fit", lambda self, batch: fits.append(1) or stock(self, batch))

    def fit(reference=reviews[10:210], model=models.victim, names="mle,lid", **options):
        options = {"calibration": reviews[300:350]} | options
        return Monitor.fit(model, reference, names, **options)

    first, second = fit(), fit()
    assert second.describe() == first.describe()
    assert second.score(reviews[:5]) == first.score(reviews[:5])
    other = fit(names="softmax,mle", calibration=reviews[400:420], fpr=0.1)
    assert other.describe()["sizes"]["calibration"] == 20
    assert len(fits) == 1
    fit(reviews[10:211]), fit(model=models.encoder), fit(seed=1), fit(cache=False)
    assert len(fits) == 5


def test_two_fits_at_once_share_a_cache(models, victim, reviews, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(tmp_path))

    def verdicts(_):
        return fit_on(victim, reviews[:200], ["mle", "lid"]).score(reviews[300:305])

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(verdicts, range(2))
    assert first == second == verdicts(2)
    assert not list(tmp_path.glob("detectors/.*"))


def test_a_cache_that_cannot_be_written_costs_only_time(
    victim, reviews, tmp_path, monkeypatch, caplog
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(tmp_path / "file"))
    assert fit_on(victim, reviews[:200], "mle").detectors == ("mle",)
    assert "cannot be cached" in caplog.text


def test_a_third_party_detector_is_fitted_saved_and_loaded(models, reviews, tmp_path):
    own = Length(scale=2.0)
    monitor = fit_on(models.victim, reviews[:200], [own, "softmax"])
    assert own.state == {}
    short, long = monitor.score(["ab", "ab" * 500])
    assert long.scores["length"] - short.scores["length"] == pytest.approx(2 * 998)
    monitor.save(tmp_path / "m")
    with pytest.raises(DetectError, match="unknown detector 'length'"):
        Monitor.load(tmp_path / "m")
    assert Monitor.load(tmp_path / "m", detectors=[Length]).score("ab") == monitor.score("ab")


def test_an_entry_point_names_a_detector(models, reviews, tmp_path, monkeypatch):
    entry = EntryPoint("size", f"{__name__}:Length", registry.ENTRY_POINT_GROUP)
    monkeypatch.setattr(registry, "entry_points", lambda group: [entry])
    fit_on(models.victim, reviews[:200], "size", settings={"size.scale": "3"}).save(tmp_path)
    assert Monitor.load(tmp_path).describe()["detectors"]["size"]["settings"] == {"scale": 3.0}


@pytest.mark.parametrize(("value", "message"), [([np.nan] * 12, "not finite"), (1.0, "shape")])
def test_a_faulty_detector_is_named(victim, reviews, value, message):
    class Faulty(Detector):
        def score(self, batch):
            return value

    with pytest.raises(DetectError, match=f"faulty: .*{message}"):
        fit_on(victim, reviews[:200], Faulty)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"detectors": "mdr"}, "Did you mean 'mdre'"),
        ({"detectors": []}, "at least one detector"),
        ({"detectors": [LID(), LID(k=3)]}, "two detectors are named 'lid'"),
        ({"detectors": [LID(k=1)]}, "k must be at least 2"),
        ({"detectors": [LID(k=5000)]}, "k must be below"),
        ({"settings": {"lid.k": 3}}, "one of the chosen detectors: mdre, rde"),
        ({"settings": {"rde.component": 3}}, "Did you mean 'components'"),
        ({"settings": {"rde.components": "many"}}, "must be a whole number"),
        ({"settings": {"mdre.encoders": "/no/such"}}, "Pick another with --detector-setting mdre"),
        ({"fpr": 5}, "between 0 and 1"),
        ({"reference_size": 10**6}, "from 50 to 200,000"),
        ({"calibration": [(str(n), "b") for n in range(30)]}, "sentence pairs in the calibration"),
        ({"attacks": "no-such.csv"}, "no-such.csv"),
    ],
)
def test_bad_arguments_are_named(victim, reviews, options, message):
    usual = {"detectors": "mdre,rde", "calibration": reviews[200:300]}
    with pytest.raises(DetectError, match=message):
        Monitor.fit(victim, reviews[:200], **(usual | options))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([None], "must be a string"),
        ([("a", "b")], "sentence pairs"),
        (["a" * 1_000_001], "limit"),
        ({"text": ["a"]}, "not a dict"),
        (pandas.DataFrame({"text": ["a"]}), "not a DataFrame"),
        (None, "not a NoneType"),
    ],
)
def test_bad_texts_are_named(saved, texts, message):
    with pytest.raises(DetectError, match=message):
        Monitor.load(saved).score(texts)


def test_black_boxes_that_agree_on_the_probes_do_not_share_a_fit(reviews):
    calibration = [f"{text} zzz" for text in reviews[300:340]]
    p_values = [
        Monitor.fit(
            WordWeights({"zzz": weight, "the": 0.1}), reviews[:200], "softmax", None, calibration
        )
        .score("a plain text")[0]
        .p_value
        for weight in (0, 5)
    ]
    assert p_values[0] > 0.2
    assert p_values[1] == 1 / 41


def test_gradmask_is_the_same_under_a_wrapper_that_rescales(models, victim, reviews):
    class Cooled(HuggingFaceModelWrapper):
        def __call__(self, texts):
            return super().__call__(texts) / 3

    cooled = Cooled(*load_classifier(models.victim, "--model"))
    plain, wrapped = (
        [d.scores["gradmask"] for d in fit_on(model, reviews[:99], "gradmask").score(reviews[:9])]
        for model in (victim, cooled)
    )
    assert wrapped == pytest.approx(plain, abs=1e-5)


def test_a_bare_encoder_under_a_head_of_the_user_s_own(models, reviews):
    classifier, tokenizer = load_classifier(models.victim, "--model")

    class OwnHead(HuggingFaceModelWrapper):
        def __call__(self, texts):
            inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
            return classifier.classifier(self.model(**inputs.to(classifier.device)).pooler_output)

    wrapper = OwnHead(classifier.bert, tokenizer)
    training = fit_on(wrapper, reviews[:300], "lid").describe()["detectors"]["lid"]["training"]
    assert "self-made adversaries" in training
    with pytest.raises(DetectError, match="no standard head"):
        fit_on(wrapper, reviews[:300], "gradmask")


def test_a_rare_class_is_noted_in_the_monitor(victim, reviews):
    positive = [t for t, p in zip(reviews, Batch(reviews, victim).predictions, strict=True) if p]
    note = fit_on(victim, positive, "mle").describe()["detectors"]["mle"]["note"]
    assert "under 10 reference texts in class 0" in note


def test_a_detection_is_frozen_and_explains_nothing_without_an_explainer(saved):
    (detection,) = Monitor.load(saved).score(["a good film"])
    assert (detection.suspect_words, detection.repaired) == ((), None)
    with pytest.raises(dataclasses.FrozenInstanceError):
        detection.flagged = True


def test_a_raw_torch_model_is_refused(models):
    with pytest.raises(DetectError, match="ModelWrapper, not a BertForSequenceClassification"):
        Victim.of(load_classifier(models.victim, "--model")[0])


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (lambda text: [0.3, 0.7], "constant output"),
        (lambda text: [0.9, 0.5 + len(text) / 999], "multi-label"),
        (lambda text: [len(text) % 2, 1 - len(text) % 2], "softmax: the victim gives only 0 and 1"),
        (lambda text: [np.nan, 1], "NaN"),
    ],
)
def test_a_victim_whose_monitor_would_be_wrong_is_refused(reviews, outputs, message):
    with pytest.raises(DetectError, match=message):
        fit_on(lambda texts: list(map(outputs, texts)), reviews[:200], "softmax")


def test_a_log_of_unnamed_pairs_is_read_as_pairs_for_a_monitor_of_pairs(models, reviews, tmp_path):
    pairs = list(zip(reviews[:300], reviews[300:], strict=False))
    monitor = fit_on(models.pairs, pairs[:200], "softmax")
    rows = [
        (pair, (pair[0], other)) for pair, other in zip(pairs[200:], reviews[700:], strict=False)
    ]
    table = [["<SPLIT>".join(text) for text in row] for row in rows]
    pandas.DataFrame(table, columns=["original_text", "perturbed_text"]).to_csv(tmp_path / "a.csv")
    records = [AttackRecord(original=a, perturbed=b, outcome="unknown") for a, b in rows]
    found, expected = (
        evaluate(monitor, {"a": log}).to_dict()["logs"] for log in (tmp_path / "a.csv", records)
    )
    assert found == expected
    assert found[0]["attacks"] > 5
