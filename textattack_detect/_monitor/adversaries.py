"""Quick adversaries made from clean text, to train on when there is no attack log."""

from dataclasses import dataclass

import numpy as np

from textattack_detect._console import progress
from textattack_detect._models.batch import Batch
from textattack_detect._models.saliency import has_gradients, saliency
from textattack_detect._text import Text, digest, match_key
from textattack_detect._text.typos import can_misspell, random_typo
from textattack_detect._text.words import Word, find_words, in_case_of, is_stop_word, replace

_MAX_EDITS = 64
# Doubling up to the most edits, then halving back.
_MAX_ROUNDS = 2 * _MAX_EDITS.bit_length()


@dataclass
class _Search:
    """Looks for the shortest run of `edits` that flips the prediction."""

    text: Text
    edits: list[tuple[Word, str]]
    held: int = 0
    flipped: int | None = None

    def next_count(self) -> int | None:
        if self.flipped is None:
            count = min(max(1, 2 * self.held), len(self.edits))
        else:
            count = (self.held + self.flipped) // 2
        return count if count > self.held else None

    def edited(self, count: int) -> Text:
        return replace(self.text, dict(self.edits[:count]))


def self_made(clean: Batch, seed: int) -> dict[int, Text]:
    """By row, a text that the victim classifies differently: about eight passes for each row."""
    searches = _searches(clean, seed)
    for _ in progress(range(_MAX_ROUNDS), "Making adversaries"):
        counts = {row: n for row, search in enumerate(searches) if (n := search.next_count())}
        tried = [searches[row].edited(count) for row, count in counts.items()]
        predictions = clean.probabilities_of(tried).argmax(axis=1)
        for (row, count), prediction in zip(counts.items(), predictions, strict=True):
            if prediction == clean.predictions[row]:
                searches[row].held = count
            else:
                searches[row].flipped = count
    return {row: item.edited(item.flipped) for row, item in enumerate(searches) if item.flipped}


def _searches(clean: Batch, seed: int) -> list[_Search]:
    """Half of the texts get typos and half get other words, most salient word first."""
    content = [
        [word for word in find_words(text) if not is_stop_word(word.text)] for text in clean.texts
    ]
    vocabulary = sorted({word.text.lower() for words in content for word in words})
    searches = []
    for row, (text, words) in enumerate(zip(clean.texts, content, strict=True)):
        rng = np.random.default_rng([seed, digest(match_key(text))])
        weights = rng.random(len(words))
        if has_gradients(clean):
            weights = np.array(saliency(clean).of_words(row, words))
        edits = []
        for word in (words[i] for i in np.argsort(-weights, kind="stable")[:_MAX_EDITS]):
            if row % 2 == 0 and can_misspell(word.text):
                edits.append((word, random_typo(word.text, rng)))
            else:
                other = vocabulary[rng.integers(len(vocabulary))]
                edits.append((word, in_case_of(word.text, other)))
        searches.append(_Search(text, edits))
    return searches
