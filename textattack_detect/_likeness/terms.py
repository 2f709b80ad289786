"""The words by which texts are compared, in a form that few disguises change."""

import itertools
import re
import unicodedata
from typing import NamedTuple

import regex

from textattack_detect._language.spelling.glyphs import HIDDEN, Alphabet, without_accents
from textattack_detect._text import Text, fields
from textattack_detect._text.contacts import contacts
from textattack_detect._text.shown import shown
from textattack_detect._text.words import replace

MOST_CHARACTERS = 50_000
"""Of a longer text, only the two ends are compared."""

_HIDDEN = regex.compile(rf"[{HIDDEN}--\p{{M}}]", regex.V1)
# Where a script has no spaces, each character counts as a word.
_TOKEN = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
    r"|[[\w\p{So}]--[_\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+",
    regex.V1,
)
# The same mark stands between each two letters, as in f.r.e.e.
_SPELT_OUT = regex.compile(
    r"(?<![\p{L}\d'\u2019])\p{L}(?:([-._*/])\p{L}(?:\1\p{L})+|(?: \p{L}){3,})(?![\p{L}\d])"
)
# Signs stand for letters, as in pr!ze and $ale. A last mark is punctuation.
_SIGNED = regex.compile(
    r"(?<![\w@$|\u20ac+!(#])(?=[\w@$|\u20ac+!(#]{0,30}[a-zA-Z])"
    r"(?:[$|\u20ac]|\w{1,30}+(?:[@$|\u20ac+]|[!(#](?=[\w@$|\u20ac+])))"
    r"(?:[\w@$|\u20ac+]|[!(#](?=[\w@$|\u20ac+])){0,30}+"
)
_STRETCHED = regex.compile(r"(\p{L})\1{2,}")
_LATIN = regex.compile(r"\p{Latin}")
_DATE = re.compile(r"\d{1,4}([./-])\d\d?\1\d{1,4}|(?:19|20)\d\d\W+(?:19|20)\d\d")
_START_OF_LINK = re.compile(r"^(?:\w+:/*)?(?:www\.)?")
_FEWEST_PHONE_DIGITS = 8
# The same phone number is written with its country's code or without.
_LAST_PHONE_DIGITS = 9
_ALPHABET = Alphabet()


class Terms(NamedTuple):
    words: list[str]
    """In their order, with repeats."""
    contacts: list[str]
    """Phone numbers, addresses and whole links, which a spammer needs as they are."""

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each two neighbouring words, once."""
        return [own for own in dict.fromkeys(itertools.pairwise(self.words)) if own[0] != own[1]]


def compared_part(text: Text) -> str:
    """Return a text, or the shorter of a pair, since honest pairs often share their longer one."""
    part, half = min(fields(text), key=len), MOST_CHARACTERS // 2
    return part if len(part) <= MOST_CHARACTERS else f"{part[:half]} {part[-half:]}"


def terms_of(written: str, read: str) -> Terms:
    """Return the words of a text as it is `read` and shown, and the contacts as `written`."""
    found = {own.text.lower() for own in contacts(written)}
    seen = str(shown(read).text)
    words = words_of(str(replace(seen, dict.fromkeys(contacts(seen), " ") if found else {})))
    sure: list[str] = []
    for contact in sorted(found):
        digits = "".join(filter(str.isdecimal, contact))
        if not any(map(str.isalpha, contact)):
            is_phone = len(digits) >= _FEWEST_PHONE_DIGITS and not _DATE.search(contact)
            (sure if is_phone else words).append(digits[-_LAST_PHONE_DIGITS:])
            continue
        bare = _START_OF_LINK.sub("", contact).rstrip("/")
        # Honest people name sites and handles too, so those are only rare words.
        if "/" in bare or "@" in bare[1:] or not {".", "@"} & set(bare):
            sure.append(bare)
        words += [] if "@" in bare[1:] else [bare.partition("/")[0]]
    return Terms(words or words_of(read), sure)


def words_of(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _HIDDEN.sub("", text))
    text = _SPELT_OUT.sub(lambda found: found[0][::2], text)
    text = _STRETCHED.sub(r"\1", _SIGNED.sub(lambda found: _ALPHABET.plain(found[0]), text))
    return list(filter(None, map(_folded, _TOKEN.findall(text))))


def written_words(text: str) -> list[str]:
    """Return the distinct words with their disguises, but without numbers, case and end marks."""
    words = {own.strip(".,;:!?\"'()") for own in text.lower().split()}
    return sorted(own for own in words if any(map(str.isalpha, own)))


def _folded(token: str) -> str:
    """Return the token in small letters, with look-alikes and digits read as Latin ones."""
    if token.isdecimal() or (token.isascii() and token.isalpha()):
        return token.lower()
    if token.isascii() or _LATIN.search(token):
        return _ALPHABET.plain(without_accents(token)) or token.casefold()
    return token.casefold()
