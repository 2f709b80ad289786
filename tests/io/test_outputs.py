"""What is written: one writer at a time, whole or not at all, and text as text."""

import contextlib
import csv
import json
import os
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import pytest
import textattack
import torch
from hypothesis import given
from hypothesis import strategies as st
from textattack.attack_results import SuccessfulAttackResult
from textattack.goal_function_results import ClassificationGoalFunctionResult
from textattack.shared import AttackedText
from tiny_classifiers import LABELS, SAMPLE, TEXTS

from textattack_detect import AttackRecord, DetectError, Monitor, evaluate, read_log
from textattack_detect._cli import main
from textattack_detect._errors import brief, first_line
from textattack_detect._io.outputs import LineWriter
from textattack_detect._io.storage import only_writer
from textattack_detect._plugin import loggers
from textattack_detect._text import fields
from textattack_detect.recipes import PruthiGreedy, wrap
from textattack_detect.recipes._base import rewrite

resource = pytest.importorskip("resource")
ACTING = [
    "=1+1 a wonderful film",
    "@SUM(1) a dull story",
    "-2 superb \x1b]0;title\x07 \x1b[91mfilm\x1b[0m",
    "'=1 a [[good]] <SPLIT> film \\x1b <CHAR 0041>",
    "great\r\nfilm\n\n" + "-" * 45 + " Result 9 " + "-" * 45,
    "textattack: a dull >>>> film\u202e",
]
PIECES = [
    "good",
    "film",
    "=",
    "[",
    "]",
    "<SPLIT>",
    ">>>>",
    "\n",
    "\r",
    "\t",
    " ",
    "\x1b[0m",
    "Premise: ",
    "Hypothesis: ",
    "<AS TEXT>",
    '"',
    "'",
    ",",
    "-->",
    "</font>",
    "_x001B_",
    "[detect] ",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@contextlib.contextmanager
def full_disk(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_second_score_on_one_output_is_refused_whatever_its_cache(saved, tmp_path, monkeypatch):
    command, score = (
        ["score", str(saved), str(SAMPLE), f"--output={tmp_path}/both.jsonl"],
        Monitor.score,
    )

    def meanwhile(monitor, texts):
        monkeypatch.setattr(Monitor, "score", score)
        monkeypatch.setenv("TEXTATTACK_DETECT_CACHE", str(tmp_path / "another user's"))
        with pytest.raises(SystemExit, match="another run is writing"):
            main(command)
        return score(monitor, texts)

    monkeypatch.setattr(Monitor, "score", meanwhile)
    main(command)
    assert [path.name for path in tmp_path.iterdir()] == ["both.jsonl"]
    assert len((tmp_path / "both.jsonl").read_text().splitlines()) == len(TEXTS)


@pytest.mark.parametrize(
    "option",
    ["log-to-jsonl=a.jsonl", "log-to-csv=a.csv", "log-to-txt=a.txt", "log-summary-to-json=a.json"],
)
def test_each_log_of_an_attack_is_locked_before_it_is_touched(attack, option):
    (path := Path(option.partition("=")[2])).write_text("another run's")
    with only_writer(path), pytest.raises(SystemExit, match="another run is writing"):
        attack(f"--{option}", "--detector=softmax")
    assert path.read_text() == "another run's"


def test_an_attacker_in_python_locks_its_log_while_it_runs(models, saved, tmp_path):
    attack = PruthiGreedy.build(wrap(models.victim))
    attacker = textattack.Attacker(attack, textattack.datasets.Dataset([(TEXTS[0], LABELS[0])]))
    Monitor.load(saved).attach(attacker, log_to_jsonl=tmp_path / "out.jsonl")
    with only_writer(tmp_path / "out.jsonl"), pytest.raises(DetectError, match="another run"):
        attacker.attack_dataset()


def test_a_log_does_not_replace_the_attacked_data(attack):
    Path("data.csv").write_text("text,label\ngood,1\n")
    with pytest.raises(SystemExit, match="already an input"):
        attack("--log-to-csv=./data.csv", data="data.csv")


@pytest.mark.parametrize("name", ["report.html", "table.json"])
def test_a_full_disk_leaves_the_earlier_file_in_its_place(saved, tmp_path, name):
    pairs = zip(TEXTS[300:340], TEXTS[400:], strict=False)
    found = evaluate(
        saved, [AttackRecord(original=a, perturbed=b, outcome="unknown") for a, b in pairs]
    )
    found.save(tmp_path / name)
    earlier = (tmp_path / name).read_bytes()
    with pytest.raises(DetectError, match="cannot write"), full_disk(500):
        found.save(tmp_path / name)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: earlier}


def test_a_log_is_left_with_whole_lines_and_spares_the_earlier_one_until_it_has_any(tmp_path):
    (path := tmp_path / "out.jsonl").write_text("earlier")
    writer = LineWriter(path)
    with pytest.raises(DetectError, match="cannot write"), full_disk(500):
        writer.write("a" * 600 + "\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.jsonl": "earlier"}
    writer.write("first\n")
    with pytest.raises(DetectError, match="cannot write"), full_disk(500):
        writer.write("a" * 600 + "\n")
    assert (path.read_text(), (tmp_path / "out.1.jsonl").read_text()) == ("first\n", "earlier")


@pytest.mark.parametrize(
    ("last", "room", "cause"),
    [(b"caf\xe9\n", 10**9, "line 1101: not UTF-8.*--encoding"), (b"", 500, "cannot write")],
)
def test_a_score_that_fails_leaves_the_earlier_output_and_no_other(
    saved, tmp_path, last, room, cause
):
    (tmp_path / "in.txt").write_bytes(b"a good film, and a long line\n" * 1100 + last)
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(SystemExit, match=cause), full_disk(room):
        main(["score", str(saved), f"{tmp_path}/in.txt", f"--output={tmp_path}/out.csv"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.txt", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_full_disk_leaves_the_earlier_stock_csv_log(tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    logger = textattack.loggers.CSVLogger(str(tmp_path / "out.csv"))
    logger.log_attack_result(loggers.shown_to(logger, result_of("good " * 200, "dull")))
    with pytest.raises(DetectError, match="cannot write"), full_disk(500):
        loggers.flush(logger)
    assert (tmp_path / "out.csv").read_text() == "earlier"


@pytest.mark.parametrize("style", ["file", "plain", "html"])
def test_stock_logs_hold_text_that_cannot_act_and_reads_back_unchanged(attack, victim, style):
    labels = victim.probabilities(ACTING).argmax(axis=1).tolist()
    rows = ({"text": text, "label": label} for text, label in zip(ACTING, labels, strict=True))
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, rows)))
    logs = ["--log-to-csv=out.csv", "--log-to-txt=out.txt", "--log-to-jsonl=out.jsonl"]
    assert "\x1b" not in attack(*logs, f"--csv-coloring-style={style}", data="odd.jsonl")
    with Path("out.csv").open(newline="") as file:
        assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row[:2])
    won = [r.perturbed for r in read_log("out.jsonl") if r.outcome == "successful"]
    assert won
    for log in ("out.csv", "out.txt"):
        assert Path(log).read_bytes().decode().replace("\n", "").isprintable()
        assert [record.original for record in read_log(log)] == ACTING
        assert [r.perturbed for r in read_log(log) if r.outcome == "successful"] == won


