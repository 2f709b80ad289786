"""Self-made character and word corruptions, which the discriminator learns to find."""

import string

import numpy as np

from textattack_detect._language.passages import Passage
from textattack_detect._language.word_vectors import WordVectors
from textattack_detect._text.typos import can_misspell, random_typo
from textattack_detect._text.words import in_case_of, is_stop_word

_NEIGHBOURS = 20
# Attacks go for content words. Together these rates corrupt about 15% of all words.
_CONTENT_RATE, _STOP_WORD_RATE = 0.25, 0.03
_CHARACTER_SHARE = 0.4


class Corrupter:
    def __init__(self, vectors: WordVectors, words: list[str], rng: np.random.Generator) -> None:
        self._neighbours = vectors.nearest(vectors.of(words), _NEIGHBOURS, min_cosine=0)
        self._rng = rng

    def __call__(self, passage: Passage) -> dict[int, str]:
        """Replacements by word number, each really different from its word."""
        replacements = {}
        for number, word in enumerate(passage.words):
            if self._rng.random() < (_STOP_WORD_RATE if is_stop_word(word) else _CONTENT_RATE):
                changed = self._corrupted(word)
                if changed.lower() != word.lower():
                    replacements[number] = changed
        return replacements

    def _corrupted(self, word: str) -> str:
        rng, neighbours = self._rng, self._neighbours.get(word.lower())
        if neighbours and rng.random() > _CHARACTER_SHARE:
            return in_case_of(word, neighbours[rng.integers(len(neighbours))])
        if not can_misspell(word):
            return word
        if rng.random() < 0.5:
            return random_typo(word, rng)
        # Other attacks also edit a word's ends, and use any letter.
        place, letter = rng.integers(len(word)), string.ascii_lowercase[rng.integers(26)]
        inserted, dropped = ((letter, 1), (letter, 0), ("", 1))[rng.integers(3)]
        return word[:place] + inserted + word[place + dropped :]
