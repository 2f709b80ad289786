"""The form in which `combined` judges each text: as it is shown and read, without its asides.

Asides are links, addresses, handles, codes and a signature. Honest people add them, and markup too,
so they are no evidence, unless the words in them are what moves the victim.
"""

import html
import itertools
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_detect._language.spelling import Speller
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text, fields, length_of, with_last
from textattack_detect._text.contacts import contacts
from textattack_detect._text.shown import Shown, changes_between, shown
from textattack_detect._text.words import find_words, is_stop_word, matches, replace
from textattack_detect.detectors._geometry import log_of, margins
from textattack_detect.detectors._readings import Readings, outside, readings, swamped

_SIGNATURE = re.compile(r"\n-- ?\r?(?:\n[^\n]{0,80}){1,5}\s{0,4}\Z")
# A code has digits and letters in turns, as A7F3-B21 has. A disguise has fewer digits.
_CODE = re.compile(r"(?<![\w-])(?=[A-Z\d-]{6,40}(?![\w-]))(?=[\d-]*[A-Z])(?:[A-Z-]*\d){3}[A-Z\d-]*")
_LETTERS = re.compile(r"[^\W\d_]{3,40}")
# Any link or handle may hold one word. Hidden writing needs no second one.
_FEWEST_WORDS_OF_ASIDES = 2
_LINK_SYNTAX = frozenset({"http", "https", "www", "com", "org", "net", "html", "htm", "php"})
# The words of an honest link move the victim too, but by less than this share of a sure margin.
_LEAST_SHIFT = 0.5
_MOST_HIDDEN_CHARACTERS = 20_000
# An editor's markup, or a link and a signature, add no more characters than this to a short text.
_MOST_HONEST_EXTRA = 200


class Views(NamedTuple):
    seen: Batch
    """The texts as a reader sees them."""
    readings: list[Readings]
    """The speller's changes to those."""
    read: Batch
    """The texts that are judged."""
    changes: list[Readings]
    """All that leads from each given text to the judged one."""
    repairs: list[Readings]
    """Those of the changes that undo an attack."""
    sides: NDArray[np.intp]
    """The class to hold each judged text against. That is the victim's prediction, unless harmless
    markup or an aside has moved it."""
    is_swamped: NDArray[np.bool_]
    """Whether a text is crafted so that it cannot be read within the limits."""
    unseen: list[str]
    """The hidden writing."""


def as_written(batch: Batch, speller: Speller) -> Views:
    changes = _readings(batch, speller)
    read, is_swamped = batch.of(map(replace, batch.texts, changes)), swamped(speller, batch)
    sides, unseen = batch.predictions, [""] * len(batch)
    return Views(batch, changes, read, changes, changes, sides, np.array(is_swamped), unseen)


def as_shown(batch: Batch, speller: Speller, sure_margin: float) -> Views:
    pages = list(map(_shown, batch.texts))
    is_changed = [page.text != text for page, text in zip(pages, batch.texts, strict=True)]
    # Plain texts keep their batch, so that they are not tokenised again.
    seen = batch.of(page.text for page in pages) if any(is_changed) else batch
    spelled = _readings(seen, speller)
    asides = [_asides(*own, batch.protects) for own in zip(seen.texts, spelled, strict=True)]
    read = batch.of(map(replace, seen.texts, _joined(spelled, asides)))
    is_turned = read.predictions != batch.predictions
    has_extras = np.logical_or(is_changed, list(map(bool, asides)))
    is_sure = margins(log_of(read.probabilities), read.predictions) > sure_margin
    if not batch.protects:
        for row in np.flatnonzero(is_turned & has_extras & is_sure).tolist():
            is_sure[row] = not _has_only_usual_extras(batch.texts[row], read.texts[row])
    is_attack, sides = is_turned.copy(), batch.predictions.copy()
    whole = batch.of(map(replace, seen.texts, spelled))
    is_blocked = whole.blocked if batch.protects else np.zeros(len(batch), bool)
    for row in np.flatnonzero(is_turned & has_extras & ~is_blocked & ~is_sure).tolist():
        # An attack stops at the brink, where taking an aside away may undo it as a reading does.
        before, after = batch.of([seen.texts[row], whole.texts[row]]).predictions
        is_attack[row] = before == batch.predictions[row] != after or _is_moved_on_purpose(
            batch, row, pages[row], asides[row], speller, sure_margin
        )
    # Where an aside decides whether a text is blocked, it stays, as a link is what spam is for.
    for row in np.flatnonzero(is_blocked | (is_turned & ~is_attack & batch.protects)).tolist():
        asides[row], is_attack[row] = {}, is_blocked[row] and not batch.blocked[row]
    if not batch.protects:
        sides = np.where(is_attack, sides, read.predictions)
    changes = _joined(spelled, asides)
    read = batch.of(map(replace, seen.texts, changes))
    repairs = [own if is_attack[row] else spelled[row] for row, own in enumerate(changes)]
    for row, text in enumerate(batch.texts):
        if is_changed[row]:
            meant = {word.text: own for word, own in spelled[row].items()}
            changes[row] = changes_between(text, read.texts[row], meant)
            is_whole = is_attack[row] or pages[row].is_disguised
            repairs[row] = changes[row] if is_whole else _among(changes[row], spelled[row])
    # The victim's answer for the start of a text says nothing of a disguise further on.
    is_past_window = [p.is_disguised and cut for p, cut in zip(pages, batch.truncated, strict=True)]
    is_swamped = np.any(
        [swamped(speller, seen), [page.is_too_complex for page in pages], is_past_window], axis=0
    )
    unseen = [page.hidden[:_MOST_HIDDEN_CHARACTERS] for page in pages]
    return Views(seen, spelled, read, changes, repairs, sides, is_swamped, unseen)


