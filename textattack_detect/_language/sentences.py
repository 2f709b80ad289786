"""Sentences: where they end, and their words apart from spacing, case and punctuation.

Victims and detectors can key on formatting. So translators read a plain form, a paraphrase
may change only words, and they are written in the old form.
"""

import difflib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from textattack_detect._text.contacts import contacts

Span = tuple[int, int]

# A longer sentence is cut in pieces, as translators drop clauses from long inputs.
MAX_WORDS = 40

_BREAK = re.compile(r"</?[A-Za-z][^<>]{0,80}>|[\r\n]")
# Treebank text sets a closing quote or bracket off with a space.
_END = re.compile(r"(?<![.!?])[.!?]++(?:[\"'\u2019\u201d)\]]| ''| \))*+(?=\s+(\S))")
_ABBREVIATION = re.compile(
    r"(?<![\w'\u2019])(?:[^\W\d]|mr|mrs|ms|dr|prof|st|jr|sr|vs|lt|col|gen|sgt|capt|inc|vol)$", re.I
)
_LONGEST_ABBREVIATION = 4
_CHUNK = re.compile(r"\S+")

_CLITIC = r"(?:n't|'(?:s|re|ve|ll|d|m))\b"
_LETTERS = r"(?:[^\W_][\u0300-\u036f]*)+"
_MARKS = r"""!"#$%&'()*+,\-./:;=?@\[\]_`"""
_TOKEN = re.compile(
    rf"(?P<mark>-[LR]RB-|``|''|[{_MARKS}])|{_LETTERS}(?:['-]{_LETTERS})*(?: {_CLITIC})?", re.I
)
_SYMBOL = re.compile(rf"[^\w\s{_MARKS}]")
_ALIASES = {"-lrb-": "(", "-rrb-": ")", "``": '"', "''": '"', "`": "'"}
# This straightens quotes and dashes, one character for one, so that positions hold.
_STRAIGHT = str.maketrans("\u2018\u2019\u00b4\u201c\u201d\u2013\u2014", "'''\"\"--")
_UNTOKENISE = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in [
        (r"-LRB-", "("),
        (r"-RRB-", ")"),
        (r"(?:``|'') ?(.*?) ?''", r'"\1"'),
        (r"`` ?| ?''", '"'),
        (r"` ?", "'"),
        (rf"(?<=\w) (?={_CLITIC}|'(?: |$))", ""),
        (r" (?=[,;:!?%)\]]|\.(?![.\w]))|(?<=[(\[$]) ", ""),
    ]
]

_BEFORE_TOKEN = re.compile(r"(?<=\S)(?=\))|(?<=\()(?=\S)|(?<=[\w)])(?=[,.!?;:](?: |$))")

_Tokens = list[re.Match[str]]


def sentence_spans(text: str) -> list[Span]:
    """Return the sentences' spans, in order and disjoint. They leave out markup and bare signs."""
    edges = [0, *(edge for mark in _BREAK.finditer(text) for edge in mark.span()), len(text)]
    spans = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        for left, right in itertools.pairwise([start, *_ends(text, start, end), end]):
            spans += _pieces(text, [chunk.span() for chunk in _CHUNK.finditer(text, left, right)])
    return [(start, end) for start, end in spans if any(map(str.isalpha, text[start:end]))]


def _ends(text: str, start: int, end: int) -> Iterator[int]:
    cased = not text[start:end].islower()
    for stop in _END.finditer(text, start, end):
        earliest = max(start, stop.start() - _LONGEST_ABBREVIATION)
        if stop.group() == "." and _ABBREVIATION.search(text, earliest, stop.start()):
            continue
        # Where capitals are in use or the stop is an ellipsis, a small letter carries on.
        if not (stop.group(1).islower() and (cased or stop.group().startswith(".."))):
            yield stop.end()


def _pieces(text: str, chunks: list[Span]) -> list[Span]:
    """Halve an overlong sentence, at a clause's end if its middle half has one."""
    if len(chunks) <= MAX_WORDS:
        return [(chunks[0][0], chunks[-1][1])] if chunks else []
    middle, quarter = len(chunks) // 2, len(chunks) // 4
    clause_ends = [i for i in range(quarter, 3 * quarter) if text[chunks[i - 1][1] - 1] in ",;:."]
    cut = min(clause_ends, key=lambda i: abs(i - middle), default=middle)
    return _pieces(text, chunks[:cut]) + _pieces(text, chunks[cut:])


class Rewording(NamedTuple):
    """Other words for a span of a sentence. The span holds no punctuation."""

    start: int
    end: int
    words: str
    edits: int
    """The number of words that it inserts, deletes or replaces."""


