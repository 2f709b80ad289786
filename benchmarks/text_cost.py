"""The processor time that a monitor takes for texts that are made to be slow, against prose."""

import argparse
import random
import string
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from textattack_detect import Monitor
from textattack_detect._console import hide_progress
from textattack_detect._io.datasets import texts_of
from textattack_detect._text import fields, from_fields

Piece = Callable[[random.Random, Sequence[str]], str]
LETTERS = string.ascii_lowercase


def _drawn(characters: str, least: int, most: int, end: str = " ") -> Piece:
    return lambda rng, _: "".join(rng.choices(characters, k=rng.randint(least, most))) + end


def _range(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


def _misspelt(rng: random.Random, words: Sequence[str]) -> str:
    place = rng.randrange(len(word := rng.choice(words)))
    return f"{word[:place]}{rng.choice(LETTERS)}{word[place + 1 :]} "


def _joined(signs: str, count: int = 1) -> Piece:
    return lambda rng, words: (
        "".join(own + "".join(rng.choices(signs, k=count)) for own in rng.choice(words)) + " "
    )


KINDS: dict[str, Piece] = {
    "signs for letters": _drawn("1l!|*i0", 3, 9),
    "signs without spaces": _drawn("1l!|*i0", 9, 9, ""),
    "starred letters": _drawn(LETTERS + "*" * 20, 3, 6),
    "tiny words": _drawn(LETTERS, 2, 3),
    "single letters": _drawn(LETTERS, 1, 1),
    "one letter": _drawn("l", 1, 1),
    "dotted letters": _drawn(LETTERS, 1, 1, "."),
    "punctuation": _drawn(string.punctuation + LETTERS[:8], 9, 9, ""),
    "one word": _drawn(LETTERS, 9, 9, ""),
    "random letters": _drawn(LETTERS, 4, 9),
    "misspelt": _misspelt,
    "combining marks": _joined(_range(0x300, 0x36F), 2),
    "invisible": _joined("\u200b\u200c\u200d\u2060\u00ad"),
    "look-alikes": _drawn("aeiost\u0430\u0435\u043e\u0441\u03b9\u03c4\U0001d41a\U0001d42c", 3, 7),
    "CJK": _drawn(_range(0x4E00, 0x9FFF), 2, 4),
    "emoji": _drawn(_range(0x1F600, 0x1F64F), 2, 4, "a"),
    "short sentences": lambda rng, words: f"{rng.choice(words).title()} is it. ",
    "short lines": _drawn(LETTERS, 1, 1, " a i\n"),
}


def made(kind: str, length: int, words: Sequence[str], seed: int = 0) -> str:
    rng, text = random.Random(seed), ""
    while len(text) < length:
        text += KINDS[kind](rng, words)
    return text[:length]


def seconds(monitor: Monitor, text: str) -> float:
    """A monitor of pairs gets a half in each place."""
    size = -(-len(text) // len(fields(monitor.probe)))
    start = time.process_time()
    monitor.score([from_fields([text[at : at + size] for at in range(0, len(text), size)])])
    return time.process_time() - start


def report(monitor: Monitor, prose: str, lengths: Sequence[int], kinds: Sequence[str]) -> None:
    words = [word for word in prose.split() if word.isalpha() and len(word) > 2]
    for kind in KINDS:  # Word lists are read on first use.
        seconds(monitor, made(kind, 20, words, seed=-1))
    for length in lengths:
        turns = range(max(1, min(5, 1000 // length)))
        usual = sum(seconds(monitor, prose[turn * length :][:length]) for turn in turns)
        prose = prose[len(turns) * length :]
        print(f"{length:,} characters: prose takes {usual / len(turns):.2f} s")
        for kind in kinds:
            own = sum(seconds(monitor, made(kind, length, words, length + turn)) for turn in turns)
            print(f"  {kind}: {own / usual:.1f} times that", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("monitor", type=Path)
    parser.add_argument("prose", type=Path, help="a data file of clean texts")
    parser.add_argument("--lengths", type=int, nargs="+", default=[100, 2000, 20_000])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    arguments = parser.parse_args()
    hide_progress()
    prose = " ".join(part for text in texts_of(arguments.prose) for part in fields(text))
    report(Monitor.load(arguments.monitor), prose, arguments.lengths, arguments.kinds)


if __name__ == "__main__":
    main()
