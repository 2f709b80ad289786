"""Cut texts into passages that fit a small model's window, and tokenise them word by word."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from textattack_detect._text import Text, fields
from textattack_detect._text.budgets import Budget, afforded
from textattack_detect._text.words import Word, find_words

BLOCK_PASSAGES = 1024
"""Scoring reads so many passages at a time, so that a very long text takes little memory."""

_PASSAGE_WORDS = 48
# Of a longer word, or gap between words, only the start is read, so no word leaves the window.
_MAX_PIECE_CHARACTERS = 40
# English prose takes a quarter of a token for each character. One passage is always read whole.
_TOKENS = Budget(512, 0.5)


class _Tokenising(Protocol):
    def tokens(self, texts: Sequence[Text], *, spans: bool = False) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Passage:
    """Up to 48 consecutive words of a text, with what stands between them."""

    words: list[str]
    gaps: list[str]
    """The signs and spaces before each word, and those after the last."""

    def edited(self, replacements: Mapping[int, str]) -> "Passage":
        return Passage([replacements.get(i, word) for i, word in enumerate(self.words)], self.gaps)

    def spelled_out(self) -> tuple[str, list[int]]:
        """Return the text, and for each character the number of its word, or -1."""
        text, owners = "", []
        for number, (gap, word) in enumerate(zip(self.gaps, self.words, strict=False)):
            text += gap + word
            owners += [-1] * len(gap) + [number] * len(word)
        return text + self.gaps[-1], owners + [-1] * len(self.gaps[-1])


Cut = list[tuple[Passage, list[Word]]]
"""A text's passages, each with its words."""


def passages_of(text: Text) -> Iterator[tuple[Passage, list[Word]]]:
    """Yield passages of about equal length that cover the text, each with its words."""
    everything = find_words(text)
    for field, part in enumerate(fields(text)):
        words = [word for word in everything if word.field == field]
        ends, starts = [0, *(word.end for word in words)], [*(w.start for w in words), len(part)]
        gaps = [
            part[end:start][:_MAX_PIECE_CHARACTERS] for end, start in zip(ends, starts, strict=True)
        ]
        count = -(-len(words) // _PASSAGE_WORDS)
        for number in range(count):
            first, last = len(words) * number // count, len(words) * (number + 1) // count
            own = words[first:last]
            pieces = [word.text[:_MAX_PIECE_CHARACTERS] for word in own]
            yield Passage(pieces, gaps[first : last + 1]), own


def thinned(encoder: _Tokenising, cut: Cut, text: Text, scripts: frozenset[str]) -> Cut:
    """Return the text's passages, thinned out if they take more tokens than its budget.

    They lose the words and signs that take the most tokens for their length, and so keep their
    ordinary words.
    """

    def sizes(texts: list[str]) -> list[int]:
        return list(map(len, encoder.tokens(texts)["input_ids"]))

    budget = _TOKENS.of(text, scripts)
    if len(cut) < 2 or sum(sizes([passage.spelled_out()[0] for passage, _ in cut])) <= budget:
        return cut
    pieces = [
        piece
        for passage, _ in cut
        for gap, word in zip(passage.gaps, passage.words, strict=False)
        for piece in (gap.rstrip(" "), f" {word}")
    ]
    distinct = list(dict.fromkeys(["", *pieces]))
    size_of = dict(zip(distinct, sizes(distinct), strict=True))
    costs = [size_of[piece] - size_of[""] for piece in pieces]
    paid = iter(afforded(costs, list(map(len, pieces)), budget - size_of[""] * len(cut)))
    found = []
    for passage, own in cut:
        has_gap, has_word = zip(*((next(paid), next(paid)) for _ in own), strict=True)
        if kept := [number for number in range(len(own)) if has_word[number]]:
            gaps = [
                passage.gaps[n] if has_gap[n] and (n == 0 or has_word[n - 1]) else " " for n in kept
            ]
            words = [passage.words[number] for number in kept]
            found.append((Passage(words, [*gaps, ""]), [own[number] for number in kept]))
    return found


def word_tokens(encoder: _Tokenising, passages: Sequence[Passage]) -> dict[str, Any]:
    """Tokenise the passages for an encoder's `word_states`, with the word of each token."""
    spelled = [passage.spelled_out() for passage in passages]
    tokens = encoder.tokens([text for text, _ in spelled], spans=True)
    tokens["words"] = [
        [owners[end - 1] if end > start else -1 for start, end in spans]
        for (_, owners), spans in zip(spelled, tokens.get("offset_mapping", ()), strict=True)
    ]
    tokens["word_counts"] = [len(passage.words) for passage in passages]
    return tokens
