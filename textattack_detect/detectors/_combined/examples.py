"""What the signals are weighed on: adversaries near and far, and typos that do no harm."""

import math
from dataclasses import dataclass, field

import numpy as np

from textattack_detect._console import progress
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text
from textattack_detect._text.typos import random_typo, with_slips
from textattack_detect._text.words import Word, find_words, in_case_of, is_stop_word, replace
from textattack_detect.detectors._base import Examples
from textattack_detect.detectors._combined.swaps import Swapper
from textattack_detect.detectors._combined.victim_view import log_of, margins, word_weights
from textattack_detect.detectors._geometry import Floats

_MAX_WORDS, _MIN_TEXTS = 8000, 40
_ROUNDS, _TRIES = 7, 3
# A round edits one word in this many content words, so that long texts flip too.
_WORDS_PER_EDIT = 20
_FAR_MARGIN = -math.log(99)


@dataclass
class _Search:
    text: Text
    waiting: list[Word]
    """The content words, the most salient first."""
    misspells: bool
    goes_far: bool
    margin: float
    edits: dict[Word, str] = field(default_factory=dict)
    found: list[Text] = field(default_factory=list)

    def tries(
        self, number: int, swapper: Swapper, rng: np.random.Generator
    ) -> list[dict[Word, str]]:
        size = math.ceil(len(self.waiting) / _WORDS_PER_EDIT)
        words = self.waiting[number * size : (number + 1) * size]
        if not words or self.margin < (_FAR_MARGIN if self.goes_far else 0):
            return []
        change = random_typo if self.misspells else swapper.other_word
        return [
            self.edits | {word: in_case_of(word.text, change(word.text, rng)) for word in words}
            for _ in range(_TRIES)
        ]


def made_from(clean: Batch, swapper: Swapper, seed: int) -> Examples:
    """A greedy search on each text keeps its first flip; two in three also their furthest."""
    rng = np.random.default_rng([seed, 1])
    words = [[w for w in find_words(text) if not is_stop_word(w.text)] for text in clean.texts]
    count = np.searchsorted(np.cumsum([len(find_words(text)) for text in clean.texts]), _MAX_WORDS)
    batch = clean._part(range(min(len(clean), max(_MIN_TEXTS, int(count)))))
    weights = word_weights(batch, words[: len(batch)])
    starts = margins(log_of(batch.probabilities), batch.predictions)
    searches = [
        _Search(
            text, _ranked(words[row], weights[row], rng), row % 4 == 0, row % 3 > 0, starts[row]
        )
        for row, text in enumerate(batch.texts)
    ]
    for number in progress(range(_ROUNDS), "Making adversaries"):
        tried = [
            (r, e) for r, each in enumerate(searches) for e in each.tries(number, swapper, rng)
        ]
        rows = [row for row, _ in tried]
        outputs = batch.probabilities_of([replace(batch.texts[row], edits) for row, edits in tried])
        after = margins(log_of(outputs), batch.predictions[rows])
        for (row, edits), margin in zip(tried, after, strict=True):
            if margin < searches[row].margin:
                searches[row].margin, searches[row].edits = margin, edits
        for search in searches:
            if search.margin < 0:
                search.found[1:] = [replace(search.text, search.edits)]
    adversaries = [text for search in searches for text in dict.fromkeys(search.found)]
    return Examples(_harmless(batch, rng), adversaries)


def _ranked(words: list[Word], weights: Floats, rng: np.random.Generator) -> list[Word]:
    return [words[i] for i in np.lexsort((rng.random(len(words)), -weights))]


def _harmless(clean: Batch, rng: np.random.Generator) -> list[Text]:
    texts = [with_slips(text, rng) for text in clean.texts[::2]]
    kept = clean.probabilities_of(texts).argmax(axis=1) == clean.predictions[::2]
    return [text for text, same in zip(texts, kept, strict=True) if same]
