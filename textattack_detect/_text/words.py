"""Words with their places in a text, and edits that leave every other character alone."""

import functools
import re
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple

from textattack_detect._text import Text, fields, from_fields

# Invisible characters and combining marks stay inside the word that they disguise.
_WORD = re.compile(
    r"[^\W_](?:[^\W_]|[\u0300-\u036f]|['\u2019\u00ad\u200b-\u200d\u2060]+(?=[^\W_]))*"
)
_FEWEST_LETTERS = 3
# Longer runs of letters are not words, and would have thousands of misspellings.
MAX_WORD_LETTERS = 40


class Word(NamedTuple):
    """A stretch of a text: `text[start:end]`, or `text[field][start:end]` for a pair."""

    text: str
    field: int
    start: int
    end: int


def find_words(text: Text) -> list[Word]:
    return matches(_WORD, text)


def matches(pattern: re.Pattern[str], text: Text) -> list[Word]:
    """Return each stretch of the text that the pattern finds."""
    return [
        Word(match.group(), field, *match.span())
        for field, part in enumerate(fields(text))
        for match in pattern.finditer(part)
    ]


def replace(text: Text, replacements: Mapping[Word, str]) -> Text:
    """Return the text with these words replaced. They must not overlap."""
    parts = []
    for field, part in enumerate(fields(text)):
        pieces, position = [], 0
        for word in sorted((w for w in replacements if w.field == field), key=lambda w: w.start):
            pieces += [part[position : word.start], replacements[word]]
            position = word.end
        parts.append("".join([*pieces, part[position:]]))
    return from_fields(parts)


def in_case_of(model: str, word: str) -> str:
    """Write `word` in capitals, or with a first capital, if `model` is written so."""
    if len(model) > 1 and model.isupper():
        return word.upper()
    return word[:1].upper() + word[1:] if model[:1].isupper() else word


def can_misspell(word: str) -> bool:
    """Return whether the word has 3 to 40 letters, in a script that has letter case."""
    letters = word.replace("-", "").replace("'", "").replace("\u2019", "")
    return _FEWEST_LETTERS <= len(letters) <= MAX_WORD_LETTERS and all(
        letter.islower() or letter.isupper() for letter in letters
    )


@functools.cache
def stop_words() -> frozenset[str]:
    """Return English function words, in lower case. They are bundled, so NLTK is not needed."""
    listing = resources.files("textattack_detect") / "_resources" / "stop_words.txt"
    return frozenset(listing.read_text(encoding="utf-8").split())


def is_stop_word(word: str) -> bool:
    return word.lower().replace("\u2019", "'") in stop_words()
