"""The guard's cost in passes of its victim, and the time of one request to its service.

It uses only the documented interface, so another release's checkout on PYTHONPATH can run it too.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import psutil
from served_answers import guard_of

TEXTS, WARM_UP = 200, 30
SCRIPT = """
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._heads import Head

model = VictimName({!r}, Head()).load().black_box.model
"""


def seconds(work: Callable[[list[str]], object], parts: list[list[str]]) -> list[float]:
    found = []
    for part in parts:
        start = time.perf_counter()
        work(part)
        found.append(time.perf_counter() - start)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, help="a file of design_texts.py")
    parser.add_argument("--name", default="guard", help="of the guard's folder, beside the file")
    arguments = parser.parse_args()
    monitor = guard_of(arguments.texts, arguments.name)
    task = json.loads(arguments.texts.read_bytes())
    texts = [text for text, _ in task["honest"]["clean"]][: WARM_UP + 2 * TEXTS]
    warm, listed, single = texts[:WARM_UP], texts[WARM_UP:-TEXTS], [[t] for t in texts[-TEXTS:]]
    folder = arguments.texts.with_name(f"{arguments.texts.stem}-{arguments.name}")
    command = [sys.executable, "-m", "textattack_detect", "serve", str(folder), "--port=0"]
    scratch = tempfile.TemporaryDirectory()
    if monitor.victim.black_box:
        script = Path(scratch.name, "victim.py")
        script.write_text(SCRIPT.format(task["victim"]))
        command.append(f"--model-from-file={script}")
    else:
        monitor.score(warm)
        for title, parts in (("In a list", [listed]), ("Singly", single)):
            own, plain = (
                sum(seconds(w, parts)) for w in (monitor.score, monitor.victim.probabilities)
            )
            print(f"{title}: {own / plain:.2f} passes")
    with scratch, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            address = server.stdout.readline().rpartition(" at ")[2].partition(". ")[0]
            with httpx.Client(base_url=address, trust_env=False) as client:
                times = seconds(
                    lambda part: client.post("/v1/score", json={"texts": part}).raise_for_status(),
                    [*([text] for text in warm), *single],
                )
            memory = psutil.Process(server.pid).memory_info()
        finally:
            server.terminate()
    print(
        f"One request: {1000 * statistics.median(times[WARM_UP:]):.1f} ms. The service has "
        f"{memory.rss / 1e9:.2f} GB, of which {memory.shared / 1e9:.2f} are mapped files."
    )


if __name__ == "__main__":
    main()
