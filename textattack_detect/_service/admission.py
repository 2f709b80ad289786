"""The service's settings, and the checks of who may ask and for how much.

A refusal never repeats what was sent.
"""

import contextlib
import hmac
import ipaddress
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from textattack_detect._defaults import FEEDBACK_TOKEN_VARIABLE, SERVED_CHARACTERS, SERVED_SECONDS
from textattack_detect._errors import DetectError
from textattack_detect._text import Text, as_text, fields

MAX_TEXTS = 1000
MAX_BODY_BYTES = 4_000_000
MAX_CONNECTIONS = 1000

_EXAMPLE = '{"texts": ["a fine film"]}'


@dataclass(frozen=True)
class Settings:
    token: str | None = field(default=None, repr=False)
    feedback_token: str | None = field(default=None, repr=False)
    details: bool = False
    max_characters: int = SERVED_CHARACTERS
    answer_seconds: float = SERVED_SECONDS
    arrival_seconds: float = 10
    """The time within which a whole request must arrive."""
    stopping_seconds: float = 30
    """The time that open requests still get once the service is told to stop."""
    max_waiting_characters: int = 2 * MAX_BODY_BYTES


class Refusal(JSONResponse):
    """Answers at once, and then lets the rest of the request arrive.

    A caller who is still sending would otherwise see a broken connection, and not the answer.
    """

    def __init__(self, error: HTTPException, is_unread: bool) -> None:
        super().__init__({"error": error.detail}, error.status_code, error.headers)
        self._is_unread = is_unread

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        while self._is_unread and (await receive()).get("more_body"):
            pass
        await send({"type": "http.response.body"})


def require_caller(request: Request, token: str | None) -> None:
    """Refuse a request that lacks the token. With no token set, refuse all but local callers."""
    headers = request.headers
    if token is not None:
        if not _bears(request, token):
            problem = "Send the service's token, as the header Authorization: Bearer TOKEN."
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        return
    # Any page in the operator's browser can reach loopback, even under the page's own host name
    # (DNS rebinding). So both the Host and the Origin are checked.
    host = headers.get("host", "localhost")
    if not _is_loopback(host) or headers.get("origin", f"//{host}").partition("//")[2] != host:
        problem = "With no token, the service answers only as localhost, and no other site's page."
        raise HTTPException(403, problem)


def require_reviewer(request: Request, settings: Settings) -> None:
    """Refuse all but the holder of the feedback token, or a sender could clear their own spam."""
    if settings.feedback_token is None:
        raise HTTPException(
            403, f"The service takes feedback only if it is started with {FEEDBACK_TOKEN_VARIABLE}."
        )
    if settings.token is not None and _bears(request, settings.token):
        raise HTTPException(403, "That token may only score. Feedback has a token of its own.")
    require_caller(request, settings.feedback_token)


def _bears(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    is_right = hmac.compare_digest(given.strip().encode("latin-1"), token.encode())
    return scheme.lower() == "bearer" and is_right


async def texts_of(
    request: Request, like: Text, settings: Settings
) -> tuple[list[Text], dict[str, Any]]:
    """Return a request's texts, which must be single ones or pairs as `like` is, and its body."""
    try:
        given = json.loads(await _body(request))
    except (ValueError, RecursionError):
        raise HTTPException(400, f"The body is not JSON in UTF-8, such as {_EXAMPLE}.") from None
    items = given.get("texts") if isinstance(given, dict) else None
    if not isinstance(items, list):
        raise HTTPException(422, f'The body must hold a list "texts", as {_EXAMPLE} does.')
    if len(items) > MAX_TEXTS:
        raise HTTPException(413, f"A request may hold {MAX_TEXTS:,} texts, not {len(items):,}.")
    return [_text(item, number, like, settings) for number, item in enumerate(items)], given


@contextlib.contextmanager
def refusing_bad_fields() -> Iterator[None]:
    try:
        yield
    except DetectError as error:
        raise HTTPException(422, str(error)) from None


def _text(item: object, number: int, like: Text, settings: Settings) -> Text:
    parts = item if isinstance(item, list) else [item]
    if (size := sum(len(p) for p in parts if isinstance(p, str))) > settings.max_characters:
        limit = f"the limit is {settings.max_characters:,}"
        raise HTTPException(413, f"texts[{number}] has {size:,} characters, and {limit}.")
    if len(parts) == len(fields(like)) and isinstance(item, str) == isinstance(like, str):
        with contextlib.suppress(DetectError):
            return as_text(item)
    kind = "a string" if isinstance(like, str) else "a list of two strings"
    raise HTTPException(422, f"texts[{number}] must be {kind}.")


async def _body(request: Request) -> bytearray:
    too_large = HTTPException(413, f"A request may have {MAX_BODY_BYTES:,} bytes.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    while not has_arrived(request):
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        request.state.has_arrived = not message.get("more_body")
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return body


def has_arrived(request: Request) -> bool:
    return bool(getattr(request.state, "has_arrived", False))


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
