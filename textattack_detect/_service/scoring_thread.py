"""The threads that run the models. They take turns, and one may be paused within a text."""

import asyncio
import collections
import contextlib
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from textattack_detect._models import pauses
from textattack_detect._monitor.detection import Detection
from textattack_detect._processes import release_openmp_workers
from textattack_detect._text import Text

Score = Callable[[list[Text]], list[Detection]]
THREAD_NAME = "scoring"
# A thread that reaches no pause point for so long may be waiting for a lock of a paused one.
_STALLED_SECONDS = 2.0
_POLL_SECONDS, _IDLE_SECONDS = 0.1, 1.0


class Dropped(BaseException):
    """It is no Exception, so no detector takes it for a failure of its own."""


@dataclass
class _Job:
    texts: list[Text]
    done: Future[list[Detection]] = field(default_factory=Future)
    is_dropped: bool = False


class Turns:
    """One thread runs at a time. Side by side, they would fight for the interpreter and cores."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holder: ScoringThread | None = None
        self._line: collections.deque[ScoringThread] = collections.deque()
        self._since = 0.0

    def is_over(self, thread: "ScoringThread") -> bool:
        is_long = time.monotonic() - self._since >= thread.turn_seconds
        return self._holder is not thread or (is_long and bool(self._line))

    def wait(self, thread: "ScoringThread") -> None:
        """Go to the end of the line, and return with the next turn."""
        with self._changed:
            self.leave(thread)
            self._line.append(thread)
            try:
                while self._line[0] is not thread or (self._holder and not self._holder.is_stalled):
                    self._changed.wait(_POLL_SECONDS)
                    thread.step()
                self._holder, self._since = thread, time.monotonic()
            finally:
                self._line.remove(thread)

    def leave(self, thread: "ScoringThread") -> None:
        with self._changed:
            if self._holder is thread:
                self._holder = None
                self._changed.notify_all()


class ScoringThread:
    """A model that hangs in it must not keep the service from ending."""

    def __init__(self, score: Score, turns: Turns, turn_seconds: float) -> None:
        self._score, self._turns, self.turn_seconds = score, turns, turn_seconds
        self._watcher = pauses.Watcher(self._pause)
        self._job: _Job | None = None
        self._stepped = 0.0
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=THREAD_NAME, daemon=True)
        self._thread.start()

    @property
    def step_seconds(self) -> float:
        """Since its last pause point."""
        return 0 if self._job is None else time.monotonic() - self._stepped

    @property
    def is_stalled(self) -> bool:
        return self.step_seconds > _STALLED_SECONDS and not self._watcher.is_unbroken

    async def score(self, texts: list[Text]) -> list[Detection]:
        """Cancelling it ends the work at the next pause point."""
        self._jobs.put(job := _Job(texts))
        try:
            return await asyncio.wrap_future(job.done)
        finally:
            job.is_dropped = True

    def stop(self, deadline: float) -> None:
        self._jobs.put(None)
        self._thread.join(max(0, deadline - time.monotonic()))

    def step(self) -> None:
        self._stepped = time.monotonic()
        if self._job and self._job.is_dropped:
            raise Dropped

    def _pause(self, may_wait: bool) -> None:
        self.step()
        if may_wait and self._turns.is_over(self):
            self._turns.wait(self)

    def _work(self) -> None:
        pauses.watch(self._watcher)
        for job in iter(self._next, None):
            if job.done.set_running_or_notify_cancel():
                self._stepped, self._job = time.monotonic(), job
                try:
                    self._turns.wait(self)
                    job.done.set_result(self._score(job.texts))
                except Dropped:
                    job.done.set_result([])
                except BaseException as error:  # A tokenizer's panic is no Exception.
                    failure = RuntimeError()
                    failure.__cause__ = error
                    job.done.set_exception(failure)
                self._job = None
                self._turns.leave(self)

    def _next(self) -> _Job | None:
        with contextlib.suppress(queue.Empty):
            return self._jobs.get(timeout=_IDLE_SECONDS)
        # With more OpenMP workers than cores, those of a busy thread would sleep between their
        # steps, which costs up to a tenth of the speed.
        release_openmp_workers()
        return self._jobs.get()
