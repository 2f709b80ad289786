"""Cut texts into passages that fit a small model's window, and read their words' states."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from textattack_detect._models.encoder import Encoder
from textattack_detect._text import Text, fields
from textattack_detect._text.budgets import Budget, afforded
from textattack_detect._text.words import Word, find_words

BLOCK_PASSAGES = 1024
"""To read at a time when scoring, so that a very long text takes little memory."""

_PASSAGE_WORDS = 48
# Of a longer word, or gap between words, only the start is read, so no word leaves the window.
_MAX_PIECE = 40
# English prose takes a quarter of a token for each character. One passage is always read whole.
_TOKENS = Budget(512, 0.5)


@dataclass(frozen=True)
class Passage:
    words: list[str]
    gaps: list[str]
    """What comes before each word, and after the last."""

    def edited(self, replacements: Mapping[int, str]) -> "Passage":
        return Passage([replacements.get(i, word) for i, word in enumerate(self.words)], self.gaps)

    def spelled_out(self) -> tuple[str, list[int]]:
        """The text, and for each character the number of its word, or -1."""
        text, owners = "", []
        for number, (gap, word) in enumerate(zip(self.gaps, self.words, strict=False)):
            text += gap + word
            owners += [-1] * len(gap) + [number] * len(word)
        return text + self.gaps[-1], owners + [-1] * len(self.gaps[-1])


Cut = list[tuple[Passage, list[Word]]]
"""A text's passages, each with its words."""


def passages_of(text: Text) -> Iterator[tuple[Passage, list[Word]]]:
    everything = find_words(text)
    for field, part in enumerate(fields(text)):
        words = [word for word in everything if word.field == field]
        ends, starts = [0, *(word.end for word in words)], [*(w.start for w in words), len(part)]
        gaps = [part[end:start][:_MAX_PIECE] for end, start in zip(ends, starts, strict=True)]
        count = -(-len(words) // _PASSAGE_WORDS)
        for number in range(count):
            first, last = len(words) * number // count, len(words) * (number + 1) // count
            own = words[first:last]
            yield Passage([word.text[:_MAX_PIECE] for word in own], gaps[first : last + 1]), own


def thinned(encoder: Encoder, cut: Cut, text: Text, scripts: frozenset[str]) -> Cut:
    """The passages of this text. Past its budget, they lose the words and signs that take the
    most tokens for their length, and so keep their ordinary words.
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


def word_states(
    encoder: Encoder, passages: Sequence[Passage], layers: Sequence[int] = ()
) -> Iterator[tuple[list[int], torch.Tensor, torch.Tensor]]:
    """Batches: passage numbers, then for all their words the mean state and the token count.

    The state is the last layer's, or those of `layers` side by side.
    """
    spelled = [passage.spelled_out() for passage in passages]
    tokens = encoder.tokens([text for text, _ in spelled], spans=True)
    for rows, batch, mask in encoder.batches(tokens):
        word_of_token, total = np.full(mask.shape, -1), 0
        for place, (row, first) in enumerate(zip(rows, mask.argmax(1).tolist(), strict=True)):
            owners = spelled[row][1]
            for token, (start, end) in enumerate(tokens["offset_mapping"][row], first):
                if end > start and owners[end - 1] >= 0:
                    word_of_token[place, token] = total + owners[end - 1]
            total += len(passages[row].words)
        output = encoder.forward(batch, output_hidden_states=bool(layers))
        chosen = [output.hidden_states[layer] for layer in layers]
        states = torch.cat(chosen, dim=-1) if chosen else output.last_hidden_state
        index = torch.from_numpy(word_of_token).to(states.device)
        sums = states.new_zeros(total, states.shape[-1]).index_add(
            0, index[index >= 0], states[index >= 0]
        )
        counts = torch.bincount(index[index >= 0], minlength=total)
        yield rows, sums / counts.clamp(min=1)[:, None], counts


def per_passage(
    values: torch.Tensor, rows: Sequence[int], passages: Sequence[Passage]
) -> dict[int, torch.Tensor]:
    """Cut one batch's per-word values back into its passages."""
    sizes = [len(passages[row].words) for row in rows]
    return dict(zip(rows, values.cpu().split(sizes), strict=True))
