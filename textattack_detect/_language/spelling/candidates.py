"""The stretches of a text that may be disguised words, each with its readings."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import regex

from textattack_detect._language.spelling import glyphs
from textattack_detect._language.spelling.lexicon import Lexicon
from textattack_detect._language.spelling.search import SHORT_WORDS, Way, respellings, walk
from textattack_detect._language.spelling.written import (
    FEWEST_LETTERS,
    LETTER,
    ORDINARY_SIGN,
    Written,
)
from textattack_detect._models.pauses import pause_point
from textattack_detect._text.budgets import counted_length

LEEWAY = 4.0
"""In nats: a reading that trails by less may still win by its context."""

_MOST_SIGNS, _MOST_READINGS = 4, 8
_NOT_STANDARD = 3.0
# Text that is made to be slow gets a narrow search, until plain text has earned the work back.
_BEAM, _FREE_WAYS, _WAYS_PER_CHARACTER = 16, 12_000, 6
# That search has ways of its own for each atom, so no other part of the text can use them up.
_NARROW_BEAM, _NARROW_WAYS_PER_CHARACTER, _FEWEST_NARROW_WAYS = 4, 6, 20


@dataclass(frozen=True)
class Candidate:
    start: int
    end: int
    leads: dict[str, float]
    """By reading, how much likelier than what is written it is, in nats and without context."""

    @property
    def best(self) -> str:
        return max(self.leads, key=self.leads.__getitem__)


class Scanner:
    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.respellings = functools.lru_cache(2**16)(lambda own: respellings(own, lexicon))

    def doubts(self, text: str) -> list[Candidate]:
        """In order and disjoint: those that together explain the text best."""
        written = Written(text, self.lexicon)
        scan = _Scan(written, self)
        # By the number of atoms that are dealt with: the gain, the doubt, and where that starts.
        best: dict[int, tuple[float, Candidate | None, int]] = {0: (0, None, 0)}
        for first in range(len(written.spans)):
            pause_point()
            for last, doubt in [(first, None), *scan.doubts_from(first)]:
                gain = best[first][0] + (max(doubt.leads[doubt.best], 1e-3) if doubt else 0)
                if last + 1 not in best or gain > best[last + 1][0]:
                    best[last + 1] = gain, doubt, first
        found: list[Candidate] = []
        count = len(written.spans)
        while count:
            _, doubt, count = best[count]
            # Two words can claim the signs between them.
            if doubt and not (found and doubt.end > found[-1].start):
                found.append(doubt)
        return found[::-1]


class _Scan:
    def __init__(self, written: Written, scanner: Scanner) -> None:
        self._written, self._scanner, self._lexicon = written, scanner, scanner.lexicon
        self._text, self._spans, self._atoms = written.text, written.spans, written.atoms
        self._sure, self._bounds = written.sure, written.bounds
        self._ways = 0
        length = counted_length(self._text, self._lexicon.scripts)
        self._rate = _WAYS_PER_CHARACTER * length / max(1, len(self._text))

    def doubts_from(self, first: int) -> Iterator[tuple[int, Candidate]]:
        """Each with the number of its last atom."""
        found: dict[tuple[int, int, int], dict[str, float]] = {}
        for place, word, chance in self._readings(first):
            own = found.setdefault(place, {})
            own[word] = max(chance, own.get(word, -math.inf))
        for (last, start, end), chances in found.items():
            written, staying = self._text[start:end], self._written.chance(first, last, start, end)
            leads = {
                word: chances[word] - staying
                for word in sorted(chances, key=chances.__getitem__)[-_MOST_READINGS:]
                if chances[word] - staying > -LEEWAY and self._may_read(written, word)
            }
            if leads:
                yield last, Candidate(start, end, leads)
        if self._written.is_oddly_cased(first):
            yield first, Candidate(*self._spans[first], {self._atoms[first]: 2 * LEEWAY})

    def _readings(self, first: int) -> Iterator[tuple[tuple[int, int, int], str, float]]:
        text, (start, end) = self._text, self._spans[first]
        if not self._sure[first]:
            letters = glyphs.plain(text[start:end])
            changed = glyphs.LOOK_ALIKE.first * (letters != self._atoms[first])
            digits = sum(map(str.isdigit, self._atoms[first]))
            if 3 * digits <= end - start and not text[start].isdigit():
                for word, chance in self._scanner.respellings(letters).items():
                    yield (first, start, end), word, chance - changed
        before = self._signs(self._bounds[first][0], start)[1]
        starts = range(start - before, start + 1)
        for own in starts if self._invites(first, before) else ():
            yield from self._walked(first, own, self._search(first, own, len(starts)))

    def _search(self, first: int, start: int, searches: int) -> Iterator[tuple[int, str, Way]]:
        """One of the `searches` that start at this atom or at a sign before it."""
        if self._ways < _FREE_WAYS + self._rate * start:
            for found in walk(self._text, start, self._lexicon.starts, _BEAM):
                self._ways += 1
                yield found
            return
        size = self._spans[first][1] - self._bounds[first][0]
        ways = max(_FEWEST_NARROW_WAYS, _NARROW_WAYS_PER_CHARACTER * size) // searches
        # A short atom may be the first of many pieces of a word, so its search must get far.
        beam = max(1, min(_NARROW_BEAM, size // (2 * searches)))
        yield from itertools.islice(walk(self._text, start, self._lexicon.starts, beam), ways)

    def _walked(
        self, first: int, start: int, search: Iterable[tuple[int, str, Way]]
    ) -> Iterator[tuple[tuple[int, int, int], str, float]]:
        lexicon, spans, last = self._lexicon, self._spans, first
        for place, word, way in search:
            while last + 1 < len(spans) and place > spans[last + 1][0]:
                if self._bounds[last][1] < spans[last + 1][0]:
                    return  # An address or a clitic stands between.
                last += 1
            stop = spans[last][1]
            if place < stop or not (way.cost and way.places and lexicon.is_listed(word)):
                continue
            atoms = self._atoms[first : last + 1]
            is_foreign = not all(map(str.isascii, atoms))
            if all(self._sure[first : last + 1]) and (is_foreign or (start, place) == spans[first]):
                continue
            # A sign beside the word belongs to it only as a letter, and no piece is dropped whole.
            opens = way.places[0] == start or (
                spans[first][0] == start and not self._text[start].isdigit()
            )
            ends = way.places[-1] == place or place == stop
            has_all = (
                any(left < end and right > begin for left, right in _pairs(way.places))
                for begin, end in spans[first : last + 1]
            )
            is_near = place <= stop + self._signs(stop, self._bounds[last][1])[0]
            is_long = len(word) >= FEWEST_LETTERS or (last > first and word in SHORT_WORDS)
            if (
                opens
                and ends
                and is_near
                and is_long
                and 2 * way.blanks <= len(word)
                and all(has_all)
            ):
                cost = way.cost + _NOT_STANDARD * (not lexicon.may_be_meant(word))
                yield (last, start, place), word, lexicon.chance(word) - cost

    def _invites(self, first: int, signs_before: int) -> bool:
        """False for a plain word among plain words, which is nearly every one."""
        (start, end), text = self._spans[first], self._text
        if not self._sure[first]:
            return True
        gap = text[end : min(self._bounds[first][1], end + _MOST_SIGNS)]
        touching = text[start - signs_before : start] + gap[: _solid(gap)]
        if not all(map(ORDINARY_SIGN.match, touching)) or "(" in touching or "!" in touching:
            return True
        if first + 1 == len(self._spans):
            return False
        joined = self._atoms[first] + self._atoms[first + 1]
        is_tight = not any(map(str.isspace, gap))
        return is_tight or not self._sure[first + 1] or joined in self._lexicon.starts

    def _signs(self, start: int, end: int) -> tuple[int, int]:
        """How many signs of this gap touch the atom before it, and the atom after it."""
        left, right = (
            self._text[start : min(end, start + _MOST_SIGNS)],
            self._text[max(start, end - _MOST_SIGNS) : end][::-1],
        )
        return _solid(left), _solid(right)

    def _may_read(self, written: str, word: str) -> bool:
        """A number stays a number, and a name does not become another."""
        if word == written.lower() or not regex.search(rf"(?!\p{{Nd}}){LETTER}", written):
            return False
        is_name = written[0].isupper() and regex.fullmatch(r"[\p{L} -]+", written)
        if is_name and not (written.isupper() or glyphs.is_mixed(written)):
            return all(map(self._lexicon.is_standard, word.split()))
        return True


def _pairs(places: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    return zip(places[::2], places[1::2], strict=True)


def _solid(signs: str) -> int:
    return next((n for n, sign in enumerate(signs) if sign.isspace()), len(signs))
