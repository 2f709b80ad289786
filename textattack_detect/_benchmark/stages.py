"""The benchmark's stages (tune, attack, judge, score, time), and what each task has left to do.

The files on disk tell what is finished, so a stopped run continues and machines can share work.
"""

import dataclasses
import functools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textattack_detect._benchmark import stored_scores
from textattack_detect._benchmark.bench import TaskData
from textattack_detect._benchmark.cells import RecipeCell
from textattack_detect._benchmark.controls import EDITED
from textattack_detect._benchmark.layout import Sample, laid_out
from textattack_detect._benchmark.logged_cells import log_sample
from textattack_detect._benchmark.scoring import ScoringJob, TimingJob, TransferJob
from textattack_detect._benchmark.sources import public_name
from textattack_detect._benchmark.stored_texts import StoredTexts, edited_copies, letters_of, stored
from textattack_detect._benchmark.suite import TUNED, DetectorSpec
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._benchmark.victims import REPORT, TuningJob
from textattack_detect._benchmark.workers import Job, Workers
from textattack_detect._cache import key_of
from textattack_detect._console import SECONDS_BETWEEN_LINES, notice, say
from textattack_detect._defaults import FEW_ATTACKS, RESULTS_VERSION
from textattack_detect._io import result_files, storage
from textattack_detect._monitor.identity import library_versions
from textattack_detect._text import digest

_Work = Iterator[tuple[Job, Callable[[], None]]]


@dataclass(frozen=True)
class Share:
    """Selects part `number` of `count`, from 0. A job's part never depends on what is finished."""

    number: int = 0
    count: int = 1

    def holds(self, job: int | str) -> bool:
        return (job if isinstance(job, int) else digest(job)) % self.count == self.number


