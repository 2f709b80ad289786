"""Classifiers that give only labels, that refuse, or whose answers vary."""

import numpy as np
import pytest
import tiny_classifiers
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from mock_endpoint import log_odds
from scipy.special import expit
from tiny_classifiers import TEXTS, settings_for
from tiny_pipelines import trained

from textattack_detect import DetectError, Monitor, evaluate, recipes
from textattack_detect._heads import Head
from textattack_detect._io.records import record_of
from textattack_detect._models.replies import class_of, likely_classes
from textattack_detect._models.victim import Victim
from textattack_detect._text import digest
from textattack_detect.recipes._runner import attack_text

SPAM = "win a free prize today"


def label(text):
    return "spam" if log_odds(text) > 0 else "ham"


class OnlyPredicts:
    classes_ = ("ham", "spam")

    def predict(self, texts):
        return np.array(list(map(label, texts)))


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (label, ["ham", "spam"]),
        (lambda texts: [label(text).upper() for text in texts], ["HAM", "SPAM"]),
        (lambda texts: [{"label": label(text)} for text in texts], ["ham", "spam"]),
        (lambda text: log_odds(text) > 0, ["False", "True"]),
        (lambda texts: np.array([log_odds(t) > 0 for t in texts], int), ["0", "1"]),
        (lambda texts: torch.tensor([2 * (log_odds(t) > 0) - 1 for t in texts]), ["-1", "1"]),
        (OnlyPredicts(), ["ham", "spam"]),
    ],
)
def test_labels_come_in_any_form(model, names):
    victim = Victim.of(model)
    victim.meet(["see you", SPAM])
    assert victim.probabilities([SPAM, "see you"]).tolist() == [[0, 1], [1, 0]]
    assert (victim.classes.names, victim.gives_scores) == (names, False)


def test_classes_that_no_answer_shows_must_be_named():
    with pytest.raises(DetectError, match=r"such as 'ham'.*--classes"):
        _ = Victim.of(label).classes
    assert recipes.wrap(label, classes="spam,ham")([SPAM]).tolist() == [[1, 0]]


def test_a_refusal_is_not_taken_for_a_class():
    answers = {"a": "I'm sorry.", "b": "error", "c": "This request breaks the rules of use"}
    victim = Victim.of(lambda text: answers.get(text) or label(text))
    victim.meet([*answers, SPAM])
    assert victim.classes.names == ["ham", "spam"]
    assert victim.refusals([*answers, SPAM]) == [True, True, True, False]


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        (" Spam.\n", 0),
        ("spam, because of its link", 0),
        ('{"label": "not spam"}', 1),
        ("Answer: **Not spam**", 1),
        ("<think>spam?</think>\nnot spam", 1),
        ("spam or not spam", None),
        ("This is not spam", None),
        ("spammy", None),
        ("Spam because it has a link", 0),
        ("Spam\u3002", 0),
        ("Not spam (10%), spam (90%)", None),
        ("Not spam: no\nSpam: yes", None),
        ("Not spam. I can't help with that.", None),
        ("", None),
    ],
)
def test_an_answer_in_words_must_start_with_its_class(answer, number):
    assert class_of(answer, ["spam", "not spam"]) == number


@given(st.text())
def test_no_answer_gets_a_class_that_it_does_not_name(answer):
    number = class_of(answer, ["a", "b"])
    assert number is None or "ab"[number] in answer.casefold()


@pytest.mark.parametrize("recipe", ["pruthi-greedy", "charmer", "deepwordbug"])
def test_a_recipe_that_needs_scores_says_so(recipe):
    with pytest.raises(DetectError, match=f"{recipe} needs scores, and label gives only labels"):
        recipes.build(recipe, label, hub_only=True).attack(SPAM, 1)


@pytest.mark.parametrize("recipe", ["retry", "disguise", "padding", "pruthi-random"])
def test_the_others_work_on_labels(recipe):
    record = record_of(recipes.build(recipe, label).attack("a prize for me", 1))
    assert (record.outcome, label(record.perturbed)) == ("successful", "ham")


@pytest.mark.parametrize("refusal", [None, "I cannot help with that."])
def test_a_refusal_is_counted_and_is_never_a_success(refusal):
    def model(text):
        return (
            "spam"
            if text == SPAM
            else "ham"
            if text.endswith(".") and "win" not in text
            else refusal
        )

    attack = recipes.build("disguise", model, classes="ham,spam")
    record = attack_text(attack, SPAM, 1).record
    assert (record.outcome, record.details["unanswered"]) == ("failed", record.queries - 1)
    assert "has no answer for the text" in attack_text(attack, "refused", 1).record.error


