"""The leaderboard, from result files whose right reading is known."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from textattack_detect._cli import main
from textattack_detect._defaults import RESULTS_VERSION
from textattack_detect._io.result_files import as_json
from textattack_detect._reports.leaderboard import board, cell_tables, glossary, rankings
from textattack_detect._reports.leaderboard.results import Cell, read_suites

ROOT = Path(__file__).parents[2]
METRICS = ("auroc", "caught", "caught_at_1", "false_alarms", "pair_accuracy")
MARKUP = "<script>alert(1)</script>|x"
# Large and common to all detectors, so their own intervals overlap even where pairs do not.
SHARED_NOISE = np.random.default_rng(0).normal(0, 40, 200)


def write_task(folder, seed=0, attacks=(("pruthi", 50), ("sea", 55), ("rare", 5))):
    facts = {"clean": 99, "outcomes": {"successful": 1}, "max_words": None}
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
        "cells": {name: facts | {"attacks": n, "recipe": name} for name, n in attacks},
    }
    (folder / f"imdb/seed-{seed}/detectors").mkdir(parents=True)
    (folder / f"imdb/seed-{seed}/task.json").write_text(as_json("task", task))


def write_detector(folder, name, areas, passes=1, seed=0, regimes=("default",)):
    rng, cells = np.random.default_rng([*name.encode(), seed]), {}
    for attack, area in areas.items():
        draws = (1000 * area + SHARED_NOISE + rng.normal(0, 10, 200)).round().tolist()
        figures = dict.fromkeys(METRICS, (area, area - 0.1, area + 0.1))
        figures |= {"auroc_draws": draws, "caught_draws": draws}
        cells[attack] = dict.fromkeys(regimes, figures)
    cost = {"milliseconds": 9, "victim_passes": passes}
    content = {
        "detector": name,
        "material": "these",
        "code": RESULTS_VERSION,
        "access": MARKUP,
        "about": f"{MARKUP} (Yoo et al. 2022)",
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
    return " ".join(found.notes), [[entry.text for entry in row] for row in found.rows]


def test_rank_ties_and_worst_case_come_from_the_cells_with_enough_attacks(folder):
    about, rows = table(folder, "ranking")
    assert [row[:5] for row in rows] == [
        ["1", "best", "80.0", "2", "70.0"],
        ["2", "close", "79.5", "1", "79.0"],
        ["3", "lm", "75.0", "", "75.0"],
    ]
    assert "for want of some cells: partial." in about
    notes, rows = table(folder, "auroc")
    assert rows[-1] == ["partial", "90.0", "", ""]
    assert "too small to show" in notes


def test_a_run_of_ties_is_given_by_its_ends(folder):
    for number in range(3):
        write_detector(folder, f"twin{number}", {"pruthi": 0.799 - number / 500, "sea": 0.799})
    _, rows = table(folder, "ranking")
    assert [row[3] for row in rows[:3]] == ["2 to 5", "1, 3 to 5", "1, 2, 4, 5"]


def test_a_figure_that_some_cells_lack_is_averaged_over_the_same_cells_and_says_so(folder):
    path = folder / "imdb/seed-0/detectors/lm.json"
    content = json.loads(path.read_bytes())
    del content["cells"]["sea"]["default"]["caught_at_1"]
    path.write_text(json.dumps(content))
    ranking = next(iter(board.tables(read_suites(folder)[0])))
    assert [header.small for header in ranking.headers[5:7]] == ["1 of 2 cells", ""]
    assert [row[5].text for row in ranking.rows] == ["90.0", "80.0", "75.0"]


def test_attacks_are_averaged_by_kind_with_the_cost_in_view(tmp_path):
    write_task(tmp_path, attacks=(("pruthi-greedy", 50), ("deepwordbug", 50), ("own", 50)))
    write_detector(
        tmp_path, "one", {"pruthi-greedy": 0.9, "deepwordbug": 0.7, "own": 0.2}, passes=3
    )
    assert table(tmp_path, "kinds")[1] == [["one", "3.0", "80.0", "20.0"]]
    assert [row[:2] for row in table(tmp_path, "attacks")[1]] == [
        ["own", "other"],
        ["deepwordbug", "typos"],
        ["pruthi-greedy", "typos"],
    ]


def printed(capsys, folder, *options):
    main(["leaderboard", str(folder), "--csv", *options])
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


def test_the_command_writes_the_page_and_a_paper_s_table_with_no_option(
    folder, monkeypatch, capsys
):
    monkeypatch.chdir(folder.parents[1])
    Path("leaderboard").mkdir()
    Path("leaderboard/index.html").write_text("mine")
    for _ in range(2):
        main(["leaderboard", "results"])
    assert "best" in capsys.readouterr().out
    tables = {f"suite-table.{suffix}" for suffix in ("tex", "csv", "md")}
    names = {path.name for path in Path("leaderboard").iterdir()}
    assert names == {"index.html", "index.1.html", "leaderboard.md", ".written", *tables}
    main(
        ["leaderboard", "results", "--compare", "best", "lm", "--table=leaderboard/suite-table.md"]
    )
    main(["leaderboard", "results"])
    assert "Caught p" in Path("leaderboard/suite-table.2.md").read_text(encoding="utf-8")
    assert Path("leaderboard/index.1.html").read_text() == "mine"


def test_the_cost_is_of_the_tasks_in_the_means():
    alone, beside = (
        {row[1].text: row[-1].value for row in rankings.ranking(results).rows}
        for tasks in (["mnli"], ["mnli", "spam-tfidf"])
        for results in read_suites(ROOT / "benchmarks/results/cpu", tasks)
    )
    assert alone == beside


def test_a_paper_s_table_keeps_each_seed_and_names_the_training(folder, capsys):
    write_task(folder, seed=1)
    for seed, area in enumerate((0.6, 0.8)):
        path = write_detector(
            folder, "lid", {"pruthi": area}, seed=seed, regimes=("default", "same")
        )
        content = json.loads(path.read_text())
        content["cells"]["pruthi"]["same"]["caught"] = [0.9, 0.8, 1]
        path.write_text(json.dumps(content))
    (row,) = printed(capsys, folder)
    assert [row[f"imdb pruthi{end}"] for end in ("", " seeds", " note")] == [
        *("70.0", "60.00 80.00", "typos, n=50, 2 seeds")
    ]
    (row,) = printed(capsys, folder, "--training=same")
    assert (row["imdb pruthi"], row["Detector note"]) == ("90.0", "trained on the same attack")


def test_attacks_that_change_the_meaning_can_be_left_out(folder, capsys):
    path = folder / "imdb/seed-0/detectors/best.json"
    content = json.loads(path.read_text())
    content["cells"]["sea"]["keeping_meaning"] = {"caught": [0.3, 0.2, 0.4], "accuracy": {}}
    path.write_text(json.dumps(content))
    path = folder / "imdb/seed-0/task.json"
    path.write_text(path.read_text().replace('"attacks": 55', '"attacks": 55, "keep_meaning": 9'))
    (row,) = printed(capsys, folder, "--keep-meaning")
    assert "imdb pruthi" not in row
    assert (row["imdb sea"], row["imdb sea note"]) == (
        "30.0",
        "paraphrases, n=9, 1 seed, too few texts",
    )


def test_two_detectors_are_compared_cell_by_cell_and_in_the_mean(folder, capsys):
    pruthi, _, _, mean = printed(capsys, folder, "--compare", "BEST", "close")
    assert (pruthi["AUROC"], mean["Attack"], mean["Caught"]) == ("10.0", "Mean of 2 cells", "0.5")
    # Each has noise of its own of one point. What they share cancels.
    assert float(pruthi["AUROC high"]) == pytest.approx(10 + 1.96 * np.sqrt(2), abs=0.4)
    assert float(pruthi["AUROC p"]) < 0.001 < 0.3 < float(mean["Caught p"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--compare", "best", "bset"], "detector of these results"),
        (["--task=sst2"], "unknown task"),
        (["--figure=corrected"], "nothing here has the figure corrected"),
        (["--keep-meaning"], "do not say which attacks keep the meaning"),
        (["--out=board", "--latex"], "use --table FILE"),
        (["--table=table.docx"], "cannot tell a format"),
    ],
)
def test_a_bad_option_is_named(folder, options, message):
    with pytest.raises(SystemExit, match=message):
        main(["leaderboard", str(folder), *options])


def test_a_stale_task_marks_no_row_of_another_and_does_not_describe_the_suite(folder):
    shutil.copytree(folder / "imdb", folder / "sst2")
    for path, change in {
        "sst2/seed-0/task.json": {"task": "sst2", "about": "The later description."},
        "imdb/seed-0/detectors/best.json": {"code": "earlier"},
    }.items():
        (folder / path).write_text(json.dumps(json.loads((folder / path).read_text()) | change))
    (results,) = read_suites(folder)
    assert "best (stale)" in board.summary(results)
    assert "stale" not in board.summary(results.of_task("sst2"))
    assert results.about == "The later description."


def test_a_supervised_detector_has_a_row_for_each_training(folder):
    areas = {"pruthi": 0.6, "sea": 0.6}
    write_detector(folder, "lid", areas, regimes=("default", "same", "left_out"))
    text = board.summary(read_suites(folder)[0])
    assert sorted(re.findall(r"lid \((.*?)\)", text)) == [
        "attack left out",
        "no attack log",
        "same attack",
    ]


def test_seeds_are_averaged_and_a_detector_needs_them_all(folder, caplog):
    write_task(folder, seed=1)
    write_detector(folder, "best", {"pruthi": 0.7, "sea": 0.5}, seed=1)
    assert [row[1:3] for row in table(folder, "ranking")[1]] == [["best", "70.0"]]
    assert "close is left out on imdb, where some seeds" in caplog.text


def test_rates_are_never_mixed(folder, caplog):
    write_task(folder, seed=1)
    path = folder / "imdb/seed-1/task.json"
    path.write_text(path.read_text().replace("0.05", "0.01"))
    os.utime(path, (0, 0))
    assert len(table(folder, "ranking")[1]) == 3
    assert "seed-1 is left out: the latest results are for another" in caplog.text


def test_a_linear_victim_is_described_and_does_not_set_the_cost():
    (results,) = read_suites(ROOT / "benchmarks/results/cpu", ["sst2", "spam-tfidf"])
    tables = {table.name: table for table in board.tables(results)}
    assert any("tf-idf on" in row[-1].text for row in tables["tasks"].rows)
    assert max(row[-1].value for row in tables["ranking"].rows) < 20


def test_a_paper_s_table_keeps_its_cells_caveats(folder, capsys):
    path = folder / "imdb/seed-0/task.json"
    task = json.loads(path.read_text())
    task["cells"]["sea"] |= {"stand_ins": {"Marian": "T5"}, "origin": "transferred"}
    path.write_text(json.dumps(task))
    main(["leaderboard", str(folder), "--latex"])
    caption = "another model: imdb sea. Run on stand-ins (T5 for Marian): imdb sea."
    assert caption in capsys.readouterr().out


def test_a_table_says_what_its_attacks_share_with_its_detectors():
    (results,) = read_suites(ROOT / "benchmarks/results/cpu", ["sst2"])
    notes = cell_tables.for_paper(results, "caught").notes
    cells = "sst2 alzantot, sst2 alzantot-far"
    assert f"The same models give synonyms to fgws: {cells}, sst2 textfooler, sst2 pwws." in notes
    assert f"The attack is guided by the language model of lm: {cells}." in notes
    notes = cell_tables.compared(results, ["combined", "lm"]).notes
    typos = "sst2 pruthi, sst2 pruthi-far, sst2 charmer"
    assert f"Typos of the same kinds train combined: {typos}." in notes
    assert "The speller of combined has rules for these kinds: sst2 disguise, sst2 retry." in notes
    assert not any("fgws" in note for note in notes)


def test_a_detector_shares_nothing_with_a_task_that_it_did_not_run_on():
    (results,) = read_suites(ROOT / "benchmarks/results/cpu", ["sst2", "spam-tfidf"])
    cells = [Cell("spam-tfidf", "pruthi"), Cell("sst2", "pruthi")]
    notes = glossary.caveats(results, cells, ["combined", "lid"])
    assert "Typos of the same kinds train combined: spam-tfidf pruthi." in notes
    assert "Typos of the same kinds train combined, lid: sst2 pruthi." in notes


@pytest.mark.parametrize("is_run_by_all", [False, True])
def test_a_victim_without_layers_does_not_unrank_those_that_need_them(folder, is_run_by_all):
    shutil.copytree(folder / "imdb", folder / "spam")
    path = folder / "spam/seed-0/task.json"
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"task": "spam", "has_layers": False})
    )
    if not is_run_by_all:
        (folder / "spam/seed-0/detectors/best.json").unlink()
    (results,) = read_suites(folder)
    ranking = rankings.ranking(results)
    assert [row[1].text for row in ranking.rows] == ["best", "close", "lm"]
    assert f"Means over {4 if is_run_by_all else 2} cells" in ranking.about
    assert any("leave out spam" in note for note in ranking.notes) != is_run_by_all
    assert len(rankings.ranking(read_suites(folder, ["spam"])[0]).rows) == 2 + is_run_by_all


def test_figures_from_other_texts_are_left_out_with_a_notice(folder, caplog):
    path = folder / "imdb/seed-0/detectors/best.json"
    path.write_text(path.read_text().replace("these", "others"))
    assert [row[1] for row in table(folder, "ranking")[1]] == ["close", "lm"]
    assert "best.json is left out" in caplog.text


@pytest.mark.parametrize("facts", [{"evade": "best"}, {"design": True}, {"attacks": 49}])
def test_a_cell_that_is_no_fair_test_is_not_ranked(folder, facts):
    path = folder / "imdb/seed-0/task.json"
    task = json.loads(path.read_text())
    task["cells"]["sea"] |= facts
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


def test_beside_a_paper_our_training_and_small_samples_are_marked(tmp_path):
    write_task(tmp_path, attacks=(("pruthi", 50), ("sea", 20)))
    areas = {"pruthi": 0.6, "sea": 0.6}
    path = write_detector(tmp_path, "mdre", areas, regimes=("default", "same"))
    content = json.loads(path.read_text())
    for cell in content["cells"].values():
        cell["encoders"] = {
            "victim": {key: cell["same"][key] for key in ("auroc", "pair_accuracy")}
        }
    path.write_text(json.dumps(content))
    tables = {own.name: own for own in board.tables(read_suites(tmp_path)[0])}
    assert "Our rows: trained on the same attack: mdre." in tables["published-liu"].notes
    ours = [row for row in tables["published-liu-encoders"].rows if row[1].text == "ours"]
    assert [[entry.marked for entry in row[2:]] for row in ours] == [["60.0", "60.0†"]] * 3


def test_the_board_tells_variants_apart_and_ranks_a_task_s_own_rows():
    tables = {own.name: own for own in board.tables(read_suites(ROOT / "benchmarks/results")[0])}
    about = {row[0].text: row[1].text for row in tables["detectors"].rows}
    about |= {row[0].text: row[2].text for row in tables["attacks"].rows}
    assert len(set(about.values())) == len(about)
    entries = [entry.text for own in tables.values() for row in own.rows for entry in row]
    notes = [note for own in tables.values() for note in (own.about, *own.notes)]
    assert [text for text in entries + notes if "`" in text] == []
    assert "lisp" in about["disguise-held-out"]
    assert "@minilm" in about["mdre-tuned"]
    ranked = [{row[1].text for row in tables[name].rows} for name in ("ranking", "ranking-sst2")]
    assert "mdre-tuned" in ranked[1] - ranked[0]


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
    with pytest.raises(SystemExit, match=message):
        main(["leaderboard", str(folder), f"--out={folder.parent}/out"])


def test_the_script_loads_no_model_library_and_keeps_text_as_text(folder, tmp_path):
    arguments = [ROOT / "benchmarks/leaderboard.py", "--results", folder.parent, "--out", tmp_path]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    assert not re.search(r"\| +(torch|transformers|textattack|sklearn)$", done.stderr, re.M)
    page = (tmp_path / "index.html").read_text()
    assert page.count("<script>") == 1
    assert set(re.findall(r'(?:src|href)="(\w+:|#)', page)) == {"data:", "#", "https:"}
    assert re.findall(r'src="(\w+)', page) == ["data"]
    assert '<a href="https://arxiv.org/abs/2203.01677"' in page
    assert r"\<script\>alert(1)\</script\>\|x" in (tmp_path / "leaderboard.md").read_text()


def test_stored_results_of_the_first_format_still_rank():
    stored = ROOT / "tests/data/format-1/results"
    areas = json.loads((stored / "reviews/seed-0/detectors/softmax.json").read_bytes())["cells"]
    mean = np.mean([cell["default"]["auroc"][0] for cell in areas.values()])
    assert ["softmax", f"{100 * mean:.1f}"] in [row[1:3] for row in table(stored, "ranking")[1]]


@pytest.mark.slow
def test_columns_sort_by_number_and_the_page_fits_a_phone(folder, show, browser, tmp_path):
    board.write(read_suites(folder), tmp_path)
    find = show((tmp_path / "index.html").read_text(), width=375)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375

    def names_after_clicking(title):
        (button,) = (b for b in find(".ranking th button") if title in b.get_property("innerText"))
        browser.execute_script("arguments[0].click()", button)
        return [cell.get_property("textContent") for cell in find(".ranking td:nth-child(2)")]

    assert names_after_clicking("Cost") == ["close", "best", "lm"]
    assert names_after_clicking("Cost") == ["lm", "best", "close"]
    assert names_after_clicking("Detector") == ["best", "close", "lm"]


@pytest.mark.slow
@pytest.mark.parametrize("width", [390, 1280])
def test_headers_and_names_stay_in_view_and_hidden_columns_have_a_sign(
    show, browser, tmp_path, width
):
    attacks = [(f"pruthi{n}", 50) for n in range(30)]
    write_task(tmp_path, attacks=attacks)
    for number in range(30):
        write_detector(tmp_path, f"detector{number}", dict.fromkeys(dict(attacks), 0.7))
    board.write(read_suites(tmp_path), tmp_path / "out")
    find = show((tmp_path / "out/index.html").read_text(), width)
    assert ("more column" in find("#ranking-1 .more")[0].text) == (width == 390)
    assert "more columns" in find("#auroc-1 .more")[0].text
    # A label is 9.5 points high, and a picture's natural width counts 4 pixels for 3 points.
    (image,) = find("img")
    assert 9.5 * 4 / 3 * image.size["width"] / image.get_property("naturalWidth") > 11
    seen = browser.execute_script(
        """const frame = document.querySelector("#auroc-1 .scroll");
        frame.scrollIntoView();
        frame.scrollTo(1e5, 1e5);
        const box = frame.getBoundingClientRect();
        const at = (x, y) => document.elementFromPoint(x, y).closest("th, td").innerText;
        const right = box.left + frame.clientWidth;
        return [at(right - 9, box.top + 9), at(box.left + 9, box.top + 300)];"""
    )
    assert seen[0].startswith("imdb pruthi29")
    assert seen[1].startswith("detector")
    find("#ranking-1 td a")[0].click()
    assert browser.current_url.endswith("#detectors-1")
