"""Which texts are scored together, and when.

The `Batcher` sorts the texts of all open requests into lanes by their size. Each lane makes
batches and scores them on a thread of its own. The threads take turns, and one may be paused
within a text, so a long text never holds up a short one.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from textattack_detect._models import pauses
from textattack_detect._monitor.detection import Detection
from textattack_detect._processes import release_openmp_workers
from textattack_detect._text import Text, fields, in_chunks, length_of

Score = Callable[[list[Text]], list[Detection]]
Count = Callable[[Sequence[Text], Sequence[Detection]], None]
"""A function that is told of every batch that was scored."""

THREAD_NAME = "scoring"

# Larger batches gain little speed, and keep a new request waiting.
_BATCH_TEXTS = 64
_BATCH_CHARACTERS = 12_000
# These two sizes decide a text's lane.
_SHORT_CHARACTERS = 500
_LONG_CHARACTERS = 3000
# A waiting text counts as this many characters more than it has.
_OVERHEAD_CHARACTERS = 100
# Callers who were just answered send again at once. A short wait lets them into the next batch.
_JOINING_SECONDS = 0.004
_MOST_JOINING_WAITS = 10

_TURN_SECONDS = 0.1
# The lane of short requests has longer turns, so that most of them are answered within one.
_SHORT_TURN_SECONDS = 0.4
# A thread that reaches no pause point for so long may be waiting for a lock that a paused thread
# holds, so the next thread gets its turn.
_STALLED_SECONDS = 2.0
_POLL_SECONDS = 0.1
_IDLE_SECONDS = 1.0
_STOPPING_SECONDS = 2


class Busy(Exception):
    """Too many texts are waiting for a request to be taken."""


class Batcher:
    """Scores the texts of concurrent requests, in four lanes that share the time."""

    def __init__(self, score: Score, count: Count, max_waiting_characters: int) -> None:
        self._room, turns = max_waiting_characters, _Turns()

        def lane(seconds: float = _TURN_SECONDS, texts: int = _BATCH_TEXTS) -> _Lane:
            return _Lane(_ScoringThread(score, turns, seconds), count, texts)

        self._lanes = lane(_SHORT_TURN_SECONDS), lane(), lane(), lane(texts=1)
        self._short, self._medium, self._bulk, self._long = self._lanes

    @property
    def waiting_texts(self) -> int:
        return sum(lane.waiting_texts for lane in self._lanes)

    @property
    def waited_seconds(self) -> float:
        return max(lane.waited_seconds for lane in self._lanes)

    @property
    def held_up_seconds(self) -> float:
        """The longest that a short request has waited, or that a model has been at one step."""
        return max(self._short.waited_seconds, *(own.thread.step_seconds for own in self._lanes))

    async def score(self, texts: Sequence[Text]) -> list[Detection]:
        """Return the texts' detections. Cancelling it withdraws the texts, even in mid-batch."""
        size = sum(len(part) + _OVERHEAD_CHARACTERS for text in texts for part in fields(text))
        if size > self._room:
            raise Busy
        lanes = self._lanes_of(texts)
        parts = collections.defaultdict(list)
        for lane, text in zip(lanes, texts, strict=True):
            parts[lane].append(text)
        work = [asyncio.ensure_future(lane.score(own)) for lane, own in parts.items()]
        self._room -= size
        try:
            found = dict(zip(parts, map(iter, await asyncio.gather(*work)), strict=True))
            return [next(found[lane]) for lane in lanes]
        finally:
            self._room += size
            for task in work:
                task.cancel()

    async def run(self) -> None:
        """Run the lanes until cancelled, and then end their threads, unless a model hangs."""
        try:
            async with asyncio.TaskGroup() as group:
                for lane in self._lanes:
                    group.create_task(lane.run())
        finally:
            await asyncio.sleep(0)  # This lets the cancelled batches mark their jobs as dropped.
            deadline = time.monotonic() + _STOPPING_SECONDS
            for lane in self._lanes:
                lane.thread.stop(deadline)

    def _lanes_of(self, texts: Sequence[Text]) -> list[_Lane]:
        """Return the lane of each text of a request.

        A long text goes to the long lane. The others stay together, in the lane for their total
        size.
        """
        lengths = list(map(length_of, texts))
        others = sum(length for length in lengths if length <= _LONG_CHARACTERS)
        if others > _LONG_CHARACTERS:
            lane = self._bulk
        elif others > _SHORT_CHARACTERS or len(texts) > _BATCH_TEXTS:
            lane = self._medium
        else:
            lane = self._short
        return [self._long if length > _LONG_CHARACTERS else lane for length in lengths]


@dataclass(eq=False)
class _Pending:
    texts: Sequence[Text]
    done: asyncio.Future[list[Detection]]
    found: list[Detection] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)


