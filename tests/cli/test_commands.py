import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from tiny_classifiers import SAMPLE

from textattack_detect import AttackRecord, Monitor, evaluate
from textattack_detect._cli import main
from textattack_detect._io.records import to_line
from textattack_detect._monitor.registry import BUILT_IN

TEXT_OPTIONS = [f"--reference={SAMPLE}", f"--calibration={SAMPLE}"]


@pytest.fixture(scope="module")
def saved(models, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("cli") / "monitor")
    options = ["--detector=softmax,fgws", f"--detector-setting=fgws.synonyms={models.synonyms}"]
    options += ["--detector-setting=fgws.speller=none"]
    main(["fit", folder, f"--model={models.victim}", *TEXT_OPTIONS, *options, "--fpr=0.5"])
    return folder


@pytest.fixture
def log(reviews, tmp_path, monkeypatch):
    """The sample with a word added, as `saved` has seen every review in it."""
    monkeypatch.chdir(tmp_path)
    records = [
        AttackRecord(original=f"Well, {one}", perturbed=f"Well, {other}", outcome="unknown")
        for one, other in zip(reviews[:80], reviews[100:180], strict=True)
    ]
    Path("log.jsonl").write_text("".join(map(to_line, records)))
    return "log.jsonl"


def pipe(monkeypatch, text):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(text.encode())))
    )


def test_fit_explains_p_and_says_when_it_will_replace_a_monitor(models, tmp_path, caplog, capsys):
    command = ["fit", str(tmp_path), f"--model={models.victim}", *TEXT_OPTIONS]
    main([*command, "--detector=softmax", "--fpr=0.1"])
    assert "0.1 or less is flagged" in capsys.readouterr().out
    assert "replaced" not in caplog.text
    main([*command, "--detector=softmax"])
    assert "will be replaced" in caplog.text


def test_score_writes_the_api_s_detections_as_jsonl(saved, reviews, tmp_path):
    main(["score", saved, str(SAMPLE), "--output", str(tmp_path / "out.jsonl")])
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(line["index"], line["text"]) for line in lines] == list(enumerate(reviews))
    for line, detection in zip(lines, Monitor.load(saved).score(reviews), strict=True):
        assert (line["version"], line["p_value"]) == (1, detection.p_value)
        assert line["repaired"] == detection.repaired


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [("a.csv", "id,text\n1,good\n2,\n3,dull\n", [2, 3, 4]), ("a.txt", "good\n\ndull\n", [1, 2, 3])],
)
def test_score_answers_every_row(saved, tmp_path, capsys, name, content, lines):
    (tmp_path / name).write_text(content)
    main(["score", saved, "--jsonl", str(tmp_path / name)])
    found = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [(row["index"], row["text"]) for row in found] == list(enumerate(["good", "", "dull"]))
    assert [row["line"] for row in found] == lines


def test_an_option_may_stand_before_the_file(saved, reviews, capsys):
    main(["score", saved, "--jsonl", str(SAMPLE)])
    assert [json.loads(line)["text"] for line in capsys.readouterr().out.splitlines()] == reviews


def test_score_reads_standard_input_and_prints_text_as_text(saved, monkeypatch, capsys):
    texts = ["A lavish, hollow \x1b[2J spectacle.", "good"]
    pipe(monkeypatch, "\n".join(texts))
    main(["score", saved, "--line-buffered"])
    out, errors = capsys.readouterr()
    flags = [detection.flagged for detection in Monitor.load(saved).score(texts)]
    assert [line.startswith("FLAGGED") for line in out.splitlines()] == flags
    assert "\x1b" not in out
    assert f"Flagged {sum(flags)} of 2 texts." in errors


