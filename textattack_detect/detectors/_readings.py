"""What the speller makes of a batch, for every detector that repairs."""

import bisect
from collections.abc import Iterable

import regex

from textattack_detect._language.spelling import Speller
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text, fields
from textattack_detect._text.words import Word
from textattack_detect.detectors._base import SuspectWord

SPELLER = "distilbert/distilbert-base-uncased"
ABOUT_SPELLER = "the masked language model that weighs the readings of a disguised word"

Readings = dict[Word, str]
_SYMBOL = regex.compile(r"[[\p{S}\p{M}\p{Co}]--\p{ASCII}]", regex.V1)


def readings(speller: Speller, batch: Batch) -> list[Readings]:
    """For each text, what is read in place of each disguised stretch."""
    found = []
    for text, read, lost in zip(
        batch.texts, speller.readings(batch.texts), batch.unreadable, strict=True
    ):
        read = {word: meant for word, meant in read.items() if not _is_listed(word, batch)}
        # A symbol that touches a word can take it along into the victim's unknown token.
        for word in [*read, *outside(lost, read)] if lost else ():
            if (apart := _set_apart(text, word, read.get(word, word.text))) != word.text:
                read[word] = apart
        found.append(read)
    return found


def with_readings(
    speller: Speller | None, batch: Batch, suspects: list[list[SuspectWord]], weight: float
) -> list[list[SuspectWord]]:
    """Each text's readings, and those of its suspects that lie outside them and are not listed."""
    read = (
        batch.remember(speller, lambda: readings(speller, batch)) if speller else [{}] * len(batch)
    )
    found = []
    for own, others in zip(read, suspects, strict=True):
        places = {Word(one.word, one.field, one.start, one.end): one for one in others}
        kept = [places[w] for w in outside(places, own) if w.text not in batch.allow_list]
        found.append([*(SuspectWord.of(w, weight, meant) for w, meant in own.items()), *kept])
    return found


def outside(words: Iterable[Word], others: Iterable[Word]) -> list[Word]:
    """Those that overlap none of the `others`, which are disjoint."""
    spans = sorted((word.field, word.start, word.end) for word in others)

    def is_inside(word: Word) -> bool:
        number = bisect.bisect_left(spans, (word.field, word.end))
        return number > 0 and spans[number - 1][::2] > (word.field, word.start)

    return [word for word in words if not is_inside(word)]


def _is_listed(word: Word, batch: Batch) -> bool:
    pieces = (piece for piece in word.text.split() if len(piece) > 1)
    return any(written in batch.allow_list for written in (word.text, *pieces))


def _set_apart(text: Text, word: Word, meant: str) -> str:
    part = fields(text)[word.field]
    before = word.start > 0 and _SYMBOL.match(part, word.start - 1)
    return " " * bool(before) + meant + " " * bool(_SYMBOL.match(part, word.end))
