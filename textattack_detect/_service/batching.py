"""Score the texts of concurrent requests together, on one thread."""

import asyncio
import collections
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from textattack_detect._monitor.detection import Detection
from textattack_detect._service.scoring_thread import ScoringThread
from textattack_detect._text import Text, fields, in_chunks

# Larger batches gain little speed, and keep a newcomer waiting.
_BATCH_TEXTS, _BATCH_CHARACTERS = 64, 12_000
# Callers who were just answered send again at once. A short wait lets them into the next batch.
_PAUSE_SECONDS, _MOST_PAUSES = 0.004, 10
# What a waiting text costs besides its characters.
_OVERHEAD = 100


class Busy(Exception):
    pass


@dataclass(eq=False)
class _Request:
    texts: Sequence[Text]
    done: asyncio.Future[list[Detection]]
    found: list[Detection] = field(default_factory=list)


class Batcher:
    """Requests take turns, a text each, so a large one does not hold up a small one."""

    def __init__(self, thread: ScoringThread, max_waiting_characters: int) -> None:
        self._thread, self._room = thread, max_waiting_characters
        self._waiting: list[_Request] = []
        self._has_work = asyncio.Event()

    @property
    def waiting_texts(self) -> int:
        return sum(len(request.texts) - len(request.found) for request in self._waiting)

    async def score(self, texts: Sequence[Text]) -> list[Detection]:
        """Cancelling it withdraws the texts that are not yet being scored."""
        if not texts:
            return []
        size = sum(len(part) + _OVERHEAD for text in texts for part in fields(text))
        if size > self._room:
            raise Busy
        request = _Request(texts, asyncio.get_running_loop().create_future())
        self._room -= size
        self._waiting.append(request)
        self._has_work.set()
        try:
            return await request.done
        finally:
            self._room += size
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
            if before[1] >= _BATCH_TEXTS:
                return
            await asyncio.sleep(_PAUSE_SECONDS)
            if before == (len(self._waiting), self.waiting_texts):
                return

    def _next_batch(self) -> dict[_Request, list[Text]]:
        owners, texts = itertools.tee(self._in_turns())
        chunk = next(in_chunks((text for _, text in texts), _BATCH_TEXTS, _BATCH_CHARACTERS), [])
        parts = collections.defaultdict(list)
        for request, text in itertools.islice(owners, len(chunk)):
            parts[request].append(text)
        self._waiting.sort(key=parts.__contains__)  # Those that were left out go first next time.
        return parts

    def _in_turns(self) -> Iterator[tuple[_Request, Text]]:
        for turn in range(_BATCH_TEXTS):
            for request in self._waiting:
                if not request.done.done() and len(request.found) + turn < len(request.texts):
                    yield request, request.texts[len(request.found) + turn]

    async def _answer(self, parts: dict[_Request, list[Text]]) -> None:
        texts = [text for own in parts.values() for text in own]
        try:
            found = iter(await self._thread.score(texts))
        except RuntimeError as error:
            for request, own in parts.items():
                if len(parts) > 1:  # Only the request that causes it must fail.
                    await self._answer({request: own})
                elif not request.done.done():
                    request.done.set_exception(error)
            return
        for request, own in parts.items():
            request.found += itertools.islice(found, len(own))
            if len(request.found) == len(request.texts) and not request.done.done():
                request.done.set_result(request.found)
