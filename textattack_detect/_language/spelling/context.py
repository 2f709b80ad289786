"""How much likelier the words around a place make each of its readings."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from textattack_detect._models.frozen import FrozenMaskedLM

_SIDE_CHARACTERS = 60
_BLOCK = 512
_SHORTER_SIDES = (_SIDE_CHARACTERS, 40, 25, 15, 8)
_FEWEST_TOKENS = 6


class Gap(NamedTuple):
    before: str
    after: str
    words: Sequence[str]

    def within(self, side: int) -> "Gap":
        return Gap(self.before[-side:], self.after[:side], self.words)


class Context:
    def __init__(self, name: str, flag: str) -> None:
        self._encoder = FrozenMaskedLM(name, flag)

    @staticmethod
    def gap(text: str, start: int, end: int, words: Sequence[str]) -> Gap:
        before = text[max(0, start - _SIDE_CHARACTERS) : start]
        return Gap(before, text[end : end + _SIDE_CHARACTERS], words)

    def afforded(
        self, gaps: Sequence[Gap], shares: Sequence[float], budget: float
    ) -> Sequence[Gap | None]:
        """A text's gaps, if they take no more tokens than the budget.

        Otherwise each has its share of it, and is cut to fit or left out.
        """
        totals = itertools.accumulate(map(self._size, dict.fromkeys(gaps)))
        if all(total <= budget for total in totals):
            return gaps
        return [self._cut(gap, share * budget) for gap, share in zip(gaps, shares, strict=True)]

    def chances(self, gaps: Sequence[Gap]) -> list[dict[str, float]]:
        """For each gap, the log-probability there of those of its words that are one token."""
        found = []
        for start in range(0, len(gaps), _BLOCK):
            found += self._chances(gaps[start : start + _BLOCK])
        return found

    def _cut(self, gap: Gap, tokens: float) -> Gap | None:
        shorter = map(gap.within, _SHORTER_SIDES if tokens >= _FEWEST_TOKENS else ())
        return next((own for own in shorter if self._size(own) <= tokens), None)

    def _size(self, gap: Gap) -> int:
        return len(self._encoder.tokens([self._masked(gap)])["input_ids"][0])

    def _masked(self, gap: Gap) -> str:
        mask: str = self._encoder.tokenizer.mask_token
        return gap.before.replace(mask, "") + mask + gap.after.replace(mask, "")

    def _chances(self, gaps: Sequence[Gap]) -> list[dict[str, float]]:
        encoder = self._encoder
        words = list(dict.fromkeys(word for gap in gaps for word in gap.words))
        # Without the tokens that stand around every text.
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
