"""The service's application: its routes, its health check and its OpenAPI description."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable
from importlib import metadata
from typing import Any, Literal

import prometheus_client as prometheus
import pydantic
from fastapi import FastAPI, Request, Response, Security
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from textattack_detect._console import printable
from textattack_detect._memory.memory import Memory, Ruling
from textattack_detect._models.remote.formats import GUARD_KEY
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._reports.html import rendered
from textattack_detect._service import admission
from textattack_detect._service.admission import MAX_TEXTS, Settings
from textattack_detect._service.routes import REFUSALS, Routes, Verdict
from textattack_detect._text import fields

# /health reports a wait of this share of the time limit, well before callers are refused for it.
_LONG_WAIT = 0.1
# An idle service too must forget on time, keep up with its replicas, and notice a failed server.
_UPDATE_SECONDS = 1.0
_SENDER = {"type": ["string", "integer", "null"]}
_DECISION = {"type": ["string", "integer"], "description": "allow, block, or the true class"}


class Problem(pydantic.BaseModel):
    error: str


class Taken(pydantic.BaseModel):
    taken: int


class Health(pydantic.BaseModel):
    status: Literal["ok", "busy", "degraded"] = pydantic.Field(
        description="Busy while a request waits long, and degraded while the memory is unreachable."
    )
    drift: bool = pydantic.Field(description="Whether the traffic has left the calibration.")
    memory: Literal["ok", "unreachable", "off"] = pydantic.Field(
        description="Unreachable while its server or file fails. Texts are still judged then."
    )


def application(
    monitor: Monitor, memory: Memory | None, settings: Settings, ending: asyncio.Event
) -> FastAPI:
    """Build the app. Once `ending` is set, it refuses the requests that are still open."""
    routes, width = Routes(monitor, memory, settings, ending), len(fields(monitor.probe))
    classes = list(map(printable, monitor.classes or []))
    window = monitor.victim.encoder and monitor.victim.encoder.reading.window
    facts = {"classes": classes, "limit": settings.max_characters, "tokens": window}
    shown: Any = {
        "token": bool(settings.token),
        "details": settings.details,
        "memory": bool(memory),
    }
    page = rendered("service", pairs=width > 1, data=facts, **shown)

    @contextlib.asynccontextmanager
    async def running(_: FastAPI) -> AsyncIterator[None]:
        work = [routes.batcher.run(), *([_updating(memory)] if memory else [])]
        tasks = list(map(asyncio.create_task, work))
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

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
    # This only puts the token into the OpenAPI description. `admission` checks it.
    bearer = [Security(HTTPBearer(auto_error=False))]
    secured = bearer if settings.token else []
    verdict: Any = (Ruling if memory else Detection) if settings.details else Verdict
    problems: Any = {code: {"model": Problem, "description": own} for code, own in REFUSALS.items()}
    app.post(
        "/v1/score",
        dependencies=secured,
        response_model=pydantic.create_model("Results", results=(list[verdict], ...)),
        responses=problems,
        openapi_extra=_request_body(width, settings, {}, {"senders": _SENDER}),
    )(routes.score)
    app.post(
        "/v1/feedback",
        dependencies=bearer,
        response_model=Taken,
        responses=problems,
        openapi_extra=_request_body(width, settings, {"decisions": _DECISION}, {}),
        include_in_schema=bool(settings.feedback_token),
    )(routes.feedback)

    @app.get("/health")
    async def health() -> Health:
        """It answers once every model is loaded, and with 503 while short texts are held up."""
        long_wait = _LONG_WAIT * settings.answer_seconds
        if routes.batcher.held_up_seconds > long_wait:
            raise HTTPException(503, f"Scoring has been held up for over {long_wait:g} seconds.")
        is_busy = routes.batcher.waited_seconds > long_wait
        remembers: Any = memory.status if memory else "off"
        return Health(
            status="degraded" if remembers == "unreachable" else "busy" if is_busy else "ok",
            drift=routes.metrics.drift.alarm is not None,
            memory=remembers,
        )

    @app.get("/metrics", dependencies=secured, response_class=Response)
    async def metrics(request: Request) -> Response:
        """In the text format of Prometheus."""
        admission.require_caller(request, settings.token)
        figures = prometheus.generate_latest(routes.metrics.registry)
        return Response(figures, media_type="text/plain; version=0.0.4")

    @app.get("/", include_in_schema=False)
    async def trial_page() -> Response:
        return HTMLResponse(page, headers={"X-Frame-Options": "DENY"})

    return app


async def _updating(memory: Memory) -> None:
    while True:
        await asyncio.sleep(_UPDATE_SECONDS)
        await asyncio.to_thread(memory.update)


def _with_classes(describe: Callable[[], dict[str, Any]], monitor: Monitor) -> dict[str, Any]:
    """Add what a program needs to read the answers, as our own attacks on a service do."""
    own = monitor.victim.classes
    names = own.names or list(map(str, range(own.count)))
    protect = [names[number] for number in own.protected]
    about = {"classes": names, "protect": protect, "blocking_labels": own.blocking_labels}
    return describe() | {GUARD_KEY: about}


def _request_body(
    width: int, settings: Settings, required: dict[str, Any], optional: dict[str, Any]
) -> dict[str, Any]:
    """Describe for OpenAPI a body with texts, and with these other lists of one item for each.

    FastAPI cannot do so, because we read the body ourselves to check its size before parsing.
    """
    text: dict[str, Any] = {"type": "string", "maxLength": settings.max_characters}
    if width > 1:
        text = {"type": "array", "items": text, "minItems": width, "maxItems": width}
    lists = {
        name: {"type": "array", "items": item, "maxItems": MAX_TEXTS}
        for name, item in ({"texts": text} | required | optional).items()
    }
    schema = {"type": "object", "required": ["texts", *required], "properties": lists}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
