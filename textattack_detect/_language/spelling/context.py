"""How well each reading of a disguised word fits its context, by a masked language model."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from textattack_detect._models.frozen import FrozenMaskedLM

_SIDE_CHARACTERS = 60
_BLOCK_GAPS = 512
_SHORTER_SIDES = (_SIDE_CHARACTERS, 40, 25, 15, 8)
_FEWEST_TOKENS = 6


class Gap(NamedTuple):
    """The text on each side of a candidate, and the words that may stand between."""

    before: str
    after: str
    words: Sequence[str]

    def within(self, side: int) -> "Gap":
        """Return the gap with at most so many characters on each side."""
        return Gap(self.before[-side:], self.after[:side], self.words)


class Context:
    """Asks the model about gaps, within a budget of tokens for each text."""

    def __init__(self, name: str, flag: str) -> None:
        self._encoder = FrozenMaskedLM(name, flag)

    @staticmethod
    def gap(text: str, start: int, end: int, words: Sequence[str]) -> Gap:
        before = text[max(0, start - _SIDE_CHARACTERS) : start]
        return Gap(before, text[end : end + _SIDE_CHARACTERS], words)

    def afforded(
        self, gaps: Sequence[Gap], shares: Sequence[float], budget: float
    ) -> Sequence[Gap | None]:
        """Return a text's gaps as they are, if they take no more tokens than the budget.

        Otherwise each gets its share of the budget. It is cut to fit that, or else becomes None.
        """
        totals = itertools.accumulate(map(self._token_count, dict.fromkeys(gaps)))
        if all(total <= budget for total in totals):
            return gaps
        return [self._cut(gap, share * budget) for gap, share in zip(gaps, shares, strict=True)]

    def log_probabilities(self, gaps: Sequence[Gap]) -> list[dict[str, float]]:
        """Return for each gap the log-probabilities there of its words that are one token."""
        found = []
        for start in range(0, len(gaps), _BLOCK_GAPS):
            found += self._block_log_probabilities(gaps[start : start + _BLOCK_GAPS])
        return found

    def _cut(self, gap: Gap, tokens: float) -> Gap | None:
        shorter = map(gap.within, _SHORTER_SIDES if tokens >= _FEWEST_TOKENS else ())
        return next((own for own in shorter if self._token_count(own) <= tokens), None)

    def _token_count(self, gap: Gap) -> int:
        return len(self._encoder.tokens([self._masked(gap)])["input_ids"][0])

    def _masked(self, gap: Gap) -> str:
        mask: str = self._encoder.tokenizer.mask_token
        return gap.before.replace(mask, "") + mask + gap.after.replace(mask, "")

    def _block_log_probabilities(self, gaps: Sequence[Gap]) -> list[dict[str, float]]:
        encoder = self._encoder
        words = list(dict.fromkeys(word for gap in gaps for word in gap.words))
        # The special tokens that stand around every text are no part of a word.
        around = set(encoder.tokens([""])["input_ids"][0])
        encoded = encoder.tokens([f" {word}" for word in words])["input_ids"]
        pieces = ([one for one in own if one not in around] for own in encoded)
        ids = {
            word: own[0]
            for word, own in zip(words, pieces, strict=True)
            if len(own) == 1 and own[0] != encoder.tokenizer.unk_token_id
        }
        tokens = encoder.tokens(list(map(self._masked, gaps)))
        found = {
            row: {word: float(by_id[ids[word]]) for word in gaps[row].words if word in ids}
            for row, by_id in encoder.log_probabilities(tokens)
        }
        return [found.get(row, {}) for row in range(len(gaps))]
