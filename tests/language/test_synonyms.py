import gc
import gzip
import json
import pickle
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nltk
import numpy as np
import pytest
import textattack

from textattack_detect import Batch, DetectError
from textattack_detect._language.synonyms import load_synonyms
from textattack_detect.detectors import FGWS
from textattack_detect.recipes._stock import require_vectors

VECTORS = {"good": [1, 0], "fine": [0.9, 0.1], "decent": [0.8, 0.5], "bad": [-1, 0], "12": [1, 0]}
LINES = [f"{word} {x} {y}" for word, (x, y) in VECTORS.items()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", "\n".join(LINES)),
        ("fasttext.vec", "5 2\n" + " \n".join(LINES)),
        ("windows.txt", "\ufeff" + "\r\n\r\n".join(LINES).title().replace(" ", "\t")),
        ("glove.txt.gz", "\n".join([*LINES, "at home 0 1"])),
        ("list.json", json.dumps({"Good": ["fine", "good", "Decent", "fine", "a lot"]})),
        ("list.JSON.gz", "\ufeff" + json.dumps({"good": ["fine", "decent"], "bad": []})),
    ],
)
def test_every_kind_of_file_gives_the_same_neighbours(tmp_path, name, content):
    data = content.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    found = load_synonyms(str(tmp_path / name), "--synonyms").neighbours(["good", "bad", "odd"])
    assert found == {"good": ["fine", "decent"], "bad": [], "odd": []}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"good 1 0\nfine one 0\n", "line 2 is not a word and its numbers"),
        ("a.txt", b"", "cannot read word vectors"),
        ("a.bin", b"\xff\x00\xfe", "cannot read word vectors"),
        ("a.json", b'{"good": "fine"}', "not an object of word lists"),
        ("a.json.gz", b"{}", "cannot read synonyms"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DetectError, match=f"{message}.*--synonyms"):
        load_synonyms(str(tmp_path / name), "--synonyms")


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_counter_fitted_vectors_are_read_without_unpickling(tmp_path, monkeypatch, protocol):
    words = ["bad", "good", "decent", "fine"]
    np.save(tmp_path / "paragram.npy", [VECTORS[word] for word in words])
    listing = {word: words.index(word) for word in sorted(words)}
    (tmp_path / "wordlist.pickle").write_bytes(pickle.dumps(listing, protocol))
    monkeypatch.setattr(textattack.shared.utils, "download_from_s3", lambda name: str(tmp_path))
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    found = load_synonyms("counter-fitted", "--synonyms").neighbours(["good"])
    assert found == {"good": ["fine", "decent"]}


@pytest.mark.parametrize("answer", [403, 429])
def test_the_advice_for_placing_the_vectors_by_hand_can_be_followed(tmp_path, monkeypatch, answer):
    """The archive is laid out as the host's own downloader needs it."""
    monkeypatch.chdir(tmp_path)
    Path("paragramcf").mkdir()
    np.save("paragramcf/paragram.npy", [VECTORS["good"], VECTORS["fine"]])
    Path("paragramcf/wordlist.pickle").write_bytes(pickle.dumps({"good": 0, "fine": 1}))
    archive = Path(shutil.make_archive("bucket", "zip", ".", "paragramcf")).read_bytes()

    def bucket(status, content, cache):
        reply = SimpleNamespace(status_code=status, headers={}, iter_content=lambda **_: [content])
        monkeypatch.setattr("requests.get", lambda *_, **__: reply)
        monkeypatch.setattr(textattack.shared.utils.install, "TEXTATTACK_CACHE_DIR", cache)

    bucket(200, archive, str(tmp_path / "online"))
    assert load_synonyms("counter-fitted", "").neighbours(["good"]) == {"good": ["fine"]}
    bucket(answer, b"Not now", str(tmp_path / "my cache"))
    with pytest.raises(DetectError) as stop:
        require_vectors()
    advice = str(stop.value)
    del stop  # The host's lock is held for as long as its traceback lives.
    gc.collect()
    if in_the_way := re.match("(.*) does not hold.*Delete it", advice):
        Path(in_the_way[1]).unlink()
    fetch, unpack = map(shlex.split, re.findall("`(.*?)`", advice))
    Path(fetch[fetch.index("-o") + 1]).write_bytes(archive)
    subprocess.run([sys.executable, *unpack[1:]], check=True)
    require_vectors()
    assert load_synonyms("counter-fitted", "").neighbours(["good"]) == {"good": ["fine"]}


def test_a_source_that_cannot_be_had_names_one_that_can(monkeypatch):
    def missing(*arguments):
        raise LookupError("not here")

    monkeypatch.setattr(textattack.shared.utils, "download_from_s3", missing)
    monkeypatch.setitem(vars(nltk.corpus), "wordnet", SimpleNamespace(synsets=missing))
    for source in ("counter-fitted", "WordNet"):
        with pytest.raises(DetectError, match="--synonyms: `hub` needs only the model hub"):
            load_synonyms(source, "--synonyms")


def test_fgws_joins_wordnet_with_as_many_near_vectors_as_its_mean(victim, tmp_path, monkeypatch):
    lemmas = {"decent": ["Nice", "all_right", "proper"], "good": ["well"]}

    def synsets(word):
        return [SimpleNamespace(lemma_names=lambda: lemmas.get(word, []))]

    monkeypatch.setitem(vars(nltk.corpus), "wordnet", SimpleNamespace(synsets=synsets))
    (tmp_path / "glove.txt").write_text("\n".join(LINES))
    detector = FGWS(synonyms=("wordnet", str(tmp_path / "glove.txt")), percentile=50, speller=None)
    detector.fit(Batch(["good good good good nice nice nice fine fine decent"], victim))
    assert detector.state["neighbours"] == 1
    # For "decent", WordNet's "nice" is more frequent than the one near vector, "fine".
    (suspects,) = detector.explain(Batch(["decent fine"], victim))
    assert [word.replacement for word in suspects] == ["nice", "good"]


@pytest.mark.slow
def test_the_hub_source_finds_synonyms_and_keeps_antonyms_out():
    opposites = {
        "good": "bad",
        "bad": "good",
        "tepid": "hot",
        "immobile": "mobile",
        "sugary": "sour",
    }
    found = load_synonyms("hub", "--synonyms").neighbours([*opposites, "boring", "dreadful"])
    assert "dull" in found["boring"]
    assert "terrible" in found["dreadful"]
    assert not [word for word, opposite in opposites.items() if opposite in found[word]]


@pytest.mark.slow
def test_a_detector_gets_a_looser_hub_source_than_an_attack():
    pairs = [("dreadful", "terrible"), ("isle", "island"), ("good", "bad")]
    assert load_synonyms("hub", "--synonyms").confirmed(pairs) == [True, False, False]
    assert load_synonyms("hub", "--synonyms", strict=False).confirmed(pairs) == [True, True, False]
