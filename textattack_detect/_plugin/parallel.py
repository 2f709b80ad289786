"""`--parallel`: workers attack the next rows, and the host's plain loop takes them in its order."""

import contextlib
import dataclasses
import functools
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent import futures
from typing import Any

import threadpoolctl
import torch
from textattack.shared import AttackedText

from textattack_detect import _processes
from textattack_detect._errors import DetectError
from textattack_detect._models import hub
from textattack_detect._plugin.attempt import AttackStep

_FLAG = "--num-workers-per-device"
_MOST_WORKERS = 256
_BYTES_PER_WORKER = 2 * 2**30
# One text can take fifty times as long as the next, and the others must not wait for it.
_ROWS_AHEAD_PER_WORKER = 32
_in_this_worker: list[AttackStep] = []


def worker_count(arguments: Any) -> int:
    """A CPU is one device. The host's default of 1 would gain nothing, so it means all cores."""
    if not arguments.parallel:
        return 0
    wanted: int = arguments.num_workers_per_device
    if not 1 <= wanted <= _MOST_WORKERS:
        raise DetectError(f"{_FLAG} must be from 1 to {_MOST_WORKERS}: {wanted}.")
    if hub.device().type == "cuda":
        return wanted * torch.cuda.device_count()
    return wanted if wanted > 1 else _processes.cores_for(_BYTES_PER_WORKER)


def can_fork() -> bool:
    """A fork shares the models and starts at once. It is safe only on Linux, and without CUDA."""
    return sys.platform == "linux" and hub.device().type == "cpu"


class Ahead:
    """Gives the results of `rows`, each by its place among them."""

    def __init__(self, executor: futures.Executor, count: int, dataset: Any) -> None:
        self._executor, self._dataset = executor, dataset
        self._span = _ROWS_AHEAD_PER_WORKER * count
        self._started: dict[int, futures.Future[Any]] = {}

    def result(self, rows: list[int], place: int) -> Any:
        for later in range(place, min(place + self._span, len(rows))):
            if later not in self._started:
                columns, label = self._dataset[rows[later]]
                names = self._dataset.label_names
                example = AttackedText(columns, {} if names is None else {"label_names": names})
                self._started[later] = self._executor.submit(_attack, example, label)
        return self._started.pop(place).result()


@contextlib.contextmanager
def working_ahead(step: AttackStep, count: int, dataset: Any) -> Iterator[Ahead]:
    forks = can_fork()
    own = step if forks else dataclasses.replace(step, monitor=None)
    prepare = functools.partial(_prepare, own)
    with _processes.pool(count, _FLAG, "fork" if forks else "spawn", prepare) as executor:
        yield Ahead(executor, count, dataset)


def _prepare(step: AttackStep) -> None:
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    if hub.device().type == "cuda":
        number = multiprocessing.current_process()._identity[-1]
        torch.cuda.set_device(number % torch.cuda.device_count())
        step.attack.cuda_()
    _in_this_worker.append(step)


def _attack(example: AttackedText, label: int) -> Any:
    return _in_this_worker[0](example, label)
