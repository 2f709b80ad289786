"""`benchmark` runs a suite; `leaderboard` and `attacks` show what it has stored."""

from __future__ import annotations

import argparse
import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from textattack_detect._cli.options import Command, Commands
from textattack_detect._console import counted, notice, say
from textattack_detect._errors import DetectError, first_line, unknown, within
from textattack_detect._settings import comma_list

if TYPE_CHECKING:
    from textattack_detect._benchmark.estimates import Estimate
    from textattack_detect._benchmark.sources import Folders
    from textattack_detect._benchmark.stages import Share, TaskRun
    from textattack_detect._benchmark.suite import Suite
    from textattack_detect._reports.leaderboard.results import Results


def add_benchmark(commands: Commands) -> None:
    about = "Rank detectors over data sets, victims and attacks."
    command = Command(commands, "benchmark", about, _benchmark)
    command.add("suite", "SUITE", "smoke, cpu, paper or a TOML file")
    command.add_default("--out", "DIR", "results", "for the results")
    command.add("--data", "DIR", "read the suite's files here, in place of hub data sets")
    about = "for attack shards and tuned models; all workers must see it (default: OUT-work)"
    command.add("--work", "DIR", about)
    about = "run only these, of the suite or not: a comma list of names and FILE.py:Class"
    command.add_repeatable("--detector", "NAMES", about)
    command.add_repeatable("--task", "NAMES", "run only these tasks")
    command.add_switch("--check", "check the resources, estimate the time, and stop")
    command.add_switch("--attacks-only", "make and judge the attacks, and fit no detector")
    backends = ["local", "ray"]
    command.parser.add_argument("--backend", type=str.lower, choices=backends, default="local")
    about = "jobs at a time, each on one thread (default: one for each core or GPU)"
    command.add("--workers", "N", about, type=int)
    command.add("--shard", "I/N", "do part I of N of the first unfinished stage; I starts at 1")


def _benchmark(arguments: argparse.Namespace) -> None:
    from textattack_detect._benchmark import stages, workers
    from textattack_detect._benchmark.estimates import checked
    from textattack_detect._benchmark.suite import locate, read_suite
    from textattack_detect._io import result_files, storage
    from textattack_detect._reports.leaderboard import board
    from textattack_detect._reports.leaderboard.results import read_suites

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
        with lock, backend(arguments.workers) as pool:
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


def _share(text: str | None) -> Share | None:
    from textattack_detect._benchmark.stages import Share

    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise DetectError(f"--shard takes I/N with I from 1 to N, as in 2/8, not {text!r}.")
    return Share(int(found[1]) - 1, int(found[2]))


def _folders(suite: Path, arguments: argparse.Namespace) -> Folders:
    from textattack_detect._benchmark.sources import Folders
    from textattack_detect._io import storage
    from textattack_detect._io.outputs import require_writable_folder

    data, work, out = (
        None if name is None else storage.expanded(name).resolve()
        for name in (arguments.data, arguments.work, arguments.out)
    )
    if data is not None and not data.is_dir():
        raise DetectError(f"--data: no such folder: {arguments.data}.")
    assert out is not None
    folders = Folders(
        suite.parent, data, work or out.with_name(f"{out.name}-work"), out / suite.stem
    )
    require_writable_folder(folders.results / "task.json", "--out")
    require_writable_folder(folders.work / "attacks", "--work")
    if not folders.work.exists():  # It will hold the corpus's texts, which git must not see.
        storage.write_whole(folders.work / ".gitignore", "*\n")
    return folders


def _runs(suite: Suite, folders: Folders, arguments: argparse.Namespace) -> list[TaskRun]:
    from textattack_detect._benchmark.stages import TaskRun
    from textattack_detect._benchmark.suite import DetectorSpec, entry_name
    from textattack_detect._benchmark.task_setup import Setup
    from textattack_detect._io import storage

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


def add_leaderboard(commands: Commands) -> None:
    about = "Show a benchmark's results as a page and as tables."
    command = Command(commands, "leaderboard", about, _leaderboard)
    command.add("results", "RESULTS", "the folder that `benchmark` wrote")
    command.add("--out", "DIR", "for the page and the tables (default: leaderboard)")
    command.add_repeatable("--task", "NAMES", "show only these tasks")
    command.add_styles("CSV", "Markdown", "LaTeX")
    command.add_table()
    about = "train what can learn on the same attack, or on the others (default: on no log)"
    regimes = ["same", "left-out"]
    command.parser.add_argument("--training", type=str.lower, choices=regimes, help=about)
    about = "count only the attacks that the suite's judge marks as keeping the meaning"
    command.add_switch("--keep-meaning", about)


