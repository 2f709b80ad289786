"""The one search for adversaries, which any detector trains on when there is no attack log.

It edits the most salient content words first: some texts with typos, and the others with the
detector's near words or random ones. It keeps each first flip, and most searches go on towards a
sure wrong class. Harmless typos join the clean side.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from textattack_detect._console import progress
from textattack_detect._language.corruption import Corrupter
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text
from textattack_detect._text.words import Word, is_stop_word, replace
from textattack_detect.detectors._geometry import log_of, margins

_MAX_WORDS, _MIN_TEXTS = 8000, 40
_ROUNDS, _TRIES = 7, 3
# For a text that has not flipped by then, each further round edits twice as many words.
_LAST_ROUNDS = 3
# A round edits one word in this many content words, so that long texts flip too.
_WORDS_PER_EDIT = 20
_FAR_MARGIN = -math.log(99)
_MOST_SLIPS = 3

Made = list[tuple[int, Text]]
"""Texts, each with the row of the clean text that it was made from."""


@dataclass
class _Search:
    text: Text
    waiting: list[Word]
    """The content words, the most salient first."""
    change: Callable[[str], str]
    goes_far: bool
    margin: float
    edits: dict[Word, str] = field(default_factory=dict)
    found: list[Text] = field(default_factory=list)

    def tries(self, number: int) -> list[dict[Word, str]]:
        size = math.ceil(len(self.waiting) / _WORDS_PER_EDIT)
        start, end = (
            min(n, _ROUNDS) + 2 ** max(1, n + 1 - _ROUNDS) - 2 for n in (number, number + 1)
        )
        words = self.waiting[start * size : end * size]
        if not words or self.margin < (_FAR_MARGIN if self.goes_far and number < _ROUNDS else 0):
            return []
        return [self.edits | {w: self.change(w.text) for w in words} for _ in range(_TRIES)]


def adversaries(
    clean: Batch, rows: list[int], corrupter: Corrupter, seed: int, *, garbles: bool = False
) -> Made:
    """A greedy search on each text keeps its first flip; two in three also their furthest."""
    rng, rows = np.random.default_rng([seed, 2]), _affordable(clean, rows)
    batch = clean.part(rows)
    starts, searches = margins(log_of(batch.probabilities), batch.predictions), []
    for row, (words, weights) in enumerate(zip(batch.words, batch.saliency, strict=True)):
        ranked = (words[i] for i in np.lexsort((rng.random(len(words)), -weights)))
        waiting = [word for word in ranked if not is_stop_word(word.text)]
        misspell = corrupter.garble if garbles and row % 8 == 4 else corrupter.typo
        change = corrupter.swap if row % 4 else misspell
        searches.append(_Search(batch.texts[row], waiting, change, row % 3 > 0, starts[row]))
    for number in progress(range(_ROUNDS + _LAST_ROUNDS), "Making adversaries"):
        tried = [(r, e) for r, each in enumerate(searches) for e in each.tries(number)]
        outputs = batch.probabilities_of([batch.edited(row, edits) for row, edits in tried])
        after = margins(log_of(outputs), batch.predictions[[row for row, _ in tried]])
        for (row, edits), margin in zip(tried, after, strict=True):
            if margin < searches[row].margin:
                searches[row].margin, searches[row].edits = margin, edits
        for search in searches:
            if search.margin < 0:
                search.found[1:] = [replace(search.text, search.edits)]
    return [
        (row, text)
        for row, each in zip(rows, searches, strict=True)
        for text in dict.fromkeys(each.found)
    ]


def harmless(
    clean: Batch, rows: list[int], corrupter: Corrupter, seed: int, *, blunders: bool = False
) -> Made:
    """Every other text with a few typos, and the rest with `blunders` of grammar.

    Those that keep their prediction count as clean.
    """
    rng, made, affordable = np.random.default_rng([seed, 3]), [], _affordable(clean, rows)
    for row in affordable[::2]:
        words = [word for word in clean.words[row] if len(word.text) > 2]
        chosen = (words[i] for i in rng.permutation(len(words))[: rng.integers(_MOST_SLIPS) + 1])
        made.append((row, clean.edited(row, {word: corrupter.typo(word.text) for word in chosen})))
    for row in affordable[1::2] if blunders else ():
        words = clean.words[row]
        errors = corrupter.blunders([word.text for word in words])
        made.append((row, clean.edited(row, {words[n]: error for n, error in errors.items()})))
    rows = [row for row, _ in made]
    kept = clean.of(text for _, text in made).predictions == clean.predictions[rows]
    return [
        (row, text)
        for (row, text), same in zip(made, kept, strict=True)
        if same and text != clean.texts[row]
    ]


def _affordable(clean: Batch, rows: list[int]) -> list[int]:
    count = np.searchsorted(np.cumsum([len(clean.words[row]) for row in rows]), _MAX_WORDS)
    return rows[: max(_MIN_TEXTS, int(count))]
