"""Neither a monitor nor the cache holds a rare token of the user's texts."""

import numpy as np
import pytest
import safetensors.numpy
import tiny_marian
from hypothesis import given
from hypothesis import strategies as st
from tiny_classifiers import TEXTS

from textattack_detect import Monitor
from textattack_detect._monitor.state import SeenTexts
from textattack_detect._text import digest
from textattack_detect.recipes import SEA

SECRETS = ["07700900123", "hunter2x", "zorblaxian", "ann.lee@example.com"]


def reference(secrets):
    """Each secret is in four texts, many times over, and is the whole of one."""
    return [*secrets, *(f"{text} {' '.join(secrets * 9)}" for text in TEXTS[:3]), *TEXTS[3:120]]


def test_no_file_holds_a_rare_token_or_its_hash(models, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(tmp_path / "cache"))
    texts = reference(SECRETS) + [f"Quuxlet {text}" for text in TEXTS[120:140]]
    monitor = Monitor.fit(
        models.victim, texts, "all", None, TEXTS[200:240], settings=models.settings
    )
    monitor.save(tmp_path / "guard")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    stored = b"".join(path.read_bytes() for path in files).lower()
    assert len(files) > 20
    assert b"quuxlet" in stored
    arrays = safetensors.numpy.load_file(tmp_path / "guard/arrays.safetensors")
    hashes = np.concatenate([array for name, array in arrays.items() if name.startswith("seen")])
    for secret in SECRETS:
        assert secret.encode() not in stored
        assert digest(secret) not in hashes.tolist()
    assert Monitor.load(tmp_path / "guard").has_seen([*texts, TEXTS[300]]).sum() == len(texts)


@given(
    st.text("0123456789", min_size=11, max_size=11), st.sampled_from(["{}", "Call {} now", "x{}q"])
)
def test_the_hashes_do_not_depend_on_a_rare_token(number, form):
    one, other = (SeenTexts.of({"fit": [form.format(n), *TEXTS[:9]]}) for n in (number, SECRETS[0]))
    assert (one.hashes["fit"] == other.hashes["fit"]).all()


@pytest.mark.parametrize(
    ("fitted", "same", "other"),
    [
        (
            "It wouldn't (ever) work, Zorblax.",
            "it would n't ( ever ) work , zorblax .",
            "It would work.",
        ),
        (
            "\u5f88\u597d\u7684\u7535\u5f71",
            "\u5f88\u597d \u7684\u7535\u5f71",
            "\u5f88\u574f\u7684\u7535\u5f71",
        ),
    ],
)
def test_a_text_is_still_known_in_another_case_and_spacing(fitted, same, other):
    assert SeenTexts.of({"fit": [fitted]}).holds([same, other]).tolist() == [True, False]


def test_a_paraphrase_with_a_rare_token_is_not_cached(
    victim, tmp_path_factory, tmp_path, monkeypatch
):
    monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(tmp_path))
    pivots = str(tiny_marian.pivots_file(tmp_path_factory.getbasetemp()))
    paraphraser = SEA.build(
        victim, translators=pivots, guard=None, language_model=None
    ).transformation.paraphraser
    monkeypatch.setattr(type(paraphraser), "_readable", lambda *_: True)
    for sentence, files in (("Call hunter2x now.", 0), ("A good film.", 1)):
        paraphraser.rewordings(sentence)
        assert len(list(tmp_path.glob("paraphrases/*"))) == files


def test_what_an_earlier_release_cached_is_deleted(victim, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(tmp_path))
    (earlier := tmp_path / "fits" / ("0" * 32) / "fit.json").parent.mkdir(parents=True)
    earlier.write_text('{"counts": {"hunter2x": 1}}')
    (own := tmp_path / "fits" / "mine.txt").write_text("not a cache entry")
    Monitor.fit(victim, TEXTS[:100], "softmax", None, TEXTS[100:140])
    assert (earlier.exists(), own.exists()) == (False, True)
