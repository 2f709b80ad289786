"""Ask the victim about the parts of a text, since the whole can hide what one of them says."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from textattack_detect._language.sentences import sentence_spans
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text, fields, from_fields, in_chunks
from textattack_detect._text.words import Word, find_words, replace
from textattack_detect.detectors._geometry import Floats, log_of, margins
from textattack_detect.detectors._readings import Readings

Learned = Mapping[str, float]

_TO_A_STOP = re.compile(r"\S.*?(?:[.!?](?=\s)|$)")
_FEWEST_WORDS = 3
_SHORTEST_RUN, _USUAL_RUN, _LONGEST_RUN = 10, 24, 150
_RUN_SHARE = 0.6
_TRIAL_WORDS = 5000
_MOST_OTHER_CHARACTERS = 5000
_SURE = 0.25
_TAIL, _LEAST_SCALE = 0.03, 0.3
# Shares of honest texts. A part counts from the first, and counts fully from the second.
_UNUSUAL, _RARE = 0.04, 0.01


class Telling(NamedTuple):
    margin: float
    """Below zero: the part speaks against the prediction."""
    text: Text
    """The text as it is read, with all before the part blanked and all after it cut."""
    weight: float = 1
    """From 0 to 1. Less where honest texts of this length have such a part now and then."""


def learn(reference: Batch) -> dict[str, float]:
    """What margin is sure, and how far the parts of allowed texts go towards blocked."""
    sure = np.quantile(margins(log_of(reference.probabilities), reference.predictions), _SURE)
    usual = {"margin": float(sure)}
    if not reference.protects:
        return usual
    sizes, blocked = np.array(list(map(len, reference.words))), reference.blocked
    size = np.median(sizes[blocked]) if blocked.any() else _USUAL_RUN
    size = int(np.clip(size, _SHORTEST_RUN, _LONGEST_RUN))
    rows = np.flatnonzero(~blocked)
    rows = rows[: np.searchsorted(sizes[rows].cumsum(), _TRIAL_WORDS) + 1]
    texts = [reference.texts[row] for row in rows]
    if texts and isinstance(texts[0], str):  # Joined, they stand for a long text.
        texts = [" ".join(map(str, texts))]
    trial = [_alone(text, part, part.text) for text in texts for part in parts_of(text, size)]
    leads = -_margins(reference, trial, 0) if trial else np.zeros(1)
    start = float(np.quantile(leads, 1 - _TAIL))
    # A victim that was trained on the reference errs less there than it will on new text.
    scale = max(float(leads[leads >= start].mean() - start), _LEAST_SCALE * usual["margin"])
    return usual | {"size": size, "start": start, "scale": scale}


def telling(
    batch: Batch, changes: Sequence[Readings], read: Batch, learned: Learned
) -> dict[int, Telling]:
    """By row, for the texts that have one: the part that speaks most against the prediction."""
    undecided = np.flatnonzero((read.predictions == batch.predictions) & ~batch.blocked).tolist()
    if batch.protects:
        return dict(_blocked_parts(read, undecided, learned))
    truncated = batch.truncated
    rows = (row for row in undecided if truncated[row])
    found = ((row, _turned_part(batch, row, changes[row], learned)) for row in rows)
    return {row: part for row, part in found if part}


def parts_of(text: Text, size: int) -> list[Word]:
    """Each sentence, and runs of `size` words that overlap by half, for text with no sentences."""
    found = []
    for field, whole in enumerate(fields(text)):
        spans = [s for s in sentence_spans(whole) if len(whole[slice(*s)].split()) >= _FEWEST_WORDS]
        if len(words := find_words(whole)) > size / 2:
            run = min(size, math.ceil(len(words) * _RUN_SHARE))
            firsts = [*range(0, len(words) - run, run // 2), len(words) - run]
            spans += [(words[first].start, words[first + run - 1].end) for first in firsts]
        length = len(whole.strip())
        own = (Word(whole[start:end], field, start, end) for start, end in dict.fromkeys(spans))
        found += [part for part in own if len(part.text) < length]
    return found


def _blocked_parts(read: Batch, rows: list[int], learned: Learned) -> Iterator[tuple[int, Telling]]:
    """The more parts a text has, the further one must go. Honest parts have an exponential tail."""
    parts = {row: parts_of(read.texts[row], int(learned["size"])) for row in rows}
    asked = (_alone(read.texts[row], part, part.text) for row in rows for part in parts[row])
    found = iter(_margins(read, asked, 0).tolist())
    for row in filter(parts.get, rows):
        margin, part = min((next(found), part) for part in parts[row])
        past = max(0, -margin - learned["start"]) / max(learned["scale"], 1e-3)
        chance = _TAIL * len(parts[row]) * math.exp(-past)
        if margin < 0 and chance < _UNUSUAL:
            text = _blanked(read.texts[row], part.field, part.start, part.end)
            yield row, Telling(margin, text, _RARE / max(chance, _RARE))


def _turned_part(batch: Batch, row: int, changes: Readings, learned: Learned) -> Telling | None:
    """A sentence past the window that is sure of another class, and disguised beyond a slip.

    That is so if reading it changes its class, or if it holds several disguised words.
    """
    text, seen = batch.texts[row], fields(batch.read_texts[row])
    unseen = [word for word in changes if not seen[word.field][word.start : word.end].strip()]
    sentences: dict[Word, Readings] = {}
    for field, whole in enumerate(fields(text)):
        waiting = sorted((w for w in unseen if w.field == field), key=lambda w: -w.start)
        for start, end in _short_sentences(whole) if waiting else ():
            while waiting and waiting[-1].start < end:
                if start <= (word := waiting.pop()).start and word.end <= end:
                    own = sentences.setdefault(Word(whole[start:end], field, start, end), {})
                    own[Word(word.text, 0, word.start - start, word.end - start)] = changes[word]
    if not sentences:
        return None
    meant = {part: str(replace(part.text, own)) for part, own in sentences.items()}
    before, after = (
        _margins(batch, (_alone(text, *each) for each in forms), batch.predictions[row])
        for forms in (((part, part.text) for part in meant), meant.items())
    )
    counts = np.array(list(map(len, sentences.values())))
    against = np.where((before > 0) | (counts > 1), after, 0)
    margin, part = min(zip(against.tolist(), meant, strict=True))
    if -margin <= learned["margin"]:
        return None
    earlier = (w for w in changes if w.field == part.field and w.start < part.start)
    start = part.start + sum(len(changes[word]) - len(word.text) for word in earlier)
    end = start + len(meant[part])
    return Telling(margin, _blanked(replace(text, changes), part.field, start, end))


def _short_sentences(text: str) -> Iterator[tuple[int, int]]:
    """Cut at every stop, since what is added to a text need not start with a capital."""
    for start, end in sentence_spans(text):
        yield from (found.span() for found in _TO_A_STOP.finditer(text, start, end))


def _margins(batch: Batch, texts: Iterable[Text], answer: int) -> Floats:
    found = [
        margins(log_of(batch.probabilities_of(chunk)), np.full(len(chunk), answer))
        for chunk in in_chunks(texts)
    ]
    return np.concatenate([np.empty(0), *found])


def _alone(text: Text, part: Word, written: str) -> Text:
    """With the start of the other text of its pair, if there is one."""
    parts = (own[:_MOST_OTHER_CHARACTERS] for own in fields(text))
    return from_fields([written if n == part.field else own for n, own in enumerate(parts)])


def _blanked(text: Text, field: int, start: int, end: int) -> Text:
    own = " " * start + fields(text)[field][start:end]
    return _alone(text, Word(own, field, start, end), own)
