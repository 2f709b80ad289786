"""`textattack-detect demo`: the stock command, on the shipped sample."""

import argparse
import shlex
import subprocess
import sys
from importlib import resources

from textattack_detect._defaults import DEFAULT_DETECTORS

VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def run(arguments: argparse.Namespace) -> None:
    sample = resources.files("textattack_detect") / "_resources" / "reviews.tsv"
    command = [
        *("textattack", "attack", "--model-from-huggingface", VICTIM),
        *("--dataset-from-file", str(sample), "--num-examples", "50"),
        *("--recipe", "pruthi-greedy", "--detector", ",".join(DEFAULT_DETECTORS)),
        *("--detector-report", "demo-report.html"),
        *arguments.rest,
    ]
    print(f"$ {shlex.join(command)}", flush=True)
    sys.exit(subprocess.run([sys.executable, "-m", *command], check=False).returncode)
