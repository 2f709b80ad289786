"""No recalibration or save ruins a guard, or undoes another program's work."""

import json

import numpy as np
import pytest
from tiny_classifiers import TEXTS
from tiny_pipelines import PIPELINE

from textattack_detect import DetectError, Detector, Monitor
from textattack_detect._cli import main, monitors
from textattack_detect._monitor.calibration_texts import without_near_copies
from textattack_detect.recipes import PruthiGreedy

CLEAN, LATER = TEXTS[400:600], TEXTS[600:800]
COPIES = [f"Ok see you later, room {number}" for number in range(300)]


class Edited(Detector):
    """Unknown words and doubt, both of which an attack raises."""

    def score(self, batch):
        return np.array(list(map(len, batch.unreadable))) - 10 * batch.probabilities.max(axis=1)


def fit(**options):
    return Monitor.fit(PIPELINE, TEXTS[:200], Edited(), None, TEXTS[200:400], **options)


def flagged(monitor, texts):
    return np.mean([found.flagged for found in monitor.score(texts)])


def attacks_on(texts):
    attack = PruthiGreedy.build(PIPELINE, max_share=None)
    labels = PIPELINE.predict_proba(texts).argmax(axis=1).tolist()
    results = [attack.attack(text, label) for text, label in zip(texts, labels, strict=True)]
    return [r.perturbed_text() for r in results if type(r).__name__ == "SuccessfulAttackResult"]


@pytest.fixture(scope="module")
def attacks():
    return attacks_on(TEXTS[800:])


@pytest.mark.parametrize("protect", [None, "negative"])
@pytest.mark.parametrize("with_blocked", [True, False])
def test_a_sample_with_attacks_in_it_is_refused_unless_forced(attacks, protect, with_blocked):
    monitor = fit(protect=protect)
    attacks = [text for text in attacks if not monitor.score(text)[0].blocked]
    clean = [t for t in TEXTS[400:800] if with_blocked or not monitor.score(t)[0].blocked]
    before, sample = flagged(monitor, attacks), [*clean[: 8 * len(attacks)], *attacks]
    with pytest.raises(DetectError, match=r"may hold attacks.* --force"):
        monitor.recalibrate(sample)
    assert flagged(monitor, attacks) == before > 0.9
    assert flagged(monitor.recalibrate(clean), attacks) > 0.9
    assert flagged(monitor.recalibrate(sample, force=True), attacks) < 0.7


def test_small_steps_cannot_add_up_to_a_ruin_and_a_forced_one_is_a_new_start(attacks):
    monitor = fit()

    def poison_slowly():
        for count in range(18, len(attacks), 2):
            monitor.recalibrate([*TEXTS[400:800], *attacks[:count]])

    with pytest.raises(DetectError, match="may hold attacks"):
        poison_slowly()
    assert flagged(monitor, attacks) > 0.7
    for force in (True, False):
        monitor.recalibrate([*TEXTS[400:800], *attacks], force=force)


def test_near_copies_count_once():
    monitor = fit()
    with pytest.raises(DetectError, match="no near-copies of each other, and there are 1"):
        monitor.recalibrate(COPIES)
    expected = fit().recalibrate(CLEAN).describe()["sizes"]["calibration"]
    assert monitor.recalibrate([*COPIES, *CLEAN]).describe()["sizes"]["calibration"] == expected + 1
    assert monitor.recalibrate(COPIES, force=True).describe()["sizes"]["calibration"] == 300


def test_near_copies_count_once_in_a_fit_too():
    with pytest.raises(DetectError, match="no near-copies"):
        Monitor.fit(PIPELINE, TEXTS[:200], "softmax", None, COPIES)
    monitor = Monitor.fit(PIPELINE, TEXTS[:200], "softmax", None, [*COPIES, *CLEAN])
    assert monitor.describe()["sizes"]["calibration"] == len(CLEAN) + 1


def test_near_copies_are_found_across_a_long_sample_and_honest_texts_are_kept():
    edited = [f"{text.upper()} Thanks." for text in TEXTS[:20]]
    kept = without_near_copies([*TEXTS, *edited, "", " ", "1", "22"])
    assert len(kept) > 0.99 * len(TEXTS)
    assert set(kept) - set(TEXTS) == {"", "1"}
    assert without_near_copies(TEXTS, 600) == kept[:600]


def test_a_sample_that_is_too_easy_is_refused():
    monitor = fit()
    surest = sorted(TEXTS[400:], key=lambda text: monitor.score(text)[0].scores["edited"])[:120]
    with pytest.raises(DetectError, match=r"would flag [6-9]\d% of the texts"):
        monitor.recalibrate(surest)
    assert flagged(monitor.recalibrate(CLEAN, fpr=0.4), LATER) > 0.3


