"""The benchmark command: what it measures, and what it does not repeat."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_suites
from sklearn.metrics import roc_auc_score
from tiny_classifiers import LABELS, SAMPLE, TEXTS
from tiny_suites import OWN, figures, result, run

from textattack_detect import AttackRecord, Monitor, _cache, read_log
from textattack_detect._benchmark.scoring import ScoringJob
from textattack_detect._benchmark.shards import ShardJob
from textattack_detect._benchmark.stored_texts import letters_of
from textattack_detect._cli import main
from textattack_detect._defaults import DETECTOR_METHODS
from textattack_detect._io.records import to_line
from textattack_detect._io.storage import only_writer
from textattack_detect._monitor.registry import BUILT_IN
from textattack_detect._reports.leaderboard import board
from textattack_detect._reports.leaderboard.results import read_suites
from textattack_detect._text import group_key


@pytest.fixture(scope="module")
def finished(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmark")
    return folder, run(folder, tiny_suites.suite(models))


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


def kinds(jobs):
    return [job.name if isinstance(job, ScoringJob) else type(job).__name__ for job in jobs]


def test_figures_are_those_of_a_monitor_fitted_by_hand(finished, models):
    folder, jobs = finished
    task_data = jobs[-1].data
    reference = [*task_data.splits.fit, *task_data.splits.training]
    monitor = Monitor.fit(models.victim, reference, "softmax", None, task_data.splits.calibration)
    for name, sample in tiny_suites.samples_of(task_data).items():
        clean, attacks = monitor.score(sample.clean), monitor.score(sample.attacks)
        scores = [found.scores["softmax"] for found in clean + attacks]
        own = result(folder, "detectors/softmax.json")["cells"][name]["default"]
        area = roc_auc_score([0] * len(clean) + [1] * len(attacks), scores)
        assert own["auroc"][0] == pytest.approx(area, abs=1e-4)
        assert np.mean(own["auroc_draws"]) / 1000 == pytest.approx(area, abs=0.02)
        assert np.mean(own["caught_draws"]) / 1000 == pytest.approx(own["caught"][0], abs=0.03)
        for key, found in (("caught", attacks), ("false_alarms", clean)):
            assert own[key][0] == pytest.approx(np.mean([f.flagged for f in found]), abs=1e-4)
        assert all(f.prediction != label for f, label in zip(attacks, sample.labels, strict=True))


def test_no_text_has_two_roles_and_no_result_holds_one(finished):
    folder, jobs = finished
    splits, samples = jobs[-1].data.splits, tiny_suites.samples_of(jobs[-1].data).values()
    judged = {text for sample in samples for text in sample.clean + sample.originals}
    roles = [splits.fit, splits.training, splits.calibration, judged]
    keys = [group_key(text) for role in roles for text in role]
    assert len(keys) == len(set(keys))
    assert [len(sample.attacks) for sample in samples] == [22, 20]
    files = [path.read_bytes() for path in (folder / "out").rglob("*.json*")]
    published = b"".join(gzip.decompress(own) if own[0] == 31 else own for own in files).decode()
    assert not any(letters_of(text)[:25] in published for text in TEXTS if len(text) > 25)
    assert not any(text[:25] in published for text in TEXTS)
    assert str(folder.parent) not in published


def test_only_a_supervised_detector_is_also_trained_on_attacks(finished):
    regimes = {
        name: set(result(finished[0], f"detectors/{name}.json")["cells"]["stock"]) - {"accuracy"}
        for name in ("softmax", "lid")
    }
    assert regimes == {"softmax": {"default"}, "lid": {"default", "same", "left_out"}}


def test_a_second_run_does_nothing(copy, capsys):
    before = figures(copy)
    assert run(copy) == []
    assert figures(copy) == before
    printed = capsys.readouterr()
    assert "up to date" in printed.err
    assert "lid (attack left out)" in printed.out


def test_a_new_detector_repeats_nothing_even_without_the_work_folder(copy, capsys):
    shutil.rmtree(copy / "work")
    (copy / "mine.py").write_text(OWN)
    options = ["--detector", f"softmax,lid,{copy}/mine.py:Length"]
    assert kinds(run(copy, None, *options)) == ["length"]
    assert "Not ranked" not in capsys.readouterr().out
    assert run(copy, None, *options) == []
    (copy / "mine.py").write_text(OWN.replace("len(text)", "-len(text)"))
    before = result(copy, "detectors/length.json")["cells"]["stock"]["default"]["auroc"][0]
    assert kinds(run(copy, None, *options)) == ["length"]
    after = result(copy, "detectors/length.json")["cells"]["stock"]["default"]["auroc"][0]
    assert before + after == pytest.approx(1, abs=2e-4)


def test_a_stopped_run_makes_only_what_is_missing_or_damaged(finished, copy):
    shutil.rmtree(copy / "out")
    first, second, *_ = sorted(copy.glob("work/attacks/*stock*/*.jsonl"))
    first.unlink()
    second.write_text(second.read_text()[:-40])
    jobs = run(copy)
    assert [job.path for job in jobs if isinstance(job, ShardJob)] == [first, second]
    assert figures(copy) == figures(finished[0])


def test_shards_in_any_order_give_the_same_results(finished, models, tmp_path):
    text = tiny_suites.suite(models)
    rounds = [[run(tmp_path, text, f"--shard={i}/3") for i in (3, 1, 2)] for _ in range(3)]
    done = [job.path for jobs in rounds for share in jobs for job in share]
    assert len(done) == len(set(done))
    assert rounds[2] == [[], [], []]
    assert figures(tmp_path) == figures(finished[0])


def test_more_successes_continue_a_cell_and_other_settings_do_not(copy, models):
    known = set(copy.glob("work/attacks/*/*.jsonl"))
    text = tiny_suites.suite(models, detectors='["softmax"]')
    jobs = run(copy, text.replace("successes = 20", "successes = 30"))
    (folder,) = {job.path.parent for job in jobs if isinstance(job, ShardJob)}
    assert folder in {path.parent for path in known}
    assert known.isdisjoint(job.path for job in jobs)
    jobs = run(copy, text.replace("successes = 20", "successes = 2\nquery_budget = 500"))
    assert jobs[0].path.parent != folder


def test_the_only_copy_of_other_attacks_is_not_replaced(copy, models):
    shutil.rmtree(copy / "work")
    before = figures(copy)
    with pytest.raises(SystemExit, match=r"stock\.jsonl holds attacks on other texts"):
        run(copy, tiny_suites.suite(models) + "query_budget = 9")
    assert figures(copy) == before


def test_results_for_another_threshold_are_not_ranked(copy, models, capsys):
    run(copy, tiny_suites.suite(models, "fpr = 0.2"), "--detector=softmax")
    assert "for want of some cells: lid." in capsys.readouterr().out


def test_a_task_with_no_attack_fits_nothing(models, tmp_path):
    text = tiny_suites.suite(models).partition("[tasks.reviews.attacks")[0]
    assert run(tmp_path, text + "attacks.old = { log = 'absent.csv', optional = true }") == []


def test_a_cell_stops_at_its_time_limit_and_says_so(models, tmp_path, capsys):
    run(tmp_path, tiny_suites.suite(models, "cell_minutes = 0", detectors='["softmax"]'))
    cell = result(tmp_path, "task.json")["cells"]["greedy"]
    assert (cell["stopped_by"], sum(cell["outcomes"].values())) == ("time", 1)
    assert "stopped at the time limit" in capsys.readouterr().err


def test_unsure_first_orders_the_attack_and_not_the_clean_texts(finished, models, victim, tmp_path):
    text = tiny_suites.suite(models, detectors='["softmax"]') + "unsure_first = true"
    task_data = run(tmp_path, text)[-1].data
    sample = tiny_suites.samples_of(task_data)["stock"]
    assert (np.diff(victim.probabilities(sample.originals).max(axis=1)) > -1e-5).all()
    assert sample.clean == tiny_suites.samples_of(finished[1][-1].data)["stock"].clean


def test_a_ready_log_counts_only_unseen_attacks_that_fool_the_victim(finished, copy, models):
    shards = sorted(copy.glob("work/attacks/*stock*/*.jsonl"))
    records = [record for path in shards for record in read_log(path)]
    won = [record for record in records if record.outcome == "successful"]
    seen = finished[1][-1].data.splits.calibration[0]
    others = [
        AttackRecord(original=won[0].original, perturbed=won[0].original, outcome="successful"),
        AttackRecord(original=seen, perturbed="dull", outcome="successful"),
    ]
    (copy / "theirs.jsonl").write_text("".join(map(to_line, records + others)))
    logs = """
