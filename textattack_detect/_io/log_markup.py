"""The colour marks and escapes in TextAttack's logs, and the texts that they stand for.

The plugin escapes texts in these logs with <AS TEXT> and <CHAR XXXX>. An apostrophe or a backslash
would not do, since a log of TextAttack alone may hold those as text.
"""

import dataclasses
import re
from collections.abc import Sequence

from textattack_detect._console import notice, printable
from textattack_detect._errors import within
from textattack_detect._io.columns import PAIRS
from textattack_detect._io.headers import key
from textattack_detect._io.records import AttackRecord
from textattack_detect._text import Text, as_text, fields, from_fields

AS_TEXT = "<AS TEXT>"
"""This goes before a text whose start a spreadsheet or the log reader would act on."""

# The first character of whatever the host, a spreadsheet or this module writes as a mark.
_MARK = re.compile(
    r"\[(?=\[)|(?<=\])\]|>(?=>>>)|_(?=x001[bB]_)|<(?=SPLIT>|AS TEXT>|CHAR |font color = |/font>)"
)
_ESCAPE = re.compile(rf"{AS_TEXT}|<CHAR (10[0-9A-F]{{4}}|[0-9A-F]{{4,5}})>")

Printed = tuple[str, str]
"""An original and its perturbed text, as they stand in the log."""

# Excel spells the escape character as _x001B_.
_ANSI = r"(?:\x1b|_x001[bB]_)\[[\d;:]*[A-Za-z]"
_ANSI_CODE = re.compile(_ANSI)
# The spaces tell TextAttack's tags from the HTML in a text.
_FONT = re.compile(r"<font color = [#\w]+>([^<]*)</font>")
_BRACKETS = re.compile(r"\[\[([^\[\]\n]+)\]\]")
_BLANK_LINE = re.compile(r"\r?\n\r?\n")

_NAME = r"[^\W\d][\w .-]{0,40}"
_BREAK = r"(?:<SPLIT>|>>>>|\r?\n)"
_OPEN = rf"(?:\[\[\[\[|(?:{_ANSI}){{2}}|<font color = bold>(?:<font color = underline>)?)"
_CLOSE = rf"(?:\]\]\]\]|(?:{_ANSI}){{2}}|(?:</font>){{1,2}})"
_MARKED_COLUMN = re.compile(
    rf"(?:^|{_BREAK})(?:{AS_TEXT})?{_OPEN}[^\n\[\]<]{{1,80}}?{_CLOSE}:(?: |$)"
)
_PLAIN_COLUMN = re.compile(rf"(?:^|{_BREAK})(?:\[\[|{_ANSI})?({_NAME})(?:\]\]|{_ANSI})?:(?: |$)")


def escaped_characters(text: str, keep: str = "") -> list[str]:
    """Escape the text as one string for each character, so marks can still be placed by offset."""
    marks = {found.start() for found in _MARK.finditer(text)}
    return [
        f"<CHAR {ord(character):04X}>"
        if place in marks or (character not in keep and printable(character) != character)
        else character
        for place, character in enumerate(text)
    ]


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)


def without_colours(text: str) -> str:
    """Remove ANSI codes and TextAttack's font tags."""
    if "\x1b" in text or "_x001" in text:
        text = _ANSI_CODE.sub("", text)
    # Column names have two tags, one inside the other.
    return _FONT.sub(r"\1", _FONT.sub(r"\1", text))


def unmark(
    records: list[AttackRecord], lines: Sequence[int], name: str, *, early_layout: bool = False
) -> None:
    """Clean records that hold printed texts, in place so that a long log is not held twice.

    `lines` has each record's line number. The `early_layout` puts a blank line, and no column
    names, between the two texts of a pair.
    """
    unmarker = _Unmarker([_printed(record) for record in records], early_layout)
    for index, record in enumerate(records):
        with within(f"{name}, line {lines[index]}"):
            original, perturbed = map(_restored, unmarker.clean(_printed(record)))
        records[index] = dataclasses.replace(record, original=original, perturbed=perturbed)
    if unmarker.ambiguous:
        notice(
            f"{name}: in {unmarker.ambiguous:,} row(s), [[ ]] that may belong to the text was "
            "removed as a mark. --log-to-jsonl writes a log without marks."
        )


