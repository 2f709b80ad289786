"""Replacements like an attacker's, made from the encoder's vocabulary and the reference."""

from collections.abc import Mapping

import numpy as np

from textattack_detect._language.passages import Passage
from textattack_detect._language.word_vectors import WordVectors
from textattack_detect._text.typos import random_typo
from textattack_detect._text.words import is_stop_word

_NEIGHBOURS = 15
_CONTENT_RATE, _STOP_WORD_RATE = 0.22, 0.03
_TYPO_SHARE = 0.07
# Thesauri offer many words that are too rare for the encoder's vocabulary.
_RARE_SHARE = 0.15


class Swapper:
    def __init__(self, vectors: WordVectors, counts: Mapping[str, int]) -> None:
        self._neighbours = vectors.nearest(vectors.of(counts), _NEIGHBOURS, min_cosine=0)
        self._content = [word for word in counts if word.isalpha() and not is_stop_word(word)]
        self._content = self._content or list(counts)
        rare = [word for word in self._content if counts[word] == 1 and word not in vectors.rows]
        self._rare = rare or self._content

    def other_word(self, word: str, rng: np.random.Generator) -> str:
        """A near word, or a random one. In lower case."""
        choices = self._neighbours.get(word.lower())
        if rng.random() < _RARE_SHARE:
            choices = self._rare
        choices = choices or (self._rare if rng.integers(2) else self._content)
        return choices[rng.integers(len(choices))]

    def at_random(self, passage: Passage, rng: np.random.Generator) -> dict[int, str]:
        """Replacements by word number, each different from its word."""
        replacements = {}
        for number, word in enumerate(passage.words):
            if rng.random() < (_STOP_WORD_RATE if is_stop_word(word) else _CONTENT_RATE):
                change = random_typo if rng.random() < _TYPO_SHARE else self.other_word
                if word.isalpha() and (changed := change(word, rng)) != word:
                    replacements[number] = changed
        return replacements
