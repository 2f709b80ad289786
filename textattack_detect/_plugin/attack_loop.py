"""Stand between the host's loop over the data and the attack on each text.

The host's plain loop runs as it always does. For each row it gets a result that is repeated from
the log of a stopped run, or made by a worker under `--parallel`, or made here. An error on one text
does not end the run.
"""

import collections
import contextlib
import copy
import dataclasses
import functools
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any

import threadpoolctl
import torch
from textattack.shared import AttackedText

from textattack_detect import _processes
from textattack_detect._console import notice
from textattack_detect._errors import DetectError, brief
from textattack_detect._io.records import KEPT_CLASS, AttackRecord
from textattack_detect._models import hub, queries
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.resuming import Journal
from textattack_detect._text import fields
from textattack_detect.recipes._base import rewrite
from textattack_detect.recipes._runner import Seeding, attack_text, host_result, recall

_WORKERS_FLAG = "--num-workers-per-device"
_MOST_WORKERS = 256
_BYTES_PER_WORKER = 2 * 2**30
# One text can take fifty times as long as the next, and the others must not wait for it.
_ROWS_AHEAD_PER_WORKER = 32
_Results = Callable[[list[int], int], Any]
"""This takes the rows of the host's loop and a place among them, and returns that row's result."""


@dataclass
class Failure:
    """Takes the place of the host's result for a text on which the attack raised an error."""

    record: AttackRecord


@dataclass
class AttackStep:
    """Attacks one text at a time for the host's loop, in this process or in a worker."""

    attack: Any
    seeding: Seeding = Seeding.NONE
    seed: int = 0
    monitor: Monitor | None = None
    """A worker that has the monitor also scores each result."""

    def __call__(self, example: AttackedText, label: int) -> Any:
        record, result = attack_text(self.attack, example, label, self.seeding, self.seed)
        if result is None:
            return Failure(record)
        if self.monitor is not None:
            result.detections = self.monitor.score_result(record)
        return result


@contextlib.contextmanager
def intercepting(attacker: Any, journal: Journal | None, monitor: Monitor | None) -> Iterator[None]:
    """Make the attacker run its plain loop, on copies of its attack and arguments, through us."""
    attack, arguments, worklist = attacker.attack, attacker.attack_args, attacker._get_worklist
    count = worker_count(arguments)
    step = AttackStep(attack)
    if count:
        step = AttackStep(attack, Seeding.BY_TEXT_EXCEPT_TORCH, arguments.random_seed, monitor)
    if journal and journal.records:
        recall(attack, journal.records)
    with _workers(step, count, attacker.dataset) if count else contextlib.nullcontext() as workers:
        attacker.attack, attacker.attack_args = copy.copy(attack), copy.copy(arguments)
        attacker.attack_args.parallel = False
        interceptor = attacker.attack.attack = _Interceptor(
            step, workers, attacker.attack_args, journal
        )
        attacker._get_worklist = lambda *limits: interceptor.planned(*worklist(*limits))
        if checkpoint := attacker._checkpoint:
            interceptor.planned(checkpoint.worklist, checkpoint.worklist_candidates)
        try:
            yield
        finally:
            attacker.attack, attacker.attack_args = attack, arguments
            attacker._get_worklist = worklist


def worker_count(arguments: Any) -> int:
    """Return how many workers `--parallel` asks for, or 0 without it.

    A CPU is one device. The host's default of 1 would gain nothing there, so it means all cores.
    """
    if not arguments.parallel:
        return 0
    wanted: int = arguments.num_workers_per_device
    if not 1 <= wanted <= _MOST_WORKERS:
        raise DetectError(f"{_WORKERS_FLAG} must be from 1 to {_MOST_WORKERS}: {wanted}.")
    if hub.device().type == "cuda":
        return wanted * torch.cuda.device_count()
    return wanted if wanted > 1 else _processes.cores_for(_BYTES_PER_WORKER)


def can_fork() -> bool:
    """Tell whether workers can be forked, which is safe only on Linux and without CUDA.

    A fork shares the models and starts at once.
    """
    return sys.platform == "linux" and hub.device().type == "cpu"


class _Interceptor:
    """Takes the place of an attack's `attack` method."""

    def __init__(
        self, step: AttackStep, workers: _Results | None, arguments: Any, journal: Journal | None
    ) -> None:
        self._step, self._workers, self._arguments = step, workers, arguments
        self._journal, self._logged = journal, collections.deque(journal.records if journal else ())
        self._rows: list[int] = []
        self._place = -1

    def planned(self, first: Sequence[int], spare: Sequence[int]) -> tuple[Any, Any]:
        """Note the rows that the loop may come to, in its order."""
        is_open = self._arguments.attack_n or self._arguments.num_successful_examples
        self._rows = [*first, *(spare if is_open else ())]
        return first, spare

    def __call__(self, example: AttackedText, label: int) -> Any:
        self._place += 1
        if self._logged:
            result = self._repeated(self._logged.popleft(), example, label)
        else:
            workers = self._workers
            result = workers(self._rows, self._place) if workers else self._step(example, label)
            if isinstance(result, Failure):
                notice(f"left out {brief(example.text)}: {result.record.error}. The run goes on.")
        # A checkpoint insists that the results and the waiting rows add up to this number.
        if isinstance(result, Failure) and self._arguments.num_examples:
            self._arguments.num_examples -= 1
        return result

    def _repeated(self, record: AttackRecord, example: AttackedText, label: int) -> Any:
        """Turn a logged record into a result again, since the host's loggers start empty."""
        result: Any = Failure(record)
        if record.outcome != "error":
            goal = self._step.attack.goal_function
            perturbed = rewrite(example, fields(record.perturbed))
            is_met = KEPT_CLASS.items() <= record.details.items()
            outcome = "successful" if is_met else record.outcome
            result = host_result(goal, example, perturbed, label, outcome, record.queries or 0)
        result.logged_record = record
        if self._journal and not self._logged:
            self._journal.restore_generators()
        return result


@contextlib.contextmanager
def _workers(step: AttackStep, count: int, dataset: Any) -> Iterator[_Results]:
    """Attack the rows ahead of the host's loop, and hand over the results in the loop's order."""
    started: dict[int, futures.Future[Any]] = {}

    def result(rows: list[int], place: int) -> Any:
        for later in range(place, min(place + _ROWS_AHEAD_PER_WORKER * count, len(rows))):
            if later not in started:
                columns, label = dataset[rows[later]]
                names = dataset.label_names
                example = AttackedText(columns, {} if names is None else {"label_names": names})
                started[later] = executor.submit(_attack_in_worker, example, label)
        return started.pop(place).result()

    forks = can_fork()
    own = step if forks else dataclasses.replace(step, monitor=None)
    prepare = functools.partial(_prepare_worker, own)
    with (
        queries.shared_with_workers(),
        _processes.pool(count, _WORKERS_FLAG, "fork" if forks else "spawn", prepare) as executor,
    ):
        yield result


_in_this_worker: list[AttackStep] = []
"""A worker process keeps its one step here."""


def _prepare_worker(step: AttackStep) -> None:
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    if hub.device().type == "cuda":
        number = multiprocessing.current_process()._identity[-1]
        torch.cuda.set_device(number % torch.cuda.device_count())
        step.attack.cuda_()
    _in_this_worker.append(step)


def _attack_in_worker(example: AttackedText, label: int) -> Any:
    return _in_this_worker[0](example, label)
