"""A run that scores only the chosen detectors, and ranks them beside published results."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from textattack_detect._benchmark import estimates, stored_texts
from textattack_detect._benchmark.copies import read_copy
from textattack_detect._benchmark.joining import JoinedTask
from textattack_detect._benchmark.sources import Folders
from textattack_detect._benchmark.suite import DetectorSpec, Suite
from textattack_detect._cli.benchmark_whole import note_suite
from textattack_detect._console import notice, reporting, say
from textattack_detect._errors import DetectError, Halt, within
from textattack_detect._io import storage
from textattack_detect._reports.leaderboard import board
from textattack_detect._reports.leaderboard.results import read_suites

_Run = tuple[JoinedTask, dict[str, DetectorSpec]]


def run_beside(
    suite: Suite,
    tasks: Sequence[str],
    chosen: dict[str, DetectorSpec],
    folders: Folders,
    published: Path,
    arguments: argparse.Namespace,
) -> None:
    runs: list[_Run] = []
    work: list[estimates.Estimate] = []
    with reporting(lambda: "Still loading and trying what the detectors need."):
        for name in tasks:
            try:
                with within(name):
                    joined = _joined(suite, name, folders, published, controls=arguments.controls)
            except DetectError as error:
                # Where no task was named, the data at hand picks them.
                if arguments.task or isinstance(error, Halt) or (name == tasks[-1] and not runs):
                    raise
                notice(f"left out {error}")
                continue
            for task in joined:
                runs.append((task, task.own_entries(chosen)))
                with within(name):
                    work += task.checked(runs[-1][1])
    if work:
        estimates.show(work, 1)
    if arguments.check:
        return
    note_suite(suite, folders)
    with storage.only_writer(folders.results):
        for task, entries in runs:
            with within(task.name):
                task.run(entries)
    (results,) = read_suites(folders.results, list({task.name for task, _ in runs}))
    own = dict.fromkeys(name for _, entries in runs for name in entries)
    print(board.summary(results, list(own)))
    say(f"The results are in {folders.results}. `textattack-detect leaderboard` makes their page.")


def _joined(
    suite: Suite, name: str, folders: Folders, published: Path, *, controls: bool
) -> list[JoinedTask]:
    seeds = [published / name / f"seed-{seed}" for seed in dict.fromkeys(suite.seeds)]
    if not all((folder / stored_texts.FILE).exists() for folder in seeds):
        raise DetectError(
            f"{published} holds no scores for this task. Without --detector, the suite runs whole."
        )
    copy = read_copy(suite.tasks[name], folders, controls=controls)
    return [JoinedTask(suite, folder, folders, copy, controls=controls) for folder in seeds]
