"""The service under concurrent callers, against `Monitor.score` on the same texts in one call."""

import argparse
import asyncio
import itertools
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

import aiohttp
import psutil
from timing import save, timed, with_save

from textattack_detect import Monitor
from textattack_detect._io.datasets import texts_of
from textattack_detect._text import Text

# The service's memory may change `action`, so that is not compared.
FIELDS = ("flagged", "prediction", "robust_prediction")
CALLERS, READINGS, WARM_UP = 32, 10, 64


async def asked(address: str, texts: Sequence[Text]) -> list[dict[str, Any]]:
    """Each caller sends one text, and its next when that is answered."""
    waiting, found = iter(enumerate(texts)), {}

    async def caller(session: aiohttp.ClientSession) -> None:
        for number, text in waiting:
            async with session.post(f"{address}/v1/score", json={"texts": [text]}) as answer:
                (found[number],) = (await answer.json())["results"]

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(caller(session) for _ in range(CALLERS)))
    return [found[number] for number in range(len(texts))]


def compare(guard: str, address: str, texts: Sequence[Text]) -> dict[str, float]:
    monitor = Monitor.load(guard)
    monitor.score(texts[:WARM_UP])
    asyncio.run(asked(address, texts[:WARM_UP]))
    texts = texts[WARM_UP:]
    detections, own = timed(lambda: monitor.score(texts))
    served, seconds = timed(lambda: asyncio.run(asked(address, texts)))
    same = sum(
        all(answer[name] == getattr(found, name) for name in FIELDS)
        for answer, found in zip(served, detections, strict=True)
    )
    print(
        f"Monitor.score: {len(texts) / own:.1f} texts a second. {CALLERS} callers: "
        f"{len(texts) / seconds:.1f}, or {own / seconds:.0%} of that. "
        f"{same:,} of {len(texts):,} verdicts are the same."
    )
    return {"callers": CALLERS, "rate": len(texts) / seconds, "share": own / seconds}


def watch_memory(
    server: psutil.Process, address: str, texts: Sequence[Text], count: int
) -> dict[str, float]:
    endless, start, sizes = itertools.cycle(texts), time.perf_counter(), []
    for reading in range(1, READINGS + 1):
        asyncio.run(asked(address, list(itertools.islice(endless, count // READINGS))))
        sizes.append(server.memory_info().rss / 1e9)
        print(
            f"{reading * (count // READINGS):,} requests, {time.perf_counter() - start:.0f} s: "
            f"{sizes[-1]:.3f} GB",
            flush=True,
        )
    return {"requests": count, "least_gb": min(sizes), "most_gb": max(sizes)}


def main() -> None:
    parser = with_save(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("guard", help="a saved monitor")
    parser.add_argument("file", help="texts, which are sent again if they are too few")
    parser.add_argument("--texts", type=int, default=512, help="to time")
    parser.add_argument("--requests", type=int, default=20_000, help="to watch the memory over")
    arguments = parser.parse_args()
    texts = list(dict.fromkeys(texts_of(arguments.file)))
    command = [sys.executable, "-m", "textattack_detect", "serve", arguments.guard, "--port=0"]
    figures: dict[str, float] = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            address = server.stdout.readline().rpartition(" at ")[2].partition(". ")[0]
            if arguments.texts:
                figures |= compare(arguments.guard, address, texts[: WARM_UP + arguments.texts])
            if arguments.requests:
                figures |= watch_memory(
                    psutil.Process(server.pid), address, texts, arguments.requests
                )
        finally:
            server.terminate()
    save(arguments.save, **figures)


if __name__ == "__main__":
    main()