def _leaderboard(arguments: argparse.Namespace) -> None:
    from textattack_detect._io.outputs import require_writable
    from textattack_detect._io.storage import expanded
    from textattack_detect._reports.by_attack import figure_named
    from textattack_detect._reports.leaderboard import board
    from textattack_detect._reports.leaderboard.results import read_suites
    from textattack_detect._reports.table import style_for

    key = figure_named(arguments.figure or "caught")
    for path in arguments.table:
        style_for(path)
        require_writable(expanded(path), "--table")
    if arguments.compare and (arguments.figure or arguments.keep_meaning):
        raise DetectError("--compare gives the share caught and the AUROC, on all attacks.")
    tasks = [name.lower() for given in arguments.task for name in comma_list(given)]
    suites = read_suites(expanded(arguments.results), tasks)
    asked = ("style", "table", "compare", "figure", "training", "keep_meaning")
    if not any(getattr(arguments, name) for name in asked):
        paths = board.write(suites, expanded(arguments.out or "leaderboard"))
        print("\n\n".join(map(board.summary, suites)), flush=True)
        say(f"Wrote {', '.join(map(str, paths))}.")
        return
    if arguments.out:
        raise DetectError("--out is for the whole page. To save one table, use --table FILE.")
    if len(suites) > 1:
        names = ", ".join(suite.name for suite in suites)
        raise DetectError(f"a table is of one suite. Give the folder of one of these: {names}.")
    with board.reading(suites[0]):
        _give_table(suites[0], key, arguments)


def _give_table(results: Results, key: str, arguments: argparse.Namespace) -> None:
    from textattack_detect._io.outputs import write_new
    from textattack_detect._io.storage import expanded
    from textattack_detect._reports.leaderboard import cell_tables
    from textattack_detect._reports.table import style_for, written

    regime = (arguments.training or "default").replace("-", "_")
    if arguments.compare:
        table = cell_tables.compared(results, arguments.compare, regime)
    else:
        table = cell_tables.for_paper(results, key, regime, arguments.keep_meaning)
    for path in arguments.table:
        write_new(expanded(path), written(table, style_for(path)))
        say(f"Wrote {path}.")
    if arguments.style or not arguments.table:
        print(written(table, arguments.style or "text"), end="")


def add_attacks(commands: Commands) -> None:
    about = "Count a suite's stored attacks, or export a cell as a log."
    command = Command(commands, "attacks", about, _attacks)
    command.parser.add_argument("action", type=str.lower, choices=["list", "export"])
    about = "for list, a suite's results; for export, their TASK/seed-0/attacks/CELL.jsonl"
    command.add("path", "PATH", about)
    about = "your copy of the texts: a file, or the suite's data folder (default: the hub's copy)"
    command.add("--data", "PATH", about)
    command.add("--output", "FILE", "the log (default: standard output)")
    command.add_text_columns()
    command.add_reading("data")


def _attacks(arguments: argparse.Namespace) -> None:
    from textattack_detect._benchmark.stored_attacks import cell_counts, exported
    from textattack_detect._io.outputs import require_apart, require_writable, write_new
    from textattack_detect._io.records import to_line
    from textattack_detect._io.storage import expanded
    from textattack_detect._reports.table import aligned, listing

    path = expanded(arguments.path)
    if arguments.action == "list":
        print(aligned(listing(cell_counts(path)), "github"))
        return
    if not path.is_file():
        raise DetectError(
            f"no such file: {path}. Give one as SUITE/TASK/seed-0/attacks/CELL.jsonl."
        )
    if arguments.output:
        require_writable(expanded(arguments.output), "--output")
        require_apart([("--output", arguments.output)], [arguments.path, arguments.data])
    data = None if arguments.data is None else expanded(arguments.data)
    records = exported(
        path, data, arguments.text_columns or (), encoding=arguments.encoding, sheet=arguments.sheet
    )
    lines = "".join(map(to_line, records))
    if not arguments.output:
        print(lines, end="")
        return
    write_new(expanded(arguments.output), lines)
    won = sum(record.outcome == "successful" for record in records)
    notice(f"wrote {counted(len(records), 'record')} to {arguments.output}, {won:,} successful.")
