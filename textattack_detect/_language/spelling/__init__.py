"""Read disguised and misspelt words as a person does, and leave honest text alone.

A reading's score is its log-probability as a word, less the cost of the tricks that would turn it
into what is written. What is written competes too, as a word, a name or a new coinage. Where two
are close, a masked language model says which fits the words around.

Frequencies are wordfreq's, mixed with the reference's. Look-alikes come from Unicode's table of
confusables and from anyascii, and sounds are compared by Metaphone. The table of digits and symbols
is model-written, and the costs were chosen on the design suite.
"""

import itertools
from collections.abc import Mapping, Sequence

from rapidfuzz.distance import OSA

from textattack_detect._language.spelling.candidates import LEEWAY, Candidate, Scanner
from textattack_detect._language.spelling.context import Context, Gap
from textattack_detect._language.spelling.lexicon import Lexicon
from textattack_detect._language.spelling.written import Written
from textattack_detect._text import Text, fields, length_of
from textattack_detect._text.budgets import Budget
from textattack_detect._text.words import Word, in_case_of, replace

__all__ = ["Context", "Speller", "Weighed"]

_CONTEXT_WEIGHT, _WORST_FIT, _BEST_FIT = 0.7, -3.0, 5.0
# What is written wins a tie, and a near one.
_DOUBT, _BOLD_DOUBT = 0.5, -3.5
_CONTEXT_TOKENS = Budget(640, 0.33)

Weighed = dict[Word, tuple[Candidate, Mapping[str, float] | None]]
"""A text's doubts, each with its readings' log-probabilities in context; None past the budget."""


class Speller:
    def __init__(self, counts: Mapping[str, int], context: Context, *, slips: bool = True) -> None:
        """`counts` are the reference's words. Without `slips`, one wrong letter is left alone."""
        self._lexicon, self._context, self._slips = Lexicon(counts), context, slips
        self._scanner = Scanner(self._lexicon)

    def readings(self, texts: Sequence[Text]) -> list[dict[Word, str]]:
        """For each text, the stretches that are read as other words."""
        return list(map(self.decided, self.weighed(texts)))

    def weighed(self, texts: Sequence[Text]) -> list[Weighed]:
        """Nearly all the work of reading. It serves for several decisions."""
        doubts = list(map(self._doubts, texts))
        gaps = list(map(self._gaps, texts, doubts))
        distinct = list(dict.fromkeys(gap for own in gaps for gap in own.values() if gap))
        found: dict[Gap | None, Mapping[str, float] | None] = {None: None}
        found.update(zip(distinct, self._context.chances(distinct), strict=True))
        return [
            {word: (doubt, found[at[word]] if word in at else {}) for word, doubt in own.items()}
            for own, at in zip(doubts, gaps, strict=True)
        ]

    def decided(self, weighed: Weighed, *, bold: bool = False) -> dict[Word, str]:
        """`bold` adds doubtful readings."""
        return {
            word: meant
            for word, (doubt, chances) in weighed.items()
            if (meant := self._chosen(word.text, doubt, chances or {}, bold))
        }

    @staticmethod
    def is_swamped(weighed: Weighed) -> bool:
        """Whether the budget left a third of the doubts open, which no honest text comes near."""
        return 3 * sum(chances is None for _, chances in weighed.values()) > len(weighed)

    def strangers(self, text: Text) -> list[Word]:
        """The runs of letters that are no word, name, number or address of any language."""
        return [
            Word(written.text[start:end], field, start, end)
            for field, written in enumerate(Written(part, self._lexicon) for part in fields(text))
            for number, (start, end) in enumerate(written.spans)
            if written.is_stranger(number)
        ]

    def is_sure_of(self, written: str, meant: str) -> bool:
        """Whether it reads the one word as the other in nearly any context."""
        doubts = self._scanner.doubts(written)
        whole = [d for d in doubts if d.end - d.start == len(written) and d.leads[d.best] > _DOUBT]
        return any(doubt.best == meant.lower() for doubt in whole)

    def _doubts(self, text: Text) -> dict[Word, Candidate]:
        return {
            Word(part[doubt.start : doubt.end], field, doubt.start, doubt.end): doubt
            for field, part in enumerate(fields(text))
            for doubt in self._scanner.doubts(part)
        }

    def _gaps(self, text: Text, doubts: Mapping[Word, Candidate]) -> dict[Word, Gap | None]:
        """For the doubts that the context must settle. None where the budget does not reach."""
        # The words around a gap are read first, as they may be disguised too.
        likely = {w: d.best if d.leads[d.best] > 0 else w.text for w, d in doubts.items()}
        parts, shifts, gaps = fields(replace(text, likely)), [0, 0], {}
        for word, doubt in doubts.items():
            start = word.start + shifts[word.field]
            shifts[word.field] += len(likely[word]) - len(word.text)
            first, second = sorted([0, *doubt.leads.values()], reverse=True)[:2]
            if first - second < LEEWAY:
                words = (word.text.lower(), *doubt.leads)
                gaps[word] = Context.gap(parts[word.field], start, start + len(likely[word]), words)
        if not gaps:
            return {}
        budget = _CONTEXT_TOKENS.of(text, self._lexicon.scripts)
        paid = self._context.afforded(list(gaps.values()), _shares(list(gaps), text), budget)
        return dict(zip(gaps, paid, strict=True))

    def _chosen(
        self, written: str, doubt: Candidate, chances: Mapping[str, float], bold: bool
    ) -> str | None:
        def fit(word: str) -> float:
            gain = chances[word] - self._lexicon.chance(word) if word in chances else 0
            return _CONTEXT_WEIGHT * min(max(gain, _WORST_FIT), _BEST_FIT)

        scores = {word: lead + fit(word) for word, lead in doubt.leads.items()}
        meant = max(scores, key=scores.__getitem__)
        if scores[meant] < fit(written.lower()) + (_BOLD_DOUBT if bold else _DOUBT):
            return None
        if meant == written.lower():
            return meant
        is_slip = written.isascii() and written.isalpha() and " " not in meant
        if is_slip and not self._slips and OSA.distance(written.lower(), meant) == 1:
            return None
        return in_case_of(written, meant)


def _shares(words: Sequence[Word], text: Text) -> list[float]:
    """For each word, the share of the text that is nearer to it than to the others."""
    places = [w.field * len(fields(text)[0]) + (w.start + w.end) / 2 for w in words]
    edges = [0, *(sum(pair) / 2 for pair in itertools.pairwise(places)), length_of(text)]
    return [(end - start) / edges[-1] for start, end in itertools.pairwise(edges)]