def result_of(original, perturbed):
    before = AttackedText(
        original
        if isinstance(original, str)
        else OrderedDict(zip(("premise", "hypothesis"), original, strict=True))
    )
    texts = before, rewrite(before, fields(perturbed))
    return SuccessfulAttackResult(
        *(
            ClassificationGoalFunctionResult(t, torch.eye(2)[n], n, 0, 0.5, 3, 0)
            for n, t in enumerate(texts)
        )
    )


@given(st.tuples(TEXT, TEXT) | st.tuples(st.tuples(TEXT, TEXT), st.tuples(TEXT, TEXT)))
def test_any_text_reads_back_unchanged(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("logs")
    for logger in (
        textattack.loggers.CSVLogger(f"{folder}/a.csv"),
        textattack.loggers.FileLogger(f"{folder}/a.txt", color_method="file"),
    ):
        logger.log_attack_result(loggers.shown_to(logger, result_of(*texts)))
        logger.flush()
        logger.close()
        assert [(r.original, r.perturbed) for r in read_log(logger.filename)] == [texts]


@pytest.mark.parametrize("method", [None, "file", "html", "ansi"])
@pytest.mark.parametrize(
    "texts",
    [
        ("It is a good, long film.", "It is a god film."),
        (("The man sleeps.", "He is awake."), ("The man sleeps.", "He is awke.")),
    ],
)
def test_ordinary_texts_are_marked_as_the_host_marks_them(texts, method):
    result = result_of(*texts)
    shown = loggers.shown_to(textattack.loggers.CSVLogger(), result)
    assert shown.diff_color(method) == result.diff_color(method)


PRINTING = """
from textattack_detect._errors import one_line_errors
with one_line_errors():
    for _ in range({}):
        print("a verdict")
"""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("lines", [1, 100_000])
def test_a_full_or_closed_standard_output_gives_no_traceback(lines):
    command = [sys.executable, "-c", PRINTING.format(lines)]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "No space left" in line
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")


@given(
    st.lists(
        st.sampled_from(["install", "it", "first.", "with", "sentencepiece"]),
        min_size=1,
        max_size=120,
    )
)
def test_a_cause_is_never_cut_inside_a_word(words):
    for short in (first_line(OSError(" ".join(words))), brief(" ".join(words))):
        assert len(short) <= 304
        assert {word.strip(".'") for word in short.split()} <= {"", *(w.strip(".") for w in words)}
