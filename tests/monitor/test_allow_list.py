"""Words that the owner vouches for, with no new fit."""

import shutil
from pathlib import Path

import pytest
from tiny_classifiers import SAMPLE, TEXTS, fit_on, settings_for

from textattack_detect import DetectError, Monitor
from textattack_detect._cli import main
from textattack_detect._text.allow_list import AllowList

TEXT = "The new Terr1ble is an awfl film."


@pytest.mark.parametrize("name", ["combined", "fgws", "disp"])
def test_a_listed_word_is_no_longer_suspected_and_is_stored(models, tmp_path, name):
    monitor = fit_on(models.victim, TEXTS[:200], name, settings=settings_for(models, name))
    before = monitor.score(TEXT)[0]
    assert "terrible" in [(word.replacement or "").lower() for word in before.suspect_words]
    monitor.allow_list = ["terr1ble"]
    monitor.save(tmp_path)
    for own in (monitor, Monitor.load(tmp_path)):
        after = own.score(TEXT)[0]
        assert own.allow_list == ("terr1ble",)
        assert "Terr1ble" not in [word.word for word in after.suspect_words]
        assert name != "combined" or after.scores != before.scores
    monitor.allow_list = []
    assert monitor.score(TEXT)[0] == before


def test_case_and_a_possessive_do_not_count_but_a_disguise_does():
    listed = AllowList.of(["Zorblax", "zorblax ", "Acme Wi-Fi", ""])
    assert listed.entries == ("Acme Wi-Fi", "Zorblax")
    assert all(word in listed for word in ("ZORBLAX", "Zorblax\u2019s", "acme", "wi-fi", "Fi"))
    assert not any(word in listed for word in ("Z0rblax", "\uff3aorblax", ""))


@pytest.mark.parametrize(("entries", "message"), [([3], "holds words"), (["a" * 101], "too long")])
def test_a_bad_entry_is_refused(entries, message):
    with pytest.raises(DetectError, match=message):
        AllowList.of(entries)


@pytest.fixture
def folder(saved, tmp_path):
    return str(shutil.copytree(saved, tmp_path / "guard"))


def listed(folder, capsys):
    capsys.readouterr()
    main(["allow", folder])
    return capsys.readouterr().out.splitlines()


def test_the_command_adds_prints_and_removes(folder, capsys):
    main(["allow", folder, "Zorblax", "Qwix, Acme Corp", "bell\a"])
    main(["allow", folder, "--remove", "QWIX"])
    assert listed(folder, capsys)[::2] == ["Acme Corp", "Zorblax"]
    assert "\a" not in "".join(listed(folder, capsys))
    with pytest.raises(SystemExit, match="'gone' is not on the allow-list"):
        main(["allow", folder, "--remove", "Zorblax", "gone"])
    assert "Zorblax" in Monitor.load(folder).allow_list


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("words.txt", "Qwix\n\nZorblax\n"),
        ("words.txt", "\ufeffQwix \r\nZorblax"),
        ("words.txt", "Qwix, Zorblax"),
        ("words.csv", "text;added\nQwix;2020\nZorblax;2021\n"),
    ],
)
def test_the_words_can_come_from_a_file(folder, tmp_path, capsys, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    main(["allow", folder, "--file", str(tmp_path / name)])
    assert listed(folder, capsys) == ["Qwix", "Zorblax"]


def test_a_new_fit_keeps_the_list_even_of_a_damaged_monitor(models, folder, capsys):
    main(["allow", folder, "Zorblax"])
    Path(folder, "arrays.safetensors").write_text("damaged")
    texts = [f"--reference={SAMPLE}", f"--calibration={SAMPLE}"]
    main(["fit", folder, f"--model={models.victim}", "--detector=softmax", *texts])
    assert listed(folder, capsys) == ["Zorblax"]


def test_a_monitor_of_the_first_release_takes_a_list(tmp_path, monkeypatch):
    monkeypatch.chdir(
        shutil.copytree(Path(__file__).parents[1] / "data/format-1", tmp_path / "own")
    )
    assert "flim" in {
        w.word for w in Monitor.load("combined-monitor").score("flim")[0].suspect_words
    }
    main(["allow", "combined-monitor", "flim"])
    assert not Monitor.load("combined-monitor").score("flim")[0].suspect_words


def test_an_entry_shields_its_own_token_and_no_disguise_that_shares_a_word_with_it(models):
    monitor = fit_on(models.victim, TEXTS[:200], "fgws", settings=settings_for(models, "fgws"))
    monitor.allow_list = ["Bank of America", "Ring", "O'Dr3adful"]
    (found,) = monitor.score("So of fensive and bo ring, said o'dr3adful, and dr3adfully so.")
    read = {word.replacement for word in found.suspect_words}
    assert read >= {"offensive", "boring", "dreadfully"}
    assert "dreadful" not in read
