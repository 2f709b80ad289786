"""Sources of synonyms, and words' classes and inflections. Words are in lower case.

A source is a neighbour list, WordNet, word vectors or a pair of hub models. A new one is a subclass
of `Synonyms` that `load_synonyms` knows.
"""

import functools
import gzip
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from textattack_detect._console import progress
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io.storage import expanded
from textattack_detect._language.languages import is_english
from textattack_detect._language.meaning import Entailment
from textattack_detect._language.word_vectors import WordVectors, counter_fitted, read_vectors
from textattack_detect._models import hub
from textattack_detect._models.frozen import FrozenPromptedLM
from textattack_detect._text import Text
from textattack_detect._text.words import can_misspell, is_stop_word

KEYWORDS = ("hub", "wordnet", "counter-fitted")
LIMIT = 10
"""The most synonyms that a word gets by default."""

_PROPOSER = "HuggingFaceTB/SmolLM2-360M"
_ENTAILMENT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
# Only its vocabulary is read, to tell whole words from the starts of words.
_WORD_LIST = "distilbert/distilbert-base-uncased"
HUB_SYNONYMS = f"synonyms from {_PROPOSER}, checked by {_ENTAILMENT_MODEL}"

_EXAMPLES = "Thesaurus\nimmense = huge\npurchased = bought\nwoes = troubles\n"
_MIN_PROBABILITY = 0.03
_STRICT_ENTAILMENT = 0.5
_LOOSE_ENTAILMENT = 0.1
_WORDS_PER_BATCH = 128
# This is Alzantot's limit: a squared distance of 0.5 between unit vectors.
_CLOSE_COSINE = 0.75


@functools.lru_cache(2**16)
def word_classes(word: str) -> frozenset[str]:
    """Return the word's parts of speech: the dictionary's, or else those that its form suggests."""
    import lemminflect  # Scoring does not need it, and it imports spaCy if it can.

    if not any(map(str.isalpha, word)):
        return frozenset({"NUM"})
    word = word.lower()
    found = set(lemminflect.getAllLemmas(word))
    if is_stop_word(word):
        return frozenset(found & {"ADV"} | {"function word"})
    if "VERB" in found and word.endswith(("ed", "ing")):
        found.add("ADJ")
    return frozenset(found or ({"ADV"} if word.endswith("ly") else {"NOUN", "ADJ"}))


@functools.lru_cache(2**16)
def forms_of(word: str) -> list[str]:
    """Return all inflections of a word of the dictionary, itself among them."""
    import lemminflect  # Scoring does not need it, and it imports spaCy if it can.

    lemmas = {lemma for own in lemminflect.getAllLemmas(word).values() for lemma in own}
    tables = map(lemminflect.getAllInflections, lemmas)
    return sorted({form for table in tables for own in table.values() for form in own})


