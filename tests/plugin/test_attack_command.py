"""The stock `textattack attack` command, run in this process."""

import csv
import gzip
import json
import re
import shlex
from pathlib import Path

import datasets
import numpy as np
import pytest
import textattack
from tiny_classifiers import LABELS, SAMPLE, TEXTS, fit_on

from textattack_detect import DetectError, Monitor, read_log
from textattack_detect._models.transformer_classifiers import load_classifier
from textattack_detect._models.victim import Victim
from textattack_detect._plugin import loggers, monitor_setup
from textattack_detect.recipes import PruthiGreedy, wrap
from textattack_detect.recipes._victim import FastModelWrapper

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture
def monitors(monkeypatch):
    """The monitors that the command fits."""
    made, kind, fit = [], monitor_setup.Monitor, monitor_setup.Monitor.fit
    monkeypatch.setattr(kind, "fit", lambda *a, **k: made.append(fit(*a, **k)) or made[-1])
    return made


def write_csv(name, header, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return name


def settings(models):
    return [f"--detector-setting={key}={value}" for key, value in models.settings.items()]


def test_help_shows_our_recipes_and_options(attack, capsys):
    with pytest.raises(SystemExit):
        attack("--help")
    shown = capsys.readouterr().out
    for name in ("pruthi-greedy", "alzantot-txl", "--detector NAMES", "--monitor", "--label-map"):
        assert name in shown


def test_the_main_job(attack, models, victim, monitors):
    logs = ["--log-to-jsonl=out.jsonl", "--log-summary-to-json=s.json", "--log-to-txt=out.txt"]
    out = attack("--detector", "all", *settings(models), *logs, "--detector-fpr=0.3", count=20)
    records = read_log("out.jsonl")
    assert [(r.index, r.original, r.label) for r in records] == list(
        zip(range(20), TEXTS, LABELS, strict=False)
    )
    successes = [record for record in records if record.outcome == "successful"]
    flipped = victim.probabilities([record.perturbed for record in successes]).argmax(axis=1)
    assert len(successes) > 5
    assert flipped.tolist() == [1 - record.label for record in successes]
    assert out.count("[detect] original:") == 20
    assert out.count("[detect] perturbed:") == len(successes)
    assert "[detect] suspects:" in out
    assert not monitors[0].has_seen(TEXTS[:20]).any()
    assert records[0].run["recipe_settings"]["max_share"] == 0.25

    summary = json.loads(Path("s.json").read_text())
    after = [record.detections["perturbed"] for record in successes]
    before = [record.detections["original"] for record in records]
    caught = sum(verdict["p_values"]["lm"] <= 0.3 for verdict in after)
    attacked = sum(record.outcome != "skipped" for record in records)
    wins = sum(a["scores"]["lm"] > b["scores"]["lm"] for a in after for b in before)
    assert summary["Detector: lm"] == pytest.approx(
        {
            "Successful attacks caught:": caught,
            "Share caught:": 100 * caught / len(after),
            **{
                f"Share caught at {rate}% false alarms:": 100
                * sum(verdict["p_values"]["lm"] <= rate / 100 for verdict in after)
                / len(after)
                for rate in (1, 5)
            },
            "False alarms on originals:": 5 * sum(v["p_values"]["lm"] <= 0.3 for v in before),
            "AUROC:": wins / (20 * len(after)),
            "Undetected attack success rate:": 100 * (len(after) - caught) / attacked,
        },
        abs=0.006,
    )
    for title, side in (("Clean accuracy", "original"), ("Accuracy under attack", "perturbed")):
        right = sum(r.detections[side]["repaired_prediction"] == r.label for r in records)
        assert summary["Repair"][f"{title} after repair:"] == 5 * right

    answers = summary["Right answers, with 95% intervals"]
    assert answers["Clean, low:"] < answers["Clean:"] == 5 * attacked <= answers["Clean, high:"]
    assert f"{5 * attacked}.0% [" in out

    # Neither the txt log nor a saved console picks up our lines as text.
    Path("console.log").write_text(out)
    for log in ("out.txt", "console.log"):
        found = [(r.original, r.perturbed) for r in read_log(log) if r.outcome == "successful"]
        assert found == [(record.original, record.perturbed) for record in successes]


def test_a_stock_recipe_has_stock_outcomes_with_or_without_a_detector(attack, monkeypatch):
    rows = list(zip(TEXTS[:150], LABELS, strict=False))
    Path("data.py").write_text(f"import textattack\ndataset = textattack.datasets.Dataset({rows})")
    with monkeypatch.context() as patch:
        patch.setattr(FastModelWrapper, "__init__", None)
        patch.setattr(loggers.DetectLogManager, "__init__", None)
        stock = attack("--log-to-csv=stock.csv", data="data.py", recipe="deepwordbug")
    attack("--detector=lid", "--log-to-jsonl=ours.jsonl", data="data.py", recipe="deepwordbug")
    assert "[detect]" not in stock

    def outcomes(log):
        return [(record.perturbed, record.outcome, record.queries) for record in read_log(log)]

    assert outcomes("ours.jsonl") == outcomes("stock.csv")


def test_stock_abbreviations_stay_unambiguous(attack):
    assert "Attack Results" in attack("--trans", "word-deletion", recipe=None, count=1)


@pytest.mark.parametrize("name", ["pruthi_greedy", "pruthi_random"])
def test_a_recipe_script_equals_its_recipe(attack, name):
    common = ("--detector=softmax", "--query-budget=60")
    attack(*common, "--log-to-jsonl=a.jsonl", recipe=name.replace("_", "-"))
    attack(
        *common, "--log-to-jsonl=b.jsonl", f"--attack-from-file={RECIPES / name}.py", recipe=None
    )
    assert [r.perturbed for r in read_log("a.jsonl")] == [r.perturbed for r in read_log("b.jsonl")]


def test_pairs_with_labels_in_another_order(attack, models, caplog):
    pairs = list(zip(TEXTS[:200], TEXTS[200:], strict=False))
    classes = Victim.of(models.pairs).probabilities(pairs).argmax(axis=1).tolist()
    with gzip.open("pairs.jsonl.gz", "wt") as file:
        for (premise, hypothesis), label in zip(pairs, classes, strict=True):
            row = {"premise": premise, "hypothesis": hypothesis, "label": (label + 2) % 3}
            print(json.dumps(row), file=file)
    with pytest.raises(SystemExit, match="With --label-map 0:1,1:2,2:0 it would get 100%"):
        attack(model=models.pairs, data="pairs.jsonl.gz")
    options = ["--label-map=0:1,1:2,2:0", "--detector=mle", "--log-to-jsonl=out.jsonl"]
    attack(*options, model=models.pairs, data="pairs.jsonl.gz")
    assert "chance" not in caplog.text
    assert [(r.original, r.label) for r in read_log("out.jsonl")] == list(
        zip(pairs, classes[:6], strict=False)
    )


def test_a_hub_data_set_s_class_names_are_matched_and_its_unlabelled_rows_left_out(attack, caplog):
    rows = {"text": TEXTS[:40], "label": [-1, *(1 - label for label in LABELS[1:40])]}
    hub_set = datasets.Dataset.from_dict(rows)
    hub_set = hub_set.cast_column("label", datasets.ClassLabel(names=["pos", "neg"]))
    Path("set").mkdir()
    hub_set.to_parquet("set/train.parquet")
    attack("--dataset-from-huggingface=set", "--log-to-jsonl=out.jsonl", data=None)
    assert [record.label for record in read_log("out.jsonl")] == LABELS[1:7]
    assert "left out 1 rows that have no label" in caplog.text
    assert "matched the data's class names" in caplog.text


def test_a_label_filter_limits_the_attack_and_not_the_reference(attack, monitors):
    attack(
        "--detector=mle", "--detector-seed=3", "--log-to-jsonl=out.jsonl", "--filter-by-labels", 0
    )
    assert {record.label for record in read_log("out.jsonl")} == {0}
    described = monitors[0].describe()
    assert (sum(described["sizes"].values()), described["seed"]) == (894, 3)


def test_numpy_labels_are_class_numbers(attack):
    rows = f"list(zip({TEXTS[:9]}, numpy.array({LABELS[:9]})))"
    Path("data.py").write_text(
        f"import numpy, textattack\ndataset = textattack.datasets.Dataset({rows})"
    )
    attack("--log-to-jsonl=out.jsonl", data="data.py")
    assert [record.label for record in read_log("out.jsonl")] == LABELS[:6]


def test_attacked_texts_are_kept_out_of_given_files(attack, monitors, caplog):
    data = write_csv("few.csv", ["text", "label"], zip(TEXTS[:130], LABELS, strict=False))
    attack("--detector=softmax", f"--detector-reference={SAMPLE}", data=data)
    assert "left 6 texts out of the reference" in caplog.text
    assert monitors[0].has_seen(TEXTS).tolist() == [False] * 6 + [True] * 894


@pytest.mark.parametrize("option", ["--shuffle", "--attack-n", "--num-examples-offset=40"])
def test_no_attacked_row_is_fitted_on(attack, monitors, option):
    attack("--detector=softmax", "--log-to-jsonl=out.jsonl", option)
    records = read_log("out.jsonl")
    assert [record.original for record in records] == [TEXTS[record.index] for record in records]
    assert not monitors[0].has_seen([record.original for record in records]).any()


def test_a_run_that_outlasts_its_reserve_stops_short_of_fitted_rows(attack):
    wrong = zip(TEXTS[:200], (1 - label for label in LABELS), strict=False)
    options = ["--detector=softmax", "--attack-n", "--log-to-jsonl=out.jsonl", "--label-map=0:0"]
    attack(*options, data=write_csv("wrong.csv", ["text", "label"], wrong), count=3)
    assert len(read_log("out.jsonl")) == 12


def test_a_saved_monitor_stands_in_for_fitting(attack, models, caplog):
    fit_on(models.victim, TEXTS[4:200], "mle", fpr=0.4).save("saved")
    attack("--monitor=saved", "--log-to-jsonl=out.jsonl", "--log-summary-to-json=s.json", count=30)
    assert "calibrated on 26 of the texts to attack" in caplog.text
    summary, unseen = json.loads(Path("s.json").read_text()), read_log("out.jsonl")[:4]
    assert summary["Not in the detectors' figures"] == {"Texts that the monitor has seen:": 26}
    caught = [r.detections["perturbed"]["flagged"] for r in unseen if r.outcome == "successful"]
    assert summary["Detector: mle"]["Share caught:"] == pytest.approx(100 * np.mean(caught), 0.01)
    with pytest.raises(SystemExit, match="other weights"):
        attack("--monitor=saved", model=models.encoder)


def test_each_record_is_on_disk_before_the_next_attack_and_no_log_is_lost(attack, monkeypatch):
    Path("out.jsonl").write_text("earlier\n")
    sizes, stock = [], textattack.Attack.attack

    def counting(*arguments):
        sizes.append(Path("out.jsonl").read_text().count('"outcome"'))
        return stock(*arguments)

    monkeypatch.setattr(textattack.Attack, "attack", counting)
    attack("--log-to-jsonl=out.jsonl", "--detector=softmax", "--checkpoint-interval=2", count=4)
    assert sizes == [0, 1, 2, 3]
    assert Path("out.1.jsonl").read_text() == "earlier\n"
    assert all(path.stat().st_size < 100_000 for path in Path("checkpoints").iterdir())


def test_texts_that_break_the_host_s_loggers_are_logged(attack, victim):
    texts = ["10/10", "!!!", "a wonderful <SPLIT> film", "superb \x1b]0;title\x07 film", "NA"]
    labels = victim.probabilities(texts).argmax(axis=1).tolist()
    data = write_csv("odd.csv", ["text", "label"], zip(texts, labels, strict=True))
    out = attack("--log-to-csv=out.csv", "--log-to-jsonl=out.jsonl", data=data, count=5)
    assert [record.original for record in read_log("out.jsonl")] == texts
    assert len(read_log("out.csv")) == 2
    assert re.search(r"Texts that the recipe cannot edit: +\| 3 ", out)
    assert "\x1b" not in out
    assert r"\x1b]0;title\x07" in out


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["--detector=mdr"], {}, "Did you mean 'mdre'"),
        ([], {"data": "missing.csv"}, "missing.csv"),
        (["--text-columns=body"], {}, "body"),
        (["--detector=mle", "--detector-reference=missing.txt"], {}, "missing.txt"),
        (["--detector=mle"], {"count": 880}, "only 20 rows are not attacked"),
        (["--detector=mle"], {"count": 830}, "reference is too small"),
        (["--detector=mle", "--detector-fpr=5"], {}, "between 0 and 1"),
        (["--detector-fpr=0.1"], {}, "--detector-fpr needs --detector"),
        (["--detector-report=r.html"], {}, "--detector-report needs --detector"),
        (["--detector=mle", "--detector-report=r.txt"], {}, "end its name in .html"),
        (["--monitor=.", "--detector=mle"], {}, "already fitted"),
        (["--monitor=."], {}, "not a saved monitor"),
        (["--recipe-setting=max_words=two"], {}, "must be a whole number"),
        (["--synonyms=hub"], {"recipe": "deepwordbug"}, "needs one of our recipes"),
        (["--log-to-jsonl=."], {}, "is a folder"),
        ([f"--log-to-csv={SAMPLE}/out.csv"], {}, "--log-to-csv: cannot write in"),
        (["--interactive", "--log-to-jsonl=out.jsonl"], {}, "writes no log"),
        (["--attack-from-file=missing.py"], {"recipe": None}, "no such file"),
        (
            ["--goal-function=non-overlapping-output", "--trans=word-deletion"],
            {"recipe": None},
            "only classifiers",
        ),
        ([], {"model": "/no/such"}, "Pick another with --model-from-huggingface"),
    ],
)
def test_bad_input_gets_one_line(attack, arguments, options, message):
    with pytest.raises(SystemExit, match=f"^textattack-detect: error: .*{message}.*$"):
        attack(*arguments, **options)


