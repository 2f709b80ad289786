"""Synonyms that are looked up: a neighbour list, WordNet, or word vectors."""

import gzip
import json
from collections.abc import Sequence
from pathlib import Path

from textattack_detect._errors import DetectError, first_line
from textattack_detect._language.synonyms.base import LIMIT, Synonyms
from textattack_detect._language.word_vectors import WordVectors


class NeighbourList(Synonyms):
    def __init__(self, path: Path, flag: str) -> None:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with opener(path, "rt", encoding="utf-8-sig") as file:
                listed = json.load(file)
            if not isinstance(listed, dict) or not all(map(_is_word_list, listed.values())):
                raise ValueError("it is not an object of word lists")
        except (OSError, EOFError, ValueError) as error:
            raise DetectError(
                f"cannot read synonyms from {path} ({first_line(error)}). "
                f'{flag} takes JSON such as {{"good": ["fine", "decent"]}}.'
            ) from error
        self._lists: dict[str, list[str]] = {}
        for word, others in listed.items():
            self._lists.setdefault(word.lower(), []).extend(others)

    def proposals(self, words: Sequence[str], limit: int | None) -> dict[str, list[str]]:
        return {word: _others(word, self._lists.get(word, [])) for word in words}


class WordNet(Synonyms):
    def __init__(self, flag: str) -> None:
        try:
            self.proposals(["good"], None)
        except LookupError:
            raise DetectError(
                "WordNet is not installed. Run `python -m nltk.downloader wordnet omw-1.4`, "
                f"or pick another source with {flag}: `hub` needs only the model hub."
            ) from None

    def proposals(self, words: Sequence[str], limit: int | None) -> dict[str, list[str]]:
        from nltk.corpus import wordnet

        return {
            word: _others(
                word, [name for synset in wordnet.synsets(word) for name in synset.lemma_names()]
            )
            for word in words
        }


class NearVectors(Synonyms):
    def __init__(
        self, vectors: WordVectors, min_cosine: float, candidates: WordVectors | None = None
    ) -> None:
        self._vectors = vectors
        self._min_cosine = min_cosine
        self._candidates = candidates or vectors.of(filter(_is_one_word, vectors.words))

    def within(self, vocabulary: Sequence[str]) -> Synonyms:
        return NearVectors(self._vectors, self._min_cosine, self._vectors.of(vocabulary))

    def proposals(self, words: Sequence[str], limit: int | None) -> dict[str, list[str]]:
        return self._candidates.nearest(self._vectors.of(words), limit or LIMIT, self._min_cosine)


def _is_word_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_one_word(word: str) -> bool:
    return word[:1].isalpha() and word[-1].isalpha() and word.replace("-", "").isalpha()


def _others(word: str, listed: list[str]) -> list[str]:
    distinct = dict.fromkeys(other.lower() for other in listed)
    return [other for other in distinct if other != word and _is_one_word(other)]
