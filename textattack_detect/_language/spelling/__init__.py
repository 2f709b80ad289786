"""Read disguised and misspelt words as a person does, and leave honest text alone.

A reading's score is its log-probability as a word, less the cost of the tricks that would turn it
into what is written. What is written competes too, as a word, a name or a new coinage. Where two
are close, a masked language model says which fits the words around.

Frequencies are wordfreq's, mixed with the reference's. Look-alikes come from Unicode's table of
confusables and from anyascii, and sounds are compared by Metaphone. The table of digits and symbols
is model-written, and the costs were chosen on the design suite.

A text passes through these modules: `written` cuts it into runs, `search` finds the words that
runs may be (from `glyphs` and `lexicon`), `candidates` keeps the plausible ones, and `Context`
weighs the close calls. A new kind of disguise is an entry in `glyphs`, or a rule in `search`.
Whatever depends on the language is behind `language.Language`.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rapidfuzz.distance import OSA

from textattack_detect._language import word_lists
from textattack_detect._language.languages import ENGLISH
from textattack_detect._language.spelling.any_language import AnyLanguage
from textattack_detect._language.spelling.candidates import LEEWAY, Candidate, Scanner
from textattack_detect._language.spelling.english import English
from textattack_detect._language.spelling.language import Language
from textattack_detect._language.spelling.lexicon import Lexicon, folded_counts
from textattack_detect._language.spelling.written import Written
from textattack_detect._models.frozen import FrozenMaskedLM
from textattack_detect._text import Text, fields, length_of
from textattack_detect._text.budgets import Budget
from textattack_detect._text.words import Word, in_case_of, replace

# The context's say: how much likelier it makes a word, in nats, is clipped and then weighted.
_WORST_FIT = -3.0
_BEST_FIT = 5.0
_CONTEXT_WEIGHT = 0.7
# A reading must lead what is written by so many nats. A bold one may even trail.
_LEAST_LEAD = 0.5
_LEAST_BOLD_LEAD = -3.5
_CONTEXT_TOKENS = Budget(640, 0.33)
_SIDE_CHARACTERS = 60
_BLOCK_GAPS = 512
_SHORTER_SIDES = (_SIDE_CHARACTERS, 40, 25, 15, 8)
_FEWEST_TOKENS = 6
# A small reference makes each of its words look common, so it counts as at least this long.
_FEWEST_OWN_WORDS = 10_000

Weighed = dict[Word, tuple[Candidate, Mapping[str, float] | None]]
"""A text's candidates, each with the log-probabilities of its readings in their context.

