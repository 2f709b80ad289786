"""Which rows of a log count, and what is said about the rest."""

import csv
import dataclasses
import io
import json
import random

import numpy as np
import pytest
import scripted_logs
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_logs import log, record
from sklearn.metrics import roc_auc_score
from tiny_classifiers import TEXTS, fit_on

from textattack_detect import AttackRecord, DetectError, evaluate
from textattack_detect._io.records import to_line

HOSTILE = "\x1b[2J|*_`<b>$&%#{}\\"


@pytest.fixture(scope="module")
def monitor():
    return scripted_logs.monitor()


def only(monitor, records, **options):
    (found,) = evaluate(monitor, records, **options).to_dict()["logs"]
    found["left_out"] = {reason: count for reason, count in found["left_out"].items() if count}
    return found


def values(found, detector="digits"):
    return {key: interval["value"] for key, interval in found["detectors"][detector].items()}


def test_the_figures_of_a_log_that_can_be_counted_by_hand(monitor):
    found = only(monitor, log(caught=30, missed=10, alarms=2))
    assert (found["attacks"], found["clean"], found["origin"]) == (40, 42, "this victim")
    assert list(found["detectors"]) == ["digits", "softmax"]
    assert found["notes"] == []
    figures = values(found)
    assert figures["caught"] == 30 / 40
    assert figures["false_alarms"] == 2 / 42
    assert figures["accuracy"] == (30 + 40) / 82
    assert figures["f1"] == 2 * 30 / (2 * 30 + 2 + 10)
    # Every attack leaves the victim less sure than any original does.
    assert values(found, "softmax")["auroc"] == 1
    assert figures["auroc_gain"] == pytest.approx(figures["auroc"] - 1)


def test_every_row_is_accounted_for(monitor, tmp_path):
    records = [
        *log(alarms=0),
        record(0),
        record(100, "good", "failed"),
        record(101, "good", "skipped", label=0),
        record(102, "good", "error"),
        record(103, "good!"),
        record(104, label=0),
        record(0, original="a GOOD  reference q"),
        record(0, original="A good calibration q"),
        AttackRecord(original=("good", "one"), perturbed=("fine", "one"), outcome="successful"),
    ]
    path = tmp_path / "log.jsonl"
    path.write_text("".join(map(to_line, records)) + to_line(record(105))[:50])
    found = only(monitor, path)
    once = ["repeated", "failed", "skipped", "error", "not_fooling", "original_misclassified"]
    assert found["left_out"] == dict.fromkeys([*once, "other_shape", "not_results"], 1) | {
        "seen": 2
    }
    assert (found["name"], found["rows"], found["attacks"]) == ("log.jsonl", 50, 40)


rows = st.builds(
    record,
    st.integers(0, 8),
    st.sampled_from(["g00d", "fine", "good!"]),
    st.sampled_from(["successful", "failed", "skipped", "error", "unknown"]),
    st.sampled_from([0, 1, None]),
)


@settings(max_examples=25)
@given(st.lists(rows, max_size=25), st.sampled_from(["yoo-1", "yoo-2", "liu"]))
def test_counts_add_up_and_row_order_changes_nothing(monitor, records, protocol):
    records = [record(9), *records]
    found = only(monitor, records, protocol=protocol)
    assert found["fooling"] + sum(found["left_out"].values()) == len(records)
    shuffled = random.Random(0).sample(records, len(records))
    assert only(monitor, shuffled, protocol=protocol) == found


def test_another_model_s_log_is_called_transferred(monitor, caplog):
    others = [record(100 + n, "good!", run={"model": "other/bert"}) for n in range(20)]
    fooling = [record(n, run={"model": "other/bert"}) for n in range(10)]
    found = only(monitor, fooling + others)
    assert (found["origin"], found["attacks"], found["clean"]) == ("transferred", 10, 30)
    assert "another model (other/bert): only 10 of its 30 successes" in caplog.text
    assert "Only 10 transferred attacks against 30 clean texts: under 30" in caplog.text


def test_a_log_without_outcomes_or_classes_is_screened_by_the_victim(monitor):
    words = ["g00d"] * 3 + ["good!"] * 2
    found = only(monitor, [record(n, w, "unknown", None) for n, w in enumerate(words)])
    assert (found["origin"], found["attacks"]) == ("unknown", 3)
    assert found["notes"][0].startswith("3 of 5 fool this victim. The log does not mark")
    assert "gives no class for 5" in found["notes"][1]


