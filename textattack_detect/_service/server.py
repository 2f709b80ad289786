"""The listening socket, and the server that runs the routes on it."""

import asyncio
import ipaddress
import json
import math
import os
import socket
import sys
import threading
from typing import Any

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from textattack_detect._defaults import TOKEN_VARIABLE
from textattack_detect._errors import DetectError
from textattack_detect._memory.memory import Memory
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._service.admission import MAX_CONNECTIONS, Settings
from textattack_detect._service.app import application
from textattack_detect._service.scheduling import THREAD_NAME
from textattack_detect._text import fields, from_fields

# After the open requests are refused, the server waits this long for the refusals to be sent.
_CLOSING_SECONDS = 1
# Word lists and tables are read on first use. These texts use them all.
_WARM_UP = (
    "A w0nderful, b r i l l i a n t flim, and s\u043e funy. It was definately the bestthing.",
    "Das ist ein sehr sch\u00f6ner Film, den wir gestern gesehen haben.",
)


def bound_socket(host: str, port: int, settings: Settings) -> socket.socket:
    """Bind the address without listening yet, so no caller connects while the models load."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, kind, protocol, _, address = min(found, key=lambda each: each[0])
        if settings.token is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise DetectError(
                f"other machines could reach {host}, so it needs a token. Set {TOKEN_VARIABLE}, "
                "or give --token-file."
            )
        bound = socket.socket(family, kind, protocol)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
    except (OSError, UnicodeError) as error:
        problem = getattr(error, "strerror", None) or "it is no host name"
        raise DetectError(
            f"cannot listen on {host}, port {port} ({problem}). Give another --host or --port."
        ) from None
    return bound


def address_of(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_of(monitor: Monitor, memory: Memory | None, settings: Settings) -> uvicorn.Server:
    monitor.score([from_fields([text] * len(fields(monitor.probe))) for text in _WARM_UP])
    timed = type("Timed", (_Timed,), {"seconds": settings.arrival_seconds})
    ending = asyncio.Event()

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Left to uvicorn, requests that outlast the shutdown would get 500 and log a traceback.
            asyncio.get_running_loop().call_later(settings.stopping_seconds, ending.set)
            await super().shutdown(sockets)

    return Server(
        uvicorn.Config(
            application(monitor, memory, settings, ending),
            http=timed,
            ws="none",
            # A URL can hold a text, and a stranger could fill the log with warnings.
            access_log=False,
            log_level="error",
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=math.ceil(settings.stopping_seconds) + _CLOSING_SECONDS,
        )
    )


def run_to_the_end(server: uvicorn.Server, bound: socket.socket) -> None:
    """Serve on the main thread until a signal stops the server.

    If a scoring thread is then still alive, the process ends at once. Python would abort if it shut
    down while that thread was within torch.
    """
    try:
        server.run([bound])
    except SystemExit as stop:  # uvicorn passes the signal on, once it has stopped.
        if not stop.code and any(own.name == THREAD_NAME for own in threading.enumerate()):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)
        raise


class _Timed(H11Protocol):
    """Refuses a request that arrives too slowly, for which uvicorn would wait for ever."""

    seconds: float
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._set_timer(is_arriving=True)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._set_timer(self.conn.their_state in (h11.IDLE, h11.SEND_BODY))

    def on_response_complete(self) -> None:
        super().on_response_complete()  # This may start a request that was pipelined behind.
        if self.conn.their_state is h11.SEND_BODY:
            self._set_timer(is_arriving=True)

    def connection_lost(self, exc: Exception | None) -> None:
        self._set_timer(is_arriving=False)
        super().connection_lost(exc)

    def _set_timer(self, is_arriving: bool) -> None:
        if is_arriving:
            self._timer = self._timer or self.loop.call_later(self.seconds, self._give_up)
        elif self._timer:
            self._timer.cancel()
            self._timer = None

    def _give_up(self) -> None:
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            body = json.dumps({"error": f"A request must arrive within {self.seconds:g} seconds."})
            head = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
            answer = f"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n{head}\r\n\r\n{body}"
            self.transport.write(answer.encode())
        self.transport.close()
