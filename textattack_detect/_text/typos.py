"""The four typos of Pruthi et al. (2019). A word's first and last characters never change.

Only the attacks use them. Detectors train on the edits of `_language.corruption`.
"""

import string
from collections.abc import Callable, Iterator

from textattack_detect._text.words import can_misspell

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {
    key: [
        _KEYBOARD[r][c]
        for r, c in ((row, column - 1), (row, column + 1), (row - 1, column), (row + 1, column))
        if 0 <= r < len(_KEYBOARD) and 0 <= c < len(_KEYBOARD[r])
    ]
    for row, keys in enumerate(_KEYBOARD)
    for column, key in enumerate(keys)
}


def _swaps(word: str) -> Iterator[str]:
    for i in range(1, len(word) - 2):
        if word[i : i + 2].isalpha():
            yield word[:i] + word[i + 1] + word[i] + word[i + 2 :]


def _drops(word: str) -> Iterator[str]:
    for i in range(1, len(word) - 1):
        if word[i].isalpha():
            yield word[:i] + word[i + 1 :]


def _additions(word: str) -> Iterator[str]:
    letters = string.ascii_uppercase if word.isupper() else string.ascii_lowercase
    for i in range(1, len(word)):
        for letter in letters:
            yield word[:i] + letter + word[i:]


def _key_slips(word: str) -> Iterator[str]:
    for i in range(1, len(word) - 1):
        for key in _NEIGHBOURS.get(word[i].lower(), ()):
            yield word[:i] + (key.upper() if word[i].isupper() else key) + word[i + 1 :]


_EDITS: dict[str, Callable[[str], Iterator[str]]] = {
    "swap": _swaps,
    "drop": _drops,
    "add": _additions,
    "key": _key_slips,
}
KINDS = tuple(_EDITS)


def typos(word: str, kind: str) -> list[str]:
    """Return every distinct result of one edit of this kind."""
    if not can_misspell(word):
        return []
    return [variant for variant in dict.fromkeys(_EDITS[kind](word)) if variant != word]
