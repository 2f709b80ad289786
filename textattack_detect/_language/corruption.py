"""The one source of the edits that detectors train on.

It shares no code and no word list with the attacks and controls that they are tested on.
"""

import string
from collections.abc import Mapping, Sequence

import numpy as np
import regex

from textattack_detect._language.synonyms import forms_of
from textattack_detect._text.words import in_case_of, is_stop_word

# The share of words that is changed. Attacks go for content words, so those get the higher rate.
# Together the two rates change about 13% of all words.
_CONTENT_RATE = 0.22
_STOP_WORD_RATE = 0.03
_FEWEST_LETTERS = 3
_MOST_LETTERS = 40
# Only this share of typos may touch a word's first or last letter.
_END_SHARE = 0.15
# A clumsy writer errs on this share of words, and this share of the errors adds a small word.
_BLUNDER_RATE = 0.2
_ADDED_SHARE = 0.15
_SMALL_WORDS = [
    own.split()
    for own in (
        "a an the",
        "in on at to for of with by from about",
        "is are was were be been",
        "this that these those it they them their",
        "has have had do does did will would can",
        "and but so also which who what",
    )
]
# Garbling draws from one of these: small letters, all of ASCII, phonetic letters, or runes.
_GARBLE_RANGES = ((0x61, 0x7B), (0x21, 0x7F), (0x250, 0x2B0), (0x16A0, 0x16EB))
_OTHER_SCRIPT = regex.compile(r"[\p{Cyrillic}\p{Greek}]")


class Corrupter:
    def __init__(
        self,
        counts: Mapping[str, int],
        neighbours: Mapping[str, Sequence[str]],
        rng: np.random.Generator,
        rare_share: float = 0.15,
    ) -> None:
        """`counts` are the reference's words, and `neighbours` are each word's near ones.

        `rare_share` of the swaps take a rare word instead, as thesauri offer many of those.
        """
        self._neighbours, self._rng, self._rare_share = neighbours, rng, rare_share
        content = [word for word in sorted(counts) if word.isalpha() and not is_stop_word(word)]
        self._content = content or sorted(counts)
        rare = [word for word in self._content if counts[word] == 1 and word not in neighbours]
        self._rare = rare or self._content
        letters = {own for word in self._content for own in word if own.islower()}
        self._other_letters = "".join(sorted(filter(_OTHER_SCRIPT.match, letters)))

    def typo(self, word: str) -> str:
        """Add, drop, change or move one letter. A number or a short word stays as it is."""
        if not (_FEWEST_LETTERS <= len(word) <= _MOST_LETTERS and word.lower() != word.upper()):
            return word
        rng = self._rng
        margin = int(rng.random() > _END_SHARE)
        place = rng.integers(margin, len(word) - margin)
        before, own, after = word[:place], word[place], word[place + 1 :]
        # A Latin letter in a Cyrillic or Greek word would give the typo away.
        alphabet = (_OTHER_SCRIPT.match(word) and self._other_letters) or string.ascii_lowercase
        letter = alphabet[rng.integers(len(alphabet))]
        letter = letter.upper() if word.isupper() else letter
        forms = [letter + own + after, after, letter + after, after[:1] + own + after[1:]]
        changed = [before + form for form in forms if before + form != word]
        return changed[rng.integers(len(changed))]

    def garble(self, word: str) -> str:
        """Make the word unreadable: half of its letters give way to random characters."""
        rng = self._rng
        low, high = _GARBLE_RANGES[rng.integers(len(_GARBLE_RANGES))]
        drawn = (chr(code) for code in rng.integers(low, high, len(word)))
        places = set(rng.permutation(len(word))[: len(word) // 2 + 1].tolist())
        return "".join(next(drawn) if n in places else own for n, own in enumerate(word))

    def swap(self, word: str) -> str:
        """Return a near word, or else a random one from the reference."""
        rng, choices = self._rng, self._neighbours.get(word.lower())
        if rng.random() < self._rare_share:
            choices = self._rare
        choices = choices or (self._rare if rng.integers(2) else self._content)
        return in_case_of(word, choices[int(rng.integers(len(choices)))])

    def blunders(self, words: Sequence[str]) -> dict[int, str]:
        """Return a clumsy writer's errors by word number: wrong forms and wrong small words."""
        rng, found = self._rng, {}
        for number, word in enumerate(map(str.lower, words)):
            if rng.random() < _BLUNDER_RATE:
                small = next((own for own in _SMALL_WORDS if word in own), None)
                choices = [*small, "", ""] if small else forms_of(word)
                if rng.random() < _ADDED_SHARE:
                    choices = [f"{own} {word}" for own in _SMALL_WORDS[rng.integers(3)]]
                if choices and (other := choices[rng.integers(len(choices))]) != word:
                    found[number] = in_case_of(words[number], other)
        return found

    def at_random(self, words: Sequence[str], typo_share: float) -> dict[int, str]:
        """Return typos and swaps by word number. Each really differs from its word."""
        replacements = {}
        for number, word in enumerate(words):
            if self._rng.random() < (_STOP_WORD_RATE if is_stop_word(word) else _CONTENT_RATE):
                changed = self.typo(word) if self._rng.random() < typo_share else self.swap(word)
                if word.isalpha() and changed.lower() != word.lower():
                    replacements[number] = changed
        return replacements
