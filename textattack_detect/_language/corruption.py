"""The one source of the edits that detectors train on.

It shares no code and no word list with the attacks and controls that they are tested on.
"""

import string
from collections.abc import Mapping, Sequence

import numpy as np

from textattack_detect._text.words import in_case_of, is_stop_word

# Attacks go for content words. Together these rates change about 13% of all words.
_CONTENT_RATE, _STOP_WORD_RATE = 0.22, 0.03
_FEWEST_LETTERS, _MOST_LETTERS = 3, 40
# Most typos leave a word's first and last letters alone.
_END_SHARE = 0.15


class Corrupter:
    def __init__(
        self,
        counts: Mapping[str, int],
        neighbours: Mapping[str, Sequence[str]],
        rng: np.random.Generator,
        rare_share: float = 0.15,
    ) -> None:
        """`counts` are the reference's words. Thesauri offer many rare ones, hence `rare_share`."""
        self._neighbours, self._rng, self._rare_share = neighbours, rng, rare_share
        content = [word for word in sorted(counts) if word.isalpha() and not is_stop_word(word)]
        self._content = content or sorted(counts)
        rare = [word for word in self._content if counts[word] == 1 and word not in neighbours]
        self._rare = rare or self._content

    def typo(self, word: str) -> str:
        """One letter added, dropped, changed or moved. A number or a short word stays as it is."""
        if not (_FEWEST_LETTERS <= len(word) <= _MOST_LETTERS and word.lower() != word.upper()):
            return word
        rng = self._rng
        margin = int(rng.random() > _END_SHARE)
        place = rng.integers(margin, len(word) - margin)
        before, own, after = word[:place], word[place], word[place + 1 :]
        letter = (string.ascii_uppercase if word.isupper() else string.ascii_lowercase)[
            rng.integers(26)
        ]
        forms = [letter + own + after, after, letter + after, after[:1] + own + after[1:]]
        changed = [before + form for form in forms if before + form != word]
        return changed[rng.integers(len(changed))]

    def swap(self, word: str) -> str:
        """A near word, or a random one."""
        rng, choices = self._rng, self._neighbours.get(word.lower())
        if rng.random() < self._rare_share:
            choices = self._rare
        choices = choices or (self._rare if rng.integers(2) else self._content)
        return in_case_of(word, choices[int(rng.integers(len(choices)))])

    def at_random(self, words: Sequence[str], typo_share: float) -> dict[int, str]:
        """Replacements by word number, each really different from its word."""
        replacements = {}
        for number, word in enumerate(words):
            if self._rng.random() < (_STOP_WORD_RATE if is_stop_word(word) else _CONTENT_RATE):
                changed = self.typo(word) if self._rng.random() < typo_share else self.swap(word)
                if word.isalpha() and changed.lower() != word.lower():
                    replacements[number] = changed
        return replacements
