"""Word vectors from a text file, from TextAttack's counter-fitted set, or from a hub encoder."""

import functools
import gzip
import itertools
import pickletools
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from textattack_detect._cache import cache_path, make_room, note_use
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._models.frozen import FrozenTextEncoder
from textattack_detect._text.words import is_stop_word

# fastText lists two million words, most frequent first; the tail is mostly noise.
MAX_WORDS = 400_000
_QUERY_BLOCK = 256
_COUNTER_FITTED = "word_embeddings/paragramcf"


@dataclass
class WordVectors:
    words: list[str]
    matrix: NDArray[np.float32]

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def of(self, words: Iterable[str]) -> "WordVectors":
        known = [word for word in words if word in self.rows]
        return WordVectors(known, self.matrix[[self.rows[word] for word in known]])

    @functools.cached_property
    def unit(self) -> NDArray[np.float32]:
        lengths = np.linalg.norm(self.matrix, axis=1, keepdims=True)
        return np.asarray(self.matrix / np.maximum(lengths, 1e-12), dtype=np.float32)

    def nearest(
        self, queries: "WordVectors", limit: int, min_cosine: float
    ) -> dict[str, list[str]]:
        """Return for each query the closest other words, nearest first."""
        found: dict[str, list[str]] = {}
        count = min(limit + 1, len(self.words))
        for start in range(0, len(queries.words) if count else 0, _QUERY_BLOCK):
            block = slice(start, start + _QUERY_BLOCK)
            cosines = queries.unit[block] @ self.unit.T
            for word, row in zip(queries.words[block], cosines, strict=True):
                top = np.argpartition(-row, count - 1)[:count]
                close = [self.words[i] for i in top[np.argsort(-row[top])] if row[i] > min_cosine]
                found[word] = [other for other in close if other != word][:limit]
        return found


def embedded(words: Sequence[str], encoder: FrozenTextEncoder) -> WordVectors:
    """Embed each word on its own with a sentence encoder. Any string has such a vector."""
    return WordVectors(list(words), encoder.embeddings(encoder.tokens(words)))


def whole_words(encoder: FrozenTextEncoder) -> WordVectors:
    """Embed the content words of the encoder's vocabulary, some 20,000, and cache the result."""
    plain = (w for w in encoder.tokenizer.get_vocab() if re.fullmatch("[a-z]{3,}", w))
    words = sorted(word for word in plain if not is_stop_word(word))
    path = cache_path("word-vectors", [encoder.fingerprint(), words])
    matrix = storage.cached_array(path, lambda: embedded(words, encoder).matrix)
    note_use(path)
    make_room(keep=path)
    return WordVectors(words, matrix)


def read_vectors(path: Path, flag: str) -> WordVectors:
    """Read GloVe, word2vec or fastText text, gzipped or not. A word's first casing counts."""
    vectors: dict[str, NDArray[np.float32]] = {}
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for word, vector in itertools.islice(_entries(file), MAX_WORDS):
                vectors.setdefault(word.lower(), vector)
        return WordVectors(list(vectors), np.stack(list(vectors.values())))
    except (OSError, EOFError, ValueError) as error:
        raise DetectError(
            f"cannot read word vectors from {path} ({first_line(error)}). "
            f"{flag} takes a text file with a word and its numbers on each line."
        ) from error


def _entries(lines: Iterable[str]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    width = 0
    for number, line in enumerate(lines, 1):
        parts = line.replace("\t", " ").strip(" \r\n").split(" ")
        is_header = not width and len(parts) == 2 and all(part.isdigit() for part in parts)
        if parts == [""] or is_header:
            continue
        width = width or len(parts) - 1
        try:
            if not 1 < width < len(parts):
                raise ValueError
            # A few of GloVe's words hold spaces, so count from the right.
            yield " ".join(parts[:-width]), np.array(parts[-width:], dtype=np.float32)
        except ValueError:
            raise ValueError(f"line {number} is not a word and its numbers") from None


def counter_fitted_folder() -> Path:
    """Return their folder in TextAttack's cache, which downloads them if they are missing.

    The content is checked, as TextAttack keeps even an error page in their place.
    """
    from textattack.shared import utils

    place = Path(utils.path_in_cache(_COUNTER_FITTED))
    by_hand = (
        f"Where its bucket can be reached, run `curl -f -o vectors.zip "
        f"{utils.s3_url(_COUNTER_FITTED)}`, and then here `python -m zipfile -e vectors.zip "
        f"{shlex.quote(str(place.parent))}`."
    )
    try:
        folder = Path(utils.download_from_s3(_COUNTER_FITTED))
    except Exception as error:  # The host's downloader raises plain Exceptions.
        raise DetectError(
            f"TextAttack's counter-fitted vectors cannot be fetched ({type(error).__name__}). "
            + by_hand
        ) from error
    if not (folder / "paragram.npy").is_file():
        raise DetectError(
            f"{folder} does not hold TextAttack's counter-fitted vectors. Delete it, and the next "
            f"run fetches them. {by_hand}"
        )
    return folder


def counter_fitted(flag: str) -> WordVectors:
    """Load the vectors of Mrkšić et al. (2016), from TextAttack's cache or its download."""
    other = f"Pick another source with {flag}: `hub` needs only the model hub."
    try:
        folder = counter_fitted_folder()
        matrix = np.load(folder / "paragram.npy", allow_pickle=False).astype(np.float32)
        rows = _word_numbers((folder / "wordlist.pickle").read_bytes())
        if not len(matrix) - 1 <= len(rows) <= len(matrix):
            raise ValueError(f"{len(rows)} words for {len(matrix)} vectors")
        return WordVectors(list(rows), matrix[list(rows.values())])
    except DetectError as error:
        raise DetectError(f"{error} {other}") from error
    except (OSError, EOFError, LookupError, ValueError) as error:
        raise DetectError(
            f"cannot load TextAttack's counter-fitted vectors ({first_line(error)}). {other}"
        ) from error


def _word_numbers(pickled: bytes) -> dict[str, int]:
    """Read a pickled {word: number} as a list of instructions, none of which is run."""
    values = [
        value
        for operation, value, _ in pickletools.genops(pickled)
        if any(kind in operation.name for kind in ("UNICODE", "STRING", "INT"))
    ]
    return {
        word: number
        for word, number in itertools.pairwise(values)
        if isinstance(word, str) and isinstance(number, int)
    }
