"""A suite's attacks as a corpus: made once, judged, counted and exported."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pandas
import pytest
import tiny_suites
import torch
from tiny_classifiers import LABELS, SAMPLE, TEXTS
from tiny_suites import result, run

from textattack_detect import DetectError, Monitor, evaluate, read_log
from textattack_detect._benchmark import suite as suites
from textattack_detect._benchmark.sources import Folders, read_source
from textattack_detect._benchmark.stored_attacks import cell_counts
from textattack_detect._cli import main
from textattack_detect._language.meaning import Judge
from textattack_detect._reports.leaderboard.rankings import ranked_cells
from textattack_detect._reports.leaderboard.results import read_suites
from textattack_detect._text import match_key

ROOT = Path(__file__).parents[2]
CELL = "out/tiny/reviews/seed-0/attacks/greedy.jsonl"


def suite(models, top="", task=""):
    text = tiny_suites.suite(models, top, task, '["softmax"]')
    return text.replace('"deepwordbug"', '"deepwordbug"\nhub_only = true')


def kinds(jobs):
    return Counter(type(job).__name__ for job in jobs)


@pytest.fixture(scope="module")
def made(models, tmp_path_factory):
    """Attacked under two seeds, and judged by whether the changed text has an even length."""
    folder = tmp_path_factory.mktemp("corpus")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Judge, "keeps_meaning", lambda _, old, new: len(new) % 2 == 0)
        jobs = run(folder, suite(models, f"seeds = [0, 1]\njudge = '{models.pairs}'"))
    return folder, jobs


def export(folder, *options):
    main(["attacks", "export", str(folder / CELL), f"--output={folder}/log.jsonl", *options])
    records = read_log(folder / "log.jsonl")
    (folder / "log.jsonl").unlink()
    return records


def test_seeds_vary_the_fits_and_not_the_attacks(made):
    folder, jobs = made
    first, second = (job.data for job in jobs if type(job).__name__ == "ScoringJob")
    assert tiny_suites.samples_of(first) == tiny_suites.samples_of(second)
    assert first.splits.calibration != second.splits.calibration
    assert set(first.splits.calibration) == set(second.splits.calibration)
    assert first.splits.fit != second.splits.fit
    shards = [job.path for job in jobs if type(job).__name__ == "ShardJob"]
    assert len(shards) == len(set(shards))
    assert not list(folder.glob("out/tiny/reviews/seed-1/attacks/*"))


def test_results_hold_the_judge_s_marks_and_the_stand_ins(made):
    folder, jobs = made
    kept = sum(
        len(text) % 2 == 0 for text in tiny_suites.samples_of(jobs[-1].data)["greedy"].attacks
    )
    cells = result(folder, "task.json")["cells"]
    assert 0 < kept == cells["greedy"]["keep_meaning"] < 22
    assert cells["stock"]["stand_ins"] == {"NLTK's stop words": "the bundled list"}
    counts = cell_counts(folder / "out/tiny")[0]
    assert (counts["Successes"], counts["Keep meaning"], counts["Ended by"]) == (
        22,
        kept,
        "successes",
    )


def test_the_stored_files_spare_attacking_and_judging_and_hold_no_text(made, tmp_path):
    folder = shutil.copytree(made[0], tmp_path / "copy", ignore=shutil.ignore_patterns("work"))
    before = (folder / CELL).read_text()
    assert run(folder) == []
    assert (folder / CELL).read_text() == before
    assert not any(text in before for text in TEXTS)


def test_a_cell_that_its_time_has_ended_is_counted_as_the_results_count_it(models, tmp_path):
    run(tmp_path, suite(models, "cell_minutes = 0"))
    counts, facts = cell_counts(tmp_path / "out/tiny")[0], result(tmp_path, "task.json")["cells"]
    assert (counts["Successes"], counts["Ended by"]) == (facts["greedy"]["attacks"], "time")
    assert len(export(tmp_path, f"--data={SAMPLE}")) == 1


def test_attacks_only_fits_nothing_and_a_later_judge_attacks_nothing(models, tmp_path):
    assert set(kinds(run(tmp_path, suite(models), "--attacks-only"))) == {"ShardJob"}
    assert {path.suffix for path in tmp_path.glob("out/**/*.*")} == {".jsonl"}
    jobs = run(tmp_path, suite(models, f"judge = '{models.pairs}'"), "--attacks-only")
    assert set(kinds(jobs)) == {"JudgingJob"}
    assert None not in [row["Keep meaning"] for row in cell_counts(tmp_path / "out/tiny")]


def test_an_export_is_the_cell_and_can_be_evaluated(made, saved):
    folder, jobs = made
    records = export(folder, f"--data={SAMPLE}")
    won = [record for record in records if record.outcome == "successful"]
    assert [record.perturbed for record in won] == tiny_suites.samples_of(jobs[-1].data)[
        "greedy"
    ].attacks
    assert all((TEXTS[r.index], LABELS[r.index]) == (r.original, r.label) for r in records)
    assert all(r.details == {"keeps_meaning": len(r.perturbed) % 2 == 0} for r in won)
    assert evaluate(Monitor.load(saved), records).to_dict()["logs"][0]["attacks"] > 5
    with pytest.raises(DetectError, match="attacks export"):
        read_log(folder / CELL)


def test_any_copy_of_the_data_serves(made, tmp_path, caplog):
    folder = made[0]
    expected = export(folder, f"--data={SAMPLE.parent}")
    others = [text.lower() + " " for text in reversed(TEXTS) if text != expected[0].original]
    pandas.DataFrame({"id": range(len(others)), "sentence": others}).to_csv(
        tmp_path / "copy.csv", index=False, sep=";"
    )
    found = export(folder, f"--data={tmp_path}/copy.csv")
    assert [r.perturbed for r in found] == [r.perturbed for r in expected[1:]]

    # Without the task's file of texts, only the copy's own form is known.
    shutil.copytree(folder / "out", tmp_path / "out", ignore=shutil.ignore_patterns("texts.*"))
    found = export(tmp_path, f"--data={tmp_path}/copy.csv")
    assert [r.perturbed.rstrip() for r in found] == [r.perturbed.lower() for r in expected[1:]]
    assert f"left out 1 of {len(expected)} rows" in caplog.text
    assert "another letter case" in caplog.text


def test_the_hub_s_copy_is_read_if_no_other_is_given(made, tmp_path, monkeypatch):
    import datasets

    folder = shutil.copytree(made[0] / "out", tmp_path / "out").parent
    header, *rows = (folder / CELL).read_text().splitlines()
    header = json.loads(header) | {"data": {"hub": "some/reviews", "split": "test[90%:]"}}
    (folder / CELL).write_text("\n".join([json.dumps(header), *rows]))
    known = {("some/reviews", "test"): datasets.Dataset.from_dict({"sms": TEXTS, "label": LABELS})}
    monkeypatch.setattr(datasets, "load_dataset", lambda name, _, split: known[name, split])
    expected = export(made[0], f"--data={SAMPLE}")
    assert [(r.index, r.perturbed) for r in export(folder)] == [
        (r.index, r.perturbed) for r in expected
    ]


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        (CELL, [], "Give --data with reviews.tsv"),
        (CELL, ["--data=absent"], "no such file or folder"),
        (CELL, ["--data=other.txt"], "holds none of the"),
        (CELL, ["--data=other.txt", "--output=other.txt"], "already an input"),
        ("other.txt", [], "damaged"),
        ("out/tiny", [], "no such file"),
        (
            ROOT / "tests/data/format-1/results/reviews/seed-0/attacks/stock.jsonl",
            [],
            "--attacks-only",
        ),
    ],
)
def test_a_bad_export_gets_one_line(made, monkeypatch, file, options, message):
    monkeypatch.chdir(made[0])
    Path("other.txt").write_text("Shares fell today.\nThey rose again.\n")
    with pytest.raises(SystemExit, match=message):
        main(["attacks", "export", str(file), *options])


def tuned(models, model):
    text = suite(models, task=f"protect = 'negative'\nmodels.own = {model}")
    return (
        text.replace(f"'{models.victim}'", "'@own'", 1)
        .replace("= 22", "= 8")
        .replace("= 20", "= 8")
    )


def test_a_bag_of_words_victim_is_fitted_by_the_suite(models, tmp_path):
    text = tuned(models, "{ base = 'TF-IDF' }").replace(
        "calibration_size = 60", "calibration_size = 120"
    )
    task_data = run(tmp_path, text)[-1].data
    victim, sample = task_data.victim.load(), tiny_suites.samples_of(task_data)["greedy"]
    assert victim.encoder is None
    assert victim.probabilities(sample.originals).argmax(axis=1).tolist() == [0] * 8
    assert victim.probabilities(sample.attacks).argmax(axis=1).tolist() == [1] * 8
    report = result(tmp_path, "task.json")["models"]["@own"]
    assert (report["base"], report["examples"]) == ("tf-idf", 660 - 33)


def test_attacks_outlive_a_victim_that_is_tuned_to_other_weights(models, tmp_path):
    model = f"{{ base = '{models.victim}', layers = 1, epochs = 1, learning_rate = 3e-3 }}"
    text = tuned(models, model).replace("calibration_size = 60", "calibration_size = 120")
    before = run(tmp_path, text)[-1].data
    encoder, rows = before.victim.load().encoder, (tmp_path / CELL).read_text().splitlines()[1:]
    assert encoder.model.config.num_hidden_layers == 1
    margins = (
        before.victim.load()
        .outputs(tiny_suites.samples_of(before)["greedy"].attacks)
        .diff()
        .flatten()
    )
    with torch.no_grad():
        encoder.model.classifier.bias[0] += margins.sort().values[1:3].mean()
    encoder.model.save_pretrained(before.victim.name)
    shutil.rmtree(tmp_path / "work/attacks")
    jobs = run(tmp_path)
    assert set(kinds(jobs)) == {"ScoringJob"}
    facts = result(tmp_path, "task.json")["cells"]["greedy"]
    assert (facts["attacks"], facts["no_longer_fool"]) == (6, 2)
    assert (tmp_path / CELL).read_text().splitlines()[1:] == rows


def test_design_and_test_texts_are_apart(shared_data, tmp_path):
    paths = suites.locate("cpu"), ROOT / "benchmarks/design.toml"
    test, design = map(suites.read_suite, paths)
    assert set(test.tasks) <= set(design.tasks)
    folders = Folders(tmp_path, shared_data, tmp_path, tmp_path)
    for name in test.tasks:
        first, second = (
            {match_key(text) for text in read_source(own.tasks[name].test, folders).texts}
            for own in (test, design)
        )
        assert len(first & second) < (124 if name == "imdb" else 1), name


LABELLING = """
from sklearn.linear_model import LogisticRegression
from tiny_classifiers import LABELS
from tiny_pipelines import trained

