"""The cache's limit, and the command that shows and clears it."""

import os

import pytest
from tiny_classifiers import fit_on

from textattack_detect import DetectError
from textattack_detect._cache import LIMIT_VARIABLE, cache_entries, make_room, note_use, size_limit
from textattack_detect._cli import main


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Three entries of 1 MB, the oldest first, among files of the user's own."""
    monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(tmp_path))
    paths = [f"detectors/{'a' * 32}/fit.json", f"paraphrases/{'b' * 32}", f"translators/{'c' * 32}"]
    for age, name in enumerate([*paths, "detectors/notes.txt", f"benchmark/{'d' * 32}"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(bytes(1_000_000))
        os.utime(tmp_path / name.removesuffix("/fit.json"), (age, age))
    return tmp_path


def left(cache):
    return "".join(sorted(path.name[0] for path in cache.glob("*/*")))


def test_what_was_used_longest_ago_goes_first(cache, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "0.002")
    note_use(cache / "detectors" / ("a" * 32))
    make_room()
    assert left(cache) == "acdn"


def test_an_entry_that_is_no_longer_read_goes_though_there_is_room(cache):
    (cache / "translators").rename(cache / "sea")
    make_room()
    assert left(cache) == "abdn"


def test_a_fit_makes_room_and_keeps_itself(cache, monkeypatch, models, reviews):
    monkeypatch.setenv(LIMIT_VARIABLE, "0")
    fit_on(models.victim, reviews[:200], "softmax")
    (entry,) = cache_entries()
    assert (entry.path / "arrays.safetensors").exists()


def test_clear_deletes_only_our_own_entries(cache, capsys):
    main(["cache"])
    assert "holds 3.0 MB, and may hold 5,000.0 MB" in capsys.readouterr().out
    assert left(cache) == "abcdn"
    main(["cache", "clear"])
    assert "Deleted 3.0 MB" in capsys.readouterr().out
    assert left(cache) == "dn"


@pytest.mark.parametrize("value", ["much", "-1", "nan"])
def test_a_bad_limit_is_named(monkeypatch, value):
    monkeypatch.setenv(LIMIT_VARIABLE, value)
    with pytest.raises(DetectError, match="TEXTATTACK_DETECT_CACHE_GB must be a number"):
        size_limit()