class TaskRun:
    def __init__(
        self,
        setup: Setup,
        chosen: dict[str, DetectorSpec],
        first: "TaskRun | None",
        scored: bool,
        *,
        renew: bool = False,
        all_controls: bool = False,
    ) -> None:
        """`first` is the task's run under the first seed, whose attacks this one shares."""
        self.setup, self.scored, self._all_controls = setup, scored, all_controls
        self._is_timed = first is None and not chosen
        self.entries = setup.detectors(chosen) if scored else {}
        names = [name for name, attack in setup.task.attacks.items() if attack.recipe]
        self.cells: dict[str, RecipeCell] = (
            first.cells if first else {name: RecipeCell(setup, name, renew) for name in names}
        )

    def is_attacked(self) -> bool:
        ready = self.setup.is_ready(self.setup.task.victim)
        return ready and all(cell.is_done() for cell in self.cells.values())

    def is_made(self) -> bool:
        """Tell whether every cell is attacked, and judged if the suite has a judge."""
        return self.is_attacked() and all(cell.is_judged() for cell in self.cells.values())

    def pending_entries(self) -> dict[str, DetectorSpec]:
        if self.scored and self.is_made() and not any(s.attacks for s in self.samples.values()):
            return {}
        return {
            name: entry
            for name, entry in self.entries.items()
            if not (self.is_made() and self.scoring(name, entry).is_done())
        }

    def pending_transfers(self) -> list[str]:
        return [
            name
            for name in (self.setup.task.transfer if self.cells and self.scored else ())
            if not (self.is_made() and stored_scores.is_current(*self._transfer(name)))
        ]

    def tuning_jobs(self) -> list[TuningJob]:
        """Return a job for each untuned model that unfinished work needs."""
        listed = self.setup.detectors({})
        evaded = (listed.get((cell.attack.evade or "").lower()) for cell in self.cells.values())
        needed = [*self.pending_entries().values(), *filter(None, evaded)]
        settings = [entry.settings for entry in needed]
        return self.setup.untuned([self.setup.task.victim, self.pending_transfers(), settings])

    def scoring_jobs(self) -> dict[str, ScoringJob | TransferJob]:
        """Return, by title, the jobs for the detectors and transfer models that have no result."""
        setup, pending = self.setup, self.pending_entries().items()
        jobs: dict[str, ScoringJob | TransferJob] = {
            f"{setup.title}: {name}": self.scoring(name, entry) for name, entry in pending
        }
        for name in self.pending_transfers():
            jobs[f"{setup.title}: transfer to {public_name(name)}"] = TransferJob(
                *self._transfer(name),
                self._task_data.key,
                self._task_data.texts_key,
                public_name(name),
                setup.located(name),
                (setup.classes.names, setup.classes.count),
                {k: v for k, v in self.samples.items() if k in self.cells and v.attacks},
            )
        return jobs

    def timing_job(self) -> TimingJob | None:
        """Return the job that times the detectors, if it is due.

        They are timed only under the first seed, and only in a run of the suite's own detectors.
        """
        if not (self._is_timed and self.entries and any(s.attacks for s in self.samples.values())):
            return None
        scored = [self.scoring(name, entry) for name, entry in self.entries.items()]
        path = self.setup.results / result_files.COSTS_FILE
        key = key_of([job.key for job in scored])
        return None if result_files.is_current(path, key) else TimingJob(path, key, scored)

    def _scores_controls(self, name: str) -> bool:
        listed = self.setup.suite.controls_for
        return listed is None or self._all_controls or name in map(str.lower, listed)

    def scoring(self, name: str, entry: DetectorSpec) -> ScoringJob:
        located = self.setup.located_detector(entry)
        controls = self._scores_controls(name)
        return ScoringJob(*self._result(name, entry), name, located, self._task_data, controls)

    @functools.cached_property
    def samples(self) -> dict[str, Sample]:
        return {
            name: self.cells[name].sample() if name in self.cells else log_sample(self.setup, name)
            for name in self.setup.task.attacks
            if name in self.cells or name in self.setup.logs
        }

    def publish(self) -> None:
        """Write task.json and the file of texts, which describe what the results rest on."""
        setup, path = self.setup, self.setup.results / "task.json"
        for name, sample in self.samples.items():
            if sample.facts.get("earlier_method"):
                notice(f"{setup.title}/{name} holds attacks by an earlier method; see --renew.")
            if uneditable := sample.facts.get("uneditable", 0):
                notice(f"{setup.title}/{name}: the recipe cannot edit {uneditable} of the texts.")
            if errors := sample.facts.get("outcomes", {}).get("error", 0) - uneditable:
                notice(f"{setup.title}/{name}: the attack failed on {errors} texts with an error.")
            if len(sample.attacks) < FEW_ATTACKS:
                notice(f"{setup.title}/{name} has only {len(sample.attacks)} successful attacks.")
        cells = {
            name: {"attacks": len(each.attacks), "clean": len(each.clean)} | each.facts
            for name, each in self.samples.items()
        }
        roles = setup.splits.roles | {"calibration": setup.allowed(setup.splits.calibration)}
        classes = setup.classes
        description = {
            "about": setup.suite.about,
            "material": self._task_data.key,
            "task": setup.name,
            "seed": setup.seed,
            "fpr": setup.suite.fpr,
            "victim": public_name(setup.task.victim),
            "has_layers": setup.has_layers,
            **({"protect": classes.head.protect} if classes.protected else {}),
            "data": setup.corpus.sources(),
            "max_words": setup.task.max_words,
            "sizes": {role: len(texts) for role, texts in roles.items()},
            "models": self._models(path),
            "cells": cells,
        }
        key = key_of(description)
        if not result_files.is_current(path, key):
            content = {"key": key, **description, "versions": library_versions()}
            storage.write_whole(path, result_files.as_json("task", content))
        self._stored_texts().save(setup.results)

    def _stored_texts(self) -> StoredTexts:
        setup, data = self.setup, self._task_data
        made = {}
        for name, cell in self.cells.items():
            sample, filler = self.samples[name], list(map(letters_of, cell.filler))
            for attack, original in zip(sample.attacks, sample.originals, strict=True):
                made[attack] = stored(attack, original, filler)
        clean = [row.text for row in setup.corpus.test[: setup.task.controls or 0]]
        made |= edited_copies([t for kind in EDITED for t in setup.controls.get(kind, ())], clean)
        tuning = setup.job_of(setup.task.victim)
        return StoredTexts(
            key=data.texts_key,
            layout=data.layout,
            texts=[made.get(text) or stored(text) for text in data.texts.values()],
            splits={role: list(map(stored, own)) for role, own in setup.splits.roles.items()},
            classes=(setup.classes.names, setup.classes.count),
            tuning=[(stored(text), label) for text, label in (tuning.rows if tuning else ())],
        )

    def _models(self, earlier: Path) -> dict[str, Any]:
        """Return each tuned model's report. A model that was not needed keeps its earlier one."""
        known = result_files.read(earlier).get("models", {}) if earlier.exists() else {}
        reports = {}
        for name, job in self.setup.tunings.items():
            if job.folder.is_dir():
                report = json.loads((job.folder / REPORT).read_bytes())
                reports[TUNED + name] = {"folder": job.folder.name} | report
            elif known.get(TUNED + name, {}).get("folder") == job.folder.name:
                reports[TUNED + name] = known[TUNED + name]
        return reports

    @functools.cached_property
    def _task_data(self) -> TaskData:
        setup = self.setup
        samples = {name: sample.key for name, sample in self.samples.items()}
        shared = [dataclasses.astuple(setup.splits), samples, setup.suite.fpr, setup.seed]
        layout, texts = laid_out(
            self.samples,
            setup.controls,
            setup.classes.side,
            fpr=setup.suite.fpr,
            seed=setup.seed,
            protects=bool(setup.classes.protected),
        )
        return TaskData(
            key_of([setup.victim_key, *shared, *filter(None, [setup.controls])]),
            setup.victim_name,
            setup.splits,
            layout,
            dict(enumerate(texts)),
            key_of(texts),
            setup.suite.ablation,
            setup.suite.repair,
        )

    def _result(self, name: str, entry: DetectorSpec) -> tuple[Path, str]:
        suite = self.setup.suite
        key = key_of(
            [
                self._task_data.key,
                self.setup.identified_detector(entry),
                RESULTS_VERSION,
                suite.ablation,
                suite.repair,
                [[own.labels, own.unfooled, own.keeps_meaning] for own in self.samples.values()],
                [cell.teaches for cell in self._task_data.layout.cells.values()],
                self._scores_controls(name),
            ]
        )
        return self.setup.results / "detectors" / f"{name}.json", key

    def _transfer(self, name: str) -> tuple[Path, str]:
        file = public_name(name).lstrip(TUNED).replace("/", "--") + ".json"
        key = key_of(
            [
                self._task_data.key,
                self._task_data.texts_key,
                self.setup.identified(name),
                RESULTS_VERSION,
            ]
        )
        return self.setup.results / "transfer" / file, key


def run_all(runs: Sequence[TaskRun], workers: Workers) -> None:
    for stage in (_tunings, _attacks, _judgings, _scorings):
        workers.run(stage(runs, Share()))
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
    """Publishes a cell and prints its count when a shard ends, but not too often."""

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
