"""The parts of Unicode that carry unseen words, or show letters that a tokenizer does not get."""

import functools
import string

import langcodes
import regex

_TAGS, _SELECTORS, _MORE_SELECTORS, _FLAG_LETTERS = 0xE0000, 0xFE00, 0xE0100, 0x1F1E6
_INVISIBLE = regex.compile(
    # The flags of England, Scotland and Wales are spelt in tags, and one selector styles a sign.
    r"\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f(*SKIP)(*FAIL)"
    r"|[\U000e0000-\U000e007f]+|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2,}"
)
_REVERSED = regex.compile(r"\u202e([^\u202c\u202e\n]*)\u202c?")
_ERASED = regex.compile(r"[^\x08]\x08")
# Spaces or joiners between such letters keep them from pairing into flags.
_FLAG_RUN = regex.compile(
    r"[\U0001f1e6-\U0001f1ff](?:(?:\p{Cf}| (?=[\U0001f1e6-\U0001f1ff](?![\U0001f1e6-\U0001f1ff])))?"
    r"[\U0001f1e6-\U0001f1ff]){2,}"
)
_LETTERS = {_FLAG_LETTERS + place: letter for place, letter in enumerate(string.ascii_lowercase)}


def visible(text: str) -> tuple[str, list[str]]:
    """Return the text without tag characters and runs of selectors, and what those spell."""
    if text.isascii():
        return text, []
    hidden = [bytes(map(_byte, run)).decode(errors="ignore") for run in _INVISIBLE.findall(text)]
    return _INVISIBLE.sub("", text), hidden


def plain(text: str) -> str:
    """Return the text with reversed, erased and flag letters as a reader takes them."""
    text = _ERASED.sub("", text) if "\x08" in text else text
    if text.isascii():
        return text
    return _FLAG_RUN.sub(_as_letters, _REVERSED.sub(lambda found: found[1][::-1], text))


def _byte(character: str) -> int:
    if (code := ord(character)) >= _MORE_SELECTORS:
        return code - _MORE_SELECTORS + 16
    return code - (_TAGS if code >= _TAGS else _SELECTORS)


def _as_letters(found: regex.Match[str]) -> str:
    groups = regex.split(r"\p{Cf}| ", found[0].translate(_LETTERS))
    pairs = (group[start : start + 2] for group in groups for start in range(0, len(group), 2))
    return found[0] if all(map(_is_flag, pairs)) else "".join(groups)


@functools.cache
def _is_flag(letters: str) -> bool:
    return len(letters) == 2 and langcodes.tag_is_valid(f"und-{letters.upper()}")
