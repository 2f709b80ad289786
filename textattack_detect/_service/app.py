"""The service's routes and what they count. A route's docstring is its OpenAPI description."""

import asyncio
import contextlib
import dataclasses
import functools
import json
import time
from collections.abc import AsyncIterator, Callable, Sequence
from importlib import metadata
from typing import Any, Literal

import prometheus_client as prometheus
import pydantic
from fastapi import FastAPI, Request, Response, Security
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from textattack_detect._console import notice, printable
from textattack_detect._errors import Halt, place_of
from textattack_detect._models.classes import Answer
from textattack_detect._models.remote.formats import GUARD_KEY
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.drift import DriftWatch
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._reports.html import rendered
from textattack_detect._service import admission
from textattack_detect._service.admission import MAX_TEXTS, Settings
from textattack_detect._service.scheduling import Batcher, Busy
from textattack_detect._text import Text, fields

# The status that nginx logs for a caller who has hung up.
_GONE = 499
# /health reports a wait of this share of the time limit, well before callers are refused for it.
_LONG_WAIT = 0.1
# These are the buckets of the two histograms.
_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)
_TEXTS = (1, 2, 4, 8, 16, 32, 64)
_REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The service has no token, and was not addressed as localhost.",
    408: "The request took too long to arrive.",
    413: "The request, or one of its texts, is over a limit.",
    422: "The body holds no list of texts of the kind that the model takes.",
    429: "Too many texts are waiting.",
    500: "The model failed on one of the texts.",
    503: "The texts were not scored within the time limit, or before the service stopped.",
}


class Verdict(pydantic.BaseModel):
    flagged: bool = pydantic.Field(description="Whether the text looks attacked.")
    prediction: Answer | None = pydantic.Field(
        description="The model's own class, or its labels. Null if it failed on this text."
    )
    robust_prediction: Answer | None = pydantic.Field(description="The answer to act on.")


class Problem(pydantic.BaseModel):
    error: str


class Health(pydantic.BaseModel):
    status: Literal["ok", "busy"] = pydantic.Field(description="Busy while a request waits long.")
    drift: bool = pydantic.Field(description="Whether the traffic has left the calibration.")


def application(monitor: Monitor, settings: Settings, ending: asyncio.Event) -> FastAPI:
    """Build the app. Once `ending` is set, it refuses the requests that are still open."""
    scoring, width = _ScoreRoute(monitor, settings, ending), len(fields(monitor.probe))
    classes = list(map(printable, monitor.classes or []))
    page = rendered("service", pairs=width > 1, token=bool(settings.token), data=classes)

    @contextlib.asynccontextmanager
    async def running(_: FastAPI) -> AsyncIterator[None]:
        batches = asyncio.create_task(scoring.batcher.run())
        yield
        batches.cancel()
        await asyncio.wait([batches])

    async def refused(request: Request, error: HTTPException) -> Response:
        return admission.Refusal(error, not admission.has_arrived(request))

    app = FastAPI(
        title="textattack-detect",
        version=metadata.version("textattack-detect"),
        description="The classes, from 0: " + ", ".join(classes) if classes else "",
        lifespan=running,
        exception_handlers={HTTPException: refused},
        # These two pages would fetch their scripts from another site.
        docs_url=None,
        redoc_url=None,
    )
    app.openapi = functools.partial(_with_classes, app.openapi, monitor)  # type: ignore[method-assign]
    # This only puts the token into the OpenAPI description. `require_caller` checks it.
    secured = [Security(HTTPBearer(auto_error=False))] if settings.token else []
    verdict: Any = Detection if settings.details else Verdict
    app.post(
        "/v1/score",
        name="score",
        dependencies=secured,
        response_model=pydantic.create_model("Results", results=(list[verdict], ...)),
        responses={
            code: {"model": Problem, "description": said} for code, said in _REFUSALS.items()
        },
        openapi_extra={"requestBody": _request_body(width, settings)},
    )(scoring.answer)

    @app.get("/health")
    async def health() -> Health:
        """It answers once every model is loaded, and with 503 while short texts are held up."""
        long_wait = _LONG_WAIT * settings.answer_seconds
        if scoring.batcher.held_up_seconds > long_wait:
            raise HTTPException(503, f"Scoring has been held up for over {long_wait:g} seconds.")
        is_busy = scoring.batcher.waited_seconds > long_wait
        drift = scoring.metrics.drift.alarm is not None
        return Health(status="busy" if is_busy else "ok", drift=drift)

    @app.get("/metrics", dependencies=secured, response_class=Response)
    async def metrics(request: Request) -> Response:
        """In the text format of Prometheus."""
        admission.require_caller(request, settings.token)
        figures = prometheus.generate_latest(scoring.metrics.registry)
        return Response(figures, media_type="text/plain; version=0.0.4")

    @app.get("/", include_in_schema=False)
    async def trial_page() -> Response:
        return HTMLResponse(page, headers={"X-Frame-Options": "DENY"})

    return app


