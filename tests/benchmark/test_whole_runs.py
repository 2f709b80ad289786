"""Whole runs in real processes: kills, Ray, and the built-in suites."""

import contextlib
import dataclasses
import gzip
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import tiny_classifiers
import tiny_language_models
import tiny_marian
import tiny_suites
from tiny_suites import figures, result

from textattack_detect._benchmark.suite import locate

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "textattack_detect"]
# The first worker to reach its second shard is killed, as by the system, and leaves a mark.
DYING = """
import os, pathlib, signal
from textattack_detect.recipes import PruthiGreedy

def attack(model):
    built, calls = PruthiGreedy.build(model), []
    whole, mark = built.attack, pathlib.Path(__file__).with_name("killed")

    def attack_or_die(text, label):
        calls.append(text)
        if len(calls) > 8 and not mark.exists():
            mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return whole(text, label)

    built.attack = attack_or_die
    return built
"""


def prepared(folder, models):
    text = tiny_suites.suite(models).replace('"pruthi-greedy"', '"dying.py"')
    (folder / "tiny.toml").write_text(text.replace("shard_size = 7", "shard_size = 3"))
    (folder / "dying.py").write_text(DYING)
    return [*COMMAND, *tiny_suites.arguments(folder)]


def finish(command, **variables):
    environment = os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def unbroken(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    (folder / "killed").touch()
    done = finish([*prepared(folder, models), "--workers=1"])
    assert done.returncode == 0, done.stderr
    return figures(folder)


def test_a_run_survives_the_death_of_a_worker_and_then_its_own(unbroken, models, tmp_path):
    command = [*prepared(tmp_path, models), "--workers=2"]
    done = finish(command)
    assert "a worker was killed" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr

    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while process.poll() is None and not list(tmp_path.glob("work/attacks/*stock*/*.jsonl")):
        time.sleep(0.01)
    workers = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    while any(map(is_alive, workers)):
        time.sleep(0.05)

    made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("work/attacks/*/*.jsonl")}
    assert finish(command).returncode == 0
    assert made == {path: path.stat().st_mtime_ns for path in made}
    assert figures(tmp_path) == unbroken


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_ray_replaces_a_killed_worker_and_gives_the_local_results(unbroken, models, tmp_path):
    # "local" starts a cluster of the test's own, and never joins one that is running.
    done = finish(
        [*prepared(tmp_path, models), "--backend=ray", "--workers=2"], RAY_ADDRESS="local"
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "killed").exists()
    assert figures(tmp_path) == unbroken


def test_the_smoke_suite_ranks_real_detectors(tmp_path):
    done = finish([*COMMAND, "benchmark", "smoke", f"--out={tmp_path}"])
    assert done.returncode == 0, done.stderr
    files = list(tmp_path.glob("smoke/reviews/seed-0/detectors/*.json"))
    assert len(files) == 7
    for path in files:
        assert json.loads(path.read_bytes())["cells"]["pruthi"]["default"]["auroc"][0] > 0.6
        assert path.stem in done.stdout


def test_the_paper_suite_runs_with_tiny_models_and_sizes(models, tmp_path, tmp_path_factory):
    """Every name and size in the file is swapped; its structure is the shipped one."""
    names = {"google-bert/bert-base-cased": models.victim, "counter-fitted": models.synonyms}
    names["google-bert/bert-base-uncased"] = models.encoder
    for name in ("FacebookAI/roberta-base", "xlnet/xlnet-base-cased", "facebook/bart-base"):
        family = name.partition("/")[2].partition("-")[0]
        model, tokenizer = tiny_classifiers.classifier(tmp_path / family, family)
        tokenizer.bos_token, tokenizer.eos_token = "[CLS]", "[SEP]"
        tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names
        names[name] = tiny_classifiers.save(tmp_path / family, model, tokenizer)
    (tmp_path / "xl").mkdir()
    names["transfo-xl/transfo-xl-wt103"] = tiny_language_models.save_transformer_xl(tmp_path / "xl")
    pivots = tiny_marian.default_pivots(tmp_path_factory.getbasetemp())
    (tmp_path / "pivots.json").write_text(json.dumps(list(map(dataclasses.asdict, pivots))))
    names["marian"] = "pivots.json"
    text = locate("paper").read_text()
    for name, folder in names.items():
        assert f'"{name}"' in text
        text = text.replace(f'"{name}"', f"'{folder}'")
    sizes = {"epochs": 1, "max_tokens": 48, "training_words": 2000, "calibration_size": 30}
    sizes |= {"reference_size": 120, "generations": 3, "max_steps": 12, "beams": 6}
    for key, size in sizes.items():
        text = re.sub(rf"\b{key} = \d+", f"{key} = {size}", text)
    write_corpora(tmp_path / "corpora")

    tiny_suites.run(tmp_path, text, f"--data={tmp_path}")
    for task in ("imdb", "mnli"):
        facts = result(tmp_path, "task.json", task)
        assert (facts["victim"], len(facts["models"])) == ("@bert", 5)
        # The only errors are texts of which the tiny translators make no paraphrase.
        for cell in facts["cells"].values():
            assert cell["outcomes"].get("error", 0) == cell.get("uneditable", 0)
        assert len(list((tmp_path / "out/tiny" / task).glob("*/detectors/*.npz"))) == 10
        mdre = result(tmp_path, "detectors/mdre.json", task)["cells"]["pruthi"]
        assert len(mdre["encoders"]) == 4
        assert "pruthi" in result(tmp_path, "transfer/xlnet.json", task)["cells"]


def write_corpora(folder):
    rows = list(zip(tiny_classifiers.TEXTS, tiny_classifiers.LABELS, strict=True))
    single = [{"text": f"{text} The film is good.", "label": label} for text, label in rows]
    pairs = [{"premise": text, "hypothesis": "The film is bad.", "label": n} for text, n in rows]
    files = {"imdb/train": single[:300], "imdb/test": single[300:370], "mnli/train": pairs[:300]}
    files |= {"mnli/dev_matched": pairs[300:330], "mnli/dev_mismatched": pairs[330:370]}
    for name, content in files.items():
        path = Path(folder, f"{name}.jsonl.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress("\n".join(map(json.dumps, content)).encode()))