class Synonyms(ABC):
    are_english = True
    """It is false for a user's file, which may be of any language."""

    @abstractmethod
    def proposals(self, words: Sequence[str], limit: int | None) -> dict[str, list[str]]:
        """Return each word's candidates, nearest first. Fixed lists ignore `limit`."""

    def suits(self, text: Text) -> bool:
        """Tell whether they may be put into this text: English ones go into no other language."""
        return not self.are_english or is_english(text)

    def within(self, vocabulary: Sequence[str]) -> "Synonyms":
        return self

    def confirmed(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        """Return whether each proposal holds. This can be costly, so check only those needed."""
        return [True] * len(pairs)

    def neighbours(self, words: Sequence[str]) -> dict[str, list[str]]:
        """Return at most ten confirmed synonyms for each word, nearest first."""
        found: dict[str, list[str]] = {word: [] for word in words}
        proposed = self.proposals(list(found), LIMIT)
        pairs = [(word, other) for word, others in proposed.items() for other in others[:LIMIT]]
        for (word, other), holds in zip(pairs, self.confirmed(pairs), strict=True):
            if holds:
                found[word].append(other)
        return found


class NeighbourList(Synonyms):
    are_english = False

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
            word: _others(word, [name for s in wordnet.synsets(word) for name in s.lemma_names()])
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


class HubSynonyms(Synonyms):
    """A small language model continues a line of a thesaurus, and another checks what it wrote.

    The first offers antonyms now and then, so the word must entail each proposal. Sentence encoders
    do worse: they match a rare word by its spelling.
    """

    def __init__(self, flag: str, *, strict: bool) -> None:
        self._min_entailment = _STRICT_ENTAILMENT if strict else _LOOSE_ENTAILMENT
        self._proposer = FrozenPromptedLM(_PROPOSER, flag, _EXAMPLES)
        self._entailment = Entailment(_ENTAILMENT_MODEL, flag)
        listed = hub.load_tokenizer(_WORD_LIST, flag).get_vocab()
        words = sorted(w for w in listed if w.isalpha() and can_misspell(w) and not is_stop_word(w))
        encoded = self._proposer.token_ids([f" {word}" for word in words])
        self._candidates = {
            ids[0]: word for word, ids in zip(words, encoded, strict=True) if len(ids) == 1
        }
        self._proposed: dict[str, list[str]] = {}
        self._confirmed: dict[tuple[str, str], bool] = {}

    def proposals(self, words: Sequence[str], limit: int | None) -> dict[str, list[str]]:
        words = [word for word in words if can_misspell(word)]
        if new := [word for word in dict.fromkeys(words) if word not in self._proposed]:
            self._propose(new)
        return {word: self._proposed[word][: limit or LIMIT] for word in words}

    def confirmed(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in self._confirmed]:
            holds = (each > self._min_entailment for each in self._entailment.entails(new))
            self._confirmed.update(zip(new, holds, strict=True))
        return [self._confirmed[pair] for pair in pairs]

    def _propose(self, words: list[str]) -> None:
        """Find and remember the words' proposals, in large batches: a pass reads every weight."""
        encoded = self._proposer.token_ids([f"{word} =" for word in words])
        lines = dict(zip(words, encoded, strict=True))
        words = sorted(words, key=lambda word: len(lines[word]))
        for start in progress(range(0, len(words), _WORDS_PER_BATCH), "Finding synonyms"):
            batch = words[start : start + _WORDS_PER_BATCH]
            tokens, probabilities = self._proposer.next_tokens(
                [lines[word] for word in batch], round(1 / _MIN_PROBABILITY)
            )
            is_likely = probabilities > _MIN_PROBABILITY
            for word, own, likely in zip(batch, tokens, is_likely, strict=True):
                others = (self._candidates.get(token) for token in own[likely].tolist())
                # Where the model proposes a start of the word, it is only beginning to copy it.
                self._proposed[word] = [o for o in others if o and not word.startswith(o)]


def load_synonyms(source: str, flag: str, *, strict: bool = True) -> Synonyms:
    """Load hub, wordnet, counter-fitted, a JSON neighbour list or a word-vector file.

    An attack must keep the meaning, so it is `strict`. A detector gains more from a looser list,
    which `hub` and a word-vector file can give.
    """
    name, path = source.lower(), expanded(source)
    if name == "hub":
        return HubSynonyms(flag, strict=strict)
    if name == "wordnet":
        return WordNet(flag)
    if name == "counter-fitted":
        return NearVectors(counter_fitted(flag), _CLOSE_COSINE)
    if not path.is_file():
        raise DetectError(
            f"no such file of synonyms: {source}. {flag} takes hub, wordnet, counter-fitted, "
            "a JSON neighbour list or a word-vector file."
        )
    if name.removesuffix(".gz").endswith(".json"):
        return NeighbourList(path, flag)
    found = NearVectors(read_vectors(path, flag), _CLOSE_COSINE if strict else -1)
    found.are_english = False
    return found
