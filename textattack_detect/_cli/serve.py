"""`serve` answers for a saved monitor over HTTP."""

from __future__ import annotations

import argparse
import importlib.util
import math
import os
import signal
import sys
from typing import TYPE_CHECKING

from textattack_detect._cli.options import (
    Commands,
    add_command,
    add_monitor,
    monitor_of,
)
from textattack_detect._console import hide_progress, printable
from textattack_detect._defaults import SERVED_CHARACTERS, SERVED_SECONDS, TOKEN_VARIABLE
from textattack_detect._errors import DetectError

if TYPE_CHECKING:
    from textattack_detect._service.admission import Settings

_EXTRA = ("fastapi", "uvicorn", "prometheus_client")
_SHORTEST_TOKEN = 16
_LONGEST_TOKEN = 4096
# oneDNN and torch each cache kernels for the last 1,024 shapes of batch. A shape seldom comes
# again, and those small allocations fragment the heap until it wastes over a gigabyte.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "16", "LRU_CACHE_CAPACITY": "16"}


def add_serve(commands: Commands) -> None:
    parser = add_command(commands, "serve", "Answer for a saved monitor over HTTP.", _serve)
    add_monitor(parser)
    parser.add_argument(
        "--port", type=int, default=8000, metavar="N", help="0 takes a free one (default: 8000)"
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs a token (default: %(default)s)"
    )
    parser.add_argument(
        "--token-file",
        metavar="FILE",
        help=f"holds the token that callers must send (default: the variable {TOKEN_VARIABLE})",
    )
    parser.add_argument(
        "--details",
        action="store_true",
        help="also give scores, p-values and suspect words, which help an attacker",
    )
    parser.add_argument(
        "--max-characters",
        type=int,
        default=SERVED_CHARACTERS,
        metavar="N",
        help="the longest text to take (default: %(default)s)",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=SERVED_SECONDS,
        metavar="SECONDS",
        help="the longest that a request may wait for its answer (default: %(default)g)",
    )
    parser.add_argument(
        "--threads", type=int, metavar="N", help="for the models (default: one for each core)"
    )


def _serve(arguments: argparse.Namespace) -> None:
    import threadpoolctl
    import torch

    from textattack_detect._monitor.loading import require_monitor

    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise DetectError(
            f"serve needs {', '.join(missing)}. Install the package with its extra, as "
            "pip install '.[serve]' does in a clone."
        )
    from textattack_detect._service.server import (
        address_of,
        bound_socket,
        run_to_the_end,
        server_of,
    )

    require_monitor(arguments.monitor)
    settings = _settings(arguments)
    # This handler acts while the models load, and when the stopped server raises the signal again.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with bound_socket(arguments.host, arguments.port, settings) as bound:
        print("Loading the models.", file=sys.stderr, flush=True)
        hide_progress()
        threads = arguments.threads or torch.get_num_threads()
        threadpoolctl.threadpool_limits(arguments.threads)
        os.environ.update({**_KERNEL_CACHES, **os.environ, "TOKENIZERS_PARALLELISM": "false"})
        # If this thread had OpenMP workers too, those of the scoring threads would sleep between
        # their steps, which costs up to a tenth of the speed.
        torch.set_num_threads(1)
        server = server_of(monitor_of(arguments), settings)
        torch.set_num_threads(threads)
        signal.signal(signal.SIGINT, lambda *_: sys.exit(0))
        bound.listen()
        ready = f"Serving {arguments.monitor} at {address_of(bound)}. Ctrl-C stops it."
        print(printable(ready), flush=True)
        run_to_the_end(server, bound)


def _settings(arguments: argparse.Namespace) -> Settings:
    from textattack_detect._service.admission import Settings
    from textattack_detect._text import MAX_TEXT_CHARACTERS

    ranges = {
        "port": (0, 65535),
        "threads": (1, 1024),
        "max_characters": (1, MAX_TEXT_CHARACTERS),
        "timeout": (0.001, math.inf),
    }
    for name, (low, high) in ranges.items():
        if (value := getattr(arguments, name)) is not None and not low <= value <= high:
            limits = f"at least {low}" if math.isinf(high) else f"from {low} to {high:,}"
            raise DetectError(f"--{name.replace('_', '-')} must be {limits}: {value}.")
    token = _token(arguments.token_file)
    return Settings(token, arguments.details, arguments.max_characters, arguments.timeout)


def _token(file: str | None) -> str | None:
    """Read the token from the file or the environment. Any user could read a command line."""
    from textattack_detect._io.storage import expanded

    if file is None:
        token = os.environ.get(TOKEN_VARIABLE)
    else:
        with expanded(file).open(encoding="utf-8-sig", errors="replace") as lines:
            token = lines.read(2 * _LONGEST_TOKEN)
    if token is None:
        return None
    token = token.strip()
    is_plain = token.isascii() and token.isprintable() and " " not in token
    if not (is_plain and _SHORTEST_TOKEN <= len(token) <= _LONGEST_TOKEN):
        raise DetectError(
            f"the token in {file or TOKEN_VARIABLE} must be {_SHORTEST_TOKEN} to "
            f"{_LONGEST_TOKEN:,} ASCII characters with no space. `openssl rand -hex 32` makes one."
        )
    return token
