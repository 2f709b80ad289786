"""What a run asks of its victim: how many texts it may send, and the answers that it has had."""

import contextlib
import functools
import hashlib
import json
import math
import os
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import cachetools
import filelock

from textattack_detect._console import say
from textattack_detect._defaults import ENDPOINT_QUERIES
from textattack_detect._errors import DetectError, Halt
from textattack_detect._io.storage import write_whole
from textattack_detect._processes import restoring_variables
from textattack_detect._text import Text

TALLY_VARIABLE = "TEXTATTACK_DETECT_QUERY_TALLY"
"""It names the file in which a run and its workers count together."""
_REMEMBERED = 1_000_000
# Outside a run, as in a service, an endpoint's model may be replaced at any time.
_recent: cachetools.TTLCache[Any, Any] = cachetools.TTLCache(10_000, ttl=10)
_lock = threading.Lock()
_UNKNOWN = object()


class OutOfQueries(Halt):
    pass


class _Run:
    def __init__(self, limit: int | None, tally: Path | None) -> None:
        self.limit, self.tally, self.spent = limit, tally, 0
        self.answers: cachetools.LRUCache[Any, Any] = cachetools.LRUCache(_REMEMBERED)

    def cap(self, is_remote: bool) -> float:
        return self.limit or (ENDPOINT_QUERIES if is_remote else math.inf)

    def add(self, count: int, cap: float) -> bool:
        """Count these queries if they fit under the cap, and tell whether they do."""
        with _lock, filelock.FileLock(f"{self.tally}.lock") if self.tally else _NO_LOCK:
            if self.tally:
                self.spent = json.loads(self.tally.read_bytes())["spent"]
            if self.spent + count > cap:
                return False
            self.spent += count
            self.store()
        return True

    def store(self) -> None:
        # A worker is killed when the run ends, and must not leave half a file.
        if self.tally:
            write_whole(self.tally, json.dumps({"limit": self.limit, "spent": self.spent}))


_NO_LOCK = contextlib.nullcontext()
_run: ContextVar[_Run | None] = ContextVar("run", default=None)


@contextlib.contextmanager
def max_queries(limit: int | None = None) -> Iterator[None]:
    """Cap the texts that are sent to any classifier within the block, and ask about none twice.

    Past the cap, a `DetectError` is raised. With no `limit`, an outer block's applies, or else
    50,000 for endpoints and none for a local classifier. Retries count too.
    """
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise DetectError(f"--max-queries must be a whole number above 0: {limit!r}.")
    earlier = _run.set((limit is None and _current()) or _Run(limit, None))
    try:
        yield
    finally:
        _run.reset(earlier)


@contextlib.contextmanager
def shared_with_workers(folder: Path | None = None) -> Iterator[None]:
    """Let the workers that start within the block count towards this run's cap."""
    if (run := _current()) is None:
        yield
        return
    with tempfile.TemporaryDirectory(dir=folder) as own, restoring_variables([TALLY_VARIABLE]):
        run.tally = Path(own, "queries.json")
        run.store()
        os.environ[TALLY_VARIABLE] = str(run.tally)
        try:
            yield
        finally:
            run.add(0, math.inf)
            run.tally = None


@contextlib.contextmanager
def asking_again() -> Iterator[None]:
    """Set the run's answers aside within the block. Its queries still count."""
    run = _current() or _Run(None, None)
    known, run.answers = run.answers, cachetools.LRUCache(_REMEMBERED)
    try:
        yield
    finally:
        run.answers = known


def _current() -> _Run | None:
    tally = os.environ.get(TALLY_VARIABLE)
    return _run.get() or (_of_parent(tally) if tally else None)


@functools.cache
def _of_parent(tally: str) -> _Run:
    with filelock.FileLock(f"{tally}.lock"):
        return _Run(json.loads(Path(tally).read_bytes())["limit"], Path(tally))


def charge(count: int, *, is_remote: bool = False) -> None:
    """Count texts that are about to be sent, or stop if they would pass the run's cap."""
    if (run := _current()) and (cap := run.cap(is_remote)) < math.inf and not run.add(count, cap):
        raise OutOfQueries(
            f"the run has sent {run.spent:,} texts to the model, and the next {count:,} would pass "
            f"its cap of {cap:,.0f}. Raise that with --max-queries."
        )


def spent() -> int:
    """Return how many texts this run has sent. Without a cap they are not counted."""
    return run.spent if (run := _current()) else 0


def is_capped() -> bool:
    """Tell whether the user has set a cap for this run."""
    return left(is_remote=False) < math.inf


def left(is_remote: bool) -> float:
    return run.cap(is_remote) - run.spent if (run := _current()) else math.inf


def announce(work: str, expected: float, is_remote: bool) -> None:
    """Say what some work will cost, if the run has a cap."""
    if (room := left(is_remote)) < math.inf:
        rounded = round(expected, 1 - int(math.log10(max(10, expected))))
        say(
            f"{work} expects to send about {rounded:,.0f} texts to the model. "
            f"--max-queries leaves it {room:,.0f}."
        )


def asked_once(
    source: Hashable,
    texts: Sequence[Text],
    ask: Callable[[list[Text]], Sequence[Any]],
    is_remote: bool,
) -> Sequence[Any]:
    """Return each text's answer, and `ask` only for those that `source` has not given yet."""
    run = _current()
    if run is None and not is_remote:
        return ask(list(texts))
    known = run.answers if run else _recent
    # The hash must be strong, or a crafted text could take another's answer.
    keys = {text: (source, hashlib.blake2s(json.dumps(text).encode()).digest()) for text in texts}
    with _lock:
        found = {text: known.get(key, _UNKNOWN) for text, key in keys.items()}
    if new := [text for text, answer in found.items() if answer is _UNKNOWN]:
        found.update(zip(new, ask(new), strict=True))
        with _lock:
            known.update((keys[text], found[text]) for text in new)
    return [found[text] for text in texts]
