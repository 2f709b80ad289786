"""Run jobs in local processes or on Ray. A job writes its own file, so it can be run twice."""

import contextlib
import gc
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent import futures
from dataclasses import dataclass
from typing import Any, TypeVar

from textattack_detect._errors import DetectError, first_line
from textattack_detect._models.queries import TALLY_VARIABLE
from textattack_detect._processes import ENVIRONMENT, cores_for, pool

Job = Callable[[], None]
_Value = TypeVar("_Value")

_RETRIES = 3
_BYTES_PER_WORKER = 4 * 2**30
_kept: dict[Hashable, Any] = {}


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Job], "futures.Future[None]"]
    count: int

    def run(self, jobs: Iterable[tuple[Job, Callable[[], None]]]) -> None:
        """Run each job and then its callback. The next job is drawn only when a worker is free."""
        running: dict[futures.Future[None], Callable[[], None]] = {}

        def finish_some() -> None:
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                future.result()
                running.pop(future)()

        for job, then in jobs:
            running[self.submit(job)] = then
            if len(running) >= self.count:
                finish_some()
        while running:
            finish_some()


def kept(key: Hashable, make: Callable[[], _Value]) -> _Value:
    """Return what `make` gives, and keep it in this worker until a job asks for another key.

    A worker's next job is likely to need the models of its last.
    """
    if key not in _kept:
        _kept.clear()
        gc.collect()
        _kept[key] = make()
    value: _Value = _kept[key]
    return value


def default_count() -> int:
    import torch

    return 1 if torch.cuda.is_available() else cores_for(_BYTES_PER_WORKER)


@contextlib.contextmanager
def local(count: int | None) -> Iterator[Workers]:
    count = count or default_count()
    with pool(count, "--workers") as executor:
        yield Workers(executor.submit, count)


def require_ray() -> Any:
    try:
        import ray
    except ImportError:
        raise DetectError(
            "--backend ray needs Ray: pip install ray, or use --backend local."
        ) from None
    return ray


@contextlib.contextmanager
def on_ray(count: int | None) -> Iterator[Workers]:
    """Join the cluster that RAY_ADDRESS names or that runs here, or else start one."""
    ray = require_ray()
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    passed_on = "TEXTATTACK_DETECT_CACHE", "TA_DEVICE", TALLY_VARIABLE
    cache = {name: value for name, value in os.environ.items() if name in passed_on}
    try:
        ray.init(runtime_env={"env_vars": ENVIRONMENT | cache})
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise DetectError(f"cannot start or join Ray ({first_line(error)}).") from error
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    # By default a GPU worker ends after each task, and its models would be loaded again.
    remote = ray.remote(num_gpus=min(gpus, 1), max_retries=_RETRIES, max_calls=0)(_call)
    try:
        yield Workers(
            lambda job: remote.remote(job).future(),
            count or gpus or max(1, int(resources.get("CPU", 1))),
        )
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, DetectError | OSError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise DetectError(
            f"Ray gave up on a job ({first_line(error)}). The same command continues from here."
        ) from error
    finally:
        ray.shutdown()


def _call(job: Job) -> None:
    job()