def test_a_success_against_noise_holds_when_it_is_asked_again():
    rng = np.random.default_rng(0)

    def edge(text):  # Each typo takes it a little further across.
        return 0.1 * sum(word.startswith("good") and len(word) == 5 for word in text.split()) - 0.65

    def noisy(texts):
        return [[expit(edge(text) + 0.05 * rng.normal())] for text in texts]

    attack, records = recipes.build("pruthi-greedy", noisy, max_share=1), []
    for ending in "abcdefghij":
        records.append(record_of(attack.attack(" ".join([f"good{ending}"] * 8), 1)))
    edges = [edge(record.perturbed) for record in records if record.outcome == "successful"]
    assert len(edges) > 5
    assert max(edges) < -0.04


def test_a_label_that_flips_by_luck_is_no_success():
    rng = np.random.default_rng(0)

    def lucky(texts):
        return ["ham" if text != SPAM and rng.random() < 0.05 else "spam" for text in texts]

    attack = recipes.build("retry", lucky, classes="ham,spam")
    assert {record_of(attack.attack(SPAM, 1)).outcome for _ in range(8)} == {"failed"}


@pytest.mark.parametrize("kind", ["labels", "noise"])
def test_such_a_victim_gets_a_guard_that_loads_again(models, tmp_path, kind, caplog):
    from sklearn.linear_model import LogisticRegression

    pipeline, rng = trained(LogisticRegression(C=10)), np.random.default_rng(0)

    def model(texts):
        leads = pipeline.decision_function(texts) + 0.05 * rng.normal(size=len(texts))
        answers = pipeline.predict(texts) if kind == "labels" else expit(leads)
        return [None if digest(t) % 12 == 0 else own for t, own in zip(texts, answers, strict=True)]

    settings = settings_for(models, "combined")
    options = {"calibration": TEXTS[300:420], "settings": settings, "protect": 1}
    Monitor.fit(model, TEXTS[:300], **options).save(tmp_path)
    monitor, texts = Monitor.load(tmp_path, model), TEXTS[420:520]
    refused = [
        found.victim_error == "the model refuses to answer" for found in monitor.score(texts)
    ]
    assert refused == [digest(text) % 12 == 0 for text in texts]
    attack = recipes.build("disguise", model, protect=1, classes=monitor.classes)
    log = [attack_text(attack, text, 1).record for text in texts]
    (found,) = evaluate(monitor, log, clean=TEXTS[520:600]).to_dict()["logs"]
    assert found["detectors"]["combined"]["auroc"]["value"] > 0.7


def test_detectors_that_need_scores_are_left_out_by_name(caplog):
    from textattack_detect._monitor import registry

    assert list(registry.chosen("all", has_layers=False, has_scores=False)) == ["combined", "lm"]
    assert "leaves out softmax, fgws, disp: they need scores" in caplog.text
    with pytest.raises(DetectError, match="softmax: it needs scores"):
        Monitor.fit(lambda t: int("a" in t[:9]), TEXTS[:200], "softmax", calibration=TEXTS[200:300])


def test_a_prompted_model_is_scored_by_the_first_token_of_its_answer(models, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.lm)
    network = transformers.AutoModelForCausalLM.from_pretrained(models.lm).eval()
    texts = [*tiny_classifiers.TEXTS[:20], "long " * 5000]
    with torch.no_grad():
        ids = (tokenizer(f"{text} So", return_tensors="pt").input_ids for text in texts[:-1])
        logits = torch.stack([network(own).logits[0, -1] for own in ids])
    likeliest = [tokenizer.decode(token).strip() for token in logits.argmax(1)]
    first, second = sorted(set(filter(str.isalpha, likeliest)), key=likeliest.count)[:-3:-1]
    lines = f'model = "{models.lm}"', 'prompt = "{text} So"', f'classes = ["{first}", "{second}"]'
    (tmp_path / "model.toml").write_text("\n".join(lines))
    found = Victim.of(tmp_path / "model.toml").probabilities(texts, "refusals")[:-1]
    is_answered = [own.lower() in (first.lower(), second.lower()) for own in likeliest]
    assert (~np.isnan(found[:, 0])).tolist() == is_answered
    assert (found[np.array(likeliest) == first, 0] > 0.5).all()


def test_labels_that_ignore_the_text_give_hardly_any_success():
    rng = np.random.default_rng(0)

    def coin(texts):
        return ["ham" if rng.random() < 0.3 else "spam" for _ in texts]

    attack = recipes.build("retry", Victim.of(coin, Head(classes=("ham", "spam"))))
    outcomes = [record_of(attack.attack(f"claim prize {n} now", 1)).outcome for n in range(40)]
    assert outcomes.count("failed") > 20
    assert outcomes.count("successful") <= 1


def test_doubt_is_no_class():
    assert likely_classes(["Spam", "Ham", "Not sure"]) == ["Ham", "Spam"]
