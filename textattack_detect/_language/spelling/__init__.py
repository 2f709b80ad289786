"""Read disguised and misspelt words as a person does, and leave honest text alone.

A reading's score is its log-probability as a word, less the cost of the tricks that would turn it
into what is written. What is written competes too, as a word, a name or a new coinage. Where two
are close, a masked language model says which fits the words around.

Frequencies are wordfreq's, mixed with the reference's. Look-alikes come from Unicode's table of
confusables and from anyascii, and sounds are compared by Metaphone. The table of digits and symbols
is model-written, and the costs were chosen on the design suite.
"""

from collections.abc import Mapping, Sequence

from rapidfuzz.distance import OSA

from textattack_detect._language.spelling.context import Context
from textattack_detect._language.spelling.doubts import LEEWAY, Doubt, Scanner
from textattack_detect._language.spelling.lexicon import Lexicon
from textattack_detect._language.spelling.written import Written
from textattack_detect._text import Text, fields
from textattack_detect._text.words import Word, in_case_of, replace

__all__ = ["Context", "Speller"]

_CONTEXT_WEIGHT, _WORST_FIT, _BEST_FIT = 0.7, -3.0, 5.0
# What is written wins a tie, and a near one.
_DOUBT, _BOLD_DOUBT = 0.5, -3.5


class Speller:
    def __init__(self, counts: Mapping[str, int], context: Context, *, slips: bool = True) -> None:
        """`counts` are the reference's words. Without `slips`, one wrong letter is left alone."""
        self._lexicon, self._context, self._slips = Lexicon(counts), context, slips
        self._scanner = Scanner(self._lexicon)

    def readings(self, texts: Sequence[Text], *, bold: bool = False) -> list[dict[Word, str]]:
        """For each text, the stretches that are read as other words. `bold` adds doubtful ones."""
        doubts = list(map(self._doubts, texts))
        unclear, gaps = [], []
        for row, (text, own) in enumerate(zip(texts, doubts, strict=True)):
            # The words around a gap are read first, as they may be disguised too.
            likely = {w: d.best if d.leads[d.best] > 0 else w.text for w, d in own.items()}
            parts, shifts = fields(replace(text, likely)), [0, 0]
            for word, doubt in own.items():
                start = word.start + shifts[word.field]
                shifts[word.field] += len(likely[word]) - len(word.text)
                first, second = sorted([0, *doubt.leads.values()], reverse=True)[:2]
                if first - second < LEEWAY:
                    words = (word.text.lower(), *doubt.leads)
                    end = start + len(likely[word])
                    gaps.append(Context.gap(parts[word.field], start, end, words))
                    unclear.append((row, word))
        distinct = list(dict.fromkeys(gaps))
        found = dict(zip(distinct, self._context.chances(distinct), strict=True))
        fits = {place: found[gap] for place, gap in zip(unclear, gaps, strict=True)}
        return [
            {
                word: meant
                for word, doubt in own.items()
                if (meant := self._chosen(word.text, doubt, fits.get((row, word), {}), bold))
            }
            for row, own in enumerate(doubts)
        ]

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

    def _doubts(self, text: Text) -> dict[Word, Doubt]:
        return {
            Word(part[doubt.start : doubt.end], field, doubt.start, doubt.end): doubt
            for field, part in enumerate(fields(text))
            for doubt in self._scanner.doubts(part)
        }

    def _chosen(
        self, written: str, doubt: Doubt, chances: Mapping[str, float], bold: bool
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
