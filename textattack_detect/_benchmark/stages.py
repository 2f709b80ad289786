"""The benchmark's stages: tune, attack, judge, score, time. Each skips what is already on disk."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from textattack_detect._benchmark.cells import RecipeCell
from textattack_detect._benchmark.task_run import TaskRun
from textattack_detect._benchmark.workers import Job, Workers
from textattack_detect._console import SECONDS_BETWEEN_LINES, say
from textattack_detect._text import digest

_Work = Iterator[tuple[Job, Callable[[], None]]]


@dataclass(frozen=True)
class Share:
    """Part `number` of `count`, from 0. Who does a job must not depend on what is finished."""

    number: int = 0
    count: int = 1

    def holds(self, job: int | str) -> bool:
        return (job if isinstance(job, int) else digest(job)) % self.count == self.number


def run_all(runs: Sequence[TaskRun], workers: Workers) -> None:
    workers.run(_tunings(runs, Share()))
    workers.run(_attacks(runs, Share()))
    workers.run(_judgings(runs, Share()))
    workers.run(_scorings(runs, Share()))
    for run in runs:
        if job := run.timing_job():
            workers.run([(job, functools.partial(say, f"{run.setup.title} is timed."))])


def run_share(runs: Sequence[TaskRun], workers: Workers, share: Share) -> str:
    """Do this share of the first stage that is unfinished, and name that stage."""
    if any(run.tuning_jobs() for run in runs):
        workers.run(_tunings(runs, share))
        return "fine-tuning"
    if not all(run.is_attacked() for run in runs):
        workers.run(_attacks(runs, share))
        return "attacks"
    if not all(run.is_made() for run in runs):
        workers.run(_judgings(runs, share))
        return "judgements"
    workers.run(_scorings(runs, share))
    return "scoring"


def _tunings(runs: Sequence[TaskRun], share: Share) -> _Work:
    jobs = {job.folder.name: job for run in runs for job in run.tuning_jobs()}
    for name, job in jobs.items():
        if share.holds(name):
            yield job, functools.partial(say, f"Fine-tuned {name.rpartition('-')[0]}.")


def _attacks(runs: Sequence[TaskRun], share: Share) -> _Work:
    for cell in _cells(runs):
        report = _Progress(cell)
        for number in filter(share.holds, cell.shards.missing()):
            yield cell.job(number), report


def _judgings(runs: Sequence[TaskRun], share: Share) -> _Work:
    for cell in _cells(runs):
        for number, job in cell.judging_jobs().items():
            if share.holds(number):
                yield job, functools.partial(_note_judged, cell, number)


def _note_judged(cell: RecipeCell, number: int) -> None:
    cell.shards.forget(number)
    if cell.is_judged():
        cell.publish()
        say(f"{cell.title} is judged.")


def _cells(runs: Sequence[TaskRun]) -> list[RecipeCell]:
    return list(dict.fromkeys(cell for run in runs for cell in run.cells.values()))


def _scorings(runs: Sequence[TaskRun], share: Share) -> _Work:
    for cell in _cells(runs):
        cell.publish()
    for run in (run for run in runs if run.scored):
        run.publish()
        for title, job in run.scoring_jobs().items():
            if share.holds(title):
                yield job, functools.partial(say, f"{title} is scored.")


class _Progress:
    def __init__(self, cell: RecipeCell) -> None:
        self._cell = cell
        self._last = time.monotonic()
        self._ended = False

    def __call__(self) -> None:
        cell = self._cell
        if self._ended:
            return
        self._ended = cell.is_done()
        if not self._ended and time.monotonic() - self._last < SECONDS_BETWEEN_LINES:
            return
        cell.publish()
        self._last = time.monotonic()
        records, stopped = cell.shards.cell()
        successes = sum(record.outcome == "successful" for record in records)
        end = {"time": ", stopped at the time limit", "texts": ", with no text left"}.get(stopped)
        state = f"; done{end or ''}" if self._ended else ""
        say(f"{cell.title}: {successes} successes in {len(records)} texts{state}.")
