"""Harden a spam filter of the cpu suite, and keep the report on the task's test texts."""

import argparse
import json
import tempfile
from pathlib import Path

from design_texts import HERE, published_setup

from textattack_detect import harden
from textattack_detect._benchmark.sources import public_name
from textattack_detect._io import storage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the suite's data folder")
    parser.add_argument("task", choices=("spam-tfidf", "spam-bert"))
    arguments = parser.parse_args()
    setup = published_setup(arguments.task, arguments.data)
    victim, (job,) = setup.victim(), setup.tunings.values()
    with tempfile.TemporaryDirectory() as folder:
        out, report = None if victim.black_box else Path(folder, "model"), Path(folder, "report")
        harden(victim, job.rows[job.held :], test=setup.corpus.test, out=out, report=report)
        about = json.loads(report.read_bytes())
    about["model"] = public_name(about["model"])
    content = json.dumps(about, indent=1) + "\n"
    storage.write_whole(HERE / "hardened" / f"{arguments.task}.json", content)


if __name__ == "__main__":
    main()
