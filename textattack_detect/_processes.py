"""Worker processes that end with their parent, and what a fork needs in order to score."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from tqdm import tqdm

from textattack_detect._errors import DetectError

Lock = TypeVar("Lock", threading.Lock, "threading.RLock")

# Every worker has one thread and the same hash seed, so that sums and sets come out alike.
ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "PYTHONHASHSEED": "0",
    "TOKENIZERS_PARALLELISM": "false",
    "TQDM_DISABLE": "1",
}
# This is omp_pause_soft of omp.h.
_SOFT_PAUSE = 1


def release_openmp_workers() -> bool:
    """End this thread's idle OpenMP workers, and return False if that cannot be done.

    torch starts them again when it needs them.
    """
    try:
        # A library's handle also finds the functions of those that it was linked with.
        torch = ctypes.CDLL(sys.modules["torch._C"].__file__)
        if hasattr(torch, "__kmpc_fork_call"):  # Intel's and LLVM's OpenMP need no help.
            return True
        return not hasattr(torch, "GOMP_parallel") or torch.omp_pause_resource_all(_SOFT_PAUSE) == 0
    except (AttributeError, OSError):  # GNU's OpenMP has the function from version 9.
        return False


def prepare_for_forks() -> None:
    """Let a process score that was forked after scoring, as by gunicorn's --preload.

    A fork has only the thread that made it. It would wait for ever on the lost workers of OpenMP
    and of the tokenizers, and on a lock that another thread held.
    """
    is_released = True

    def before() -> None:
        nonlocal is_released
        is_released = release_openmp_workers()

    def in_child() -> None:
        if not is_released:
            sys.modules["torch"].set_num_threads(1)
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        tqdm.set_lock(threading.RLock())

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_child=in_child)


def free_in_forks(lock: Lock) -> Lock:
    """Make every fork wait for this lock, so that the child finds it free and its data whole."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


def cores_for(bytes_each: int) -> int:
    """Return a number of workers: one for each core, but no more than the memory can hold."""
    import joblib
    import psutil

    return max(1, int(min(joblib.cpu_count(), psutil.virtual_memory().total // bytes_each)))


@contextlib.contextmanager
def restoring_variables(names: Iterable[str]) -> Iterator[None]:
    """Put these environment variables back as they were, once the block ends."""
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextlib.contextmanager
def pool(
    count: int, flag: str, method: str = "spawn", prepare: Callable[[], None] | None = None
) -> Iterator[futures.Executor]:
    """Give a pool of `count` workers, which are killed when the block ends.

    An error message names `flag` as the option that sets the count. Each worker calls `prepare`
    first. With the method "fork", that function is not pickled.
    """
    with restoring_variables(ENVIRONMENT):
        os.environ.update(ENVIRONMENT)
        context = multiprocessing.get_context(method)
        executor = futures.ProcessPoolExecutor(count, context, _start, (prepare,))
        try:
            yield executor
        except BrokenProcessPool:
            raise DetectError(
                "a worker was killed, perhaps for want of memory. The same command continues "
                f"from here; fewer {flag} need less memory."
            ) from None
        finally:
            for process in list(executor._processes.values()):
                process.kill()
            # A worker that died within a message would leave the pool's reader waiting for ever.
            executor._result_queue._writer.close()  # type: ignore[attr-defined]
            executor.shutdown(cancel_futures=True)


def _start(prepare: Callable[[], None] | None) -> None:
    """Set a worker up: it leaves Ctrl-C to its parent, and ends when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # tqdm's own lock is a system semaphore, which a killed worker would leak with a warning.
    tqdm.set_lock(threading.RLock())
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    if prepare is not None:
        prepare()
