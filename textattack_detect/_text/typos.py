"""The four typos of Pruthi et al. (2019). A word's first and last characters never change."""

import string
from collections.abc import Callable, Iterator

MIN_LETTERS = 3
# Longer runs of letters are not words, and would have thousands of variants.
MAX_LETTERS = 40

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


def can_misspell(word: str) -> bool:
    """True for words of three or more letters, in a script that has letter case."""
    letters = word.replace("-", "").replace("'", "").replace("\u2019", "")
    return MIN_LETTERS <= len(letters) <= MAX_LETTERS and all(
        letter.islower() or letter.isupper() for letter in letters
    )


def typos(word: str, kind: str) -> list[str]:
    """Every distinct result of one edit of this kind."""
    if not can_misspell(word):
        return []
    return [variant for variant in dict.fromkeys(_EDITS[kind](word)) if variant != word]
