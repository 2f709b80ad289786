"""Ask the victim about the parts of a text, since the whole can hide what one of them says."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from textattack_detect._language.sentences import sentence_spans
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text, fields, from_fields, in_chunks
from textattack_detect._text.budgets import Budget, afforded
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
_SENTENCES = Budget(12, 1 / 24)
# For the victim, on disguised sentences past its window.
_UNSEEN_TOKENS = Budget(2048, 0.3)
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
    found = ((row, _turned_part(batch, row, changes[row], read, learned)) for row in rows)
    return {row: part for row, part in found if part}


def parts_of(text: Text, size: int) -> list[Word]:
    """Each sentence, and runs of `size` words that overlap by half, for text with no sentences."""
    found = []
    for field, whole in enumerate(fields(text)):
        spans = [s for s in sentence_spans(whole) if len(whole[slice(*s)].split()) >= _FEWEST_WORDS]
        # The runs cover the sentences that are left out.
        longest = sorted(spans, key=lambda span: span[0] - span[1])[: int(_SENTENCES.of(whole))]
        spans = sorted(longest)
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


def _turned_part(
    batch: Batch, row: int, changes: Readings, read: Batch, learned: Learned
) -> Telling | None:
    """A sentence past the window that is sure of another class, and disguised beyond a slip.

    That is so if reading it changes its class, or if it holds several disguised words. With more
    such sentences than the budget pays for, the whole text counts as one that hides something.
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
    after = _afforded_margins(batch, row, meant)
    against = {part: margin for part, margin in after.items() if -margin > learned["margin"]}
    slips = {part: part.text for part in against if len(sentences[part]) == 1}
    honest = {part for part, was in _afforded_margins(batch, row, slips).items() if was <= 0}
    if not (found := [(margin, part) for part, margin in against.items() if part not in honest]):
        if len(after) == len(meant):
            return None
        whole = _margins(batch, [read.texts[row]], batch.predictions[row])[0]
        return Telling(whole, read.read_texts[row])
    margin, part = min(found)
    earlier = (w for w in changes if w.field == part.field and w.start < part.start)
    start = part.start + sum(len(changes[word]) - len(word.text) for word in earlier)
    end = start + len(meant[part])
    return Telling(margin, _blanked(replace(text, changes), part.field, start, end))


def _afforded_margins(batch: Batch, row: int, written: Mapping[Word, str]) -> dict[Word, float]:
    """Of these forms of a text's parts, for those that its budget pays for."""
    text, costs = batch.texts[row], batch.of(written.values()).token_counts if written else []
    if not isinstance(text, str):  # The other text of the pair is read with each part.
        window, *others = batch.of([text, *text[::-1]]).token_counts
        costs = [
            min(window, c + others[part.field]) for part, c in zip(written, costs, strict=True)
        ]
    paid = afforded(costs, [len(part.text) for part in written], _UNSEEN_TOKENS.of(text))
    asked = (_alone(text, *each) for each in itertools.compress(written.items(), paid))
    found = _margins(batch, asked, batch.predictions[row])
    return dict(zip(itertools.compress(written, paid), found.tolist(), strict=True))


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
