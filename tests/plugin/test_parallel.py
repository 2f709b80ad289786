"""Workers on a CPU, and stopped runs that continue with them or from Python."""

import os
import signal
from pathlib import Path

import pytest
import textattack
import tiny_marian
from tiny_classifiers import LABELS, TEXTS

from textattack_detect import Monitor, read_log, recipes
from textattack_detect._io.outputs import LineWriter
from textattack_detect._plugin import attack_loop

LOG = Path("out.jsonl")
forking = pytest.mark.skipif(not attack_loop.can_fork(), reason="needs workers that are forked")


def workers(count):
    return ["--parallel", f"--num-workers-per-device={count}"] if count else []


def taken():
    """The log's records, which are then removed. Scores may differ by rounding."""
    records = read_log(LOG)
    LOG.unlink()
    flags = [[side["flagged"] for side in r.detections.values()] for r in records]
    return [(r.index, r.perturbed, r.outcome, r.queries) for r in records], flags


@pytest.fixture
def run(attack, saved):
    def run(number, *options, **more):
        attack(
            f"--monitor={saved}",
            f"--log-to-jsonl={LOG}",
            "-o300",
            *workers(number),
            *options,
            **more,
        )
        return taken()

    return run


@pytest.fixture
def stopping(monkeypatch):
    """Ctrl-C as the fourth record is about to be written, once."""
    stock, calls = LineWriter.write, iter(range(99))

    def write(*arguments):
        return signal.default_int_handler(0, None) if next(calls) == 3 else stock(*arguments)

    return lambda: monkeypatch.setattr(LineWriter, "write", write)


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--shuffle", "--attack-n"],
        ["--num-successful-examples=3"],
        pytest.param(["--evade", "-q60"], marks=forking),
    ],
)
def test_our_recipes_give_the_same_records_with_and_without_workers(run, options):
    more = {"count": None} if "--num-successful-examples=3" in options else {}
    assert run(3, *options, **more) == run(0, *options, **more)


def test_a_random_stock_recipe_gives_the_same_records_with_any_number(run):
    two = run(2, recipe="deepwordbug")
    assert two == run(3, recipe="deepwordbug") != run(2, "--random-seed=1", recipe="deepwordbug")


def test_translators_work_in_a_forked_worker(run, models, tmp_path_factory):
    Path("film.csv").write_text("text,label\n" + "The film is good.,1\nThe film is bad.,0\n" * 2)
    options = [f"--translators={tiny_marian.pivots_file(tmp_path_factory.getbasetemp())}"]
    options += ["--recipe-setting=guard=none", "--language-model=none", "-o0"]
    found = run(2, *options, recipe="sea", data="film.csv", count=4)
    assert found == run(0, *options, recipe="sea", data="film.csv", count=4)
    assert max(queries for *_, queries in found[0]) > 1


def test_workers_that_are_spawned_give_the_same(run, monkeypatch):
    expected = run(2, recipe="deepwordbug")
    monkeypatch.setattr(attack_loop, "can_fork", lambda: False)
    assert run(2, recipe="deepwordbug") == expected


@forking  # On a GPU, such a run is the host's own.
def test_a_run_with_no_other_option_of_ours_gets_workers_too(attack):
    rows = list(zip(TEXTS[:80], LABELS, strict=False))
    Path("data.py").write_text(f"import textattack\ndataset = textattack.datasets.Dataset({rows})")
    attack(*workers(2), "--log-to-csv=out.csv", data="data.py", recipe="deepwordbug")
    assert [record.original for record in read_log("out.csv")] == TEXTS[:6]


@pytest.mark.parametrize(
    ("recipe", "first", "then"), [("deepwordbug", 2, 3), ("pruthi-greedy", 0, 2)]
)
def test_a_stopped_run_continues_with_other_workers(run, stopping, caplog, recipe, first, then):
    expected = run(2, recipe=recipe)
    stopping()
    with pytest.raises(SystemExit, match="130"):
        run(first, recipe=recipe)
    assert run(then, recipe=recipe) == expected
    assert "after its 3 records" in caplog.text


@forking
def test_a_worker_s_error_costs_one_text_and_its_death_no_record(run, monkeypatch):
    stock = textattack.Attack.attack

    def failing(self, example, label):
        if example.text == TEXTS[304] and not Path("died").exists():
            Path("died").touch()
            os._exit(9)
        return [][0] if example.text == TEXTS[301] else stock(self, example, label)

    monkeypatch.setattr(textattack.Attack, "attack", failing)
    with pytest.raises(SystemExit, match="a worker was killed"):
        run(2)
    rows, _ = run(2)
    assert [(row[0], row[2] == "error") for row in rows] == [(n, n == 301) for n in range(300, 306)]


@pytest.mark.parametrize("in_parallel", [False, True])
def test_a_stopped_run_continues_from_python(
    models, saved, stopping, caplog, tmp_path, monkeypatch, in_parallel
):
    monkeypatch.chdir(tmp_path)
    dataset = textattack.datasets.Dataset(list(zip(TEXTS[300:], LABELS[300:], strict=True)))

    def run():
        arguments = textattack.AttackArgs(
            num_examples=6, parallel=in_parallel, num_workers_per_device=2, silent=True
        )
        attack = recipes.build("deepwordbug", models.victim)
        attacker = textattack.Attacker(attack, dataset, arguments)
        Monitor.load(saved).attach(attacker, log_to_jsonl=LOG)
        results = attacker.attack_dataset()
        assert (attacker.attack, attacker.attack_args.parallel) == (attack, in_parallel)
        return [(r.perturbed_text(), r.detections.perturbed.flagged) for r in results], taken()

    expected = run()
    stopping()
    with pytest.raises(KeyboardInterrupt):
        run()
    assert run() == expected
    assert "after its 3 records" in caplog.text
    assert not list(tmp_path.glob("*out*.jsonl*"))


def test_the_same_attacker_continues_and_counts_each_result_once(
    models, saved, stopping, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    dataset = textattack.datasets.Dataset(list(zip(TEXTS[300:], LABELS[300:], strict=True)))
    arguments = textattack.AttackArgs(num_examples=6, log_to_csv="out.csv", silent=True)
    attacker = textattack.Attacker(recipes.PruthiGreedy.build(models.victim), dataset, arguments)
    Monitor.load(saved).attach(attacker, log_to_jsonl=LOG)
    stopping()
    with pytest.raises(KeyboardInterrupt):
        attacker.attack_dataset()
    assert [result.original_text() for result in attacker.attack_dataset()] == TEXTS[300:306]
    assert [record.original for record in read_log("out.csv")] == TEXTS[300:306]
    assert [record.index for record in read_log(LOG)] == list(range(6))
