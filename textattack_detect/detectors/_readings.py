"""What the speller makes of a batch, for every detector that repairs."""

import bisect
import functools
from collections.abc import Iterable, Sequence

import regex

from textattack_detect._language.spelling import Context, Speller, Weighed
from textattack_detect._language.spelling.lexicon import in_dictionary
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text, fields
from textattack_detect._text.allow_list import MAX_LETTERS
from textattack_detect._text.budgets import scripts_of
from textattack_detect._text.words import Word
from textattack_detect.detectors._base import Detector, SuspectWord

SPELLER = "distilbert/distilbert-base-uncased"
ABOUT_SPELLER = "the masked language model that weighs the readings of a disguised word"

Readings = dict[Word, str]
"""The disguised stretches of one text, each with what is read in its place."""
_SYMBOL = regex.compile(r"[[\p{S}\p{Co}\ufe0f]--\p{ASCII}]", regex.V1)
_TOKEN_END = regex.compile(r"(?r)\S+\Z")
_MARKS = "\"'.,;:!?"


class WordCountingDetector(Detector):
    """A detector that keeps the reference's words in `state["counts"]`."""

    @functools.cached_property
    def _scripts(self) -> frozenset[str]:
        return scripts_of(self.state["counts"])


class SpellingDetector(WordCountingDetector):
    """A published method with the speller before it, unless its setting `speller` is None."""

    speller: str | None

    def _with_readings(
        self, batch: Batch, suspects: list[list[SuspectWord]], weight: float
    ) -> list[list[SuspectWord]]:
        """Return each text's readings as suspects of this `weight`, followed by its other suspects.

        A suspect is dropped if it overlaps a reading, or is on the allow-list.
        """
        read: list[Readings] = [{}] * len(batch)
        if speller := self._speller:
            read = batch.remember(speller, lambda: readings(speller, batch))
        found = []
        for own, others in zip(read, suspects, strict=True):
            places = {Word(one.word, one.field, one.start, one.end): one for one in others}
            kept = [places[w] for w in outside(places, own) if w.text not in batch.allow_list]
            found.append([*(SuspectWord.of(w, weight, meant) for w, meant in own.items()), *kept])
        return found

    @functools.cached_property
    def _context(self) -> Context | None:
        flag = f"--detector-setting {self.name}.speller=NAME"
        return Context(self.speller, flag) if self.speller else None

    @functools.cached_property
    def _speller(self) -> Speller | None:
        return Speller(self.state["counts"], self._context, slips=False) if self._context else None


def readings(
    speller: Speller, batch: Batch, bold_rows: Sequence[int] | None = None
) -> list[Readings]:
    """Return for each text what is read in place of each disguised stretch.

    With `bold_rows`, the result covers only those texts, and holds their doubtful readings too.
    """
    weighed = _weighed(speller, batch)
    if bold_rows is not None:
        batch, weighed = batch.part(bold_rows), [weighed[row] for row in bold_rows]
    found = []
    for text, candidates, lost in zip(batch.texts, weighed, batch.unreadable, strict=True):
        read = speller.decided(candidates, bold=bold_rows is not None)
        read = {word: read[word] for word in read if not _is_on_allow_list(text, word, batch)}
        # A symbol that touches a word can take it along into the victim's unknown token. Such a
        # word is set apart by spaces, if the victim can then read it.
        touched = {w: read.get(w, w.text) for w in [*read, *outside(lost, read)] if lost}
        touched = {w: own for w, own in touched.items() if _set_apart(text, w, own) != own}
        alone = batch.of(touched.values()).unreadable if touched else []
        for (word, meant), is_still_lost in zip(touched.items(), alone, strict=True):
            if not is_still_lost:
                read[word] = _set_apart(text, word, meant)
        found.append(read)
    return found


def swamped(speller: Speller, batch: Batch) -> list[bool]:
    """Return which texts have far more doubtful words than the speller's budget lets it weigh."""
    return list(map(speller.is_swamped, _weighed(speller, batch)))


def outside(words: Iterable[Word], others: Iterable[Word]) -> list[Word]:
    """Return the words that overlap none of the `others`, which must be disjoint."""
    spans = sorted((word.field, word.start, word.end) for word in others)

    def is_inside(word: Word) -> bool:
        number = bisect.bisect_left(spans, (word.field, word.end))
        return number > 0 and spans[number - 1][::2] > (word.field, word.start)

    return [word for word in words if not is_inside(word)]


def _weighed(speller: Speller, batch: Batch) -> list[Weighed]:
    return batch.remember((speller, "weighed"), lambda: speller.weighed(batch.texts))


def _is_on_allow_list(text: Text, word: Word, batch: Batch) -> bool:
    """Return whether the stretch is on the list, or the spaced token that it lies in.

    A token counts only if it is no everyday word, so that listing one shields no disguise.
    """
    if not batch.allow_list.entries:
        return False
    part = fields(text)[word.field]
    before = _TOKEN_END.search(part, max(0, word.start - MAX_LETTERS), word.start)
    after = part[word.end : word.end + MAX_LETTERS]
    whole = (before[0] if before else "") + word.text + regex.split(r"\s", after, maxsplit=1)[0]
    tokens = (
        form for own in whole.split() for form in (own, own.rstrip(",;:!?"), own.strip(_MARKS))
    )
    return word.text in batch.allow_list or any(
        own in batch.allow_list and len(own) > 2 and not in_dictionary(own.lower())
        for own in tokens
    )


def _set_apart(text: Text, word: Word, meant: str) -> str:
    part = fields(text)[word.field]
    before = word.start > 0 and _SYMBOL.match(part, word.start - 1)
    after = _SYMBOL.match(part, word.end)
    return (" " if before else "") + meant + (" " if after else "")
