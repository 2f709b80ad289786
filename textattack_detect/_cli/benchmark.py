"""`benchmark` runs a suite."""

import argparse
import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from textattack_detect._benchmark import stages, workers
from textattack_detect._benchmark.estimates import Estimate, checked
from textattack_detect._benchmark.sources import Folders
from textattack_detect._benchmark.stages import Share, TaskRun
from textattack_detect._benchmark.suite import DetectorSpec, Suite, entry_name, locate, read_suite
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._console import counted, say
from textattack_detect._errors import DetectError, first_line, unknown, within
from textattack_detect._io import result_files, storage
from textattack_detect._io.outputs import require_writable_folder
from textattack_detect._models import queries
from textattack_detect._reports.leaderboard import board
from textattack_detect._reports.leaderboard.results import read_suites
from textattack_detect._settings import comma_list


def run_benchmark(arguments: argparse.Namespace) -> None:
    path = locate(arguments.suite)
    suite, share = read_suite(path), _share(arguments.shard)
    if arguments.workers is not None and not 1 <= arguments.workers <= 10_000:
        raise DetectError(f"--workers must be from 1 to 10,000: {arguments.workers}.")
    if arguments.backend == "ray":
        workers.require_ray()
    folders = _folders(path, arguments)
    runs = _runs(suite, folders, arguments)
    estimates = [estimate for run in runs for estimate in checked(run)]
    if estimates:
        _show_estimates(estimates, arguments.workers or workers.default_count())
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
    listing = {"tasks": list(suite.tasks), "seeds": suite.seeds}
    try:
        if not arguments.attacks_only:
            storage.write_whole(
                folders.results / result_files.SUITE_FILE, result_files.as_json("suite", listing)
            )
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


def _folders(suite: Path, arguments: argparse.Namespace) -> Folders:
    out = storage.expanded(arguments.out).resolve()
    work = storage.expanded(arguments.work or f"{out}-work").resolve()
    data = None if arguments.data is None else storage.expanded(arguments.data).resolve()
    if data is not None and not data.is_dir():
        raise DetectError(f"--data: no such folder: {arguments.data}.")
    folders = Folders(suite.parent, data, work, out / suite.stem)
    require_writable_folder(folders.results / "task.json", "--out")
    require_writable_folder(folders.work / "attacks", "--work")
    if not folders.work.exists():  # It will hold the corpus's texts, which git must not see.
        storage.write_whole(folders.work / ".gitignore", "*\n")
    return folders


def _runs(suite: Suite, folders: Folders, arguments: argparse.Namespace) -> list[TaskRun]:
    names = [name.lower() for given in arguments.task for name in comma_list(given)]
    for name in set(names) - suite.tasks.keys():
        raise unknown("task", name, suite.tasks)
    chosen = {}
    for use in (use for given in arguments.detector for use in comma_list(given)):
        file, colon, name = use.rpartition(":")
        file = str(storage.expanded(file).resolve()) if file else ""
        chosen[entry_name(use)] = DetectorSpec(use=file + colon + name)
    runs: list[TaskRun] = []
    scored = not arguments.attacks_only
    for name in dict.fromkeys(names or suite.tasks):
        first = None
        for seed in dict.fromkeys(suite.seeds if scored else suite.seeds[:1]):
            with within(name):
                runs.append(TaskRun(Setup(suite, name, seed, folders), chosen, first, scored))
            first = first or runs[-1]
    if scored and not any(run.entries for run in runs):
        raise DetectError('no detector to run. Give the suite detectors = ["all"], or --detector.')
    return runs


def _show_estimates(estimates: Sequence[Estimate], count: int) -> None:
    say("Every resource loads. Work left, in minutes of one worker:")
    for each in estimates:
        say(f"{'?' if each.seconds is None else f'{each.seconds / 60:,.1f}':>9}  {each.title}")
    minutes = max(1, round(sum(each.seconds or 0 for each in estimates) / 60 / count))
    untimed = any(each.seconds is None for each in estimates)
    rest = ", and the work marked ?, which cannot be timed yet" if untimed else ""
    say(f"Roughly {counted(minutes, 'minute')} with {counted(count, 'worker')}{rest}.")