@pytest.fixture
def guard(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, texts in {"recent": CLEAN, "later": LATER}.items():
        (tmp_path / name).write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))

    def saved(folder="guard", detector="softmax", words=()):
        monitor = Monitor.fit(models.victim, TEXTS[:200], detector, None, TEXTS[200:400])
        monitor.allow_list = words
        monitor.save(folder)
        return monitor

    return saved


def test_one_command_restores_each_earlier_calibration(guard):
    def state():
        monitor = Monitor.load("guard")
        return monitor.describe(), monitor.score(TEXTS[800:]), monitor.has_seen(TEXTS).tolist()

    guard()
    states = [state()]
    for file, rate in (("recent", "0.1"), ("later", "0.2")):
        main(["recalibrate", "guard", file, "--fpr", rate])
        states.append(state())
    for expected in states[-2::-1]:
        assert state() != expected
        main(["recalibrate", "guard", "--undo"])
        assert state() == expected
    with pytest.raises(SystemExit, match="no earlier calibration"):
        main(["recalibrate", "guard", "--undo"])
    with pytest.raises(SystemExit, match="either a FILE"):
        main(["recalibrate", "guard"])


def test_the_fit_s_own_calibration_outlasts_any_number_of_others():
    monitor = fit()
    for number in range(12):
        monitor.recalibrate(CLEAN, 0.1 + number / 100)
    rates = [monitor.undo_recalibration().fpr for _ in range(10)]
    assert rates == pytest.approx([*np.arange(0.2, 0.115, -0.01), 0.05])


def meanwhile(monkeypatch, other_program):
    """Run something after `recalibrate` has loaded its monitor."""
    load = monitors.monitor_of
    monkeypatch.setattr(monitors, "monitor_of", lambda a: [load(a), other_program()][0])


def test_a_recalibration_does_not_put_an_old_fit_back(guard, monkeypatch):
    guard()
    old = Monitor.load("guard")
    meanwhile(monkeypatch, lambda: guard(detector="mle"))
    with pytest.raises(SystemExit, match="fitted or calibrated anew after this one was loaded"):
        main(["recalibrate", "guard", "recent"])
    with pytest.raises(DetectError, match="nothing was saved"):
        old.recalibrate("recent").save("guard")
    assert Monitor.load("guard").detectors == ("mle",)
    old.save("guard", replace=True)
    assert Monitor.load("guard").detectors == ("softmax",)


def test_words_that_are_listed_or_removed_meanwhile_stay_so(guard):
    guard(words=["Gone", "Ours", "Stays"])
    monitor = Monitor.load("guard")
    main(["allow", "guard", "Theirs"])
    main(["allow", "guard", "--remove", "Gone"])
    monitor.allow_list = [*set(monitor.allow_list) - {"Ours"}, "New"]
    for _ in range(2):
        monitor.save("guard")
        assert Monitor.load("guard").allow_list == ("New", "Stays", "Theirs")
    guard(detector="mle")
    assert Monitor.load("guard").allow_list == ("New", "Stays", "Theirs")
    guard("other", words=["Other"]).save("guard")
    assert Monitor.load("guard").allow_list == ("New", "Other", "Stays", "Theirs")


@pytest.mark.parametrize("is_late", [False, True])
def test_out_does_not_replace_another_monitor(guard, monkeypatch, is_late):
    guard()
    if is_late:
        meanwhile(monkeypatch, lambda: guard("other", "mle", ["Zorblax"]))
    else:
        guard("other", "mle", ["Zorblax"])
    with pytest.raises(SystemExit, match="other holds another monitor"):
        main(["recalibrate", "guard", "recent", "--out", "other"])
    other = Monitor.load("other")
    assert (other.detectors, other.allow_list) == (("mle",), ("Zorblax",))


def test_out_renews_an_earlier_copy_and_keeps_its_words(guard):
    guard(words=["Qwix"])
    main(["recalibrate", "guard", "recent", "--out", "copy"])
    main(["allow", "copy", "Zorblax"])
    main(["recalibrate", "guard", "later", "--out", "copy"])
    copy = Monitor.load("copy")
    main(["recalibrate", "copy", "--undo"])
    assert Monitor.load("copy").describe()["calibration_source"] == "recent"
    assert (copy.describe()["calibration_source"], copy.allow_list) == (
        "later",
        ("Qwix", "Zorblax"),
    )