class _Lane:
    """Makes batches of one text from each request in turn, so no large one delays a small one."""

    def __init__(self, thread: _ScoringThread, count: Count, batch_texts: int) -> None:
        self.thread, self._count, self._batch_texts = thread, count, batch_texts
        self._waiting: list[_Pending] = []
        self._has_work = asyncio.Event()

    @property
    def waiting_texts(self) -> int:
        return sum(len(request.texts) - len(request.found) for request in self._waiting)

    @property
    def waited_seconds(self) -> float:
        return max((time.monotonic() - request.began for request in self._waiting), default=0)

    async def score(self, texts: Sequence[Text]) -> list[Detection]:
        request = _Pending(texts, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._has_work.set()
        try:
            return await request.done
        finally:
            self._waiting.remove(request)

    async def run(self) -> None:
        is_crowded = False
        while True:
            await self._has_work.wait()
            if is_crowded or len(self._waiting) > 1:  # A lone caller has nobody to wait for.
                await self._let_others_join()
            else:
                await asyncio.sleep(0)  # An answered request leaves the list in this turn.
            if parts := self._next_batch():
                is_crowded = len(parts) > 1
                await self._answer(parts)
            else:
                self._has_work.clear()

    async def _let_others_join(self) -> None:
        for _ in range(_MOST_JOINING_WAITS):
            before = len(self._waiting), self.waiting_texts
            if before[1] >= self._batch_texts:
                return
            await asyncio.sleep(_JOINING_SECONDS)
            if before == (len(self._waiting), self.waiting_texts):
                return

    def _next_batch(self) -> dict[_Pending, list[Text]]:
        owners, texts = itertools.tee(self._in_turns())
        chunks = in_chunks((text for _, text in texts), self._batch_texts, _BATCH_CHARACTERS)
        chunk = next(chunks, [])
        parts = collections.defaultdict(list)
        for request, text in itertools.islice(owners, len(chunk)):
            parts[request].append(text)
        self._waiting.sort(key=parts.__contains__)  # Those that were left out go first next time.
        return parts

    def _in_turns(self) -> Iterator[tuple[_Pending, Text]]:
        for turn in range(self._batch_texts):
            for request in self._waiting:
                if not request.done.done() and len(request.found) + turn < len(request.texts):
                    yield request, request.texts[len(request.found) + turn]

    async def _answer(self, parts: dict[_Pending, list[Text]]) -> None:
        parts = {request: own for request, own in parts.items() if not request.done.done()}
        if not parts:
            return
        try:
            detections = await self._while_wanted(parts)
        except RuntimeError as error:
            for request, own in parts.items():
                if len(parts) > 1:  # Score each alone, so that only the one at fault fails.
                    await self._answer({request: own})
                elif not request.done.done():
                    request.done.set_exception(error)
            return
        if detections is None:
            await self._answer(parts)
            return
        self._count(_texts_of(parts.values()), detections)
        found = iter(detections)
        for request, own in parts.items():
            request.found += itertools.islice(found, len(own))
            if len(request.found) == len(request.texts) and not request.done.done():
                request.done.set_result(request.found)

    async def _while_wanted(self, parts: dict[_Pending, list[Text]]) -> list[Detection] | None:
        """Score the batch, but give up with None once half of it is for callers who have left.

        If it gave up any earlier, callers who keep leaving could starve the others.
        """
        work = asyncio.ensure_future(self.thread.score(_texts_of(parts.values())))
        sizes = {request.done: sum(map(length_of, own)) + 1 for request, own in parts.items()}
        try:
            while not work.done():
                wanted = [done for done in sizes if not done.done()]
                if 2 * sum(sizes[done] for done in wanted) <= sum(sizes.values()):
                    return None
                await asyncio.wait([work, *wanted], return_when="FIRST_COMPLETED")
            return work.result()
        finally:
            work.cancel()


def _texts_of(parts: Iterable[list[Text]]) -> list[Text]:
    return [text for own in parts for text in own]


class _ScoringThread:
    """Scores a lane's batches. It is a daemon, so a model that hangs cannot block the exit."""

    def __init__(self, score: Score, turns: _Turns, turn_seconds: float) -> None:
        self._score, self._turns, self.turn_seconds = score, turns, turn_seconds
        self._watcher = pauses.Watcher(self._pause)
        self._job: _Job | None = None
        self._stepped = 0.0
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=THREAD_NAME, daemon=True)
        self._thread.start()

    @property
    def step_seconds(self) -> float:
        """The time since the running job last passed a pause point."""
        return 0 if self._job is None else time.monotonic() - self._stepped

    @property
    def is_stalled(self) -> bool:
        return self.step_seconds > _STALLED_SECONDS and not self._watcher.is_unbroken

    async def score(self, texts: list[Text]) -> list[Detection]:
        """Score the texts on this thread. Cancelling it ends the work at the next pause point."""
        self._jobs.put(job := _Job(texts))
        try:
            return await asyncio.wrap_future(job.done)
        finally:
            job.is_dropped = True

    def stop(self, deadline: float) -> None:
        self._jobs.put(None)
        self._thread.join(max(0, deadline - time.monotonic()))

    def step(self) -> None:
        """Note that the thread is making progress, and end its job if that was dropped."""
        self._stepped = time.monotonic()
        if self._job and self._job.is_dropped:
            raise _Dropped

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
                except _Dropped:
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


class _Turns:
    """Lets one thread run at a time. Side by side, they would fight for the cores and the GIL."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holder: _ScoringThread | None = None
        self._line: collections.deque[_ScoringThread] = collections.deque()
        self._since = 0.0

    def is_over(self, thread: _ScoringThread) -> bool:
        is_long = time.monotonic() - self._since >= thread.turn_seconds
        return self._holder is not thread or (is_long and bool(self._line))

    def wait(self, thread: _ScoringThread) -> None:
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

    def leave(self, thread: _ScoringThread) -> None:
        with self._changed:
            if self._holder is thread:
                self._holder = None
                self._changed.notify_all()


class _Dropped(BaseException):
    """Ends a job that nobody awaits. It is no Exception, so that detectors do not catch it."""


@dataclass
class _Job:
    texts: list[Text]
    done: Future[list[Detection]] = field(default_factory=Future)
    is_dropped: bool = False