def test_evaluate_prints_and_writes_what_the_api_gives(saved, log, capsys):
    outputs = ["--output=t.tex", "--output=t.csv", "--report=r.html", "--examples=e.csv"]
    main(["evaluate", saved, "--json", log, "--protocol=liu", *outputs])
    out, errors = capsys.readouterr()
    expected = evaluate(saved, log, protocol="liu")
    assert json.loads(out) == expected.to_dict()
    for name, style in (("t.tex", "latex"), ("t.csv", "csv"), ("r.html", "html")):
        assert Path(name).read_text(encoding="utf-8") == expected.render(style)
    attacks = expected.to_dict()["logs"][0]["attacks"]
    assert len(Path("e.csv").read_text(encoding="utf-8").splitlines()) == 1 + 2 * attacks
    assert "Wrote t.tex, t.csv, r.html, e.csv." in errors


def test_evaluate_writes_one_table_and_compares_two_detectors(saved, log, capsys):
    expected = evaluate(saved, log)
    names = Monitor.load(saved).detectors[0], "softmax"
    main(["evaluate", saved, log, "--compare", *names])
    assert capsys.readouterr().out == expected.compare(*names)
    main(["evaluate", saved, log, "--table=t.tex", "--figure=auroc"])
    assert Path("t.tex").read_text(encoding="utf-8") == expected.table("latex", "auroc")
    for options, message in (
        (["--table=t.pdf"], "cannot tell a format"),
        (["--figure=best"], "unknown figure"),
        (["--compare", "a", "b", "--json"], "use --csv"),
        (["--compare", "a", "b"], "detector of this monitor"),
    ):
        with pytest.raises(SystemExit, match=message):
            main(["evaluate", saved, log, *options])


def test_list_shows_needs_costs_and_settings(capsys):
    main(["list"])
    out = capsys.readouterr().out
    assert out.count("Needs:") == out.count("Cost:") == len(BUILT_IN)
    for text in ("lid.k=none", "disp.threshold=", "pruthi-random:", "exhaustive=false", "sea:"):
        assert text in out


def test_demo_runs_the_stock_command_and_passes_options_on(monkeypatch):
    commands = []
    monkeypatch.setattr(
        subprocess, "run", lambda c, check: commands.append(c) or subprocess.CompletedProcess(c, 3)
    )
    with pytest.raises(SystemExit, match="3"):
        main(["demo", "-n", "5"])
    assert commands[0][1:4] + commands[0][-2:] == ["-m", "textattack", "attack", "-n", "5"]
    assert len(set(Path(commands[0][7]).read_text().splitlines())) > 600


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "nowhere"], "not a saved monitor"),
        (["score", "SAVED", "missing.csv"], "missing.csv"),
        (["score", "SAVED", str(SAMPLE), "--output", str(SAMPLE)], "is the file being scored"),
        (["evaluate", "nowhere", "log.jsonl"], "not a saved monitor"),
        (["evaluate", "SAVED", "missing.csv"], "missing.csv"),
        (["evaluate", "SAVED", str(SAMPLE)], "reviews.tsv"),
        (["evaluate", "SAVED", "log.jsonl", "--json", "out.json"], "use --output FILE"),
        (["evaluate", "SAVED", "log.jsonl", "--report=r.pdf"], "end its name in .html"),
        (["evaluate", "SAVED", "log.jsonl", "--examples=e.md"], "end its name in .csv"),
        (["evaluate", "SAVED", "log.jsonl", "--output=a.csv", "--examples=a.csv"], "already"),
        (["evaluate", "SAVED", "log.jsonl", "--protocol=lui"], "liu"),
        (["fit", str(SAMPLE), "--model=x", f"--reference={SAMPLE}"], "is a file"),
        (["fit", f"{SAMPLE}/new", "--model=x", f"--reference={SAMPLE}"], "cannot write in"),
        (
            ["fit", "new", "--model=x", f"--reference={SAMPLE}", "--detector-setting=k"],
            "NAME=VALUE",
        ),
    ],
)
def test_bad_input_gets_one_line(saved, log, arguments, message):
    with pytest.raises(SystemExit, match=f"^textattack-detect: error: .*{message}.*$"):
        main([saved if argument == "SAVED" else argument for argument in arguments])
