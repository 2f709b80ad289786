"""The words of a text that never reach a victim."""

import functools
from collections.abc import Sequence
from typing import Any

from textattack_detect._models.encoder import Encoder
from textattack_detect._text import Text
from textattack_detect._text.words import Word


def lost_to_unknown_token(
    encoder: Encoder, texts: Sequence[Text], words: Sequence[list[Word]]
) -> list[list[Word]]:
    tokens, unknown, found = encoder.tokens(texts, spans=True), encoder.tokenizer.unk_token_id, []
    rows = zip(tokens["input_ids"], tokens["fields"], tokens["offset_mapping"], strict=True)
    for row, own in zip(rows, words, strict=True):
        lost = {
            (field, place)
            for one, field, span in zip(*row, strict=False)
            if one == unknown
            for place in range(*span)
        }
        found.append(
            [
                word
                for word in (own if lost else ())
                if any((word.field, place) in lost for place in range(word.start, word.end))
            ]
        )
    return found


def lost_to_vocabulary(vectorisers: Sequence[Any], words: Sequence[list[Word]]) -> list[list[Word]]:
    """A word that a vectoriser drops on purpose, such as a stop word, is not lost."""
    readers = [(each.build_analyzer(), each.vocabulary_) for each in vectorisers]

    @functools.cache
    def is_lost(word: str) -> bool:
        known = [feature in vocabulary for cut, vocabulary in readers for feature in cut(word)]
        return bool(known) and not any(known)

    return [[word for word in own if is_lost(word.text)] for own in words]
