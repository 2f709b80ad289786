"""The parts of a text that work only as they are written: links, addresses, numbers and markup."""

import re

import regex

from textattack_detect._text import Text, fields, from_fields
from textattack_detect._text.words import Word, matches

_DOMAINS = (
    "com net org edu gov info biz mobi io co me ly tv cc app dev xyz top site online shop club "
    "link ai gg uk us ca au de at ch fr es it nl be pl pt br ru ua cn jp in eu mx ar tk ml ga cf "
    "vip live ltd casino bet win store tech fun icu click cloud page pro ws su ie se cz tr kr"
)
_HOST = r"(?<![\w.-])(?:[a-z\d][a-z\d-]{0,62}\.){1,6}"
_PORT = r"(?::\d{2,5})?"
_PATH = r"""(?:[^\s<>"]*[^\s<>"'.,;:!?)\]])"""
# Each pattern is bounded, or starts only at a token's start, so no text makes the search slow.
_CONTACT = re.compile(
    "|".join(
        [
            rf"(?:https?://|ftp://|www\.|mailto:|tel:){_PATH}",
            r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,6}",
            rf"{_HOST}(?:[a-z]{{2,12}}{_PORT}(?:/|\?(?=\w{{1,30}}=)){_PATH}"
            rf"|(?:{'|'.join(_DOMAINS.split())})(?![\w-]){_PORT})",
            r"(?<![\w@])@\w{1,64}(?:[.-]\w{1,64}){0,3}",
            r"(?<!\w)(?=[a-z]{0,30}\d)[a-z\d]{25,}",  # A wallet's address, or a voucher.
            r"(?<![\w-])1-8\d\d(?:-[a-z\d]{3,10}){1,2}",  # A number that is spelt in letters.
            r"(?<!\d)\+?\d(?:[ ()./-]{0,2}\d){4,30}",
            r"(?<=\b(?:to|on|an|al|au) )\d{4}(?!\d)",  # A short code, as in "text WIN to 8007".
        ]
    ),
    re.IGNORECASE,
)
MARKUP = re.compile(r"</?[a-z][a-z\d:-]{0,30}(?:\s[^<>]{0,2000})?/?>|<!--|-->", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,32};")
# Chinese, Japanese and Thai put no space between a link and the words around it.
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]"
)


def contacts(text: Text) -> list[Word]:
    """Return its links, mail and wallet addresses, handles, short codes and longer numbers."""
    return matches(_CONTACT, from_fields([_UNSPACED.sub(" ", part) for part in fields(text)]))


def fixed_parts(text: Text) -> list[Word]:
    """Return the contacts, tags and entities. They may overlap."""
    return [*contacts(text), *matches(MARKUP, text), *matches(_ENTITY, text)]


def fixed_places(text: Text) -> set[tuple[int, int]]:
    """Return the field and the place of each character that lies in a fixed part."""
    return {(own.field, place) for own in fixed_parts(text) for place in range(own.start, own.end)}


def is_free(word: Word, fixed: set[tuple[int, int]]) -> bool:
    """Tell whether the word has none of these `fixed_places`."""
    return fixed.isdisjoint((word.field, place) for place in range(word.start, word.end))


def keeps_contacts(original: Text, changed: Text) -> bool:
    """Tell whether each contact is still there, and has not grown together with a neighbour."""
    old, new = fields(original), fields(changed)
    return all(_stands_in(own, old[own.field], new[own.field]) for own in contacts(original))


def _stands_in(contact: Word, original: str, changed: str) -> bool:
    sides = original[contact.start - 1 : contact.start], original[contact.end : contact.end + 1]
    before, after = (rf"[^\s<>{re.escape(side)}]" for side in sides)
    return bool(re.search(f"(?<!{before}){re.escape(contact.text)}(?!{after})", changed))