def test_another_class_order_is_found_and_named(monitor):
    swapped = [dataclasses.replace(each, label=0) for each in log()]
    swapped += [record(0, "good", "failed", 1, f"A bad film {'x' * n}") for n in range(20)]
    found, told = only(monitor, swapped), only(monitor, swapped, label_map={0: 1, 1: 0})
    assert "read as --label-map 0:1,1:0" in found["notes"][0]
    assert (found["attacks"], told["notes"]) == (40, [])
    assert found["detectors"] == told["detectors"]
    overruled = only(monitor, swapped, label_map="0:0,1:1")
    assert overruled["attacks"] == 0
    assert "gets only 0%" in overruled["notes"][1]


def test_more_false_alarms_than_set_draw_a_warning(monitor):
    assert "was set to 5%" in only(monitor, log(alarms=15))["notes"][0]


def test_protocols_change_the_clean_side(monitor):
    liu, apart = (only(monitor, log(), protocol=name) for name in ("LIU", "yoo-1"))
    assert (liu["attacks"], liu["clean"]) == (40, 40)
    assert values(liu)["tuned_accuracy"] == 70 / 80
    assert apart["attacks"] == apart["clean"] >= 20


def test_real_detectors_get_the_monitor_s_own_verdicts(models, victim):
    monitor = fit_on(models.victim, TEXTS[:400], ["mle", "softmax"], fpr=0.2)
    originals, others = TEXTS[400:480], TEXTS[500:580]
    records = [
        AttackRecord(original=one, perturbed=other, outcome="unknown")
        for one, other in zip(originals, others, strict=True)
    ]
    clean = monitor.score(originals)
    pairs = zip(clean, monitor.score(others), strict=True)
    attacks = [after for before, after in pairs if before.prediction != after.prediction]
    sides = [0] * len(clean) + [1] * len(attacks)

    found = only(monitor, records)
    assert list(found["detectors"]) == ["mle", "softmax", "together"]
    assert values(found, "together")["caught"] == sum(d.flagged for d in attacks) / len(attacks)
    for name in ("mle", "softmax"):
        area = roc_auc_score(sides, [detection.scores[name] for detection in clean + attacks])
        assert values(found, name)["auroc"] == pytest.approx(area, abs=1e-3)
        assert (
            values(found, name)["false_alarms"] == sum(d.p_values[name] <= 0.2 for d in clean) / 80
        )


def test_logs_come_as_a_list_or_by_name(monitor, tmp_path):
    paths = [tmp_path / folder / "log.jsonl" for folder in ("a", "b")]
    for path in paths:
        path.parent.mkdir()
        path.write_text("".join(map(to_line, log())))

    def names(logs):
        return [each["name"] for each in evaluate(monitor, logs).to_dict()["logs"]]

    assert names(paths) == list(map(str, paths))
    assert names([log(), paths[0]]) == ["attacks 1", "log.jsonl"]
    assert names({"typos": iter(log()), "none": []}) == ["typos", "none"]


@pytest.mark.parametrize(
    ("logs", "options", "message"),
    [
        ([], {}, "at least one attack log"),
        ([3], {}, "must be a path"),
        ("missing.csv", {}, "missing.csv"),
        (log(), {"protocol": "yoo"}, "unknown protocol"),
        (log(), {"seed": -1}, "seed"),
        ([record(1, label=3)], {}, "a log of another task"),
        ([record(1, outcome="failed")], {}, "no attack to evaluate: attacks has 1 failed"),
        ([record(0, original="A good reference q")], {}, "texts that the log does not attack"),
        ([AttackRecord(original=("a", "b"), perturbed=("a", "c"), outcome="failed")], {}, "pairs"),
    ],
)
def test_bad_input_is_refused(monitor, logs, options, message):
    with pytest.raises(DetectError, match=message):
        evaluate(monitor, logs, **options)


def test_every_style_shows_the_same_figure(monitor):
    evaluation = evaluate(monitor, {"typos": log(), "none": []})
    caught = json.loads(evaluation.render("json"))["logs"][0]["detectors"]["digits"]["caught"]
    cell = f"75.0 [{100 * caught['low']:.1f}, {100 * caught['high']:.1f}]"
    for style in ("text", "markdown", "latex"):
        assert cell in evaluation.render(style)
        assert "softmax (baseline)" in evaluation.render(style)
    digits, _, none = csv.DictReader(io.StringIO(evaluation.render("csv")))
    assert [float(digits[f"caught{end}"]) for end in ("", "_low", "_high")] == pytest.approx(
        list(caught.values()), abs=1e-6
    )
    assert (none["log"], none["attacks"], none["auroc"]) == ("none", "0", "")


