"""A suite's harder attackers, and its controls."""

import json
import shutil

import numpy as np
import pandas
import pytest
import tiny_suites
from scripted_logs import scored_texts
from tiny_classifiers import LABELS, TEXTS
from tiny_suites import result, run

from textattack_detect import Monitor
from textattack_detect._benchmark.shards import ShardJob
from textattack_detect._benchmark.stored_scores import guard_figures
from textattack_detect._benchmark.task_models import new_detector
from textattack_detect._cli import main
from textattack_detect._evaluation.scored_texts import Role
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import fitting, registry
from textattack_detect._reports.leaderboard import board
from textattack_detect._reports.leaderboard.results import read_suites
from textattack_detect.detectors import Combined, Softmax

HARDER = """
[tasks.reviews.attacks.far]
recipe = "pruthi-greedy"
min_confidence = 0.9
successes = 5

[tasks.reviews.attacks.sly]
recipe = "pruthi-greedy"
evade = "softmax"
query_budget = 150
successes = 5
"""


def suite(models, controls="controls = 30\nother_domain = 'news.txt'", harder=HARDER):
    text = tiny_suites.suite(models, task=controls, detectors='["softmax"]')
    return text.partition("[tasks.reviews.attacks.greedy]")[0] + harder


@pytest.fixture(scope="module")
def finished(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("threats")
    (folder / "news.txt").write_text("".join(f"Shares fell {n} points today.\n" for n in range(50)))
    return folder, run(folder, suite(models))[-1].data


def test_harder_cells_hold_only_texts_that_meet_their_goal(finished, victim):
    folder, task_data = finished
    assert (
        victim.probabilities(tiny_suites.samples_of(task_data)["far"].attacks).max(axis=1).min()
        >= 0.9
    )
    assert len(tiny_suites.samples_of(task_data)["sly"].attacks) == 5
    assert result(folder, "detectors/softmax.json")["cells"]["sly"]["default"]["caught"][0] == 0
    cells = result(folder, "task.json")["cells"]
    assert (cells["far"]["min_confidence"], cells["sly"]["evade"]) == (0.9, "softmax")


def test_controls_are_what_they_say(finished, victim):
    controls, labels = tiny_suites.controls_of(finished[1]), dict(zip(TEXTS, LABELS, strict=True))
    predicted = {kind: victim.probabilities(own).argmax(axis=1) for kind, own in controls.items()}
    assert (predicted["misclassified"] != [labels[t] for t in controls["misclassified"]]).all()
    tokens = {kind: victim.encoder.tokens(own)["input_ids"] for kind, own in controls.items()}
    assert len(tokens["reformatted"]) > 20
    assert not [own for own in tokens["reformatted"] if own in tokens["clean"]]
    assert not set(controls["clean"]) & {*controls["reformatted"], *controls["typos"]}
    for text, prediction in zip(controls["typos"], predicted["typos"], strict=True):
        shared = [len(set(text.split()) & set(clean.split())) for clean in controls["clean"]]
        assert prediction == predicted["clean"][np.argmax(shared)]
    assert len(controls["other_domain"]) == 30


def test_flag_rates_are_those_of_a_monitor_fitted_by_hand(finished, models):
    folder, task_data = finished
    splits = task_data.splits
    monitor = Monitor.fit(models.victim, splits.fit, "softmax", None, splits.calibration)
    stored = result(folder, "detectors/softmax.json")["controls"]
    assert len(stored) == 8
    for kind, texts in tiny_suites.controls_of(task_data).items():
        rate = np.mean([found.flagged for found in monitor.score(texts)])
        value, low, high = stored[kind]["flagged"]
        assert (stored[kind]["texts"], value) == (len(texts), pytest.approx(rate, abs=1e-4))
        assert low <= value <= high


def test_another_threshold_repeats_only_the_attack_that_evades_it(finished, models):
    jobs = run(finished[0], "fpr = 0.1\n" + suite(models), f"--out={finished[0]}/other")
    assert {bool(job.evaded) for job in jobs if isinstance(job, ShardJob)} == {True}


def test_attacks_on_a_detector_outlive_a_change_of_its_method(
    finished, models, tmp_path, monkeypatch
):
    copy = shutil.copytree(finished[0], tmp_path / "copy", ignore=shutil.ignore_patterns("work"))
    monkeypatch.setattr(Softmax, "method_version", 2)
    assert not any(isinstance(job, ShardJob) for job in run(copy, suite(models)))
    assert result(copy, "task.json")["cells"]["sly"]["evaded_earlier_method"]
    renewed = [job for job in run(copy, None, "--renew") if isinstance(job, ShardJob)]
    assert {bool(job.evaded) for job in renewed} == {True}
    assert "evaded_earlier_method" not in result(copy, "task.json")["cells"]["sly"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": "other_domain = 'news.txt'"}, "other_domain needs 'controls'"),
        ({"controls": "", "harder": HARDER.replace('"softmax"', '"softmx"')}, "Did you mean"),
        ({"controls": "", "harder": HARDER.replace("0.9", "90")}, "min_confidence"),
    ],
)
def test_bad_entries_are_named(models, tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        run(tmp_path, suite(models, **options))


def test_ablation_and_repair_are_options_of_a_suite(models, tmp_path):
    settings = f"encoder = '{models.victim}', training_words = 20000, speller = '{models.masked}'"
    text = tiny_suites.suite(
        models, "ablation = true\nrepair = true", detectors=f"{{ combined = {{ {settings} }} }}"
    )
    task_data = run(tmp_path, text)[-1].data
    cell = result(tmp_path, "detectors/combined.json")["cells"]["greedy"]
    signals = ("confidence", "swaps", "opinion", "unreadable", "strangers")
    assert set(cell["ablation"]) == {t for s in signals for t in (f"without {s}", f"{s} alone")}
    alone = [cell["ablation"][f"{signal} alone"]["auroc"][0] for signal in signals]
    assert min(alone[:3]) > 0.5
    assert min(alone) < max(alone)

    splits, sample = task_data.splits, tiny_suites.samples_of(task_data)["greedy"]
    chosen = registry.chosen(Combined(models.victim, 20000, models.masked))
    monitor = Monitor(fitting.fit(Victim.of(models.victim), chosen, splits, fpr=0.05, seed=0))
    right = np.equal([d.repaired_prediction for d in monitor.score(sample.attacks)], sample.labels)
    assert cell["repair"]["attacks_repaired"][0] == pytest.approx(right.mean(), abs=1e-3)
    assert right.any()
    main(["leaderboard", f"{tmp_path}/out", f"--out={tmp_path}/board"])
    page = (tmp_path / "board/leaderboard.md").read_text()
    assert {"### Ablation", "### Repair"} <= set(page.splitlines())


def test_noisy_controls_halves_of_a_log_and_unjudged_cells(models, tmp_path):
    texts = TEXTS[700:800]
    pandas.DataFrame({"Corrected": texts, "Text": [f"{t} b0ring" for t in texts]}).to_csv(
        tmp_path / "noisy.csv"
    )
    pandas.DataFrame({"text": TEXTS[800:900], "original": texts}).to_csv(tmp_path / "human.csv")
    task = "".join(f"noisy.half{n} = {{ file = 'noisy.csv', half = {n} }}\n" for n in (1, 2))
    task += "noisy.gone = { file = 'gone.csv', optional = true }"
    own = f"{{ fgws = {{ synonyms = '{models.synonyms}', speller = '{models.masked}' }} }}"
    text = tiny_suites.suite(models, f"repair = true\njudge = '{models.pairs}'", task, own)
    text = text[: text.index("[tasks.reviews.attacks.greedy]")] + "[tasks.reviews.attacks]\n"
    text += "hand = { recipe = 'disguise', judged = false, successes = 12 }\n"
    text += "".join(f"log{n} = {{ log = 'human.csv', half = {n} }}\n" for n in (1, 2))
    task_data = run(tmp_path, text)[-1].data

    controls, samples = tiny_suites.controls_of(task_data), tiny_suites.samples_of(task_data)
    assert sorted(controls["half1_corrected"] + controls["half2_corrected"]) == sorted(texts)
    assert controls["half1"] == [f"{text} b0ring" for text in controls["half1_corrected"]]
    assert "gone" not in controls
    assert set(samples["log1"].originals).isdisjoint(samples["log2"].originals)
    assert min(len(samples[name].attacks) for name in ("log1", "log2")) > 5
    assert "keep_meaning" not in result(tmp_path, "task.json")["cells"]["hand"]
    figures = result(tmp_path, "detectors/fgws.json")["controls"]
    assert figures["half1"]["rewritten"][0] > figures["half1_corrected"]["rewritten"][0]
    main(["leaderboard", f"{tmp_path}/out", f"--out={tmp_path}/board"])


def test_a_cell_s_accuracy_counts_every_text_that_was_attacked(finished, models, tmp_path):
    assert result(finished[0], "detectors/softmax.json")["cells"]["far"]["accuracy"].keys() == {
        "corrected"
    }
    run(folder := tmp_path, suite(models, "", HARDER.partition("min_conf")[0] + "successes = 9"))
    outcomes = result(folder, "task.json")["cells"]["far"]["outcomes"]
    figures, count = result(folder, "detectors/softmax.json"), sum(outcomes.values())
    found = {key: own[0] for key, own in figures["cells"]["far"]["accuracy"].items()}
    clean, attacked = 1 - outcomes.get("skipped", 0) / count, outcomes.get("failed", 0) / count
    expected = {"clean": clean, "attacked": attacked}
    expected |= {f"{key}_guarded": value for key, value in expected.items()} | {"corrected": 0}
    assert found == pytest.approx(expected, abs=1e-4)
    assert (figures["accuracy"]["texts"], figures["accuracy"]["changed"][0]) == (40, 0)


def test_attacks_that_change_the_meaning_count_as_failed():
    texts = scored_texts(
        [Role.ATTACK] * 3 + [Role.TARGET] * 4,
        targets=[0, 1, 2, 0, 1, 2, 3],
        robust_sides=[1, 0, 0, 1, 1, 1, 1],
        flagged=[True] + [False] * 6,
    )
    found = guard_figures(texts, [True, True, False], is_whole=True)
    kept = found["keeping_meaning"]
    assert (kept["attacks"], kept["caught"][0]) == (2, 0.5)
    assert [own["accuracy"]["attacked_guarded"][0] for own in (found, kept)] == [0.5, 0.75]


def test_an_attack_can_evade_a_guard_of_another_seed(models, tmp_path):
    cell = HARDER[HARDER.index("[tasks.reviews.attacks.sly]") :].replace("= 5", "= 1")
    job, *_, scoring = run(
        tmp_path, suite(models, "", cell + "evade_seed = 4\nevade_answer = true")
    )
    assert (job.evaded.seed, job.spec.evade_answer) == (4, True)
    assert job.evaded.splits.fit != scoring.data.splits.fit
    assert result(tmp_path, "task.json")["cells"]["sly"]["evade_seed"] == 4
    with pytest.raises(SystemExit, match="need 'evade'"):
        run(tmp_path, suite(models, "", cell.replace('evade = "softmax"', "evade_seed = 0")))


UNBLOCKING = '''
import numpy as np
from textattack_detect import Detector

class Contrary(Detector):
    """It suspects sure and unsure texts alike, and always speaks for the other class."""

    def score(self, batch):
        return np.abs(batch.probabilities.max(axis=1) - 0.8) + batch.blocked

    def reconsider(self, batch):
        return -batch.logits
'''


@pytest.fixture(scope="module")
def protected(models, tmp_path_factory):
    """A run of a protected task, with its one job for that detector."""
    folder = tmp_path_factory.mktemp("protected")
    (folder / "contrary.py").write_text(UNBLOCKING)
    text = tiny_suites.suite(models, "fpr = 0.3", "protect = 0", '["contrary.py:Contrary"]')
    jobs = tiny_suites.run(folder, text)
    (job,) = (job for job in jobs if getattr(job, "name", "") == "contrary")
    return folder, job


def test_a_suite_s_answers_are_those_of_the_monitor(protected):
    folder, job = protected
    task_data, detector = job.data, {"contrary": new_detector(job.entry)}
    monitor = Monitor(
        fitting.fit(task_data.victim.load(), detector, task_data.splits, fpr=0.3, seed=0)
    )

    def right(texts):
        return np.mean([found.robust_prediction == 0 for found in monitor.score(texts)])

    for name, sample in tiny_suites.samples_of(task_data).items():
        stored = tiny_suites.result(folder, "detectors/contrary.json")["cells"][name]["accuracy"]
        others = sample.unfooled
        assert stored["clean_guarded"][0] == pytest.approx(
            right(sample.originals + others), abs=1e-4
        )
        assert stored["attacked_guarded"][0] == pytest.approx(
            right(sample.attacks + others), abs=1e-4
        )
        assert stored["corrected"][0] == pytest.approx(right(sample.attacks), abs=1e-4)
        assert 0 < stored["corrected"][0] < 1
    blocked = sample.originals
    assert [(s.flagged, s.robust_side) for s in monitor.suspicions(blocked)] == [(False, 1)] * len(
        blocked
    )


def test_a_result_from_the_rule_that_unblocked_is_named_and_made_again(protected):
    folder, _ = protected
    assert tiny_suites.run(folder) == []
    for path in (folder / "out").rglob("detectors/*.json"):
        stored = json.loads(path.read_bytes())
        del stored["verdict_rule"]
        path.write_text(json.dumps(stored))
        path.with_suffix(".npz").unlink()
    note = "guarded accuracy of contrary on reviews may be too low"
    assert note in " ".join(board.summary(read_suites(folder / "out")[0]).split())
    assert [job.name for job in tiny_suites.run(folder)] == ["contrary", "softmax"]
    assert read_suites(folder / "out")[0].understated == set()
