import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from noise import slip
from tiny_classifiers import fit_on, settings_for
from toy_wrappers import WordWeights

from textattack_detect import Batch, Monitor
from textattack_detect._language.passages import passages_of
from textattack_detect._language.word_vectors import WordVectors
from textattack_detect._models.frozen import FrozenWordEncoder
from textattack_detect._models.victim import Victim
from textattack_detect._text.words import Word, find_words, replace
from textattack_detect.detectors import DISP
from textattack_detect.detectors._disp import recovery
from textattack_detect.detectors._disp.recovery import Originals, Recovery

VOCABULARY = WordVectors(["great", "treat", "awful", "superb"], np.eye(4, dtype=np.float32))


@given(st.lists(st.text("ab .'\u200bé1", max_size=400), min_size=1, max_size=2))
def test_passages_hold_every_word_once(parts):
    cut = list(passages_of(tuple(parts)))
    assert [word for _, words in cut for word in words] == find_words(tuple(parts))
    for passage, words in cut:
        text, owners = passage.spelled_out()
        assert 0 < len(words) <= 48
        for number, word in enumerate(words):
            assert (
                "".join(c for c, o in zip(text, owners, strict=True) if o == number)
                == word.text[:40]
            )


def test_recovery_goes_by_spelling_and_then_by_context():
    recover, nothing = Recovery(VOCABULARY, {}, 2), VOCABULARY.of([])
    towards_treat, towards_superb = np.eye(4, dtype=np.float32)[[1, 3]]
    estimates = np.stack([towards_treat, towards_superb + 0.9, towards_superb])
    between, typo, unlike = recover(["xreat", "awfull", "zzz"], estimates, nothing)
    assert between == Originals(["treat", "great"], True)
    assert (typo.words[0], typo.misspelled) == ("awful", True)
    assert (unlike.words[0], unlike.misspelled) == ("superb", False)


def test_the_estimator_learns_a_word_from_its_context(models):
    encoder = FrozenWordEncoder(models.encoder, "--flag")
    texts = ["it is a great", "they were not so very awful"] * 60
    passages = [passage for text in texts for passage, _ in passages_of(text)]
    projection = recovery.fit_projection(encoder, passages, VOCABULARY, np.random.default_rng(0))
    found = recovery.estimates(encoder, projection, passages[:2], [[3], [5]])
    assert found == pytest.approx(VOCABULARY.matrix[[0, 2]], abs=0.05)


@pytest.mark.parametrize("vectors", ["encoder", "file"])
def test_a_trained_disp_finds_and_mends_typos(models, victim, reviews, tmp_path, vectors):
    rng, settings = np.random.default_rng(0), settings_for(models, "disp")
    settings |= {"disp.training_words": 25_000, "disp.threshold": 0.3, "disp.candidates": 1}
    if vectors == "file":
        words = sorted({word.text.lower() for text in reviews for word in find_words(text)})
        lines = (" ".join([word, *map(str, rng.normal(size=64))]) for word in words)
        (tmp_path / "words.vec").write_text("\n".join(lines))
        settings["disp.vectors"] = tmp_path / "words.vec"
    fit_on(victim, reviews[:700], "disp", settings=settings).save(tmp_path / "monitor")
    (tmp_path / "words.vec").unlink(missing_ok=True)

    targets = [max(find_words(text), key=lambda word: len(word.text)) for text in reviews[800:]]
    texts = [
        replace(text, {word: slip(word.text, rng)})
        for text, word in zip(reviews[800:], targets, strict=True)
    ]
    found = Monitor.load(tmp_path / "monitor").score(texts)
    mended = [
        any((s.start, s.replacement) == (word.start, word.text) for s in detection.suspect_words)
        for word, detection in zip(targets, found, strict=True)
    ]
    assert np.mean(mended) > 0.7
    # An untrained discriminator would put the typo first in one text of sixteen.
    first = [[s.start for s in detection.suspect_words[:1]] for detection in found]
    assert np.mean([top == [word.start] for top, word in zip(first, targets, strict=True)]) > 0.5


def test_the_score_is_the_confidence_lost_and_sure_predictions_are_repaired_sparingly(monkeypatch):
    def find(self, batch, thresholds):
        assert thresholds.tolist() == [0.2, 0.5, 0.5]
        return [
            (row, Word("odd", 0, 0, 3), 0.6, Originals(["fine", "awful", "good"], row == 2))
            for row in range(3)
        ]

    def logistic(logit):
        return 1 / (1 + np.exp(-logit))

    monkeypatch.setattr(DISP, "_find", find)
    monkeypatch.setattr(DISP, "_cut", lambda _, text: list(passages_of(text)))
    victim = Victim.of(WordWeights({"odd": 1, "superb": 6, "awful": -2, "good": 3}))
    batch, detector = Batch(["odd", "odd superb", "odd superb"], victim), DISP(speller=None)
    assert [word.replacement for (word,) in detector.explain(batch)] == ["awful", None, "fine"]
    expected = [logistic(1) - logistic(-2), 0, logistic(7) - logistic(6)]
    assert detector.score(batch) == pytest.approx(expected)
