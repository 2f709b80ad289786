"""How a run of the plugin writes texts in stock logs: unable to act, and possible to undo.

An apostrophe or a backslash escape would not do, as a stock log may hold those as text.
"""

import re

from textattack_detect._console import printable

AS_TEXT = "<AS TEXT>"
"""Goes before a text whose start a spreadsheet or the log reader would act on."""

# The first character of whatever the host, a spreadsheet or this module writes as a mark.
_MARK = re.compile(
    r"\[(?=\[)|(?<=\])\]|>(?=>>>)|_(?=x001[bB]_)|<(?=SPLIT>|AS TEXT>|CHAR |font color = |/font>)"
)
_ESCAPE = re.compile(rf"{AS_TEXT}|<CHAR (10[0-9A-F]{{4}}|[0-9A-F]{{4,5}})>")


def escaped_characters(text: str, keep: str = "") -> list[str]:
    """One string for each character, so that marks can still be placed by offset."""
    marks = {found.start() for found in _MARK.finditer(text)}
    return [
        f"<CHAR {ord(character):04X}>"
        if place in marks or (character not in keep and printable(character) != character)
        else character
        for place, character in enumerate(text)
    ]


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
