"""`score` keeps the columns of the user's file."""

import csv
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tiny_classifiers import SAMPLE, TEXTS, fit_on

from textattack_detect import AttackRecord, DataFile, Monitor, read_log
from textattack_detect._benchmark.sources import Folders, read_source
from textattack_detect._benchmark.suite import Source
from textattack_detect._cli import main
from textattack_detect._io.records import to_line
from textattack_detect._models.victim import Victim


@pytest.fixture(scope="module")
def monitor(saved):
    return Monitor.load(saved)


@pytest.fixture
def score(saved, monitor, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("textattack_detect._cli.score.monitor_of", lambda _: monitor)

    def run(name, content, output):
        folder = tmp_path_factory.mktemp("score")
        (folder / name).write_bytes(content.encode())
        main(["score", str(saved), str(folder / name), "--output", str(folder / output)])
        with (folder / output).open(encoding="utf-8", newline="") as file:
            if output.endswith("jsonl"):
                return list(map(json.loads, file))
            return list(csv.DictReader(file, delimiter="\t" if output.endswith("tsv") else ","))

    return run


@pytest.mark.parametrize("output", ["out.csv", "OUT.CSV", "out.tsv"])
@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_gets_the_verdicts_after_its_own_columns(score, monitor, output, separator):
    content = 'id|Message|amount\r\n007|"a good\nfilm"|-3.5\r\n8||\r\n9|dull|+1\r\n'
    rows = score("in.csv", content.replace("|", separator), output)
    own = [("007", "a good\nfilm", "-3.5"), ("8", "", ""), ("9", "dull", "+1")]
    assert [tuple(row.values())[:3] for row in rows] == own
    assert list(rows[0])[:4] == ["id", "Message", "amount", "flagged"]
    for row, found in zip(rows, monitor.score(text for _, text, _ in own), strict=True):
        assert (float(row["p_value"]), int(row["flagged"])) == (found.p_value, found.flagged)
        assert int(row["robust_prediction"]) == found.robust_prediction


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl"])
def test_no_column_is_lost_to_another_of_its_name(score, output):
    content = "text,flagged,input_flagged,note,note\ngood,by me,too,one,two\n"
    (row,) = score("in.csv", content, output)
    assert row["flagged"] in ("0", "1", False, True)
    kept = [row[key] for key in ("text", "input_input_flagged", "input_flagged", "note", "note.1")]
    assert kept == ["good", "by me", "too", "one", "two"]


def test_json_values_and_late_keys_are_kept(score, caplog):
    items = [{"id": n, "text": "good", "user": {"tags": [n]}} for n in range(201)]
    items[-1] |= {"late": None, "index": "mine"}
    content = "".join(json.dumps(item) + "\n" for item in items)
    last = score("in.jsonl", content, "out.jsonl")[-1]
    assert (last["id"], last["user"], last["late"]) == (200, {"tags": [200]}, None)
    assert (last["index"], last["input_index"], "input_text" in last) == (200, "mine", False)
    assert score("in.jsonl", content, "out.csv")[-1]["user"] == '{"tags": [200]}'
    assert "line 201: the new key 'late' has no column" in caplog.text


def test_a_cell_cannot_act_in_a_spreadsheet_or_a_terminal(score):
    (row,) = score("in.csv", "text,=name,b\n=1+1,@cmd,\x1b[2J\n", "out.csv")
    assert (row["text"], row["'=name"], row["b"]) == ("'=1+1", "'@cmd", "\\x1b[2J")


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(" a,;\"'\n\r\u00e9\u200d\\", max_size=8).map("x{}".format))
def test_any_harmless_cell_comes_back_as_it_was(score, cell):
    (row,) = score("in.jsonl", json.dumps({"text": "good", "note": cell}), "out.csv")
    assert row["note"] == cell


@pytest.mark.parametrize("content", ["", "id,text\n"])
def test_a_file_with_no_rows_leaves_no_earlier_verdicts_in_its_output(
    score, saved, tmp_path, content
):
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text(content)
    output.write_text("earlier")
    main(["score", str(saved), str(source), "--output", str(output)])
    assert (output.read_text(), (tmp_path / "out.1.csv").read_text()) == ("", "earlier")


def test_a_parquet_file_keeps_its_columns(score, saved, tmp_path):
    frame = pd.DataFrame({"at": pd.to_datetime(["2024-05-01"]), "n": [np.nan], "text": ["good"]})
    frame.to_parquet(tmp_path / "in.parquet")
    main(["score", str(saved), f"{tmp_path}/in.parquet", f"--output={tmp_path}/out.jsonl"])
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert (row["at"], row["n"], row["text"]) == ("2024-05-01 00:00:00", None, "good")


