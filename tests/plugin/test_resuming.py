"""A stopped `textattack attack` loses nothing, and one bad text does not stop it."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import textattack
from textattack.commands import textattack_cli
from tiny_classifiers import SAMPLE, TEXTS

from textattack_detect import read_log
from textattack_detect._io import storage
from textattack_detect._io.storage import only_writer

LOG = Path("out.jsonl")
# DeepWordBug draws its edits from the global generators.
OPTIONS = ("--log-to-jsonl=out.jsonl", "--log-to-csv=out.csv", "--log-summary-to-json=s.json")


@pytest.fixture
def run(attack, monkeypatch):
    """Runs the command, raising `error` at the given texts. Gives the texts that were attacked."""
    stock = textattack.Attack.attack

    def run(*options, at=(), error=KeyboardInterrupt, count=8, **more):
        attacked = []

        def failing(self, example, label):
            attacked.append(example.text)
            if len(attacked) - 1 in at:
                raise error
            return stock(self, example, label)

        monkeypatch.setattr(textattack.Attack, "attack", failing)
        attack(*OPTIONS, *options, count=count, **{"recipe": "deepwordbug"} | more)
        return attacked

    return run


def stop(run, *options, at=3):
    with pytest.raises(SystemExit, match="130"):
        run(*options, at=[at])


def outputs():
    stock = [(r.perturbed, r.outcome, r.queries) for r in read_log("out.csv")]
    return LOG.read_text(), stock, Path("s.json").read_text()


@pytest.mark.parametrize(
    "options",
    [["--detector=gradmask"], ["--shuffle", "--checkpoint-interval=2"], ["--min-confidence=0.9"]],
)
def test_a_run_that_is_stopped_twice_ends_as_an_unbroken_one(run, options):
    unbroken, expected = run(*options), outputs()
    LOG.unlink()
    stop(run, *options)
    stop(run, *options, at=2)
    assert run(*options, "--silent") == unbroken[5:]
    assert outputs() == expected
    assert [path.name for path in Path().glob("*out*jsonl*")] == ["out.jsonl"]


def test_a_kill_between_a_record_and_its_note_or_within_a_line(run, monkeypatch):
    run()
    expected, write, calls = LOG.read_text(), storage.write_whole, iter(range(9))
    LOG.unlink()

    def dying(*arguments):
        return write(*arguments) if next(calls) < 2 else signal.default_int_handler(0, None)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "write_whole", dying)
        stop(run, at=99)
    assert LOG.read_text().count("\n") == 3
    stop(run, at=2)
    with LOG.open("a") as file:
        file.write('{"format": "textattack-det')
    assert len(run()) == 4
    assert LOG.read_text() == expected


@pytest.mark.parametrize("change", ["seed", "victim", "edited", "appended", "data"])
def test_any_other_log_is_kept_whole_under_a_new_name(run, models, change):
    data = Path("data.tsv")
    data.write_text(SAMPLE.read_text(encoding="utf-8"), encoding="utf-8")
    with pytest.raises(SystemExit):
        run(at=[3], data=data)
    if change == "edited":
        LOG.write_text(LOG.read_text().replace('"index": 1', '"index": 7'))
    if change == "appended":
        LOG.write_text(LOG.read_text() * 2)
    if change == "data":
        data.write_text(data.read_text("utf-8").replace(TEXTS[1], "A fine film."), "utf-8")
    before, more = LOG.read_text(), {"model": models.encoder} if change == "victim" else {}
    assert len(run(*["--random-seed=1"] * (change == "seed"), data=data, **more)) == 8
    assert Path("out.1.jsonl").read_text() == before
    assert len(read_log(LOG)) == 8


def test_a_text_that_comes_twice_with_two_labels(run):
    Path("twice.csv").write_text("text,label\n" + "a good film,0\na good film,1\n" * 4)
    with pytest.raises(SystemExit, match="130"):
        run("--shuffle", at=[5], data="twice.csv")
    assert len(run("--shuffle", data="twice.csv")) == 3
    assert sorted((r.index, r.label) for r in read_log(LOG)) == [(n, n % 2) for n in range(8)]


def test_a_second_run_on_the_same_log_is_refused(run):
    with only_writer(Path("out.jsonl")), pytest.raises(SystemExit, match="another run is writing"):
        run()


def test_a_failing_text_is_recorded_and_the_run_goes_on(run, caplog):
    options = ["--detector=softmax", "--checkpoint-interval=2", "--detector-report=r.html"]
    run(*options, at=[1, 4], error=IndexError("no such word"))
    records = read_log(LOG)
    assert [r.index for r in records] == list(range(8))
    assert [(r.index, r.error) for r in records if r.outcome == "error"] == [
        (row, "IndexError: no such word") for row in (1, 4)
    ]
    assert len(read_log("out.csv")) == 6
    assert list(json.loads(Path("s.json").read_text())["Errors"].values()) == [2]
    assert caplog.text.count("The run goes on") == 2


def test_an_error_on_every_text_or_of_the_machine_is_no_result(run):
    with pytest.raises(SystemExit, match=r"failed on every text \(KeyError"):
        run(at=range(8), error=KeyError("x"))
    assert len(run()) == 8
    with pytest.raises(SystemExit, match=r"lacks something \(Resource wordnet"):
        run(at=[0], error=LookupError("\n*****\n  Resource wordnet not found."))
    with pytest.raises(SystemExit, match="out of memory"):
        run("--random-seed=2", at=[2], error=RuntimeError("CUDA out of memory"))
    assert len(run("--random-seed=2")) == 6


def test_the_host_s_own_faults(run, victim):
    texts = ["a wonderful <SPLIT> film", "a wonderful film"]
    labels = victim.probabilities(texts).argmax(axis=1)
    Path("odd.csv").write_text("text,label\n" + "".join(map("{},{}\n".format, texts, labels)))
    run(data="odd.csv", count=2)
    assert [record.outcome == "error" for record in read_log(LOG)] == [True, False]
    run("--search=greedy", "--trans=word-deletion", "--query-budget=1", recipe=None, count=2)
    assert [(record.outcome, record.queries) for record in read_log(LOG)] == [("failed", 1)] * 2


def resume(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["textattack", "attack-resume", "-f", *arguments])
    monkeypatch.setattr("pickle.load", None)
    textattack_cli.main()


def test_attack_resume_repeats_no_result_and_loads_no_pickle(run, monkeypatch, tmp_path):
    options = ["--detector=softmax", "--checkpoint-interval=2", "--log-to-txt=out.txt"]
    run(*options)
    expected = (*outputs(), Path("out.txt").read_text())
    LOG.unlink()
    stop(run, *options)  # After the third result, so one past the checkpoint.
    monkeypatch.chdir("checkpoints")
    resume(monkeypatch, "latest", "-d", "later", "-i", "4")
    assert (*outputs(), Path("out.txt").read_text()) == expected
    assert len(list(tmp_path.glob("checkpoints/later/*.chkpt"))) == 2
    with pytest.raises(SystemExit, match="has ended"):
        resume(monkeypatch, "checkpoints/latest")


def test_attack_resume_needs_no_named_log(attack, monkeypatch):
    stock, calls = textattack.Attack.attack, []

    def stopping(*arguments):
        calls.append(arguments[1].text)
        return signal.default_int_handler(0, None) if len(calls) == 4 else stock(*arguments)

    monkeypatch.setattr(textattack.Attack, "attack", stopping)
    with pytest.raises(SystemExit, match="130"):
        attack("--checkpoint-interval=2", "--log-to-csv=out.csv")
    resume(monkeypatch, str(next(Path("checkpoints").glob("*.chkpt"))))
    assert calls == [*TEXTS[:4], *TEXTS[3:6]]
    assert [record.original for record in read_log("out.csv")] == TEXTS[:6]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no such checkpoint"),
        ({"1.ta.chkpt": ""}, "not from a run of this plugin"),
        ({"1.ta.chkpt": "", "1.ta.json": "[1"}, "damaged"),
        ({"1.ta.chkpt": "", "1.ta.json": json.dumps({"format": "", "version": 2})}, "Upgrade"),
    ],
)
def test_attack_resume_names_what_it_lacks(attack, monkeypatch, files, message):
    for name, content in files.items():
        Path(name).write_text(content)
    with pytest.raises(SystemExit, match=message):
        resume(monkeypatch, "latest")


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_real_kill(attack, models, blow):
    options = ["--log-to-jsonl=out.jsonl", "--detector=lid"]
    command = ["-m", "textattack", "attack", "--model-from-huggingface", models.victim, "-n", "60"]
    command = [sys.executable, *command, "--dataset-from-file", SAMPLE, "--recipe", "deepwordbug"]
    subprocess.run([*command, *options], check=True, capture_output=True)
    expected = LOG.read_text()
    LOG.unlink()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # A shell's background job ignores SIGINT, and its children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*command, *options], **quiet) as process:
        while process.poll() is None and (not LOG.exists() or LOG.read_text().count("\n") < 5):
            time.sleep(0.01)
        process.send_signal(blow)
    assert 5 <= LOG.read_text().count("\n") < 60
    done = subprocess.run([*command, *options], check=True, capture_output=True, text=True)
    assert "continuing out.jsonl" in done.stderr
    assert LOG.read_text() == expected
