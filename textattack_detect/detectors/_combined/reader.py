"""A pretrained encoder's view of each word, the same however the text is cased and spaced."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import counter
from textattack_detect._language.passages import Cut, Passage, passages_of, thinned, word_tokens
from textattack_detect._language.word_vectors import WordVectors
from textattack_detect._models import hub
from textattack_detect._models.frozen import FrozenWordEncoder
from textattack_detect._text import Text, fields, from_fields
from textattack_detect._text.words import is_stop_word

_MARKUP = re.compile(r"-[LR]RB-|<br ?/?>", re.IGNORECASE)
_BRACKETS = {"-lrb-": "(", "-rrb-": ")"}
_MARK = re.compile(r"\.{2,}|-{2,}|\S")
_STRAIGHT = str.maketrans({"\u2019": "'", "\u2013": "--", "\u2014": "--", "\u2026": "..."})
_QUOTES = "\"'`\u2018\u201c\u201d"
_SPACED = {"(": " (", "[": " [", "$": " $", "&": " & ", "--": " -- ", "-": "-", "/": "/"}
_CLITICS = ("s", "re", "ve", "ll", "d", "m", "t")


class Reader:
    """Gives the states of two inner layers of a frozen encoder, for each word of a passage."""

    def __init__(self, name: str, flag: str, depths: Sequence[float]) -> None:
        self._encoder = FrozenWordEncoder(name, flag, depths)
        if not self._encoder.is_bert_like:
            raise hub.unfit(name, "is not a BERT-like model with a fast tokenizer", flag)
        self.width = self._encoder.width

    def passages(self, text: Text, scripts: frozenset[str]) -> Cut:
        """Return the text's plain passages, within its budget. `scripts` are the reference's."""
        return thinned(self._encoder, plain_passages(text), text, scripts)

    def states(self, passages: Sequence[Passage]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Yield each passage's number with its words x `width`, in any order."""
        if not passages:
            return
        tokens = word_tokens(self._encoder, passages)
        with counter("Reading words", len(passages)) as bar:
            for numbered in self._encoder.word_states(tokens):
                yield numbered
                bar.update(1)

    @functools.cached_property
    def whole_words(self) -> dict[str, int]:
        """The words that are one token, in lower case, with their ids: about commonest first."""
        tokenizer = self._encoder.tokenizer
        tokens = sorted(tokenizer.get_vocab().items(), key=lambda item: item[1])
        words = [word for token, _ in tokens if (word := token.lstrip("\u0120\u2581")).isalpha()]
        encoded = self._encoder.tokens([f" {word}" for word in words], spans=True)
        found: dict[str, int] = {}
        for word, ids, own in zip(words, encoded["input_ids"], encoded["fields"], strict=True):
            if own.count(0) == 1 and (word.islower() or word.lower() not in found):
                found[word.lower()] = ids[own.index(0)]
        return found

    def word_vectors(self, is_word: Callable[[str], bool] | None = None) -> WordVectors:
        """Return the content words' input embeddings. Near ones are synonyms, forms, opposites."""
        ids = {w: i for w, i in self.whole_words.items() if len(w) > 2 and not is_stop_word(w)}
        ids = {word: ids[word] for word in filter(is_word, ids)}
        matrix = self._encoder.input_embeddings(list(ids.values()))
        return WordVectors(list(ids), np.asarray(matrix - matrix.sum(axis=0) / max(1, len(ids))))


def plain_passages(text: Text) -> Cut:
    """Return the passages in lower case and with ordinary spacing, each with its words."""
    # Markup gives way to as many characters, so that the words keep their places.
    parts = [
        _MARKUP.sub(lambda found: _BRACKETS.get(found[0].lower(), "").ljust(len(found[0])), part)
        for part in fields(text)
    ]
    found = []
    for passage, own in passages_of(from_fields(parts)):
        words = [word.lower().replace("\u2019", "'") for word in passage.words]
        gaps = list(map(_plain_gap, passage.gaps, [*words, ""]))
        gaps = [" " + gaps[0].lstrip(), *gaps[1:-1], gaps[-1].rstrip()]
        found.append((Passage(words, gaps), own))
    return found


def _plain_gap(gap: str, following: str) -> str:
    marks = _MARK.findall(gap.translate(_STRAIGHT))
    if (marks == ["'"] and following in _CLITICS) or (not marks and following == "n't"):
        return "".join(marks)
    spaced = "".join(_SPACED.get(mark, f"{mark} ") for mark in marks if mark not in _QUOTES)
    return re.sub(r" +(?=[ .,;:!?)\]])", "", spaced) or " "
