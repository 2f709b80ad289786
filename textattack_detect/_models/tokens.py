"""Texts as token ids, in memory that does not grow with what the window cuts off."""

import threading
from collections.abc import Sequence
from typing import Any

from textattack_detect._processes import free_in_forks
from textattack_detect._text import Text, fields, from_fields, in_chunks

# A tokenizer holds some hundred bytes for each token, also for those that it then cuts off.
_BLOCK_CHARACTERS = 8192
_CHARACTERS_PER_CALL = 100_000
# Cutting a text into blocks may add this many tokens to each.
_TOKENS_PER_CUT = 4
# A fast tokenizer keeps its truncation settings as shared state.
_LOCK = free_in_forks(threading.Lock())


def tokenized(tokenizer: Any, texts: Sequence[Text], window: int, spans: bool) -> dict[str, Any]:
    """Unpadded, and truncated as TextAttack truncates.

    With `spans`, "offset_mapping" and "fields" place each token in its text.
    """
    tokens: dict[str, Any] = {"input_ids": []}
    options = {"return_offsets_mapping": True} if spans else {}
    with _LOCK:
        read = (from_fields([_read(tokenizer, p, window) for p in fields(text)]) for text in texts)
        for chunk in in_chunks(read, len(texts), _CHARACTERS_PER_CALL):
            encoded = tokenizer(chunk, truncation=True, max_length=window, **options)
            owners = {"fields": map(encoded.sequence_ids, range(len(chunk)))} if spans else {}
            for name, rows in {**encoded, **owners}.items():
                tokens.setdefault(name, []).extend(rows)
    if spans and tokenizer.truncation_side == "left":
        _shift_spans(tokenizer, tokens, texts, window)
    return tokens


def _read(tokenizer: Any, part: str, window: int) -> str:
    """As much of a long text as is sure to overfill the window."""
    from_end, wanted, size = tokenizer.truncation_side == "left", 2 * window, 0
    while wanted > 0 and size + _BLOCK_CHARACTERS < len(part):
        start = len(part) - size - _BLOCK_CHARACTERS if from_end else size
        block = part[start : start + _BLOCK_CHARACTERS]
        ids = tokenizer(block, add_special_tokens=False, verbose=False)["input_ids"]
        wanted -= max(0, len(ids) - _TOKENS_PER_CUT)
        size += _BLOCK_CHARACTERS
    if wanted > 0:
        return part
    return part[-size:] if from_end else part[:size]


def _shift_spans(
    tokenizer: Any, tokens: dict[str, Any], texts: Sequence[Text], window: int
) -> None:
    for text, spans, owners in zip(texts, tokens["offset_mapping"], tokens["fields"], strict=True):
        with _LOCK:
            lost = [len(part) - len(_read(tokenizer, part, window)) for part in fields(text)]
        for token, field in enumerate(owners):
            if field is not None:
                spans[token] = tuple(place + lost[field] for place in spans[token])
