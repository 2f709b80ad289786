"""Score the texts of concurrent requests together, with long texts apart from short ones."""

import asyncio
import collections
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from textattack_detect._monitor.detection import Detection
from textattack_detect._service.scoring_thread import Score, ScoringThread, Turns
from textattack_detect._text import Text, fields, in_chunks, length_of

Count = Callable[[Sequence[Text], Sequence[Detection]], None]

# Larger batches gain little speed, and keep a newcomer waiting.
_BATCH_TEXTS, _BATCH_CHARACTERS = 64, 12_000
_SHORT_CHARACTERS, _LONG_CHARACTERS = 500, 3000
# A short request is mostly answered within one turn.
_SHORT_TURN_SECONDS, _TURN_SECONDS = 0.4, 0.1
# Callers who were just answered send again at once. A short wait lets them into the next batch.
_PAUSE_SECONDS, _MOST_PAUSES = 0.004, 10
# What a waiting text costs besides its characters.
_OVERHEAD = 100
_STOPPING_SECONDS = 2


class Busy(Exception):
    pass


@dataclass(eq=False)
class _Request:
    texts: Sequence[Text]
    done: asyncio.Future[list[Detection]]
    found: list[Detection] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)


class Batcher:
    """Work of each size has a lane. The lanes share the time, so none waits for another to end."""

    def __init__(self, score: Score, count: Count, max_waiting_characters: int) -> None:
        self._room, turns = max_waiting_characters, Turns()

        def lane(seconds: float = _TURN_SECONDS, texts: int = _BATCH_TEXTS) -> _Lane:
            return _Lane(ScoringThread(score, turns, seconds), count, texts)

        self._lanes = lane(_SHORT_TURN_SECONDS), lane(), lane(), lane(texts=1)
        self._short, self._medium, self._bulk, self._long = self._lanes

    @property
    def waiting_texts(self) -> int:
        return sum(lane.waiting_texts for lane in self._lanes)

    @property
    def waited_seconds(self) -> float:
        """Of the oldest open request."""
        return max(lane.waited_seconds for lane in self._lanes)

    @property
    def held_up_seconds(self) -> float:
        """How long a short request has waited, or a model has been at one step."""
        return max(self._short.waited_seconds, *(own.thread.step_seconds for own in self._lanes))

    async def score(self, texts: Sequence[Text]) -> list[Detection]:
        """Cancelling it withdraws the texts, also those that are being scored."""
        size = sum(len(part) + _OVERHEAD for text in texts for part in fields(text))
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
        """Until it is cancelled. It then ends its threads, unless a model hangs."""
        try:
            async with asyncio.TaskGroup() as group:
                for lane in self._lanes:
                    group.create_task(lane.run())
        finally:
            await asyncio.sleep(0)  # The batches that were cancelled are now marked as dropped.
            deadline = time.monotonic() + _STOPPING_SECONDS
            for lane in self._lanes:
                lane.thread.stop(deadline)

    def _lanes_of(self, texts: Sequence[Text]) -> list["_Lane"]:
        """A long text goes by its own length, and the others by theirs together."""
        lengths = list(map(length_of, texts))
        others = sum(length for length in lengths if length <= _LONG_CHARACTERS)
        lane = self._bulk if others > _LONG_CHARACTERS else self._medium
        lane = self._short if others <= _SHORT_CHARACTERS and len(texts) <= _BATCH_TEXTS else lane
        return [self._long if length > _LONG_CHARACTERS else lane for length in lengths]


class _Lane:
    """Requests take turns, a text each, so a large one does not hold up a small one."""

    def __init__(self, thread: ScoringThread, count: Count, batch_texts: int) -> None:
        self.thread, self._count, self._batch_texts = thread, count, batch_texts
        self._waiting: list[_Request] = []
        self._has_work = asyncio.Event()

    @property
    def waiting_texts(self) -> int:
        return sum(len(request.texts) - len(request.found) for request in self._waiting)

    @property
    def waited_seconds(self) -> float:
        return max((time.monotonic() - request.began for request in self._waiting), default=0)

    async def score(self, texts: Sequence[Text]) -> list[Detection]:
        request = _Request(texts, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._has_work.set()
        try:
            return await request.done
        finally:
            self._waiting.remove(request)

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            await self._let_others_join()
            if parts := self._next_batch():
                await self._answer(parts)
            else:
                self._has_work.clear()

    async def _let_others_join(self) -> None:
        for _ in range(_MOST_PAUSES):
            before = len(self._waiting), self.waiting_texts
            if before[1] >= self._batch_texts:
                return
            await asyncio.sleep(_PAUSE_SECONDS)
            if before == (len(self._waiting), self.waiting_texts):
                return

    def _next_batch(self) -> dict[_Request, list[Text]]:
        owners, texts = itertools.tee(self._in_turns())
        chunks = in_chunks((text for _, text in texts), self._batch_texts, _BATCH_CHARACTERS)
        chunk = next(chunks, [])
        parts = collections.defaultdict(list)
        for request, text in itertools.islice(owners, len(chunk)):
            parts[request].append(text)
        self._waiting.sort(key=parts.__contains__)  # Those that were left out go first next time.
        return parts

    def _in_turns(self) -> Iterator[tuple[_Request, Text]]:
        for turn in range(self._batch_texts):
            for request in self._waiting:
                if not request.done.done() and len(request.found) + turn < len(request.texts):
                    yield request, request.texts[len(request.found) + turn]

    async def _answer(self, parts: dict[_Request, list[Text]]) -> None:
        parts = {request: own for request, own in parts.items() if not request.done.done()}
        if not parts:
            return
        try:
            detections = await self._while_wanted(parts)
        except RuntimeError as error:
            for request, own in parts.items():
                if len(parts) > 1:  # Only the request that causes it must fail.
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

    async def _while_wanted(self, parts: dict[_Request, list[Text]]) -> list[Detection] | None:
        """None once half of the batch is for callers who have left.

        To start anew for fewer would let callers who keep leaving starve the others.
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
