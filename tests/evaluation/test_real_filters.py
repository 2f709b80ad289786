"""A real spam filter and a real toxicity filter, from the attack to the evaluation."""

import pandas
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from tiny_classifiers import TEXTS

from textattack_detect import Monitor, evaluate
from textattack_detect.recipes import PruthiGreedy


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