[tasks.reviews.attacks.theirs]
log = "theirs.jsonl"
[tasks.reviews.attacks.absent]
log = "absent.csv"
optional = true
"""
    assert kinds(run(copy, tiny_suites.suite(models) + logs)) == ["softmax", "lid"]
    cells = result(copy, "task.json")["cells"]
    assert list(cells) == ["greedy", "stock", "theirs"]
    assert (cells["theirs"]["attacks"], cells["theirs"]["clean"]) == (len(won), len(records))
    assert cells["theirs"]["left_out"].items() >= {"seen": 1, "not_fooling": 1}.items()


def test_a_tuned_model_serves_as_encoder_and_for_transfer(copy, models):
    task = f"""
transfer = ["@small", '{models.victim}']
models.small = {{ base = '{models.lm}', epochs = 1, examples = 99 }}
detectors.mdre = {{ encoders = ["victim", "@small"] }}
"""
    jobs = run(copy, tiny_suites.suite(models, task=task))
    assert kinds(jobs) == ["TuningJob", "mdre", "TransferJob", "TransferJob"]
    task_data = jobs[1].data
    judged = {*task_data.splits.calibration, *tiny_suites.samples_of(task_data)["stock"].clean}
    assert judged.isdisjoint(row.text for row in jobs[0].rows)
    itself = result(copy, "transfer/victim.json")["cells"]["stock"]
    assert (itself["originals"][0], itself["attacks"][0]) == (1, 0)
    alone = result(copy, "detectors/mdre.json")["cells"]["stock"]["encoders"]
    assert list(alone) == ["victim", "@small"]
    shutil.rmtree(copy / "work")
    assert run(copy) == []
    assert result(copy, "task.json")["models"]["@small"]["examples"] == 95


def test_a_hub_data_set_gives_what_its_file_gives(finished, models, tmp_path):
    (tmp_path / "hub").mkdir()
    rows = ({"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True))
    (tmp_path / "hub/train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    source = f"{{ hub = '{tmp_path}/hub', file = 'absent.csv' }}"
    run(tmp_path, tiny_suites.suite(models, detectors='["softmax"]').replace(f"'{SAMPLE}'", source))
    assert figures(tmp_path)["softmax.json"] == figures(finished[0])["softmax.json"]
    with pytest.raises(SystemExit, match=r"absent\.csv"):
        run(tmp_path, None, f"--data={tmp_path}")


def test_one_failing_text_is_recorded_and_the_cell_goes_on(models, tmp_path):
    (tmp_path / "flaky.py").write_text("""