def plain(sentence: str) -> str:
    """Return ordinary prose, without Treebank spacing, accents, or symbols that models lack."""
    text = untokenised(_SYMBOL.sub(" ", _unaccented(sentence.translate(_STRAIGHT))))
    return _capitalised(text.lower() if text.isupper() else text)


def untokenised(text: str) -> str:
    text = " ".join(text.split())
    for pattern, replacement in _UNTOKENISE:
        text = pattern.sub(replacement, text)
    return text


def word_keys(sentence: str) -> list[str]:
    """Return its words, in lower case and without accents."""
    return [_key(token) for token in _tokens(sentence) if not token["mark"]]


def rewordings(sentence: str, other: str) -> Iterator[Rewording]:
    """Yield each place where `other` has other words, as a change that can be made on its own."""
    old, new = _tokens(sentence), _tokens(other)
    matcher = difflib.SequenceMatcher(None, [*map(_key, old)], [*map(_key, new)], autojunk=False)
    for kind, *ends in matcher.get_opcodes():
        if kind != "equal":
            for before, after in _variants(old, new, *ends):
                if found := _rewording(sentence, before, after):
                    yield found


def reworded(sentence: str, changes: Iterable[Rewording]) -> str:
    """Return the sentence with these changes, which must not overlap."""
    for start, end, words, _ in sorted(changes, reverse=True):
        sentence = sentence[:start] + words + sentence[end:]
    return sentence


def _variants(
    old: _Tokens, new: _Tokens, start: int, end: int, new_start: int, new_end: int
) -> Iterator[tuple[_Tokens, _Tokens]]:
    if start < end and new_start < new_end:
        yield old[start:end], new[new_start:new_end]
        if 1 < end - start == new_end - new_start:
            yield from (([a], [b]) for a, b in zip(old[start:end], new[new_start:], strict=False))
    # An insertion or a deletion takes a neighbour with it, which settles its spacing and case.
    elif end < len(old) and not old[end]["mark"]:
        yield old[start : end + 1], new[new_start : new_end + 1]
    elif start:
        yield old[start - 1 : end], new[new_start - 1 : new_end]


def _rewording(sentence: str, old: _Tokens, new: _Tokens) -> Rewording | None:
    start, end = old[0].start(), old[-1].end()
    old_keys, new_keys = (list(map(_key, tokens)) for tokens in (old, new))
    if (
        any(token["mark"] for token in (*old, *new))
        or _SYMBOL.search(_unaccented(sentence[start:end].translate(_STRAIGHT)))
        # "well made" for "well-made" is no new wording.
        or _letters(old_keys) == _letters(new_keys)
    ):
        return None
    words = _styled(" ".join(token[0] for token in new), sentence)
    if not any(map(str.isalnum, sentence[:start])):
        words = _capitalised(words) if sentence[start].isupper() else words[0].lower() + words[1:]
    return Rewording(start, end, words, Levenshtein.distance(old_keys, new_keys))


def in_form_of(original: str, text: str) -> str:
    """Write a whole text with the case and the spacing of the original. Its contacts stay."""
    is_tokenised = re.search(r" [,.!?](?: |$)", original)
    edges = [0, *(edge for own in contacts(text) for edge in (own.start, own.end)), len(text)]
    pieces = [text[start:end] for start, end in itertools.pairwise(edges)]
    for number in range(0, len(pieces), 2):
        own = _styled(pieces[number], original)
        pieces[number] = _BEFORE_TOKEN.sub(" ", own) if is_tokenised else own
    return "".join(pieces)


def _styled(words: str, original: str) -> str:
    """Write the words with the case, the apostrophes and the spacing of the original."""
    if re.search(rf" {_CLITIC}| [,.!?](?: |$)", original, re.I):
        words = re.sub(rf"(?<=\w)(?={_CLITIC})", " ", words, flags=re.I)
    if "\u2019" in original:
        words = words.replace("'", "\u2019")
    if original.isupper():
        return words.upper()
    return words.lower() if original.islower() else words


def _tokens(sentence: str) -> _Tokens:
    return list(_TOKEN.finditer(sentence.translate(_STRAIGHT)))


def _key(token: re.Match[str]) -> str:
    key = _unaccented(token[0]).lower().replace(" ", "")
    return _ALIASES.get(key, key)


def _letters(keys: Sequence[str]) -> str:
    return "".join(filter(str.isalnum, "".join(keys)))


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    return "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))


def _capitalised(text: str) -> str:
    return re.sub(r"\w", lambda letter: letter[0].upper(), text, count=1)