def test_a_bad_count_of_workers_is_refused_before_fitting(attack, monitors):
    with pytest.raises(SystemExit, match="must be from 1 to 256"):
        attack("--parallel", "--num-workers-per-device=9999", "--detector=mle")
    assert not monitors


def test_the_report_agrees_with_the_summary(attack):
    options = ["--detector=mle", "--detector-fpr=0.3", "--log-summary-to-json=s.json"]
    attack(*options, "--detector-report=pages/r.html", count=12)
    summary = json.loads(Path("s.json").read_text())["Detector: mle"]
    page = " ".join(Path("pages/r.html").read_text(encoding="utf-8").split())
    assert f"<h1>{summary['Successful attacks caught:']} of " in page
    assert f"<b>{summary['Share caught:']:.1f}%</b><p>of attacks caught" in page
    assert f"<b>{summary['False alarms on originals:']:.1f}%</b><p>false alarms" in page


def test_one_call_attaches_a_monitor_to_an_attacker(models, tmp_path):
    def attacker(folder):
        wrapper = textattack.models.wrappers.HuggingFaceModelWrapper(*load_classifier(folder, ""))
        dataset = textattack.datasets.Dataset(list(zip(TEXTS[:3], LABELS, strict=False)))
        return textattack.Attacker(PruthiGreedy.build(wrapper), dataset)

    monitor, watched = fit_on(models.victim, TEXTS[100:300], "mle"), attacker(models.victim)
    monitor.attach(watched, log_to_jsonl=tmp_path / "out.jsonl")
    results = watched.attack_dataset()
    assert [result.detections for result in results] == list(map(monitor.score_result, results))
    for result, record in zip(results, read_log(tmp_path / "out.jsonl"), strict=True):
        expected = monitor.score([record.perturbed])[0].scores["mle"]
        assert result.detections.perturbed.scores["mle"] == pytest.approx(expected, rel=1e-3)
    with pytest.raises(DetectError, match="other weights"):
        monitor.attach(attacker(models.encoder))


