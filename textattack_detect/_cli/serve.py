"""`serve` answers for a saved monitor over HTTP."""

import argparse
import math
import os
import signal
import sys

import threadpoolctl
import torch

from textattack_detect._cli.monitors import monitor_of
from textattack_detect._console import hide_progress, printable
from textattack_detect._defaults import FEEDBACK_TOKEN_VARIABLE, MEMORY_VARIABLE, TOKEN_VARIABLE
from textattack_detect._errors import DetectError
from textattack_detect._io.storage import expanded
from textattack_detect._memory.memory import Memory, check_limits
from textattack_detect._monitor.loading import require_monitor
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._service import admission, server
from textattack_detect._text import MAX_TEXT_CHARACTERS

_SHORTEST_TOKEN = 16
_LONGEST_TOKEN = 4096
# oneDNN and torch each cache kernels for the last 1,024 shapes of batch. A shape seldom comes
# again, and those small allocations fragment the heap until it wastes over a gigabyte.
_KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "16", "LRU_CACHE_CAPACITY": "16"}


def run_serve(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    _check_ranges(arguments)
    url = arguments.memory or os.environ.get(MEMORY_VARIABLE) or None
    remembers = (url or "").lower() != "off"
    check_limits(arguments.memory_hours, arguments.memory_texts, arguments.feedback_days)
    settings = _settings(arguments, remembers)
    # This handler acts while the models load, and when the stopped server raises the signal again.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with server.bound_socket(arguments.host, arguments.port, settings) as bound:
        print("Loading the models.", file=sys.stderr, flush=True)
        hide_progress()
        threads = arguments.threads or torch.get_num_threads()
        threadpoolctl.threadpool_limits(arguments.threads)
        os.environ.update({**_KERNEL_CACHES, **os.environ, "TOKENIZERS_PARALLELISM": "false"})
        # If this thread had OpenMP workers too, those of the scoring threads would sleep between
        # their steps, which costs up to a tenth of the speed.
        torch.set_num_threads(1)
        monitor = monitor_of(arguments)
        memory = _memory(monitor, url, arguments) if remembers else None
        if memory and settings.feedback_token and url is None:
            memory.feedback([], [])  # A file that cannot be written stops the service now.
        serving = server.server_of(monitor, memory, settings)
        torch.set_num_threads(threads)
        signal.signal(signal.SIGINT, lambda *_: sys.exit(0))
        bound.listen()
        ready = f"Serving {arguments.monitor} at {server.address_of(bound)}. Ctrl-C stops it."
        print(printable(ready), flush=True)
        server.run_to_the_end(serving, bound)


def _settings(arguments: argparse.Namespace, remembers: bool) -> admission.Settings:
    token = _token(arguments.token_file, TOKEN_VARIABLE)
    reviewers = _token(arguments.feedback_token_file, FEEDBACK_TOKEN_VARIABLE)
    if reviewers and reviewers == token:
        raise DetectError("the feedback token must differ from the token for scoring.")
    if reviewers and not remembers:
        raise DetectError("feedback needs the memory. Drop the feedback token, or --memory off.")
    limits = arguments.max_characters, arguments.timeout
    return admission.Settings(token, reviewers, arguments.details, *limits)


def _memory(monitor: Monitor, url: str | None, arguments: argparse.Namespace) -> Memory:
    return Memory(
        monitor,
        url,
        hours=arguments.memory_hours,
        capacity=arguments.memory_texts,
        feedback_file=arguments.feedback_file,
        feedback_days=arguments.feedback_days,
    )


def _check_ranges(arguments: argparse.Namespace) -> None:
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


def _token(file: str | None, variable: str) -> str | None:
    """Read the token from the file or the environment. Any user could read a command line."""
    if file is None:
        token = os.environ.get(variable)
    else:
        with expanded(file).open(encoding="utf-8-sig", errors="replace") as lines:
            token = lines.read(2 * _LONGEST_TOKEN)
    if token is None:
        return None
    token = token.strip()
    is_plain = token.isascii() and token.isprintable() and " " not in token
    if not (is_plain and _SHORTEST_TOKEN <= len(token) <= _LONGEST_TOKEN):
        raise DetectError(
            f"the token in {file or variable} must be {_SHORTEST_TOKEN} to "
            f"{_LONGEST_TOKEN:,} ASCII characters with no space. `openssl rand -hex 32` makes one."
        )
    return token
