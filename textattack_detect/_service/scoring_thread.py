"""The one thread that runs the models. A model that hangs must not keep the service from ending."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from textattack_detect._monitor.detection import Detection
from textattack_detect._text import Text

Score = Callable[[list[Text]], list[Detection]]
_STOPPING_SECONDS = 10


class ScoringThread:
    def __init__(self, score: Score) -> None:
        self._score = score
        self._began: float | None = None
        self._jobs: queue.SimpleQueue[tuple[list[Text], Future[list[Detection]]] | None]
        self._jobs = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def busy_seconds(self) -> float:
        """With its present batch."""
        return 0 if (began := self._began) is None else time.monotonic() - began

    async def score(self, texts: list[Text]) -> list[Detection]:
        future: Future[list[Detection]] = Future()
        self._jobs.put((texts, future))
        return await asyncio.wrap_future(future)

    def stop(self) -> None:
        self._jobs.put(None)
        self._thread.join(_STOPPING_SECONDS)

    def _work(self) -> None:
        for texts, future in iter(self._jobs.get, None):
            if future.set_running_or_notify_cancel():
                self._began = time.monotonic()
                try:
                    future.set_result(self._score(texts))
                except BaseException as error:  # A tokenizer's panic is no Exception.
                    failure = RuntimeError()
                    failure.__cause__ = error
                    future.set_exception(failure)
                self._began = None