def _restored(text: Text) -> Text:
    parts = [unescaped(part) for part in fields(text)]
    if len(parts) > 2:
        # `as_text` takes two columns at most, but a stock log may have more.
        as_text("".join(parts))
        return tuple(parts)
    return as_text(parts)


def _printed(record: AttackRecord) -> Printed:
    return str(record.original), str(record.perturbed)


class _Unmarker:
    """Cleans the texts of one log. Some layouts show only in the log as a whole."""

    def __init__(self, rows: Sequence[Printed], early_layout: bool) -> None:
        self.ambiguous = 0
        """How many rows had brackets that may have belonged to the text."""
        self._names = _common_column_names(rows)
        self._is_early_pair = (
            early_layout
            # One text alone may just have two paragraphs.
            and len({original for original, _ in rows}) > 1
            and all(len(_BLANK_LINE.findall(text)) == 1 for row in rows for text in row)
        )

    def clean(self, row: Printed) -> tuple[Text, Text]:
        original, perturbed = (
            [without_colours(part).replace("<SPLIT>", "\n") for part in self._columns(text)]
            for text in row
        )
        if len(perturbed) == 1 and perturbed[0].count("\n") == len(original) - 1:
            # Stock sentence-level transformations merge a pair's columns.
            perturbed = perturbed[0].split("\n")
        if len(original) != len(perturbed):
            return _unbracketed(original), _unbracketed(perturbed)
        columns = [self._unbracket(*column) for column in zip(original, perturbed, strict=True)]
        return from_fields([c[0] for c in columns]), from_fields([c[1] for c in columns])

    def _columns(self, text: str) -> list[str]:
        if _MARKED_COLUMN.match(text) and len(parts := _MARKED_COLUMN.split(text)) > 2:
            return parts[1:]
        if first := _PLAIN_COLUMN.match(text):
            for second in _PLAIN_COLUMN.finditer(text, first.end()):
                names = key(first[1]), key(second[1])
                if names in PAIRS or names[::-1] in PAIRS or names in self._names:
                    return [text[first.end() : second.start()], text[second.end() :]]
        return _BLANK_LINE.split(text) if self._is_early_pair else [text]

    def _unbracket(self, original: str, perturbed: str) -> tuple[str, str]:
        """Remove the [[ ]] round changed words. Brackets round an unchanged word are the text's."""
        before, after = _BRACKETS.split(original), _BRACKETS.split(perturbed)
        if before[1::2] == after[1::2]:
            return original, perturbed
        if before[::2] == after[::2]:
            for index in range(1, len(before), 2):
                if before[index] == after[index]:
                    before[index] = after[index] = f"[[{before[index]}]]"
            return "".join(before), "".join(after)
        self.ambiguous += any(" " in words for words in {*before[1::2]} & {*after[1::2]})
        return "".join(before), "".join(after)


def _unbracketed(parts: Sequence[str]) -> Text:
    return from_fields([_BRACKETS.sub(r"\1", part) for part in parts])


def _common_column_names(rows: Sequence[Printed]) -> set[tuple[str, str]]:
    """Return the two unmarked column names that every row has, if there are such.

    One row alone shows none, since it may just be a text with colons in it.
    """
    common: set[tuple[str, str]] = set()
    # A log that marks words marks its column names as well.
    changed = [original + perturbed for original, perturbed in rows if original != perturbed]
    if changed and all(re.search(r"\[\[|\x1b\[|<font color = ", both) for both in changed):
        return common
    for index, (text, _) in enumerate(rows if len(rows) > 1 else ()):
        names = [key(name) for name in _PLAIN_COLUMN.findall(text)]
        found = {(names[0], name) for name in names[1:]} if _PLAIN_COLUMN.match(text) else set()
        common = common & found if index else found
        if not common:
            break
    return common if len(common) == 1 else set()