def test_one_table_has_every_detector_on_every_log(monitor):
    evaluation = evaluate(monitor, {"many": log(), "few": log(caught=2, missed=6), "none": []})
    digits, softmax = csv.DictReader(io.StringIO(evaluation.table("csv")))
    assert [digits[key] for key in ("Detector", "many", "few")] == ["digits", "75.0", "25.0"]
    assert (digits["few note"], softmax["many"]) == ("n=8, too few texts", "100.0")
    assert evaluation.table("latex").count(r"\begin{tabular}") == 1
    for style in ("text", "markdown", "latex"):
        assert evaluation.table(style).strip() in evaluation.render(style)
    assert "| digits | 4.8 [" in evaluation.table(figure="False-Alarms")
    with pytest.raises(DetectError, match="nothing here has the figure pair_accuracy"):
        evaluation.table(figure="pair_accuracy")


def test_two_detectors_are_compared_on_the_same_resamples(monitor):
    evaluation = evaluate(monitor, {"typos": log(caught=30, missed=10)})
    (row,) = csv.DictReader(io.StringIO(evaluation.compare("Digits", "softmax", "csv")))
    error = np.sqrt(0.25 * 0.75 / 40)
    assert float(row["Caught"]) == -25
    assert float(row["Caught low"]) == pytest.approx(-25 - 196 * error, abs=1.5)
    assert float(row["Caught p"]) < 0.002
    (row,) = csv.DictReader(io.StringIO(evaluation.compare("digits", "digits", "csv")))
    assert [float(row[key]) for key in ("AUROC", "AUROC high", "AUROC p")] == [0, 0, 1]
    with pytest.raises(DetectError, match="detector of this monitor"):
        evaluation.compare("digits", "together")


def test_a_rate_that_so_few_clean_texts_cannot_show_is_marked(monitor):
    evaluation = evaluate(monitor, log())
    assert evaluation.to_dict()["logs"][0]["too_few_clean_for"] == ["tpr_at_1"]
    for style in ("text", "markdown", "html"):
        assert evaluation.render(style).count("\u2020") == 3
    assert evaluation.render("latex").count(r"\dagger") == 3
    assert "\u2020" not in evaluate(monitor, log(caught=100)).render()


def test_every_output_names_the_attack_that_the_monitor_was_trained_on(tmp_path):
    class Two(scripted_logs.Digits):
        def score(self, batch):
            return [[text.count("0"), len(text)] for text in batch.texts]

    lines = (to_line(record(f"past {scripted_logs.name(n)}")) for n in range(20))
    (tmp_path / "leet.jsonl").write_text("".join(lines))
    monitor = scripted_logs.monitor([Two()], attacks=tmp_path / "leet.jsonl")
    evaluation = evaluate(monitor, log())
    outputs = [evaluation.render(s) for s in ("text", "markdown", "latex", "csv", "json", "html")]
    outputs += [evaluation.table(style) for style in ("latex", "csv")]
    for output in (*outputs, evaluation.compare("two", "softmax")):
        assert "20 logged attacks of leet.jsonl" in output


def test_a_log_s_name_stays_text(monitor):
    evaluation = evaluate(monitor, {f"={HOSTILE}": log()})
    for style in ("text", "markdown", "latex", "csv", "json", "html"):
        assert "\x1b" not in evaluation.render(style)
    assert r"\|\*\_\`\<b\>\$\&%\#{}\\" in evaluation.render("markdown")
    assert r"\$\&\%\#\{\}\textbackslash{}" in evaluation.render("latex")
    assert evaluation.render("csv").splitlines()[1].startswith("\"'=")


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " =", "\t", "\uff1d"])
def test_a_spreadsheet_would_run_no_example(monitor, tmp_path, start):
    evaluate(monitor, [record(0, original=f"{start}SUM(A1) good")]).save_examples(
        tmp_path / "e.csv"
    )
    with (tmp_path / "e.csv").open(newline="", encoding="utf-8") as file:
        clean, attack = csv.DictReader(file)
    assert (clean["kind"], attack["kind"], attack["flagged"]) == ("clean", "attack", "1")
    assert {attack[key][0] for key in ("text", "original", "repaired")} == {"'"}
    assert attack["text"].endswith("SUM(A1) g00d")


def test_saving_keeps_an_earlier_file(monitor, tmp_path):
    (tmp_path / "table.md").write_text("earlier")
    evaluation = evaluate(monitor, log())
    evaluation.save(tmp_path / "table.md")
    assert (tmp_path / "table.md").read_text() == evaluation.render("markdown")
    assert (tmp_path / "table.1.md").read_text() == "earlier"
    with pytest.raises(DetectError, match="cannot tell a format"):
        evaluation.save(tmp_path / "table.xlsx")