def test_every_command_that_reads_text_takes_an_encoding(
    models, reviews, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for name, texts in {"a": reviews[:100], "b": reviews[100:220], "c": reviews[220:340]}.items():
        Path(f"{name}.txt").write_text("".join(f"{text} café\n" for text in texts), "utf-16")
    Path("words.txt").write_text("café\n", "utf-16")
    pairs = list(zip(reviews[340:370], reviews[400:], strict=False))
    pd.DataFrame(pairs, columns=["original", "perturbed"]).to_csv("log.csv", encoding="utf-16")
    records = (AttackRecord(original=a, perturbed=b, outcome="unknown") for a, b in pairs)
    Path("ours.jsonl").write_text("".join(map(to_line, records)))
    for command in (
        f"fit g --model {models.victim} --detector softmax --reference a.txt --calibration b.txt",
        "recalibrate g b.txt",
        "evaluate g log.csv ours.jsonl --clean c.txt",
        "allow g --file words.txt",
        "score g words.txt",
    ):
        with pytest.raises(SystemExit, match="--encoding"):
            main(command.split())
        main([*command.split(), "--encoding", "utf-16"])
    assert capsys.readouterr().out.endswith("café\n")
    monitor = Monitor.load("g").recalibrate(DataFile("b.txt", encoding="utf-16"))
    assert list(monitor.allow_list) == ["café"]
    assert monitor.has_seen([f"{reviews[100]} café"]).all()


def test_a_workbook_is_refused(score):
    with pytest.raises(SystemExit, match=r"writes no \.xlsx files"):
        score("in.txt", "good", "out.xlsx")


def test_textattack_s_own_command_takes_an_encoding(attack):
    frame = pd.read_csv(SAMPLE, sep="\t")
    frame[:6].to_csv("data.txt", sep="\t", index=False, encoding="utf-16")
    frame[100:300].to_csv("reference.csv", encoding="utf-16")
    frame[300:].to_excel("held.xlsx")
    files = ["--detector-reference=reference.csv", "--detector-calibration=held.xlsx"]
    options = ["--detector=softmax", "--log-to-jsonl=out.jsonl", *files]
    with pytest.raises(SystemExit, match="--encoding"):
        attack(*options, data="data.txt")
    attack(*options, "--encoding=utf-16", data="data.txt")
    assert [record.original for record in read_log("out.jsonl")] == list(frame.text[:6])


def test_a_suite_names_its_files_encodings(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\ncafé,1\n", "cp1252")
    folders = Folders(tmp_path, None, tmp_path, tmp_path)
    assert read_source(Source(file="a.csv", encoding="cp1252"), folders).texts == ["café"]


def test_a_monitor_of_pairs_scores_the_unnamed_pairs_of_a_log(models, reviews, tmp_path):
    pairs = list(itertools.pairwise(reviews[:220]))
    monitor = Monitor.fit(models.pairs, pairs[:100], "softmax", calibration=pairs[100:])
    (tmp_path / "log.csv").write_text("original,perturbed\na<SPLIT>good,a<SPLIT>dull\n")
    (record,) = read_log(tmp_path / "log.csv")
    assert (
        monitor.score_result(record).perturbed == monitor.score([("a", "good"), ("a", "dull")])[1]
    )


def test_a_row_that_the_model_cannot_answer_fails_alone(tmp_path, capsys):
    script = """
from tiny_pipelines import PIPELINE

def model(text):
    return [-0.28, 1.28] if text == "odd" else PIPELINE.predict_proba([text.strip()])[0]
"""
    (tmp_path / "filter.py").write_text(script)
    fit_on(Victim.from_script(str(tmp_path / "filter.py")), TEXTS[:200], "softmax").save(
        tmp_path / "m"
    )
    rows = pd.DataFrame({"text": [*TEXTS[300:305], "odd", *TEXTS[305:310]]})
    found = []
    for own in (rows, rows.drop(5)):
        own.to_csv(tmp_path / "in.csv", index=False)
        main(["score", *(str(tmp_path / n) for n in ("m", "in.csv")), f"--output={tmp_path}/o.csv"])
        found.append(pd.read_csv(tmp_path / "o.csv", dtype=str, keep_default_na=False))
    assert found[0].drop(5).to_numpy().tolist() == found[1].to_numpy().tolist()
    assert found[0].loc[5, ["flagged", "robust_prediction"]].tolist() == ["1", ""]
    assert "no answer for 1 text, the first on line 7" in capsys.readouterr().err
