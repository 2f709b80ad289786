"""Post JSON to one URL: with its key, at the pace that the server asks for, and with retries."""

import contextlib
import email.utils
import json
import os
import re
import threading
import time
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import httpx
import tenacity

from textattack_detect._cache import cache_path
from textattack_detect._errors import Halt, brief, first_line
from textattack_detect._io.storage import write_whole
from textattack_detect._models import queries
from textattack_detect._models.descriptions import Description

_MAX_REPLY_BYTES = 20_000_000
_ATTEMPTS = 4
_BACK_OFF = tenacity.wait_exponential(multiplier=0.1, max=10)
# Each refusal for haste widens the gap between requests, and each answer narrows it a little.
_FIRST_GAP = 0.005
_WIDEST_GAP = 10.0
_WIDENING = 1.5
_NARROWING = 0.98
_PASSING = {408, 425, 429, *range(500, 600)} - {501, 505}
# A shorter key could be any word of a reply.
_SHORTEST_HIDDEN_KEY = 6


class Failure(Exception):
    """A request got no usable reply. The message says why, and never holds the key."""

    def __init__(self, cause: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(cause)
        self.status, self.wait = status, wait
        self.may_pass = status is None or status in _PASSING
        self.is_haste = status == HTTPStatus.TOO_MANY_REQUESTS or wait is not None


class Client:
    def __init__(self, description: Description, key_variable: str | None, is_victim: bool) -> None:
        """Only a victim's texts count as the run's queries."""
        self._description, self._variable, self._is_victim = description, key_variable, is_victim
        self._url = description.url or ""
        parts = urlsplit(self._url)
        self._origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.name = self._origin + parts.path
        self.has_answered = False
        self._gap = self._next_at = self._slowed_at = 0.0
        self._opened: tuple[int, httpx.Client, threading.Lock] | None = None
        self._key()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}

    def post(self, body: Any, texts: int, stop: threading.Event, *, patient: bool = False) -> Any:
        """Return the parsed reply, or raise the last `Failure`. `stop` ends all waiting.

        A request is tried a few times. If it is `patient` or was only too early, it is tried for
        as long as the description's `patience`.
        """
        failures = 0

        def gives_up(state: tenacity.RetryCallState) -> bool:
            nonlocal failures
            failure: Any = state.outcome and state.outcome.exception()
            failures += not failure.is_haste
            waited = (state.seconds_since_start or 0) + (failure.wait or 0)
            if failure.is_haste and waited > self._description.patience:
                raise self.halt(f"{failure}, and still asks to wait")
            # An address at which nothing has ever listened is more likely mistyped than down.
            waits = patient and (failure.status or self.has_answered)
            is_over = not waits or waited > self._description.patience
            return stop.is_set() or (failures >= _ATTEMPTS and is_over)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, Failure) and e.may_pass),
            stop=gives_up,
            wait=_BACK_OFF,
            sleep=stop.wait,  # type: ignore[arg-type]
            reraise=True,
        )
        return retrying(self._post_once, body, texts, stop)

    def get(self, path: str) -> Any:
        """Return the JSON at a path relative to the URL, or None if the server gives none."""
        with contextlib.suppress(Failure):
            return self._exchange("GET", str(httpx.URL(self._url).join(path)))
        return None

    def halt(self, problem: str) -> Halt:
        return Halt(f"{self.name} {problem}.")

    def note_as_named(self) -> None:
        """Remember that the user has named this host for this variable's key."""
        with contextlib.suppress(OSError):
            write_whole(cache_path("named-hosts", [self._origin, self._variable]), "")

    def require_named(self) -> None:
        """Refuse to send a key to a host that only a saved monitor names."""
        if self._key() and not cache_path("named-hosts", [self._origin, self._variable]).exists():
            raise Halt(
                f"the monitor would send the key in {self._variable} to {self._origin}, which you "
                "have not named on this machine. Give its URL or TOML file as --model, or as "
                "Monitor.load(folder, model)."
            )

    def _post_once(self, body: Any, texts: int, stop: threading.Event) -> Any:
        while (wait := self._wait_for_turn()) > 0 and not stop.wait(wait):
            pass
        if stop.is_set():
            raise self.halt("was not asked, as the run has stopped")
        if self._is_victim:
            queries.charge(texts, is_remote=True)
        sent_at = time.monotonic()
        try:
            reply = self._exchange("POST", self._url, json=body)
        except Failure as failure:
            if failure.is_haste:
                self._slow_down(sent_at, failure.wait or 0)
            raise
        self.has_answered, self._gap = True, self._gap * _NARROWING
        return reply

    def _wait_for_turn(self) -> float:
        """Return the seconds to wait, or take the turn. All threads keep one pace."""
        with self._session()[2]:
            if (wait := self._next_at - time.monotonic()) <= 0:
                self._next_at = time.monotonic() + self._gap
        return wait

    def _slow_down(self, sent_at: float, wait: float) -> None:
        with self._session()[2]:
            now = time.monotonic()
            if sent_at > self._slowed_at:  # Requests that were under way together count once.
                self._gap = min(_WIDEST_GAP, max(_FIRST_GAP, self._gap * _WIDENING))
                self._slowed_at = now
            # A longer wait ends the run, and must not hold up a later call.
            if wait <= self._description.patience:
                self._next_at = max(self._next_at, now + wait)

    def _exchange(self, method: str, url: str, **content: Any) -> Any:
        description, key, body = self._description, self._key(), bytearray()
        headers = dict(description.headers)
        if key:
            is_bearer = description.key_header.lower() == "authorization" and " " not in key
            headers[description.key_header] = f"Bearer {key}" if is_bearer else key
        deadline = time.monotonic() + description.timeout
        try:
            with self._session()[1].stream(method, url, headers=headers, **content) as response:
                for piece in response.iter_bytes():
                    body += piece
                    if len(body) > _MAX_REPLY_BYTES:
                        raise Failure(f"gave a reply of over {_MAX_REPLY_BYTES:,} bytes", 200)
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
        except httpx.TimeoutException:
            raise Failure(f"did not answer in {description.timeout:g} seconds") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Failure(f"cannot be reached ({self._hidden(first_line(error))})") from None
        return self._parsed(response, self._hidden(body.decode(errors="replace")))

    def _parsed(self, response: httpx.Response, body: str) -> Any:
        status = response.status_code
        said = f"answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
        if response.is_redirect:
            raise Failure(f"{said}, and no redirect is followed. Give the final URL", status)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            # The reply is not shown, as it may quote a part of the key.
            where = self._variable or "a variable that key_variable names"
            advice = f"Check the key in {where}" if self._key() else f"Put its key in {where}"
            raise Failure(f"{said}. {advice}", status)
        if not response.is_success:
            wait = _seconds(response.headers.get("Retry-After")) if status in _PASSING else None
            raise Failure(f"{said}: {brief(body, 200)}" if body else said, status, wait)
        try:
            # Some chat servers stream their answer, even if they are asked not to.
            if response.headers.get("Content-Type", "").startswith("text/event-stream"):
                events = (line[5:] for line in body.split("\n") if line.startswith("data:"))
                return [json.loads(event) for event in events if event.strip() != "[DONE]"]
            return json.loads(body)
        except (ValueError, RecursionError):
            raise Failure(f"gave a reply that is not JSON: {brief(body)}") from None

    def _key(self) -> str:
        """Read the key anew each time, so that no object holds it."""
        key = os.environ.get(self._variable or "", "").strip()
        if self._description.key_variable and not key:
            raise self.halt(f"needs a key, and the variable {self._variable} is not set")
        if not (key.isascii() and key.isprintable()):
            raise self.halt(f"cannot take the key in {self._variable}, which is not plain ASCII")
        return key

    def _hidden(self, text: str) -> str:
        if len(key := self._key()) < _SHORTEST_HIDDEN_KEY:
            return text
        # A server that echoes the key may escape its signs, for JSON, a URL or HTML.
        escaped = r"(?:\\{0,4}\W|_|%\w\w|\\u\w{4}|&#?\w{2,6};)"
        return re.sub("".join(own if own.isalnum() else escaped for own in key), "[key]", text)

    def _session(self) -> tuple[int, httpx.Client, threading.Lock]:
        """Return this process's connections. A forked worker must not use its parent's."""
        if self._opened is None or self._opened[0] != os.getpid():
            # A proxy could read the key in plain HTTP, so only HTTPS goes through one.
            is_https = self._origin.lower().startswith("https")
            client = httpx.Client(timeout=self._description.timeout, trust_env=is_https)
            self._opened = os.getpid(), client, threading.Lock()
        return self._opened


def _seconds(retry_after: str | None) -> float | None:
    """Read a Retry-After header, which holds seconds or a date."""
    with contextlib.suppress(ValueError):
        return max(0.0, float(retry_after or ""))
    with contextlib.suppress(ValueError):
        date = email.utils.parsedate_to_datetime(retry_after or "")
        return max(0.0, date.timestamp() - time.time())
    return None