pipeline = trained(LogisticRegression(), LABELS)
model = lambda texts: [("negative", "positive")[number] for number in pipeline.predict(texts)]
"""
OF_LABELS = f"""
detectors = ["length.py:Length"]
[tasks.reviews]
victim = "labels.py"
protect = "negative"
reference = '{SAMPLE}'
test = '{SAMPLE}'
calibration_size = 100
test_size = 120
attacks.greedy = {{ recipe = "retry", settings = {{ disguises = false }}, successes = 25 }}
"""


def test_filler_from_the_data_is_stored_by_reference_and_comes_back_whole(tmp_path):
    (tmp_path / "labels.py").write_text(LABELLING)
    (tmp_path / "length.py").write_text(tiny_suites.OWN)
    run(tmp_path, OF_LABELS)
    stored, work = (tmp_path / CELL).read_text(), tmp_path / "work"
    made = [r for path in sorted(work.glob("attacks/*/*.jsonl")) for r in read_log(path)]
    assert {"hidden" in record.details for record in made} == {True, False}
    assert sum(any(text in record.perturbed for text in TEXTS) for record in made) > 10
    assert not any(text[:40] in stored for text in TEXTS)
    won = [record.perturbed for record in made if record.outcome == "successful"]
    exported = export(tmp_path, f"--data={SAMPLE}")
    assert [r.perturbed for r in exported if r.outcome == "successful"] == won[:25]
    shutil.rmtree(work)
    assert run(tmp_path) == []
    assert (tmp_path / CELL).read_text() == stored
    main(["leaderboard", str(tmp_path / "out"), f"--out={tmp_path}/board"])
    assert [path.stem for path in tmp_path.glob("out/*/*/*/detectors/*.json")] == ["length"]


def test_a_log_can_count_only_where_it_keeps_the_meaning_and_stay_unranked(
    made, models, tmp_path, monkeypatch, capsys
):
    records = [
        record for record in export(made[0], f"--data={SAMPLE}") if record.outcome == "successful"
    ]
    rows = {"original_text": [r.original for r in records]}
    rows["perturbed_text"] = [record.perturbed for record in records]
    pandas.DataFrame(rows).to_csv(tmp_path / "log.csv")
    monkeypatch.setattr(Judge, "keeps_meaning", lambda _, old, new: len(new) % 2 == 0)
    cell = "[tasks.reviews.attacks.old]\nlog = 'log.csv'\nkeep_meaning = true\ndesign = true\n"
    run(tmp_path, suite(models, f"judge = '{models.pairs}'") + cell)
    facts = result(tmp_path, "task.json")["cells"]["old"]
    kept = sum(len(record.perturbed) % 2 == 0 for record in records)
    assert 0 < kept < len(records)
    said = capsys.readouterr().err
    assert f"old: checking {len(records)} logged rows" in said
    assert f"judging the meaning of {len(records)} logged attacks" in said
    assert (facts["attacks"], facts["changed_meaning"]) == (kept, len(records) - kept)
    ranked = ranked_cells(read_suites(tmp_path / "out")[0])
    assert [own.attack for own in ranked] == ["greedy", "stock"]