from textattack_detect.recipes import PruthiGreedy

def attack(model):
    built = PruthiGreedy.build(model)
    whole = built.attack
    built.attack = lambda text, label: whole(text, label) if len(text["text"]) % 3 else 1 / 0
    return built
""")
    text = tiny_suites.suite(models, detectors='["softmax"]')
    run(tmp_path, text.replace('"deepwordbug"', '"flaky.py"'))
    outcomes = result(tmp_path, "task.json")["cells"]["stock"]["outcomes"]
    assert outcomes["successful"] == 20
    assert outcomes["error"] > 0
    script = (tmp_path / "flaky.py").read_text().replace("1 / 0", "torch.empty(10**15)")
    (tmp_path / "flaky.py").write_text("import torch" + script)
    with pytest.raises(SystemExit, match=r"the attack stopped.*memory"):
        run(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ('"deepwordbug"', '"deepwordbag"', [], "reviews: stock: unknown recipe.*deepwordbug"),
        ('"lid"', '"lidd"', [], "unknown detector 'lidd'"),
        ('"lid"', '"absent.py:Mine"', [], "no such Python file"),
        (
            '["softmax", "lid"]',
            "{ lm = { model = '/absent' } }",
            [],
            "lm: cannot load '/absent'.* with `model` in a suite file's entry for lm",
        ),
        ("clean_size = 40", "transfer = ['/absent']", [], "/absent.*`transfer`"),
        ("clean_size = 40", "transfer = ['@none']", [], "unknown model '@none'"),
        ("test_size = 120", "", [], "no reference texts are left"),
        ("successes = 20", "settings.colour = 1", [], "cannot build deepwordbug"),
        ("successes = 22", "settings.colour = 1", [], "unknown pruthi-greedy setting"),
        ("successes = 22", "max_words = 1", [], "no test text has at most 1 words"),
        ("clean_size = 40", "[tasks.reviews.attacks.old]\nlog = 'old.csv'", [], "old: .*outside"),
        ("", "", ["--shard=0/2"], "from 1 to N"),
        ("", "", ["--task=review"], "Did you mean 'reviews'"),
        ("", "", ["--workers=0"], "--workers must be"),
    ],
)
def test_a_fault_is_named_before_any_job_runs(models, tmp_path, old, new, options, message):
    (tmp_path / "old.csv").write_text("original_text,perturbed_text,ground_truth_output\na,b,3")
    with pytest.raises(SystemExit, match=message):
        run(tmp_path, tiny_suites.suite(models).replace(old, new), *options)
    assert not (tmp_path / "out").exists()
    assert not (tmp_path / "work/attacks").exists()


def test_a_suite_s_detectors_are_timed_in_one_run_against_one_pass(copy, capsys):
    assert kinds(run(copy, timed=True)) == ["TimingJob"]
    assert "timed alone" not in capsys.readouterr().out
    costs = result(copy, "costs.json")["detectors"]
    one, other = (costs[name] for name in ("softmax", "lid"))
    products = (
        one["milliseconds"] * other["victim_passes"],
        other["milliseconds"] * one["victim_passes"],
    )
    # Both figures are rounded.
    assert abs(products[0] - products[1]) <= 0.06 * sum(
        own["victim_passes"] + own["milliseconds"] for own in (one, other)
    )
    assert run(copy, timed=True) == []
    (copy / "mine.py").write_text(OWN)
    assert kinds(run(copy, None, f"--detector={copy}/mine.py:Length", timed=True)) == ["length"]
    assert "timed alone" in capsys.readouterr().out


def test_a_new_results_version_makes_results_stale_and_repeats_no_attack(copy, monkeypatch):
    shutil.rmtree(copy / "work")
    assert "stale" not in board.summary(read_suites(copy / "out")[0])
    for module in ("_benchmark.stages", "_benchmark.scoring", "_io.result_files"):
        monkeypatch.setattr(f"textattack_detect.{module}.RESULTS_VERSION", "another")
    assert "softmax (stale)" in board.summary(read_suites(copy / "out")[0])
    assert kinds(run(copy)) == ["softmax", "lid"]
    assert "stale" not in board.summary(read_suites(copy / "out")[0])


def test_a_new_method_version_makes_only_its_detector_stale(copy, monkeypatch):
    monkeypatch.setattr(BUILT_IN["lid"], "method_version", 2)
    monkeypatch.setitem(DETECTOR_METHODS, "lid", 2)
    assert read_suites(copy / "out")[0].stale == {"lid"}
    assert kinds(run(copy)) == ["lid"]
    assert read_suites(copy / "out")[0].stale == set()


def test_a_changed_comment_leaves_every_result_current(copy, tmp_path, monkeypatch):
    ignored = shutil.ignore_patterns("*.pyc")
    package = shutil.copytree(_cache._PACKAGE, tmp_path / "package", ignore=ignored)
    with (package / "_models/batch.py").open("a") as source:
        source.write("# A new comment.\n")
    before = _cache.code_digest()
    monkeypatch.setattr(_cache, "_PACKAGE", package)
    _cache.code_digest.cache_clear()
    try:
        assert _cache.code_digest() != before
        assert run(copy) == []
        published = Path(__file__).parents[2] / "benchmarks/results/cpu"
        assert read_suites(copy / "out")[0].stale == set()
        # The published rows of combined are of its second method.
        assert all("combined" in str(row) for row in read_suites(published)[0].stale)
    finally:
        _cache.code_digest.cache_clear()


def test_a_change_to_a_file_that_a_detector_imports_is_noticed(copy, monkeypatch):
    monkeypatch.syspath_prepend(copy)
    (copy / "mine.py").write_text("import helper_of_mine" + OWN)
    for content in ("", "CHANGED = True"):
        (copy / "helper_of_mine.py").write_text(content)
        assert kinds(run(copy, None, f"--detector={copy}/mine.py:Length")) == ["length"]


def test_a_seed_taken_out_of_the_suite_is_not_averaged_in(finished, copy, models):
    run(copy, tiny_suites.suite(models, "seeds = [0, 1]", detectors='["softmax"]'))
    assert len(read_suites(copy / "out")[0].tasks["reviews"]) == 2
    assert run(copy, tiny_suites.suite(models)) == []
    summaries = [board.summary(read_suites(each / "out")[0]) for each in (copy, finished[0])]
    assert summaries[0] == summaries[1]


def test_a_detector_that_raises_gets_one_line_with_its_place(copy):
    (copy / "mine.py").write_text(OWN.replace("len(text)", "text / 2"))
    with pytest.raises(SystemExit, match=r"length: TypeError at .*mine\.py, line 9: unsupported"):
        run(copy, None, f"--detector={copy}/mine.py:Length")


def test_labels_in_the_wrong_order_stop_a_suite(models, tmp_path):
    rows = (f"{text}\t{1 - label}" for text, label in zip(TEXTS, LABELS, strict=True))
    (tmp_path / "turned.tsv").write_text("\n".join(["text\tlabel", *rows]))
    with pytest.raises(SystemExit, match='With label_map = "0:1,1:0" it would get'):
        run(tmp_path, tiny_suites.suite(models).replace(str(SAMPLE), "turned.tsv"))


def test_by_default_no_text_is_kept_in_the_cache(models, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "tiny.toml").write_text(tiny_suites.suite(models, detectors='["softmax"]'))
    with tiny_suites.in_process():
        main(tiny_suites.arguments(tmp_path)[:-1])
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["detectors"]
    assert any((tmp_path / "out-work/attacks").iterdir())


def test_a_second_run_on_the_same_results_is_refused(models, tmp_path):
    (tmp_path / "out").mkdir()
    with only_writer(tmp_path / "out/tiny"), pytest.raises(SystemExit, match="another run"):
        run(tmp_path, tiny_suites.suite(models))