def _with_classes(describe: Callable[[], dict[str, Any]], monitor: Monitor) -> dict[str, Any]:
    """Add what a program needs to read the answers, as our own attacks on a service do."""
    own = monitor.victim.classes
    names = own.names or list(map(str, range(own.count)))
    protect = [names[number] for number in own.protected]
    about = {"classes": names, "protect": protect, "blocking_labels": own.blocking_labels}
    return describe() | {GUARD_KEY: about}


class _ScoreRoute:
    """Answers POST /v1/score, and owns the batcher and the metrics."""

    def __init__(self, monitor: Monitor, settings: Settings, ending: asyncio.Event) -> None:
        self._monitor, self._settings, self._ending = monitor, settings, ending
        self.metrics = _Metrics(monitor)
        self.batcher = Batcher(monitor.score, self.metrics.count, settings.max_waiting_characters)
        self.metrics.waiting.set_function(lambda: self.batcher.waiting_texts)

    async def answer(self, request: Request) -> Response:
        """One verdict for each text, in their order."""
        start, status = time.monotonic(), _GONE
        try:
            admission.require_caller(request, self._settings.token)
            texts = await admission.texts_of(request, self._monitor.probe, self._settings)
            results = list(map(self._shown, await self._detections(request, texts)))
            status = 200
            self.metrics.seconds.observe(time.monotonic() - start)
            return Response(json.dumps({"results": results}), media_type="application/json")
        except ClientDisconnect:
            return Response(status_code=_GONE)
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self.metrics.requests.labels(status).inc()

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
            raise HTTPException(503, f"{_REFUSALS[503]} Send fewer at a time, or try again later.")
        if isinstance(error := work.exception(), Busy):
            raise HTTPException(429, _REFUSALS[429], {"Retry-After": "5"})
        if error is not None and isinstance(error.__cause__, Halt):
            # The error's message is not logged, as the endpoint may quote a text.
            notice("the classifier's endpoint does not answer.")
            raise HTTPException(503, "The classifier does not answer. Try again later.")
        if error is not None:
            while error.__cause__:
                error = error.__cause__
            # The error's message is not logged, as it may quote the text.
            notice(f"scoring failed with {place_of(error)}.")
            raise HTTPException(500, _REFUSALS[500])
        return work.result()

    def _shown(self, detection: Detection) -> dict[str, Any]:
        if self._settings.details:
            return dataclasses.asdict(detection)
        return {name: getattr(detection, name) for name in Verdict.model_fields}


class _Metrics:
    """What the service counts, for Prometheus. No figure holds a text."""

    def __init__(self, monitor: Monitor) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.drift = DriftWatch(monitor)
        counter = functools.partial(prometheus.Counter, namespace="guard", registry=registry)
        gauge = functools.partial(prometheus.Gauge, namespace="guard", registry=registry)
        histogram = functools.partial(prometheus.Histogram, namespace="guard", registry=registry)
        self.requests = counter("requests", "Requests to score, by status.", ["status"])
        self.seconds = histogram("request_seconds", "The time to answer one.", buckets=_SECONDS)
        self.waiting = gauge("waiting_texts", "Texts that are not yet answered.")
        self._batches = histogram("batch_texts", "Texts that are scored together.", buckets=_TEXTS)
        self._texts = counter("texts", "Texts that were scored, by verdict.", ["verdict"])
        self._changed = counter("changed_answers", "Texts with another robust prediction.")
        drifting = gauge("drift", "1 while the traffic does not score as calibrated.")
        drifting.set_function(lambda: self.drift.alarm is not None)
        ends = gauge("allowed_flag_rate", "The rates that the calibration allows.", ["end"])
        for end, rate in zip(("low", "high"), self.drift.allowed, strict=True):
            ends.labels(end).set(rate)
        for verdict in ("passed", "flagged", "blocked"):
            self._texts.labels(verdict)

    def count(self, texts: Sequence[Text], detections: Sequence[Detection]) -> None:
        self._batches.observe(len(texts))
        for found in detections:
            verdict = "blocked" if found.blocked else "flagged" if found.flagged else "passed"
            self._texts.labels(verdict).inc()
            self._changed.inc(found.robust_prediction != found.prediction)
        was_drifting = self.drift.alarm is not None
        if alarm := self.drift.add(texts, detections):
            notice(alarm)
        if (alarm or was_drifting) and self.drift.alarm is None:
            notice("the texts score as calibrated again.")


def _request_body(width: int, settings: Settings) -> dict[str, Any]:
    """Describe the body for OpenAPI.

    FastAPI cannot do so, because we read the body ourselves to check its size before parsing.
    """
    text: dict[str, Any] = {"type": "string", "maxLength": settings.max_characters}
    if width > 1:
        text = {"type": "array", "items": text, "minItems": width, "maxItems": width}
    texts = {"type": "array", "items": text, "maxItems": MAX_TEXTS}
    schema = {"type": "object", "required": ["texts"], "properties": {"texts": texts}}
    return {"required": True, "content": {"application/json": {"schema": schema}}}
