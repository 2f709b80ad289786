"""A text as a reader sees it, apart from what only a machine reads.

`markup` shows HTML as a browser does, with `styles` to say what is invisible. `characters` does the
same for the parts of Unicode that hide, reorder or restyle letters.
"""

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from textattack_detect._text import Text, fields, from_fields
from textattack_detect._text.shown import characters, markup
from textattack_detect._text.words import Word

_TOKEN = re.compile(r"(?s)&#?\w{1,32};|<[^<>]{1,2000}>|\w+|\s+|.")
_ENCODED_LETTER = re.compile(
    r"&#(?:x0*([46][1-9a-f]|[57][0-9a])(?![\da-f])|0*(\d{2,3})(?!\d))", re.I
)


class Shown(NamedTuple):
    text: Text
    hidden: str
    """The writing that no reader sees: comments, invisible elements, attributes and characters."""
    is_disguised: bool
    """Whether plain letters were written in a way that no editor or keyboard writes them."""
    is_too_complex: bool
    """Whether the markup was left unread, since it is past the limits of `markup`."""


def shown(text: Text) -> Shown:
    parts, hidden, is_disguised, is_too_complex = [], [], False, False
    for part in fields(text):
        try:
            page, unseen = markup.rendered(part)
        except markup.TooComplex:
            page, unseen, is_too_complex = part, [], True
        visible, invisible = characters.visible(page)
        parts.append(plain := characters.plain(visible))
        hidden += [*unseen, *invisible]
        is_disguised |= plain != visible or _encodes_letters(part)
    return Shown(from_fields(parts), " ".join(hidden), is_disguised, is_too_complex)


def changes_between(
    text: Text, other: Text, meant: Mapping[str, str] | None = None
) -> dict[Word, str]:
    """Return replacements that turn the one text into the other, by whole words and tags.

    A word is paired with what it has `meant`, where its neighbour would fit as well.
    """
    changes, meant = {}, meant or {}
    for field, (old, new) in enumerate(zip(fields(text), fields(other), strict=True)):
        before, after = _TOKEN.findall(old), _TOKEN.findall(new)
        edges = [0, *itertools.accumulate(map(len, before))]
        steps = Levenshtein.opcodes([meant.get(own, own) for own in before], after, score_hint=1)
        for is_same, group in itertools.groupby(steps, lambda step: step.tag == "equal"):
            run = list(group)
            first, last = run[0].src_start, run[-1].src_end
            if is_same:
                for n in (n for n in range(first, last) if before[n] in meant):
                    changes[Word(before[n], field, edges[n], edges[n + 1])] = meant[before[n]]
                continue
            written = "".join(after[run[0].dest_start : run[-1].dest_end])
            # Tags at the edges go on their own, so that a word can be mended between them.
            inner = [n for n in range(first, last) if not before[n].startswith("<")]
            start, end = (inner[0], inner[-1] + 1) if inner else (first, last)
            for left, right, own in ((first, start, ""), (start, end, written), (end, last, "")):
                if own or left < right:
                    span = edges[left], edges[right]
                    changes[Word(old[slice(*span)], field, *span)] = own
    return changes


def _encodes_letters(text: str) -> bool:
    codes = (int(own[1], 16) if own[1] else int(own[2]) for own in _ENCODED_LETTER.finditer(text))
    return any(code < 128 and chr(code).isalpha() for code in codes)
