"""A model's input: one string, or a tuple of strings for a sentence pair."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from textattack_detect._errors import DetectError, brief

Text = str | tuple[str, ...]

MAX_TEXT_CHARACTERS = 1_000_000
# A chunk is long enough to sort into batches with little padding, and short enough for memory.
CHUNK_TEXTS = 512
_CHUNK_CHARACTERS = 200_000


class LabelledText(NamedTuple):
    text: Text
    label: int


def fields(text: Text) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else text


def from_fields(parts: Sequence[str]) -> Text:
    return parts[0] if len(parts) == 1 else tuple(parts)


def with_last(text: Text, change: Callable[[str], str]) -> Text:
    """Return the text changed, or a pair with only its last text changed."""
    *first, last = fields(text)
    return from_fields([*first, change(last)])


def length_of(text: Text) -> int:
    return sum(map(len, fields(text)))


def mean_words(texts: Sequence[Text]) -> float:
    """Return about how many words one of these texts has, and at least 1."""
    sample = texts[:1000]
    count = sum(len(part.split()) for text in sample for part in fields(text))
    return max(1.0, count / max(1, len(sample)))


def as_text(value: object) -> Text:
    """Check a value from a caller or a file, and give it the form that tokenizers take."""
    parts = [value] if isinstance(value, str) else value
    if not (
        isinstance(parts, list | tuple)
        and len(parts) in (1, 2)
        and all(isinstance(part, str) for part in parts)
    ):
        raise DetectError(f"a text must be a string or a pair of strings, not {brief(value)}.")
    length = sum(map(len, parts))
    if length > MAX_TEXT_CHARACTERS:
        raise DetectError(
            f"a text has {length:,} characters; the limit is {MAX_TEXT_CHARACTERS:,}."
        )
    # JSON can hold half of a surrogate pair, which no tokenizer accepts.
    return from_fields([part.encode(errors="replace").decode() for part in parts])


def in_chunks(
    texts: Iterable[Text], count: int = CHUNK_TEXTS, characters: int = _CHUNK_CHARACTERS
) -> Iterator[list[Text]]:
    """Yield runs of at most `count` texts. A run also ends once it holds that many `characters`."""
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        size += length_of(text)
        if len(chunk) >= count or size >= characters:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def match_key(text: Text) -> str:
    """Return a key that is equal for texts that differ only in case and spacing."""
    return "\n".join("".join(part.casefold().split()) for part in fields(text))


def group_key(text: Text) -> str:
    """Return a key that is equal for texts that must stay in the same part of a split.

    A pair goes with its longer text, as NLI corpora give each premise several hypotheses.
    """
    return max(map(match_key, fields(text)), key=len)


def digest(*parts: str) -> int:
    """Return a 64-bit hash that is the same in every process."""
    joined = "\0".join(parts).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(joined, digest_size=8).digest(), "big")
