"""Suites on the tiny models, and a way to run them in this process."""

import contextlib
import json
from concurrent.futures import Future
from types import SimpleNamespace
from unittest import mock

from tiny_classifiers import SAMPLE

from textattack_detect._benchmark import workers
from textattack_detect._benchmark.scoring import TimingJob
from textattack_detect._cli import main

ROLES = ("clean", "attacks", "originals", "unfooled")
OWN = '''
from dataclasses import dataclass
from textattack_detect import Detector

@dataclass
class Length(Detector):
    """Long texts."""
    def score(self, batch):
        return [len(text) for text in batch.texts]
'''


def suite(models, top="", task="", detectors='["softmax", "lid"]'):
    return f"""
shard_size = 7
detectors = {detectors}
{top}

[tasks.reviews]
victim = '{models.victim}'
reference = '{SAMPLE}'
test = '{SAMPLE}'
reference_size = 150
calibration_size = 60
test_size = 120
clean_size = 40
{task}

[tasks.reviews.attacks.greedy]
recipe = "pruthi-greedy"
successes = 22

[tasks.reviews.attacks.stock]
recipe = "deepwordbug"
successes = 20
"""


@contextlib.contextmanager
def in_process(timed=False):
    """Yields the list of jobs that ran. A new process would take long to import TextAttack.

    The timing of the detectors is skipped, unless `timed`.
    """
    jobs = []

    def submit(job):
        if timed or not isinstance(job, TimingJob):
            jobs.append(job)
            job()
        future = Future()
        future.set_result(None)
        return future

    def local(count):
        return contextlib.nullcontext(workers.Workers(submit, count or 1))

    with mock.patch.object(workers, "local", local):
        yield jobs


def arguments(folder):
    return ["benchmark", f"{folder}/tiny.toml", f"--out={folder}/out", f"--work={folder}/work"]


def run(folder, text=None, *options, timed=False):
    """Returns the jobs that ran."""
    folder.mkdir(exist_ok=True)
    if text is not None:
        (folder / "tiny.toml").write_text(text, encoding="utf-8")
    with in_process(timed) as jobs:
        main([*arguments(folder), *options])
    return jobs


def result(folder, name, task="reviews"):
    return json.loads((folder / "out/tiny" / task / "seed-0" / name).read_bytes())


def samples_of(data):
    """Each cell's texts, from what a job was given."""

    def texts(places):
        return [data.texts[place] for place in places]

    return {
        name: SimpleNamespace(
            **{role: texts(getattr(cell, role)) for role in ROLES}, labels=cell.sides
        )
        for name, cell in data.layout.cells.items()
    }


def controls_of(data):
    return {kind: [data.texts[n] for n in own] for kind, own in data.layout.controls.items()}


def figures(folder):
    """Every result file's content, less the times."""

    def untimed(found):
        return {key: value for key, value in found.items() if key not in ("seconds", "cost")}

    content = {}
    for path in sorted((folder / "out").rglob("*.json*")):
        if path.suffix == ".gz":
            content[path.name] = path.read_bytes()
            continue
        parts = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
        content[path.name] = [json.loads(part, object_hook=untimed) for part in parts]
    content.pop("costs.json", None)
    del content["task.json"][0]["key"]  # It covers the times.
    return content
