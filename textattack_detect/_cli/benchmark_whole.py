"""A whole run of a suite: it attacks, judges and scores whatever is not done yet."""

import argparse
import contextlib
import re
from collections.abc import Sequence

from textattack_detect._benchmark import stages, workers
from textattack_detect._benchmark.estimates import checked, show
from textattack_detect._benchmark.sources import Folders
from textattack_detect._benchmark.stages import Share, TaskRun
from textattack_detect._benchmark.suite import DetectorSpec, Suite
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._console import reporting, say
from textattack_detect._errors import DetectError, first_line, within
from textattack_detect._io import result_files, storage
from textattack_detect._models import queries
from textattack_detect._reports.leaderboard import board
from textattack_detect._reports.leaderboard.results import read_suites


def run_whole(
    suite: Suite,
    tasks: Sequence[str],
    chosen: dict[str, DetectorSpec],
    folders: Folders,
    arguments: argparse.Namespace,
) -> None:
    share = _share(arguments.shard)
    if arguments.backend == "ray":
        workers.require_ray()
    with reporting(lambda: "Still loading and trying what the suite needs."):
        runs = _runs(suite, tasks, chosen, folders, arguments)
        estimates = [estimate for run in runs for estimate in checked(run)]
    if estimates:
        show(estimates, arguments.workers or workers.default_count())
    elif not all(run.is_made() for run in runs):
        say("The judge has attacks left to mark.")
    elif any(run.timing_job() for run in runs):
        say("Every result is up to date, but the detectors are not timed yet.")
    else:
        say("Every result is up to date.")
    for run in runs:
        _announce(run)
    if arguments.check:
        return
    backend = workers.on_ray if arguments.backend == "ray" and estimates else workers.local
    try:
        if not arguments.attacks_only:
            note_suite(suite, folders)
        # Shards take no lock: they share the folder, and each writes its files whole.
        lock = contextlib.nullcontext() if share else storage.only_writer(folders.results)
        with lock, queries.shared_with_workers(folders.work), backend(arguments.workers) as pool:
            if share is None:
                stages.run_all(runs, pool)
            elif (stage := stages.run_share(runs, pool, share)) != "scoring":
                say(
                    f"This shard's {stage} are done. When all are, run them again for what follows."
                )
    except OSError as error:
        raise DetectError(f"{first_line(error)}. The same command continues from here.") from error
    if share is None and not arguments.attacks_only:
        print(board.summary(read_suites(folders.results)[0]))
    say(f"The results are in {folders.results}.")


def note_suite(suite: Suite, folders: Folders) -> None:
    listing = result_files.as_json("suite", {"tasks": list(suite.tasks), "seeds": suite.seeds})
    storage.write_whole(folders.results / result_files.SUITE_FILE, listing)


def _announce(run: TaskRun) -> None:
    cells = [cell for cell in run.cells.values() if cell.setup is run.setup and not cell.is_done()]
    if cells and run.setup.victim_name.is_black_box:
        expected = sum(cell.expected_queries for cell in cells)
        queries.announce(f"Attacking {run.setup.name}", expected, run.setup.victim().is_remote)


def _share(text: str | None) -> Share | None:
    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise DetectError(f"--shard takes I/N with I from 1 to N, as in 2/8, not {text!r}.")
    return Share(int(found[1]) - 1, int(found[2]))


def _runs(
    suite: Suite,
    tasks: Sequence[str],
    chosen: dict[str, DetectorSpec],
    folders: Folders,
    arguments: argparse.Namespace,
) -> list[TaskRun]:
    options = {"renew": arguments.renew, "all_controls": arguments.controls}
    runs: list[TaskRun] = []
    scored = not arguments.attacks_only
    for name in tasks:
        first = None
        for seed in dict.fromkeys(suite.seeds if scored else suite.seeds[:1]):
            with within(name):
                setup = Setup(suite, name, seed, folders)
                runs.append(TaskRun(setup, chosen, first, scored, **options))
            first = first or runs[-1]
    if scored and not any(run.entries for run in runs):
        raise DetectError('no detector to run. Give the suite detectors = ["all"], or --detector.')
    return runs
