"""What an earlier release stored still opens, and gives the verdicts that it gave then."""

import json
import shutil
from pathlib import Path

import pytest
from tiny_classifiers import TEXTS

from textattack_detect import DetectError, Monitor, read_log
from textattack_detect._benchmark import stored_attacks
from textattack_detect._benchmark.stored_attacks import cell_counts
from textattack_detect._benchmark.suite import read_suite
from textattack_detect._io import records
from textattack_detect._monitor import manifest as monitor_format
from textattack_detect._text import LabelledText
from textattack_detect.detectors import FGWS

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("prefix", "count"), [("", 9), ("combined-", 1)])
def test_a_stored_monitor_repeats_its_stored_log(version, prefix, count, monkeypatch):
    monkeypatch.chdir(DATA / f"format-{version}")
    monitor, log = Monitor.load(f"{prefix}monitor"), read_log(f"{prefix}log.jsonl")
    assert len(monitor.detectors) == count
    assert [record.index for record in log] == [0, 1, 2]
    for record in log:
        then, now = record.detections["perturbed"], monitor.score_result(record).perturbed
        assert now.scores == pytest.approx(then["scores"], rel=1e-2, abs=1e-4)
        assert now.flagged == then["flagged"]
        assert now.repaired == (then["repaired"] if now.flagged else record.perturbed)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["monitor", "combined-monitor"])
def test_a_stored_monitor_gives_the_sixty_verdicts_of_its_release(version, name, monkeypatch):
    monkeypatch.chdir(DATA / f"format-{version}")
    stored = list(map(json.loads, Path(f"{name}-verdicts.jsonl").read_text().splitlines()))
    found = Monitor.load(name).score([then["text"] for then in stored])
    assert len(stored) == 60
    assert {then["flagged"] for then in stored} == {True, False}
    for then, now in zip(stored, found, strict=True):
        assert now.scores == pytest.approx(then["scores"], rel=2e-3, abs=1e-4)
        assert (now.flagged, now.prediction) == (then["flagged"], then["prediction"])
        assert now.repaired == (then["repaired"] if now.flagged else then["text"])
        assert version == 1 or now.robust_prediction == then["robust_prediction"]


@pytest.mark.parametrize("family", ["modernbert", "llama", "convbert"])
def test_a_first_monitor_gives_the_verdicts_that_it_gave_each_text_alone(family, tmp_path):
    """These families are now read in another way. The stored verdicts are the first release's."""
    stored = json.loads((DATA / f"format-1/families/{family}.json").read_text())
    Monitor.load(DATA / "format-1/families" / family).save(tmp_path)
    for folder in (DATA / "format-1/families" / family, tmp_path):
        monitor = Monitor.load(folder)
        for then, now in zip(stored.values(), monitor.score(stored.keys()), strict=True):
            assert now.scores == pytest.approx(then["scores"], rel=1e-2)
            assert (now.flagged, now.prediction) == (then["flagged"], then["prediction"])
        assert monitor.has_seen([TEXTS[110].upper(), TEXTS[0]]).tolist() == [True, False]


def test_each_version_of_the_monitor_and_the_log_has_stored_examples():
    monitors = {json.loads(path.read_bytes())["version"] for path in DATA.rglob("manifest.json")}
    assert monitors == set(range(1, monitor_format.VERSION + 1))
    lines = (path.read_text().splitlines()[0] for path in DATA.rglob("log.jsonl"))
    assert {json.loads(line)["version"] for line in lines} == set(range(1, records.VERSION + 1))


def test_a_first_monitor_with_its_detectors_reordered_is_refused(tmp_path):
    folder = shutil.copytree(DATA / "format-1/families/llama", tmp_path / "m")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["detectors"].reverse()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(DetectError, match="not in the order"):
        Monitor.load(folder)


def test_a_stored_suite_and_stored_attack_edits_still_read():
    suite = read_suite(DATA / "format-1/suite.toml")
    assert suite.tasks["mnli"].attacks["sea"].successes == 100
    path = DATA / "format-1/results/reviews/seed-0/attacks/stock.jsonl"
    with stored_attacks.opened(path) as (header, stored):
        rows = [
            stored_attacks.record_of_row(header, row, LabelledText("x" * 200, 0), {})
            for row in stored
        ]
    won = [row for row in rows if row.outcome == "successful"]
    assert len(won) >= 20
    assert all(row.perturbed != row.original for row in won)
    assert cell_counts(DATA / "format-1/results")[1]["Successes"] == len(won)


def test_a_first_monitor_opens_with_a_subclass_of_a_detector_that_has_gained_a_speller(monkeypatch):
    class Mine(FGWS):
        name = "fgws"

    monkeypatch.chdir(DATA / "format-1")
    described = Monitor.load("monitor", detectors=[Mine]).describe()["detectors"]
    assert described["fgws"]["settings"]["speller"] is None