@pytest.fixture
def attacker(models):
    def make(goal=None, **arguments):
        attack = PruthiGreedy.build(wrap(models.victim))
        if goal is not None:
            parts = (
                attack.pre_transformation_constraints,
                attack.transformation,
                attack.search_method,
            )
            attack = textattack.Attack(goal(attack.goal_function.model), *parts)
        dataset = textattack.datasets.Dataset(list(zip(TEXTS[300:310], LABELS[300:], strict=False)))
        return textattack.Attacker(attack, dataset, textattack.AttackArgs(**arguments))

    return make


def test_attach_refuses_workers_that_cannot_start(attacker, saved, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    with pytest.raises(DetectError, match="must be from 1 to 256"):
        Monitor.load(saved).attach(attacker(parallel=True, num_workers_per_device=9999))


def test_a_goal_that_keeps_the_class_is_refused_with_a_detector(attack, attacker, saved):
    with pytest.raises(SystemExit, match="InputReduction, is not to change the class"):
        attack("--detector=softmax", recipe="input-reduction")
    with pytest.raises(DetectError, match="InputReduction"):
        Monitor.load(saved).attach(attacker(textattack.goal_functions.InputReduction))


def test_only_a_changed_class_is_an_adversary(attacker, saved, tmp_path, capsys):
    def goal(model):
        return textattack.goal_functions.UntargetedClassification(model, target_max_score=0.95)

    watched = attacker(goal)
    Monitor.load(saved).attach(watched, log_to_jsonl=tmp_path / "out.jsonl")
    results = [type(result).__name__ for result in watched.attack_dataset()]
    lines = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    won = [r for r in lines if r["outcome"] == "successful"]
    assert all(r["original_prediction"] != r["perturbed_prediction"] for r in won)
    kept = results.count("SuccessfulAttackResult") - len(won)
    assert kept > 0
    assert re.search(rf"Successes that keep the class: +\| {kept} ", capsys.readouterr().out)


@pytest.mark.parametrize("hub", [False, True], ids=["file", "hub"])
def test_the_filter_and_the_index_mean_the_data_s_own_labels_and_rows(attack, hub):
    rows = [(text, 1 - label) for text, label in zip(TEXTS[:60], LABELS, strict=False)]
    rows[:2] = [(TEXTS[0], -1), (TEXTS[1], -1) if hub else ("", 1)]
    Path("set").mkdir()
    data = write_csv("set/train.csv", ["text", "label"], rows)
    options = ["--label-map=0:1,1:0", "--log-to-jsonl=out.jsonl", "--filter-by-labels", 1]
    attack(*options, *["--dataset-from-huggingface=set"] * hub, data=None if hub else data)
    records = read_log("out.jsonl")
    assert [(r.original, 1) for r in records] == [rows[r.index] for r in records]
    assert [record.label for record in records] == [0] * 6


@pytest.mark.parametrize(
    ("names", "fitting"),
    [
        (["1", "-1", "0"], "--label-map=-1:1,0:2,1:0"),
        (["1", "2", "3"], "--label-map 1:0,2:1,3:2"),
        (["no", "yes", "may be"], "--label-map 'may be:2,no:0,yes:1'"),
        (
            ["neutral", "entailment", "contradiction"],
            "--label-map contradiction:2,entailment:1,neutral:0",
        ),
    ],
)
def test_labels_that_do_not_fit_stop_the_run_with_the_map_that_does(attack, models, names, fitting):
    pairs = list(zip(TEXTS[:200], TEXTS[200:], strict=False))
    classes = Victim.of(models.pairs).probabilities(pairs).argmax(axis=1).tolist()
    rows = [(*pair, names[number]) for pair, number in zip(pairs, classes, strict=True)]
    data = write_csv("pairs.csv", ["premise", "hypothesis", "label"], rows)
    with pytest.raises(SystemExit, match=re.escape(fitting)):
        attack(model=models.pairs, data=data)
    attack(*shlex.split(fitting), "--log-to-jsonl=out.jsonl", model=models.pairs, data=data)
    assert [record.label for record in read_log("out.jsonl")] == classes[:6]
