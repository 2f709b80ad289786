"""What the benchmark command says of its time, before and during a run."""

import json
import re
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import tiny_suites
from tiny_suites import OWN, run

from textattack_detect import _console
from textattack_detect._benchmark import bench, estimates
from textattack_detect._cli import benchmark_whole
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import query_costs


def test_check_estimates_and_runs_nothing(models, tmp_path, capsys):
    assert run(tmp_path, tiny_suites.suite(models), "--check") == []
    assert "reviews: attack with stock" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.fixture
def clock(monkeypatch):
    clock = mock.Mock(now=0)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr(estimates, "time", clock)
    monkeypatch.setattr(query_costs, "time", clock)
    return clock


@pytest.fixture
def estimate_over_time(models, tmp_path, clock, capsys, monkeypatch):
    run(tmp_path, tiny_suites.suite(models, detectors='["softmax"]'))

    def ratio(detector, name):
        run(tmp_path, None, f"--detector={detector}", "--check")
        minutes = re.search(rf"([\d.]+)  reviews: fit and score {name}", capsys.readouterr().err)[1]
        clock.now = 0
        monkeypatch.setattr(estimates, "measured_seconds", lambda *_: 0)
        run(tmp_path, None, f"--detector={detector}")
        return float(minutes) / (clock.now / 60)

    return ratio


def test_the_estimate_measures_an_own_detector(tmp_path, estimate_over_time):
    """On a clock that only the detector moves, by six seconds for each text."""
    tick = "import textattack_detect._benchmark.estimates as t; t.time.now += 6 * len(batch)"
    (tmp_path / "mine.py").write_text(
        OWN.replace("        return", f"        {tick}\n        return")
    )
    assert 0.5 < estimate_over_time(f"{tmp_path}/mine.py:Length", "length") < 2


TRAINED = """
from textattack_detect import Detector
from textattack_detect._benchmark import estimates

class Trained(Detector):
    def train(self, clean, attacked):
        estimates.time.now += {seconds}

    def score(self, batch):
        return [len(text) for text in batch.texts]
"""


@pytest.mark.parametrize("seconds", ["600", "6 * (len(clean) + len(attacked))"])
def test_the_estimate_tells_a_fixed_time_of_training_from_one_for_each_text(
    tmp_path, estimate_over_time, seconds
):
    (tmp_path / "mine.py").write_text(TRAINED.format(seconds=seconds))
    assert 0.5 < estimate_over_time(f"{tmp_path}/mine.py:Trained", "trained") < 3


def test_the_estimate_counts_once_what_the_victim_is_asked_in_every_fold(
    clock, estimate_over_time, monkeypatch
):
    """On a clock that only the victim moves, by a second for each text."""
    outputs = Victim.outputs

    def slowly(victim, texts, *options):
        clock.now += len(texts)
        return outputs(victim, texts, *options)

    monkeypatch.setattr(Victim, "outputs", slowly)
    assert 0.5 < estimate_over_time(f"{Path(__file__).parents[2]}/examples/wdr.py:WDR", "wdr") < 2


def test_a_long_job_says_what_it_is_doing(capsys, monkeypatch):
    monkeypatch.setattr(_console, "SECONDS_BETWEEN_LINES", 0.001)
    asked = threading.Semaphore(0)
    with _console.reporting(lambda: asked.release() or "at work"):
        asked.acquire()
        asked.acquire()
    assert "at work\n" in capsys.readouterr().err


BLACK_BOX = """
from textattack_detect._benchmark import estimates
from textattack_detect._models.victim import Victim

inner = Victim.of({name!r})

def model(texts):
    estimates.time.now += {seconds} * len(texts)
    return inner.probabilities(texts)
"""


def black_box_suite(models, folder, seconds, more=""):
    (folder / "box.py").write_text(BLACK_BOX.format(name=models.victim, seconds=seconds))
    box = SimpleNamespace(victim=folder / "box.py")
    task = f"label_map = 'negative:0,positive:1'\n{more}"
    text = tiny_suites.suite(box, "", task, '["softmax"]')
    return text.partition("[tasks.reviews.attacks.stock")[0]


@pytest.mark.usefixtures("clock")
@pytest.mark.parametrize(("seconds", "least"), [(0, 1), (1, 300)])
def test_the_estimate_for_a_black_box_counts_own_models_and_no_remembered_answer(
    models, tmp_path, monkeypatch, seconds, least
):
    monkeypatch.setattr(benchmark_whole, "show", shown := mock.Mock())
    detector = f"detectors.lm = {{ model = '{models.lm}' }}"
    run(tmp_path, black_box_suite(models, tmp_path, seconds, detector), "--check")
    assert shown.call_args.args[0][-1].seconds > least


def test_a_black_box_s_cost_is_timed_on_new_answers(models, tmp_path, clock, monkeypatch):
    monkeypatch.setattr(bench, "time", SimpleNamespace(process_time=lambda: clock.now))
    run(tmp_path, black_box_suite(models, tmp_path, 1))
    found = json.loads(next(tmp_path.glob("out/**/softmax.json")).read_text())
    assert found["cost"] == {"milliseconds": 1000, "victim_passes": 1}
