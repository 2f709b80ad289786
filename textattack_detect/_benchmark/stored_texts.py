"""A task's texts without their words, from which any copy of its data rebuilds them exactly.

A string is stored as its shape, followed by the pieces of its letters. The shape has its case,
spacing and marks, with an x for each letter or digit. A piece names the letters of a string of the
data by their hash, or a stretch of them, or else it spells what an attack put in.
"""

import bisect
import gzip
import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pydantic
from rapidfuzz import fuzz, process

from textattack_detect._benchmark.layout import Layout
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import result_files, storage
from textattack_detect._text import Text, digest, fields, from_fields

FILE = "texts.json.gz"
_Piece = str | tuple[str] | tuple[str, int, int]
Stored = list[tuple[str, list[_Piece]]]
"""For each string of a text, its shape and its pieces."""

# Copies of one corpus differ in these as they do in spacing. None of them holds an x.
_MARKS = re.compile(r"(-[LR][RSC]B-|<br ?/?>|&(?:amp|lt|gt|quot);)", re.IGNORECASE | re.ASCII)
_SHORTEST_PIECE = 4
_START_OF_FILLER = 8
_MAX_BYTES = 500_000_000


class StoredTexts(pydantic.BaseModel, frozen=True):
    key: str
    """It identifies the text at each place, and a file of scores repeats it."""
    layout: Layout
    texts: list[Stored]
    splits: dict[str, list[Stored]]
    classes: tuple[list[str] | None, int]
    tuning: list[tuple[Stored, int]]
    """The rows and labels that the victim was tuned on, if the suite tunes it."""

    def save(self, folder: Path) -> None:
        content = result_files.stamped("texts", self.model_dump())
        packed = gzip.compress(json.dumps(content, separators=(",", ":")).encode(), mtime=0)
        with storage.replacing_file(folder / FILE) as draft:
            draft.write_bytes(packed)


def read(folder: Path) -> StoredTexts:
    path = folder / FILE
    try:
        with gzip.open(path) as file:
            content = json.loads(file.read(_MAX_BYTES))
        result_files.require_readable(content, path)
        return StoredTexts.model_validate(content)
    except DetectError:
        raise
    except (EOFError, OSError, ValueError, zlib.error) as error:
        raise DetectError(f"cannot read {path} ({first_line(error)}).") from None


def letters_of(string: str) -> str:
    """Return what all copies of a string share, in any case, spacing or punctuation."""
    return _folded(_MARKS.sub("", string))


def by_hash(strings: Iterable[str]) -> dict[str, str]:
    return {_hash_of(letters): letters for letters in map(letters_of, strings)}


def stored(text: Text, made_from: Text | None = None, filler: Sequence[str] = ()) -> Stored:
    """Return a text of the data, or one that was made from another and from `filler` letters."""
    found: Stored = []
    for string in fields(text):
        letters = letters_of(string)
        sources = [letters] if made_from is None else list(map(letters_of, fields(made_from)))
        sources += [own for own in filler if own and own[:_START_OF_FILLER] in letters]
        found.append((_shape_of(string), _pieces(letters, sources)))
    return found


def edited_copies(texts: Sequence[Text], originals: Sequence[Text]) -> dict[Text, Stored]:
    """Return the stored form of texts that were each made from one of the originals."""
    wholes = [letters_of(" ".join(fields(text))) for text in originals]
    # A short text in long markup is less like its original than like a longer one.
    parts = [letters_of(part) for text in originals for part in fields(text)]
    found = {}
    for text in texts:
        nearest = process.extractOne(letters_of(" ".join(fields(text))), wholes, scorer=fuzz.ratio)
        found[text] = stored(text, originals[nearest[2]], parts)
    return found


def rebuilt(text: Stored, known: Mapping[str, str]) -> Text | None:
    """Return the text, or None if it needs letters that `known`, from `by_hash`, lacks."""
    strings = []
    for shape, pieces in text:
        if any(not isinstance(piece, str) and piece[0] not in known for piece in pieces):
            return None
        parts = (p if isinstance(p, str) else known[p[0]][slice(*p[1:] or [None])] for p in pieces)
        strings.append(_in_shape(shape, "".join(parts)))
    return from_fields(strings)


def exact_forms(folder: Path, texts: Sequence[Text]) -> list[list[Text]]:
    """Return for each of these texts the forms in which a task's results have its letters."""
    forms: dict[tuple[str, ...], list[Text]] = {}
    known = by_hash(part for text in texts for part in fields(text))
    for own in read(folder).texts if (folder / FILE).exists() else ():
        if (text := rebuilt(own, known)) is not None:
            forms.setdefault(tuple(map(letters_of, fields(text))), []).append(text)
    return [forms.get(tuple(map(letters_of, fields(text))), []) for text in texts]


def _folded(string: str) -> str:
    return "".join(filter(str.isalnum, string.casefold()))


def _hash_of(letters: str) -> str:
    return f"{digest(letters):016x}"[:12]


def _shape_of(string: str) -> str:
    def shape(character: str) -> str:
        letter = _folded(character)
        if letter == character:
            return "x"
        return "X" if len(letter) == 1 and letter.upper() == character else character

    parts = enumerate(_MARKS.split(string))
    return "".join(part if number % 2 else "".join(map(shape, part)) for number, part in parts)


def _in_shape(shape: str, letters: str) -> str:
    characters, place = [], 0
    for character in shape:
        if character in "xX":
            letter = letters[place : place + 1]
            characters.append(letter.upper() if character == "X" else letter)
            place += 1
        else:
            characters.append(character)
            # A letter that case folding changes, as the German sharp s, stands in the shape.
            place += 0 if character.isascii() else len(_folded(character))
    return "".join(characters)


def _pieces(letters: str, sources: Sequence[str]) -> list[_Piece]:
    """Cover the letters from the left with the longest stretches of the sources."""
    pieces: list[_Piece] = []
    while letters:
        size, source = max(((_shared(letters, own), own) for own in sources), key=lambda p: p[0])
        if size and size == len(source):
            pieces.append((_hash_of(source),))
        elif size >= _SHORTEST_PIECE:
            start = source.index(letters[:size])
            pieces.append((_hash_of(source), start, start + size))
        else:
            size = 1
            spelt = pieces.pop() if pieces and isinstance(pieces[-1], str) else ""
            pieces.append(f"{spelt}{letters[0]}")
        letters = letters[size:]
    return pieces


def _shared(letters: str, source: str) -> int:
    """Return the length of the longest start of the letters that the source holds."""
    sizes = range(1, len(letters) + 1)
    return bisect.bisect_left(sizes, True, key=lambda size: letters[:size] not in source)
