"""Worker processes that have one thread each, and that end with their parent."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures.process import BrokenProcessPool

from tqdm import tqdm

from textattack_detect._errors import DetectError

# One thread and one hash seed, so that sums and sets come out alike in every worker.
ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "PYTHONHASHSEED": "0",
    "TOKENIZERS_PARALLELISM": "false",
    "TQDM_DISABLE": "1",
}


def cores_for(bytes_each: int) -> int:
    """One worker for each core, as far as the memory goes."""
    import joblib
    import psutil

    return max(1, int(min(joblib.cpu_count(), psutil.virtual_memory().total // bytes_each)))


@contextlib.contextmanager
def pool(
    count: int, flag: str, method: str = "spawn", prepare: Callable[[], None] | None = None
) -> Iterator[futures.Executor]:
    """`flag` sets the count. Each worker calls `prepare` first, which a fork need not pickle."""
    before = {name: os.environ.get(name) for name in ENVIRONMENT}
    os.environ.update(ENVIRONMENT)
    context = multiprocessing.get_context(method)
    executor = futures.ProcessPoolExecutor(count, context, _start, (prepare,))
    try:
        yield executor
    except BrokenProcessPool:
        raise DetectError(
            "a worker was killed, perhaps for want of memory. The same command continues from "
            f"here; fewer {flag} need less memory."
        ) from None
    finally:
        for process in list(executor._processes.values()):
            process.kill()
        # A worker that died within a message would keep the pool's reader waiting for the rest.
        executor._result_queue._writer.close()  # type: ignore[attr-defined]
        executor.shutdown(cancel_futures=True)
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _start(prepare: Callable[[], None] | None) -> None:
    """The parent answers Ctrl-C, and a worker must not outlive it."""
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
