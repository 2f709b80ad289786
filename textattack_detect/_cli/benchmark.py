"""`benchmark` runs a suite, or sets detectors beside its published results."""

import argparse
import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from textattack_detect._benchmark.sources import Folders
from textattack_detect._benchmark.suite import (
    DetectorSpec,
    entry_name,
    locate,
    published_results,
    read_suite,
)
from textattack_detect._console import say
from textattack_detect._errors import DetectError, unknown
from textattack_detect._io import result_files, storage
from textattack_detect._io.outputs import require_writable_folder
from textattack_detect._settings import comma_list

_OF_WHOLE_RUNS = ("attacks_only", "renew", "shard")
_DETECTOR_SETTING = re.compile(r"--detector-setting (\w+)\.(\w+)=(?:[A-Z]+|\.\.\.)")


@contextlib.contextmanager
def _advising_on_the_suite() -> Iterator[None]:
    """A detector advises a flag that this command lacks, so name the suite's key in its place."""
    try:
        yield
    except DetectError as error:
        error.args = (_DETECTOR_SETTING.sub(r"`\2` in a suite file's entry for \1", str(error)),)
        raise


@_advising_on_the_suite()
def run_benchmark(arguments: argparse.Namespace) -> None:
    path = locate(arguments.suite)
    suite, chosen = read_suite(path), _chosen(arguments)
    names = [name.lower() for given in arguments.task for name in comma_list(given)]
    for name in set(names) - suite.tasks.keys():
        raise unknown("task", name, suite.tasks)
    if arguments.workers is not None and not 1 <= arguments.workers <= 10_000:
        raise DetectError(f"--workers must be from 1 to 10,000: {arguments.workers}.")
    tasks, folders = list(dict.fromkeys(names or suite.tasks)), _folders(path, arguments)
    published = _published(path, tasks, folders, arguments)
    if folders.data and not (folders.data.exists() if published else folders.data.is_dir()):
        raise DetectError(
            f"--data: no such {'file or ' if published else ''}folder: {arguments.data}."
        )
    if not folders.work.exists():  # It will hold the corpus's texts, which git must not see.
        storage.write_whole(folders.work / ".gitignore", "*\n")
    # The libraries that follow take seconds to import.
    say(f"{path.stem}: loading the data and models of {', '.join(tasks)}.")
    if published:
        from textattack_detect._cli.benchmark_beside import run_beside

        run_beside(suite, tasks, chosen, folders, published, arguments)
    else:
        from textattack_detect._cli.benchmark_whole import run_whole

        run_whole(suite, tasks, chosen, folders, arguments)


def _chosen(arguments: argparse.Namespace) -> dict[str, DetectorSpec]:
    chosen = {}
    for use in (use for given in arguments.detector for use in comma_list(given)):
        file, colon, name = use.rpartition(":")
        file = str(storage.expanded(file).resolve()) if file else ""
        chosen[entry_name(use)] = DetectorSpec(use=file + colon + name)
    return chosen


def _folders(suite: Path, arguments: argparse.Namespace) -> Folders:
    out = storage.expanded(arguments.out).resolve()
    work = storage.expanded(arguments.work or f"{out}-work").resolve()
    data = None if arguments.data is None else storage.expanded(arguments.data).resolve()
    folders = Folders(suite.parent, data, work, out / suite.stem)
    require_writable_folder(folders.results / "task.json", "--out")
    require_writable_folder(folders.work / "attacks", "--work")
    return folders


def _published(
    suite: Path, tasks: list[str], folders: Folders, arguments: argparse.Namespace
) -> Path | None:
    """Return the results that the chosen detectors join, or None for a whole run of the suite."""
    is_whole = any(getattr(arguments, name) for name in _OF_WHOLE_RUNS) or not arguments.detector
    own = [
        seed for task in tasks for seed in folders.results.glob(f"{task}/seed-*") if _is_own(seed)
    ]
    if arguments.beside is None:
        return None if is_whole or own else published_results(suite)
    if is_whole:
        raise DetectError(
            "--beside needs --detector, and takes none of --attacks-only, --renew and --shard."
        )
    if own:
        raise DetectError(f"{own[0]} holds a whole run, which would be lost. Give another --out.")
    given = storage.expanded(arguments.beside).resolve()
    found = next((own for own in (given / suite.stem, given) if own.is_dir()), None)
    if found is None:
        raise DetectError(f"--beside: no such folder: {arguments.beside}.")
    if found == folders.results:
        raise DetectError("--beside and --out name the same results. Give another --out.")
    return found


def _is_own(folder: Path) -> bool:
    """Tell whether a task's results come from a whole run, and are no copy of published ones."""
    if (facts := folder / "task.json").exists():
        return "beside" not in result_files.read(facts)
    return (folder / "attacks").exists()
