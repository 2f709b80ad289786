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
# A shorter sentence is not asked about on its own.
_FEWEST_WORDS = 3
# A run has as many words as the reference's usual blocked text, within these limits.
_SHORTEST_RUN = 10
_USUAL_RUN = 24
_LONGEST_RUN = 150
# A run covers at most this share of its text.
_RUN_SHARE = 0.6
# The fit tries the parts of so many words of allowed text.
_TRIAL_WORDS = 5000
# Of the other text of a pair, only so much is read with each part.
_MOST_OTHER_CHARACTERS = 5000
# A margin is sure if it exceeds this share of the reference's margins.
_SURE_QUANTILE = 0.25
_SENTENCES = Budget(12, 1 / 24)
# The victim reads so many tokens of the disguised sentences that lie past its window.
_UNSEEN_TOKENS = Budget(2048, 0.3)
# An exponential tail is fitted to this share of honest parts, those that go furthest towards
# blocked. Its scale is at least the second share of a sure margin.
_TAIL = 0.03
_LEAST_SCALE = 0.3
# A blocked part counts from the first of these p-values, and counts fully from the second.
_UNUSUAL = 0.04
_RARE = 0.01


class OpposingPart(NamedTuple):
    """A sentence or a run of words to which the victim gives another class than to the whole."""

    margin: float
    """The log-odds of the text's prediction for the part. Below zero, it speaks against that."""
    text: Text
    """The text as it is read, with all before the part blanked and all after it cut."""
    weight: float = 1
    """From 0 to 1. It is lower where honest texts of this length have such a part now and then."""


def learn(reference: Batch, size: int | None = None) -> dict[str, float]:
    """Return the margin that counts as sure, and how far honest parts go towards blocked.

    "size" is the length of a run, and "start" and "scale" describe the tail of honest parts. Those
    three are there only with protected classes.
    """
    own = margins(log_of(reference.probabilities), reference.predictions)
    usual = {"margin": float(np.quantile(own, _SURE_QUANTILE))}
    if not reference.protects:
        return usual
    sizes, blocked = np.array(list(map(len, reference.words))), reference.blocked
    usual_size = size or (np.median(sizes[blocked]) if blocked.any() else _USUAL_RUN)
    size = int(np.clip(usual_size, _SHORTEST_RUN, _LONGEST_RUN))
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


def parts_past_the_window(
    batch: Batch, rows: list[int], changes: Sequence[Readings], read: Batch, learned: Learned
) -> dict[int, OpposingPart]:
    """Return for these rows a disguised sentence past the victim's window that opposes the whole.

    `read` has the texts of `batch` with the speller's `changes`. Without protected classes no other
    part counts, since an honest text may say both sides.
    """
    truncated = batch.truncated
    cut = (row for row in rows if truncated[row])
    found = ((row, _part_past_the_window(batch, row, changes[row], read, learned)) for row in cut)
    return {row: part for row, part in found if part}


def parts_of(text: Text, size: int) -> list[Word]:
    """Return each sentence, and runs of `size` words that overlap by half."""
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


def blocked_parts(
    read: Batch, rows: list[int], learned: Learned
) -> Iterator[tuple[int, OpposingPart]]:
    """Yield each text's most blocked part, if an honest text of its length would seldom have one.

    The more parts a text has, the further one of them must go.
    """
    parts = {row: parts_of(read.texts[row], int(learned["size"])) for row in rows}
    asked = (_alone(read.texts[row], part, part.text) for row in rows for part in parts[row])
    found = iter(_margins(read, asked, 0).tolist())
    for row in filter(parts.get, rows):
        margin, part = min((next(found), part) for part in parts[row])
        past = max(0, -margin - learned["start"]) / max(learned["scale"], 1e-3)
        p_value = _TAIL * len(parts[row]) * math.exp(-past)
        if margin < 0 and p_value < _UNUSUAL:
            text = _blanked(read.texts[row], part.field, part.start, part.end)
            yield row, OpposingPart(margin, text, _RARE / max(p_value, _RARE))


def _part_past_the_window(
    batch: Batch, row: int, changes: Readings, read: Batch, learned: Learned
) -> OpposingPart | None:
    """Return a sentence past the window that is sure of another class, and was disguised.

    One slip is no disguise, unless reading through it changes the sentence's class. If there are
    more such sentences than the budget pays for, the whole text is returned, as it may hide one.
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
        return OpposingPart(whole, read.read_texts[row])
    margin, part = min(found)
    earlier = (w for w in changes if w.field == part.field and w.start < part.start)
    start = part.start + sum(len(changes[word]) - len(word.text) for word in earlier)
    end = start + len(meant[part])
    return OpposingPart(margin, _blanked(replace(text, changes), part.field, start, end))


def _afforded_margins(batch: Batch, row: int, written: Mapping[Word, str]) -> dict[Word, float]:
    """Return the margins of a text's parts as they are `written`, for those within its budget."""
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
    """Return `written` as a text of its own. In a pair, the start of the other text stays."""
    parts = (own[:_MOST_OTHER_CHARACTERS] for own in fields(text))
    return from_fields([written if n == part.field else own for n, own in enumerate(parts)])


def _blanked(text: Text, field: int, start: int, end: int) -> Text:
    """Return only this span of the text, after blanks that keep its words' places."""
    own = " " * start + fields(text)[field][start:end]
    return _alone(text, Word(own, field, start, end), own)
