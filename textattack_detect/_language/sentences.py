"""Cut a text into spans that a translator can take whole."""

import itertools
import re
from collections.abc import Iterator

Span = tuple[int, int]

# Translators drop clauses from longer inputs.
MAX_WORDS = 40

_BREAK = re.compile(r"</?[A-Za-z][^<>]{0,80}>|[\r\n]")
# Treebank text sets a closing quote or bracket off with a space.
_END = re.compile(r"(?<![.!?])[.!?]++(?:[\"'\u2019\u201d)\]]| ''| \))*+(?=\s+(\S))")
_ABBREVIATION = re.compile(
    r"(?<![\w'\u2019])(?:[^\W\d]|mr|mrs|ms|dr|prof|st|jr|sr|vs|lt|col|gen|sgt|capt|inc|vol)$", re.I
)
_LONGEST_ABBREVIATION = 4
_CHUNK = re.compile(r"\S+")


def sentence_spans(text: str) -> list[Span]:
    """In order and disjoint. What they leave out is markup, or holds no letter."""
    edges = [0, *(edge for mark in _BREAK.finditer(text) for edge in mark.span()), len(text)]
    spans = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        for left, right in itertools.pairwise([start, *_ends(text, start, end), end]):
            spans += _pieces(text, [chunk.span() for chunk in _CHUNK.finditer(text, left, right)])
    return [(start, end) for start, end in spans if any(map(str.isalpha, text[start:end]))]


def _ends(text: str, start: int, end: int) -> Iterator[int]:
    cased = not text[start:end].islower()
    for stop in _END.finditer(text, start, end):
        earliest = max(start, stop.start() - _LONGEST_ABBREVIATION)
        if stop.group() == "." and _ABBREVIATION.search(text, earliest, stop.start()):
            continue
        # Where capitals are in use or the stop is an ellipsis, a small letter carries on.
        if not (stop.group(1).islower() and (cased or stop.group().startswith(".."))):
            yield stop.end()


def _pieces(text: str, chunks: list[Span]) -> list[Span]:
    """Halve an overlong sentence, at a clause's end if its middle half has one."""
    if len(chunks) <= MAX_WORDS:
        return [(chunks[0][0], chunks[-1][1])] if chunks else []
    middle, quarter = len(chunks) // 2, len(chunks) // 4
    clause_ends = [i for i in range(quarter, 3 * quarter) if text[chunks[i - 1][1] - 1] in ",;:."]
    cut = min(clause_ends, key=lambda i: abs(i - middle), default=middle)
    return _pieces(text, chunks[:cut]) + _pieces(text, chunks[cut:])
