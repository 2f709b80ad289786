"""`textattack attack` with a saved monitor: on one core, and with --parallel on all of them.

The time is from the first record to the last, and for the whole command.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tabulate import tabulate
from timing import VICTIM, parser_of, save, with_save


def run(options: list[str], log: Path, cores: set[int]) -> tuple[float, float, list[Any]]:
    command = [sys.executable, "-m", "textattack", "attack", *options, f"--log-to-jsonl={log}"]
    start = first = time.time()
    with subprocess.Popen(
        command,
        env=os.environ | {"OMP_NUM_THREADS": str(len(cores))},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ) as process:
        while process.poll() is None and not log.exists():
            time.sleep(0.02)
            first = time.time()
    if process.returncode:
        sys.exit(f"This command failed: {' '.join(command)}")
    records = [json.loads(line) for line in log.read_text().splitlines()]
    outcomes = [
        (r["perturbed"], r["queries"], r["detections"]["perturbed"]["flagged"]) for r in records
    ]
    return log.stat().st_mtime - first, time.time() - start, outcomes


def main() -> None:
    parser = with_save(parser_of(__doc__, 40))
    parser.add_argument("monitor", help="a folder that `textattack-detect fit` wrote")
    parser.add_argument("--recipe", default="pruthi-greedy")
    arguments = parser.parse_args()
    options = [f"--model-from-huggingface={VICTIM}", f"--dataset-from-file={arguments.file}"]
    options += [f"--recipe={arguments.recipe}", f"--monitor={arguments.monitor}"]
    options += [f"--num-examples={arguments.examples}"]
    cores = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        *one, alone = run(options, Path(folder, "one.jsonl"), {min(cores)})
        *every, together = run([*options, "--parallel"], Path(folder, "all.jsonl"), cores)
    table = [
        [title, a, b, a / b] for title, a, b in zip(("records", "command"), one, every, strict=True)
    ]
    titles = ["seconds", "one core", f"{len(cores)} cores", "ratio"]
    print(tabulate(table, titles, "github", floatfmt=".2f"))
    same = sum(a == b for a, b in zip(alone, together, strict=True))
    print(f"{same} of {len(alone)} records are the same.")
    seconds = dict(zip(("one core", "one core, whole"), one, strict=True))
    seconds |= zip(("parallel", "parallel, whole"), every, strict=True)
    save(arguments.save, texts=len(alone), seconds=seconds)


if __name__ == "__main__":
    main()