Those are empty where the context was not needed, and None where the budget did not reach.
"""


class Gap(NamedTuple):
    """The text on each side of a candidate, and the words that may stand between."""

    before: str
    after: str
    words: Sequence[str]

    def within(self, side: int) -> "Gap":
        return Gap(self.before[-side:], self.after[:side], self.words)


class Context:
    """Asks a masked language model how well words fit gaps, within a budget for each text."""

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


class Speller:
    def __init__(
        self,
        counts: Mapping[str, int],
        context: Context,
        *,
        slips: bool = True,
        language: str | None = ENGLISH,
        thorough: bool = False,
    ) -> None:
        """`counts` are the reference's words. Without `slips`, one wrong letter is left alone.

        `language` is a code of wordfreq's, or None to know only the reference's words. If it is
        `thorough`, it also reads a word with junk letters glued to it, or a space for a letter.
        """
        self._language = _listed_language(language) if language else _own_language(counts)
        self._lexicon, self._context, self._slips = Lexicon(counts, self._language), context, slips
        self._scanner = Scanner(self._lexicon, thorough=thorough)

    def is_standard(self, word: str) -> bool:
        """Return whether a dictionary of the language would have it, in whatever case."""
        is_english = self._language.code == ENGLISH
        return self._language.is_standard(word if is_english else self._language.fold(word))

    def weighed(self, texts: Sequence[Text]) -> list[Weighed]:
        """Find each text's candidates, and weigh the close ones in their context.

        This is nearly all the work, and its result serves several calls of `decided`.
        """
        candidates = list(map(self._candidates, texts))
        gaps = list(map(self._gaps, texts, candidates))
        distinct = list(dict.fromkeys(gap for own in gaps for gap in own.values() if gap))
        found: dict[Gap | None, Mapping[str, float] | None] = {None: None}
        found.update(zip(distinct, self._context.log_probabilities(distinct), strict=True))
        return [
            {word: (own[word], found[at[word]] if word in at else {}) for word in own}
            for own, at in zip(candidates, gaps, strict=True)
        ]

    def decided(self, weighed: Weighed, *, bold: bool = False) -> dict[Word, str]:
        """Return the readings that beat what is written. `bold` adds some that trail it."""
        return {
            word: meant
            for word, (candidate, in_context) in weighed.items()
            if (meant := self._chosen(word.text, candidate, in_context or {}, bold))
        }

    @staticmethod
    def is_swamped(weighed: Weighed) -> bool:
        """Return whether a third of the candidates lay past the budget, as in no honest text."""
        return 3 * sum(in_context is None for _, in_context in weighed.values()) > len(weighed)

    def strangers(self, text: Text) -> list[Word]:
        """Return the runs of letters that are no word, name, number or address of any language."""
        return [
            Word(written.text[start:end], field, start, end)
            for field, written in enumerate(Written(part, self._lexicon) for part in fields(text))
            for number, (start, end) in enumerate(written.spans)
            if written.is_stranger(number)
        ]

    def is_sure_of(self, written: str, meant: str) -> bool:
        """Return whether it reads the one word as the other in nearly any context."""
        return any(
            found.end - found.start == len(written)
            and found.best == self._language.fold(meant)
            and found.log_odds[found.best] > _LEAST_LEAD
            for found in self._scanner.candidates(written)
        )

    def _candidates(self, text: Text) -> dict[Word, Candidate]:
        return {
            Word(part[found.start : found.end], field, found.start, found.end): found
            for field, part in enumerate(fields(text))
            for found in self._scanner.candidates(part)
        }

    def _gaps(self, text: Text, candidates: Mapping[Word, Candidate]) -> dict[Word, Gap | None]:
        """Return a gap for each candidate that its context must settle, or None past the budget."""
        # The words around a gap are read first, as they may be disguised too.
        likely = {
            word: self._as_asked(own.best, word.text) if own.log_odds[own.best] > 0 else word.text
            for word, own in candidates.items()
        }
        parts, shifts, gaps = fields(replace(text, likely)), [0, 0], {}
        for word, candidate in candidates.items():
            start = word.start + shifts[word.field]
            shifts[word.field] += len(likely[word]) - len(word.text)
            first, second = sorted([0, *candidate.log_odds.values()], reverse=True)[:2]
            if first - second < LEEWAY:
                readings = (self._language.fold(word.text), *candidate.log_odds)
                words = tuple(self._as_asked(own, word.text) for own in readings)
                gaps[word] = Context.gap(parts[word.field], start, start + len(likely[word]), words)
        if not gaps:
            return {}
        budget = _CONTEXT_TOKENS.of(text, self._lexicon.scripts)
        paid = self._context.afforded(list(gaps.values()), _shares(list(gaps), text), budget)
        return dict(zip(gaps, paid, strict=True))

    def _as_asked(self, word: str, written: str) -> str:
        """Return a reading as the context's model gets it. Only the English model is uncased."""
        return word if self._language.code == ENGLISH else self._as_shown(word, written)

    def _as_shown(self, word: str, written: str) -> str:
        return in_case_of(written, self._lexicon.spelt(word, written))

    def _chosen(
        self, written: str, candidate: Candidate, in_context: Mapping[str, float], bold: bool
    ) -> str | None:
        folded = self._language.fold(written)

        def fit(word: str) -> float:
            there = in_context.get(self._as_asked(word, written))
            gain = 0 if there is None else there - self._lexicon.log_probability(word)
            return _CONTEXT_WEIGHT * min(max(gain, _WORST_FIT), _BEST_FIT)

        scores = {word: odds + fit(word) for word, odds in candidate.log_odds.items()}
        meant = max(scores, key=scores.__getitem__)
        if scores[meant] < fit(folded) + (_LEAST_BOLD_LEAD if bold else _LEAST_LEAD):
            return None
        if meant == folded:
            return self._lexicon.spelt(meant, written)
        is_plain = written.isascii() if self._language.code == ENGLISH else True
        is_slip = is_plain and self._language.alphabet.spells(folded) and " " not in meant
        if is_slip and not self._slips and OSA.distance(folded, meant) == 1:
            return None
        return self._as_shown(meant, written)


@functools.cache
def _listed_language(code: str) -> Language:
    return English() if code == ENGLISH else AnyLanguage(code, word_lists.kept(code))


def _own_language(counts: Mapping[str, int]) -> Language:
    """Return a language whose list is the reference's words."""
    own = folded_counts(counts, None)
    total = max(own.total(), _FEWEST_OWN_WORDS)
    return AnyLanguage(None, {word: count / total for word, count in own.most_common() if count})


def _shares(words: Sequence[Word], text: Text) -> list[float]:
    """Return for each word the share of the text that is nearer to it than to the others."""
    places = [word.field * len(fields(text)[0]) + (word.start + word.end) / 2 for word in words]
    edges = [0, *(sum(pair) / 2 for pair in itertools.pairwise(places)), length_of(text)]
    return [(end - start) / edges[-1] for start, end in itertools.pairwise(edges)]
