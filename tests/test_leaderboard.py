"""The leaderboard, from result files whose right reading is known."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from textattack_detect import DetectError
from textattack_detect._benchmark.result_files import as_json
from textattack_detect._cache import code_digest
from textattack_detect._leaderboard import board
from textattack_detect._leaderboard.results import METRICS, read_suites

ROOT = Path(__file__).parents[1]
MARKUP = "<script>alert(1)</script>|x"
# Large and common to all detectors, so their own intervals overlap even where pairs do not.
SHARED_NOISE = np.random.default_rng(0).normal(0, 40, 200)


def write_task(folder, seed=0, attacks=(("pruthi", 50), ("sea", 40), ("rare", 5))):
    facts = {"clean": 99, "recipe": "r", "outcomes": {"successful": 1}, "max_words": None}
    task = {
        "task": "imdb",
        "material": "these",
        "about": MARKUP,
        "seed": seed,
        "fpr": 0.05,
        "victim": "v",
        "models": {},
        "data": dict.fromkeys(("reference", "calibration", "test"), "d"),
        "sizes": {"fit": 1, "calibration": 1},
        "cells": {name: facts | {"attacks": n} for name, n in attacks},
    }
    (folder / f"imdb/seed-{seed}/detectors").mkdir(parents=True)
    (folder / f"imdb/seed-{seed}/task.json").write_text(as_json("task", task))


def write_detector(folder, name, areas, passes=1, seed=0, regimes=("default",)):
    rng, cells = np.random.default_rng([*name.encode(), seed]), {}
    for attack, area in areas.items():
        draws = (1000 * area + SHARED_NOISE + rng.normal(0, 10, 200)).round().tolist()
        figures = dict.fromkeys(METRICS, (area, area - 0.1, area + 0.1)) | {"auroc_draws": draws}
        cells[attack] = dict.fromkeys(regimes, figures)
    cost = {"milliseconds": 9, "victim_passes": passes}
    content = {
        "detector": name,
        "material": "these",
        "code": code_digest(),
        "access": MARKUP,
        "cost": cost,
        "cells": cells,
    }
    path = folder / f"imdb/seed-{seed}/detectors/{name}.json"
    path.write_text(as_json("detector", content))
    return path


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "results/suite"
    write_task(folder)
    write_detector(folder, "best", {"pruthi": 0.9, "sea": 0.7, "rare": 0.1}, passes=2)
    write_detector(folder, "close", {"pruthi": 0.8, "sea": 0.79, "rare": 0.9}, passes=10)
    write_detector(folder, "lm", {"pruthi": 0.75, "sea": 0.75})
    write_detector(folder, "partial", {"pruthi": 0.9})
    return folder


def table(folder, name):
    (found,) = (each for each in board.tables(read_suites(folder)[0]) if each.name == name)
    return found.about, [[entry.text for entry in row] for row in found.rows]


def test_rank_ties_and_worst_case_come_from_the_cells_with_enough_attacks(folder):
    about, rows = table(folder, "ranking")
    assert [row[:5] for row in rows] == [
        ["1", "best", "80.0", "2", "70.0"],
        ["2", "close", "79.5", "1", "79.0"],
        ["3", "lm", "75.0", "", "75.0"],
    ]
    assert about.endswith("for want of some cells: partial.")
    assert table(folder, "heat")[1][-1] == ["partial", "90.0", "", ""]


def test_a_supervised_detector_has_a_row_for_each_training(folder):
    areas = {"pruthi": 0.6, "sea": 0.6}
    write_detector(folder, "lid", areas, regimes=("default", "same", "left_out"))
    text = board.summary(read_suites(folder)[0])
    assert sorted(re.findall(r"lid \((.*?)\)", text)) == [
        "attack left out",
        "no attack log",
        "same attack",
    ]


def test_seeds_are_averaged_and_a_detector_needs_them_all(folder):
    write_task(folder, seed=1)
    write_detector(folder, "best", {"pruthi": 0.7, "sea": 0.5}, seed=1)
    assert [row[1:3] for row in table(folder, "ranking")[1]] == [["best", "70.0"]]


def test_figures_from_other_texts_are_left_out_with_a_notice(folder, caplog):
    path = folder / "imdb/seed-0/detectors/best.json"
    path.write_text(path.read_text().replace("these", "others"))
    assert [row[1] for row in table(folder, "ranking")[1]] == ["close", "lm"]
    assert "best.json is left out" in caplog.text


def test_a_cell_that_evades_a_detector_is_not_ranked(folder):
    path = folder / "imdb/seed-0/task.json"
    task = json.loads(path.read_text())
    task["cells"]["sea"]["evade"] = "best"
    path.write_text(json.dumps(task))
    assert table(folder, "ranking")[1][0][1:3] == ["best", "90.0"]


def test_controls_are_shown_for_the_detectors_that_have_them(folder):
    path = folder / "imdb/seed-0/detectors/lm.json"
    controls = {"typos": {"texts": 80, "flagged": [0.25, 0.2, 0.4]}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"controls": controls}))
    assert table(folder, "controls")[1] == [["lm", "25.0"]]


def test_published_figures_are_marked_and_sit_beside_ours(folder):
    rows = table(folder, "published-liu")[1]
    assert rows[:2] == [["lm", "published", "50.0", "48.4"], ["lm", "ours", "75.0", "75.0"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20], "cannot read .*best.json"),
        (lambda text: "[]", "best.json is not a benchmark result"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade"),
        (lambda text: text.replace('"auroc"', '"area"'), "best.json is damaged"),
        (lambda text: text.replace('"cost"', '"price"'), "is damaged"),
    ],
)
def test_a_bad_file_is_named(folder, change, message):
    path = folder / "imdb/seed-0/detectors/best.json"
    path.write_text(change(path.read_text()))
    with pytest.raises(DetectError, match=message):
        board.write(folder, folder.parent / "out")


def test_the_script_loads_no_model_library_and_keeps_text_as_text(folder, tmp_path):
    arguments = [ROOT / "benchmarks/leaderboard.py", "--results", folder.parent, "--out", tmp_path]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    assert not re.search(r"\| +(torch|transformers|textattack|sklearn)$", done.stderr, re.M)
    page = (tmp_path / "index.html").read_text()
    assert page.count("<script>") == 1
    assert set(re.findall(r'(?:src|href)="(\w+:|#)', page)) == {"data:", "#"}
    assert r"\<script\>alert(1)\</script\>\|x" in (tmp_path / "leaderboard.md").read_text()


def test_stored_results_of_the_first_format_still_rank():
    stored = ROOT / "tests/data/format-1/results"
    areas = json.loads((stored / "reviews/seed-0/detectors/softmax.json").read_bytes())["cells"]
    mean = np.mean([cell["default"]["auroc"][0] for cell in areas.values()])
    assert ["softmax", f"{100 * mean:.1f}"] in [row[1:3] for row in table(stored, "ranking")[1]]


@pytest.mark.slow
def test_columns_sort_by_number_and_the_page_fits_a_phone(folder, show, browser, tmp_path):
    board.write(folder, tmp_path)
    find = show((tmp_path / "index.html").read_text(), width=375)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375

    def names_after_clicking(title):
        (button,) = (b for b in find(".ranking th button") if title in b.get_property("innerText"))
        browser.execute_script("arguments[0].click()", button)
        return [cell.get_property("textContent") for cell in find(".ranking td:nth-child(2)")]

    assert names_after_clicking("Cost") == ["close", "best", "lm"]
    assert names_after_clicking("Cost") == ["lm", "best", "close"]
    assert names_after_clicking("Detector") == ["best", "close", "lm"]
