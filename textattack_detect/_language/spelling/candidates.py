"""The stretches of a text that may be disguised words, each with its readings."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import regex

from textattack_detect._language.spelling import glyphs
from textattack_detect._language.spelling.lexicon import Lexicon
from textattack_detect._language.spelling.search import SearchPath, beam_search, respellings
from textattack_detect._language.spelling.wrappers import unwrapped
from textattack_detect._language.spelling.written import (
    FEWEST_LETTERS,
    LETTER,
    Written,
)
from textattack_detect._models.pauses import pause_point
from textattack_detect._text.budgets import counted_length

LEEWAY = 4.0
"""A reading that trails by fewer nats than this may still win by its context."""

# So many signs on each side of a run may be letters of its word, as in "$ucks".
_MOST_SIGNS = 4
_MOST_READINGS = 8
# In nats, the cost of a space in place of a letter. Shorter words would be found by chance.
_SPACE_COST = 7.0
_FEWEST_BRIDGED_LETTERS = 4
# In nats, the cost of a reading that is neither a standard word nor common slang.
_NOT_STANDARD_COST = 3.0
# Crafted input can make the search slow. So the full beam is used only while the paths tried so far
# stay within a budget, which grows with the characters that have been read.
_BEAM = 16
_FREE_PATHS = 12_000
_PATHS_PER_CHARACTER = 6
# Past that, each run gets a narrow search with paths of its own, which no other run can use up.
_NARROW_BEAM = 4
_NARROW_PATHS_PER_CHARACTER = 6
_FEWEST_NARROW_PATHS = 20

_Stretch = tuple[int, int, int]
"""The number of its last run, its start and its end."""


@dataclass(frozen=True)
class Candidate:
    """A stretch of text that may be a disguised word, with the words that it may be."""

    start: int
    end: int
    log_odds: dict[str, float]
    """How much likelier each reading is than what is written, in nats and without context."""

    @property
    def best(self) -> str:
        return max(self.log_odds, key=self.log_odds.__getitem__)


class Scanner:
    """Finds the candidates of texts, and remembers respellings from one text to the next."""

    def __init__(self, lexicon: Lexicon, *, thorough: bool = False) -> None:
        self.lexicon, self.thorough = lexicon, thorough
        self.respellings = functools.lru_cache(2**16)(lambda own: respellings(own, lexicon))

    def candidates(self, text: str) -> list[Candidate]:
        """Return the disjoint candidates that together explain the text best, in their order."""
        written = Written(text, self.lexicon)
        scan = _Scan(written, self)
        # For each count of runs from the start: the best total gain, the last candidate on the way
        # there, and the number of that candidate's first run.
        best: dict[int, tuple[float, Candidate | None, int]] = {0: (0, None, 0)}
        for first in range(len(written.spans)):
            pause_point()
            for last, candidate in [(first, None), *scan.candidates_from(first)]:
                odds = max(candidate.log_odds[candidate.best], 1e-3) if candidate else 0
                gain = best[first][0] + odds
                if last + 1 not in best or gain > best[last + 1][0]:
                    best[last + 1] = gain, candidate, first
        found: list[Candidate] = []
        count = len(written.spans)
        while count:
            _, candidate, count = best[count]
            # Two neighbours can both claim the signs between them. The later one keeps them.
            if candidate and not (found and candidate.end > found[-1].start):
                found.append(candidate)
        return found[::-1]


class _Scan:
    """The search of one text, which keeps count of the paths that it has tried."""

    def __init__(self, written: Written, scanner: Scanner) -> None:
        self._written, self._scanner, self._lexicon = written, scanner, scanner.lexicon
        self._text, self._spans, self._runs = written.text, written.spans, written.runs
        self._sure, self._bounds = written.sure, written.bounds
        self._language, self._alphabet = self._lexicon.language, self._lexicon.language.alphabet
        self._paths_tried = 0
        length = counted_length(self._text, self._lexicon.scripts)
        self._paths_per_character = _PATHS_PER_CHARACTER * length / max(1, len(self._text))

    def candidates_from(self, first: int) -> Iterator[tuple[int, Candidate]]:
        """Yield the candidates that start at this run, each with the number of its last run."""
        found: dict[_Stretch, dict[str, float]] = {}
        for place, word, score in self._readings(first):
            own = found.setdefault(place, {})
            own[word] = max(score, own.get(word, -math.inf))
        for (last, start, end), scores in found.items():
            written = self._text[start:end]
            as_written = self._written.log_probability(first, last, start, end)
            log_odds = {
                word: scores[word] - as_written
                for word in sorted(scores, key=scores.__getitem__)[-_MOST_READINGS:]
                if scores[word] - as_written > -LEEWAY and self._may_read(written, word)
            }
            if log_odds:
                yield last, Candidate(start, end, log_odds)
        if self._written.is_oddly_cased(first):
            yield first, Candidate(*self._spans[first], {self._runs[first]: 2 * LEEWAY})

    def _readings(self, first: int) -> Iterator[tuple[_Stretch, str, float]]:
        """Yield each stretch that starts at this run, with a word that it may be and a score."""
        text, (start, end) = self._text, self._spans[first]
        if not self._sure[first]:
            letters = self._alphabet.plain(text[start:end])
            changed = glyphs.LOOK_ALIKE.first * (letters != self._runs[first])
            digits = sum(map(str.isdigit, self._runs[first]))
            if 3 * digits <= end - start and not text[start].isdigit():
                for word, score in self._scanner.respellings(letters).items():
                    yield (first, start, end), word, score - changed
            if self._scanner.thorough and not self._written.is_tag(first):
                for word, score in unwrapped(text[start:end], self._lexicon).items():
                    yield (first, start, end), word, score - changed
        if self._scanner.thorough:
            yield from self._bridged(first)
        before = self._touching_signs(self._bounds[first][0], start)[1]
        starts = range(start - before, start + 1)
        for own in starts if self._is_worth_searching(first, before) else ():
            yield from self._whole_words(first, own, self._search(first, own, len(starts)))

    def _bridged(self, first: int) -> Iterator[tuple[_Stretch, str, float]]:
        """Yield the words that this run and the next are, if the space between was a letter."""
        lexicon, runs = self._lexicon, self._runs[first : first + 2]
        if len(runs) < 2 or runs[0] not in lexicon.starts:
            return
        (start, gap), (after, end) = self._spans[first : first + 2]
        if self._text[gap:after] != " " or end - start < _FEWEST_BRIDGED_LETTERS:
            return
        if not all(len(run) > 1 and self._language.is_standard(run) for run in runs):
            for word in (letter.join(runs) for letter in self._alphabet.letters):
                if word in lexicon.starts and self._language.is_standard(word):
                    yield (first + 1, start, end), word, lexicon.log_probability(word) - _SPACE_COST

    def _search(
        self, first: int, start: int, searches: int
    ) -> Iterator[tuple[int, str, SearchPath]]:
        """Search from `start`, as widely as the text's budget still allows.

        It is one of the `searches` that start at this run or at a sign before it.
        """
        if self._paths_tried < _FREE_PATHS + self._paths_per_character * start:
            for found in beam_search(
                self._text, start, self._lexicon.starts, self._alphabet, _BEAM
            ):
                self._paths_tried += 1
                yield found
            return
        size = self._spans[first][1] - self._bounds[first][0]
        paths = max(_FEWEST_NARROW_PATHS, _NARROW_PATHS_PER_CHARACTER * size) // searches
        # A short run may be the first of many pieces of a word, and a narrower beam gets further.
        beam = max(1, min(_NARROW_BEAM, size // (2 * searches)))
        search = beam_search(self._text, start, self._lexicon.starts, self._alphabet, beam)
        yield from itertools.islice(search, paths)

    def _whole_words(
        self, first: int, start: int, search: Iterable[tuple[int, str, SearchPath]]
    ) -> Iterator[tuple[_Stretch, str, float]]:
        """Keep those of the search's results that read whole runs as a listed word, by a trick."""
        lexicon, spans, last = self._lexicon, self._spans, first
        for place, word, path in search:
            while last + 1 < len(spans) and place > spans[last + 1][0]:
                if self._bounds[last][1] < spans[last + 1][0]:
                    return  # An address or a clitic stands between.
                last += 1
            stop = spans[last][1]
            if place < stop or not (path.cost and path.places and lexicon.is_listed(word)):
                continue
            runs = self._runs[first : last + 1]
            is_foreign = not all(map(self._alphabet.has_no_other, runs))
            if all(self._sure[first : last + 1]) and (is_foreign or (start, place) == spans[first]):
                continue
            # A sign beside the word belongs to it only if it is read as a letter, and every run
            # must give at least one letter.
            opens = path.places[0] == start or (
                spans[first][0] == start and not self._text[start].isdigit()
            )
            ends = path.places[-1] == place or place == stop
            has_all = (
                any(left < end and right > begin for left, right in _pairs(path.places))
                for begin, end in spans[first : last + 1]
            )
            is_near = place <= stop + self._touching_signs(stop, self._bounds[last][1])[0]
            is_short_word = last > first and word in self._language.short_words
            is_long = len(word) >= FEWEST_LETTERS or is_short_word
            is_legible = 2 * path.blanks <= len(word)
            if opens and ends and is_near and is_long and is_legible and all(has_all):
                cost = path.cost + _NOT_STANDARD_COST * (not lexicon.may_be_meant(word))
                yield (last, start, place), word, lexicon.log_probability(word) - cost

    def _is_worth_searching(self, first: int, signs_before: int) -> bool:
        """Return false for a plain word among plain words, which nearly every word is."""
        (start, end), text = self._spans[first], self._text
        if not self._sure[first]:
            return True
        gap = text[end : min(self._bounds[first][1], end + _MOST_SIGNS)]
        touching = text[start - signs_before : start] + gap[: _before_space(gap)]
        if not all(map(self._written.is_ordinary, touching)) or "(" in touching or "!" in touching:
            return True
        if first + 1 == len(self._spans):
            return False
        joined = self._runs[first] + self._runs[first + 1]
        is_tight = not any(map(str.isspace, gap))
        return is_tight or not self._sure[first + 1] or joined in self._lexicon.starts

    def _touching_signs(self, start: int, end: int) -> tuple[int, int]:
        """Return how many signs of this gap touch the run before it, and the run after it."""
        left = self._text[start : min(end, start + _MOST_SIGNS)]
        right = self._text[max(start, end - _MOST_SIGNS) : end][::-1]
        return _before_space(left), _before_space(right)

    def _may_read(self, written: str, word: str) -> bool:
        """Return whether it may be read so. A number stays, and a name becomes no other name."""
        has_letter = regex.search(rf"(?!\p{{Nd}}){LETTER}", written)
        if word == self._language.fold(written) or not has_letter:
            return False
        is_name = written[0].isupper() and regex.fullmatch(r"[\p{L} -]+", written)
        if is_name and not (written.isupper() or glyphs.is_mixed(written)):
            return all(map(self._lexicon.is_standard, word.split()))
        return True


def _pairs(places: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    return zip(places[::2], places[1::2], strict=True)


def _before_space(signs: str) -> int:
    return next((n for n, sign in enumerate(signs) if sign.isspace()), len(signs))
