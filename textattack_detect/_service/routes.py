"""The two routes that take texts. A route's docstring is its OpenAPI description."""

import asyncio
import dataclasses
import json
import time
from collections.abc import Sequence
from typing import Any

import pydantic
from fastapi import Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, Halt, place_of
from textattack_detect._memory.memory import Memory, checked_senders
from textattack_detect._models.classes import Answer
from textattack_detect._monitor.detection import Action, Detection
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._service import admission
from textattack_detect._service.admission import Settings
from textattack_detect._service.metrics import Metrics
from textattack_detect._service.scheduling import Batcher, Busy
from textattack_detect._text import Text

# The status that nginx logs for a caller who has hung up.
_GONE = 499
REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The caller may not use this route, or with no token did not address it as localhost.",
    408: "The request took too long to arrive.",
    413: "The request, or one of its texts, is over a limit.",
    422: "The body's lists are missing, or not of the kind that the model takes.",
    429: "Too many texts are waiting.",
    500: "The model failed on one of the texts.",
    503: "The texts were not scored within the time limit, or before the service stopped.",
}


class Verdict(pydantic.BaseModel):
    action: Action = pydantic.Field(description="What to do with the text.")
    flagged: bool = pydantic.Field(description="Whether the text, on its own, looks attacked.")
    prediction: Answer | None = pydantic.Field(
        description="The model's own class, or its labels. Null if it failed on this text."
    )
    robust_prediction: Answer | None = pydantic.Field(description="The answer to serve.")


class Routes:
    """Answers POST /v1/score and /v1/feedback, and owns the batcher and the metrics."""

    def __init__(
        self, monitor: Monitor, memory: Memory | None, settings: Settings, ending: asyncio.Event
    ) -> None:
        self._monitor, self._memory = monitor, memory
        self._settings, self._ending = settings, ending
        self.metrics = Metrics(monitor, memory)
        self.batcher = Batcher(monitor.score, self.metrics.count, settings.max_waiting_characters)
        self.metrics.waiting.set_function(lambda: self.batcher.waiting_texts)

    async def score(self, request: Request) -> Response:
        """One verdict for each text, in their order."""
        start, status = time.monotonic(), _GONE
        try:
            admission.require_caller(request, self._settings.token)
            texts, body = await admission.texts_of(request, self._monitor.probe, self._settings)
            with admission.refusing_bad_fields():
                senders = checked_senders(body.get("senders"), len(texts))
            found: Sequence[Detection] = await self._detections(request, texts)
            if self._memory is not None:
                found = await asyncio.to_thread(self._memory.judge, texts, found, senders)
            for each in found:
                self.metrics.actions.labels(each.action).inc()
            status, results = 200, list(map(self._shown, found))
            self.metrics.seconds.observe(time.monotonic() - start)
            return Response(json.dumps({"results": results}), media_type="application/json")
        except ClientDisconnect:
            return Response(status_code=_GONE)
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self.metrics.requests.labels(status).inc()

    async def feedback(self, request: Request) -> Response:
        """A reviewer's decision on each text. It needs the feedback token.

        A text with "allow" is not held again, and the variants of one with "block" are held.
        """
        admission.require_reviewer(request, self._settings)
        assert self._memory is not None
        try:
            texts, body = await admission.texts_of(request, self._monitor.probe, self._settings)
            with admission.refusing_bad_fields():
                self._memory.checked_decisions(body.get("decisions"), len(texts))
            found = await self._detections(request, texts)
            await asyncio.to_thread(self._memory.feedback, texts, body["decisions"], found)
        except ClientDisconnect:
            return Response(status_code=_GONE)
        except DetectError as error:
            notice(str(error))
            raise HTTPException(503, "The decisions cannot be stored. Send them again.") from None
        self.metrics.decisions.inc(len(texts))
        return Response(json.dumps({"taken": len(texts)}), media_type="application/json")

    async def _detections(self, request: Request, texts: list[Text]) -> list[Detection]:
        """Wait for the detections. The work is dropped if the caller hangs up or time runs out."""
        work = asyncio.ensure_future(self.batcher.score(texts))
        gone = asyncio.ensure_future(request.receive())
        tasks = work, gone, asyncio.ensure_future(self._ending.wait())
        try:
            done, _ = await asyncio.wait(
                tasks, timeout=self._settings.answer_seconds, return_when="FIRST_COMPLETED"
            )
        finally:
            for task in tasks:
                task.cancel()
        if work not in done and gone in done:
            raise ClientDisconnect
        if work not in done:
            raise HTTPException(503, f"{REFUSALS[503]} Send fewer at a time, or try again later.")
        if isinstance(error := work.exception(), Busy):
            raise HTTPException(429, REFUSALS[429], {"Retry-After": "5"})
        if error is not None and isinstance(error.__cause__, Halt):
            # The error's message is not logged, as the endpoint may quote a text.
            notice("the classifier's endpoint does not answer.")
            raise HTTPException(503, "The classifier does not answer. Try again later.")
        if error is not None:
            while error.__cause__:
                error = error.__cause__
            # The error's message is not logged, as it may quote the text.
            notice(f"scoring failed with {place_of(error)}.")
            raise HTTPException(500, REFUSALS[500])
        return work.result()

    def _shown(self, detection: Detection) -> dict[str, Any]:
        if self._settings.details:
            return dataclasses.asdict(detection)
        return {name: getattr(detection, name) for name in Verdict.model_fields}
