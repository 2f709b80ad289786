"""A sentence's words, apart from its spacing, case and punctuation.

Victims and detectors can key on formatting. So translators read a plain form, a paraphrase
may change only the words between punctuation marks, and it is written back in the old form.
"""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

_CLITIC = r"(?:n't|'(?:s|re|ve|ll|d|m))\b"
_LETTERS = r"(?:[^\W_][\u0300-\u036f]*)+"
_MARKS = r"""!"#$%&'()*+,\-./:;=?@\[\]_`"""
_TOKEN = re.compile(
    rf"(?P<mark>-[LR]RB-|``|''|[{_MARKS}])|{_LETTERS}(?:['-]{_LETTERS})*(?: {_CLITIC})?", re.I
)
_SYMBOL = re.compile(rf"[^\w\s{_MARKS}]")
_ALIASES = {"-lrb-": "(", "-rrb-": ")", "``": '"', "''": '"', "`": "'"}
# One character for one, so that positions hold.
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


class Shape(NamedTuple):
    """Punctuation marks, and the runs of words before, between and after them."""

    marks: tuple[str, ...]
    runs: tuple[tuple[str, ...], ...]


def plain(sentence: str) -> str:
    """Ordinary prose, without Treebank spacing, or accents and symbols that vocabularies lack."""
    text = untokenised(_SYMBOL.sub(" ", _unaccented(sentence.translate(_STRAIGHT))))
    return _capitalised(text.lower() if text.isupper() else text)


def untokenised(text: str) -> str:
    text = " ".join(text.split())
    for pattern, replacement in _UNTOKENISE:
        text = pattern.sub(replacement, text)
    return text


def shape(sentence: str) -> Shape:
    marks, runs = _parsed(sentence)
    return Shape(tuple(marks), tuple(tuple(_key(word[0]) for word in run) for run in runs))


def word_edits(old: Shape, new: Shape) -> int | None:
    """Words inserted, deleted or replaced. None if punctuation differs, or a run was emptied."""
    if old.marks != new.marks:
        return None
    return _run_edits(old.runs, new.runs)


def least_word_edits(old: Shape, beginning: Shape) -> int | None:
    """The fewest edits that a sentence can end with, if it begins so. Its last word may grow."""
    closed = len(beginning.marks)
    if old.marks[:closed] != beginning.marks:
        return None
    edits = _run_edits(old.runs[:closed], beginning.runs[:closed])
    target, words = old.runs[closed], beginning.runs[closed]
    if edits is None or not words:
        return edits
    if not target:
        return None
    return edits + min(
        Levenshtein.distance(words[:-1], target[:place]) + (not following.startswith(words[-1]))
        for place, following in enumerate([*target, ""])
    )


def restyled(original: str, wording: str) -> str:
    """`original` with the words of `wording`, which has the same punctuation.

    It comes back unchanged if that would lose a symbol, such as an emoji, from between words.
    """
    pieces, position = [], 0
    for old, new in zip(_parsed(original)[1], _parsed(wording)[1], strict=True):
        if old:
            pieces += [original[position : old[0].start()], _restyled_run(original, old, new)]
            position = old[-1].end()
    text = "".join([*pieces, original[position:]])
    return text if _symbols(text) == _symbols(original) else original


def _restyled_run(original: str, old: list[re.Match[str]], new: list[re.Match[str]]) -> str:
    old_keys, new_keys = ([_key(word[0]) for word in run] for run in (old, new))
    matcher = difflib.SequenceMatcher(None, old_keys, new_keys, autojunk=False)
    opens_sentence = not any(map(str.isalnum, original[: old[0].start()]))
    text = ""
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        # "well made" for "well-made" is no new wording.
        kept = _letters(old_keys[start:end]) == _letters(new_keys[new_start:new_end])
        if kept:
            piece = original[old[start].start() : old[end - 1].end()]
            if opens_sentence and start == 0 and new_start > 0 and new[new_start][0].islower():
                piece = piece[0].lower() + piece[1:]
        else:
            piece = _styled(" ".join(word[0] for word in new[new_start:new_end]), original)
        gap = original[old[start - 1].end() : old[start].start()] if 0 < start < end else " "
        text += gap * bool(text and piece) + piece
    if opens_sentence and old_keys[0] != new_keys[0]:
        return _capitalised(text) if old[0][0][0].isupper() else text[0].lower() + text[1:]
    return text


def _styled(words: str, original: str) -> str:
    if re.search(rf" {_CLITIC}| [,.!?](?: |$)", original, re.I):
        words = re.sub(rf"(?<=\w)(?={_CLITIC})", " ", words, flags=re.I)
    if "\u2019" in original:
        words = words.replace("'", "\u2019")
    if original.isupper():
        return words.upper()
    return words.lower() if original.islower() else words


def _parsed(sentence: str) -> tuple[list[str], list[list[re.Match[str]]]]:
    marks: list[str] = []
    runs: list[list[re.Match[str]]] = [[]]
    for token in _TOKEN.finditer(sentence.translate(_STRAIGHT)):
        if token["mark"]:
            marks.append(_ALIASES.get(token[0].lower(), token[0]))
            runs.append([])
        else:
            runs[-1].append(token)
    return marks, runs


def _run_edits(old: Sequence[Sequence[str]], new: Sequence[Sequence[str]]) -> int | None:
    if list(map(bool, old)) != list(map(bool, new)):
        return None
    return sum(map(Levenshtein.distance, old, new))


def _symbols(text: str) -> list[str]:
    return _SYMBOL.findall(_unaccented(text.translate(_STRAIGHT)))


def _key(word: str) -> str:
    return _unaccented(word).lower().replace(" ", "")


def _letters(keys: Sequence[str]) -> str:
    return "".join(filter(str.isalnum, "".join(keys)))


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    return "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))


def _capitalised(text: str) -> str:
    return re.sub(r"\w", lambda letter: letter[0].upper(), text, count=1)
