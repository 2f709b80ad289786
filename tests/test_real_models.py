"""The shipped sample with the real victim, and the package installed from a wheel."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from textattack_detect import read_log
from textattack_detect._cli.demo_command import VICTIM
from textattack_detect._models.victim import Victim

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def run(*command, cwd, **variables):
    words, environment = list(map(str, command)), os.environ | variables
    done = subprocess.run(
        words, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_the_demo_runs_from_a_wheel_and_its_successes_flip_the_victim(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "inputs")
    )
    run(sys.executable, "-m", "build", "--outdir", tmp_path, source, cwd=tmp_path)
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "--no-deps", *tmp_path.glob("*.whl"), cwd=tmp_path)
    # The dependencies are borrowed. A folder named in a .pth file has its own .pth files ignored.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    command = [
        python.with_name("textattack-detect"),
        "demo",
        "-n",
        "6",
        "--log-to-jsonl",
        "out.jsonl",
    ]
    printed = run(*command, cwd=tmp_path)
    assert str(packages) in printed.splitlines()[0]
    assert "Detector: mdre" in printed
    assert "The monitor catches" in (tmp_path / "demo-report.html").read_text(encoding="utf-8")
    successes = [r for r in read_log(tmp_path / "out.jsonl") if r.outcome == "successful"]
    assert len(successes) >= 2
    predictions = Victim.of(VICTIM).probabilities([r.perturbed for r in successes]).argmax(axis=1)
    assert predictions.tolist() == [1 - record.label for record in successes]