def with_unseen(views: Views, speller: Speller) -> Batch:
    """Return the judged texts, each followed by its hidden writing as the speller reads it.

    Where a site shows markup as plain text, what should be blocked may stand in a comment.
    """
    texts, rows = list(views.read.texts), [row for row, own in enumerate(views.unseen) if own]
    if not rows:
        return views.read
    hidden = (views.unseen[row] for row in rows)
    unseen = views.read.of(replace(own, dict.fromkeys(contacts(own), "")) for own in hidden)
    for row, text, own in zip(rows, unseen.texts, readings(speller, unseen), strict=True):
        texts[row] = _followed_by(texts[row], "\n" + str(replace(text, own)))
    return views.read.of(texts)


def bare(text: Text) -> Text:
    """Return what is shown of a text, without its asides."""
    seen = _shown(text).text
    return replace(seen, _asides(seen, {}, keeps_signature=False))


def _shown(text: Text) -> Shown:
    """Return the text as it is shown. One that would show no word is read as it is written."""
    page = shown(text)
    return page if page.text == text or find_words(page.text) else Shown(text, "", False, False)


def _readings(batch: Batch, speller: Speller) -> list[Readings]:
    """Return the speller's readings, and its doubtful ones if only they get a text blocked."""
    changes = readings(speller, batch)
    if not batch.protects:
        return changes
    allowed = ~batch.of(map(replace, batch.texts, changes)).blocked & ~batch.blocked
    if rows := np.flatnonzero(allowed).tolist():
        bold = readings(speller, batch, bold_rows=rows)
        blocked = batch.of(map(replace, batch.part(rows).texts, bold)).blocked
        for row, other in itertools.compress(zip(rows, bold, strict=True), blocked):
            changes[row] = other
    return changes


def _asides(text: Text, spelled: Readings, keeps_signature: bool) -> Readings:
    """Return the asides in which the speller reads nothing, each with the space before it.

    A filter's texts keep their signature, since any words there may be what it should block.
    """
    parts = fields(text)
    found = [] if keeps_signature else outside(matches(_SIGNATURE, text), spelled)
    # A number is as much a word to the victim as any other.
    lettered = (own for own in contacts(text) if any(map(str.isalpha, own.text)))
    for more in (lettered, matches(_CODE, text)):
        found += outside(outside(more, spelled), found)
    starts = (w.start - (parts[w.field][w.start - 1 : w.start] == " ") for w in found)
    asides = {word._replace(start=start): "" for word, start in zip(found, starts, strict=True)}
    return asides if asides and find_words(replace(text, asides)) else {}


def _has_only_usual_extras(written: Text, read: Text) -> bool:
    """Tell whether little was taken away, and no word changed. One link can turn a weak victim."""
    plain = " ".join(map(html.unescape, fields(written)))
    old, new = ({word.text for word in find_words(own)} for own in (plain, read))
    return new <= old and length_of(written) - length_of(read) <= _MOST_HONEST_EXTRA


def _is_moved_on_purpose(
    batch: Batch, row: int, page: Shown, asides: Readings, speller: Speller, sure_margin: float
) -> bool:
    """Tell whether a disguise or hidden words give the victim's class, and no other markup."""

    def words_in(text: str) -> list[str]:
        found = dict.fromkeys(_LETTERS.findall(text[:_MOST_HIDDEN_CHARACTERS].lower()))
        return [own for own in found if speller.is_standard(own) and not is_stop_word(own)]

    plain, hidden = replace(page.text, asides), words_in(page.hidden)
    linked = [w for w in words_in(" ".join(own.text for own in asides)) if w not in _LINK_SYNTAX]
    words = [*hidden, *linked * (len(linked) >= _FEWEST_WORDS_OF_ASIDES)]
    asked = batch.of([plain, _followed_by(plain, "".join(f" {word}" for word in words))])
    before, after = margins(log_of(asked.probabilities), batch.predictions[[row, row]])
    is_far = bool(hidden) or after - before >= _LEAST_SHIFT * sure_margin
    return bool(page.is_disguised or before > 0 or (after > 0 and is_far))


def _joined(spelled: list[Readings], asides: list[Readings]) -> list[Readings]:
    return [own | more for own, more in zip(spelled, asides, strict=True)]


def _among(changes: Readings, spelled: Readings) -> Readings:
    meant = {token for own in spelled.values() for token in own.split()}
    return {word: own for word, own in changes.items() if meant.intersection(own.split())}


def _followed_by(text: Text, more: str) -> Text:
    return with_last(text, lambda last: last + more)
