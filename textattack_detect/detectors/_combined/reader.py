"""A pretrained encoder's view of each word, the same however the text is cased and spaced."""

import functools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from textattack_detect._console import counter
from textattack_detect._errors import DetectError
from textattack_detect._language.passages import (
    Cut,
    Passage,
    passages_of,
    per_passage,
    thinned,
    word_states,
)
from textattack_detect._language.word_vectors import WordVectors
from textattack_detect._models.acceleration import packed_matmul
from textattack_detect._models.encoder import Encoder
from textattack_detect._text import Text, fields, from_fields
from textattack_detect._text.words import is_stop_word

# As shares of the depth. The top layers serve the encoder's own task, and tell less.
_LAYERS = (7 / 12, 9 / 12)
_MARKUP = re.compile(r"-[LR]RB-|<br ?/?>", re.IGNORECASE)
_BRACKETS = {"-lrb-": "(", "-rrb-": ")"}
_MARK = re.compile(r"\.{2,}|-{2,}|\S")
_STRAIGHT = str.maketrans({"\u2019": "'", "\u2013": "--", "\u2014": "--", "\u2026": "..."})
_QUOTES = "\"'`\u2018\u201c\u201d"
_SPACED = {"(": " (", "[": " [", "$": " $", "&": " & ", "--": " -- ", "-": "-", "/": "/"}
_CLITICS = ("s", "re", "ve", "ll", "d", "m", "t")


class Reader:
    def __init__(self, name: str, flag: str) -> None:
        self._encoder = Encoder.load(name, flag)
        model = self._encoder.model.float()
        if not self._encoder.tokenizer.is_fast or model.config.is_encoder_decoder:
            raise DetectError(
                f"{name!r} is not a BERT-like model with a fast tokenizer. "
                f"Pick another with {flag}."
            )
        depth = model.config.num_hidden_layers
        self._layers = [max(1, round(share * depth)) for share in _LAYERS]
        self.width: int = len(self._layers) * model.config.hidden_size
        for stack in model.modules():
            if isinstance(stack, torch.nn.ModuleList) and len(stack) == depth:
                del stack[self._layers[-1] :]
                break
        self._matmul = packed_matmul(model)

    def passages(self, text: Text, scripts: frozenset[str]) -> Cut:
        """Its plain passages, as far as its budget goes. `scripts` are the reference's."""
        return thinned(self._encoder, plain_passages(text), text, scripts)

    def states(self, passages: Sequence[Passage]) -> Iterator[tuple[int, torch.Tensor]]:
        """Each passage's number with its words' states, a batch at a time."""
        if not passages:
            return
        batches = word_states(self._encoder, passages, self._layers)
        with counter("Reading words", len(passages)) as bar:
            while True:
                # Not around the yield: the caller would run in these modes too.
                with torch.no_grad(), self._matmul:
                    batch = next(batches, None)
                if batch is None:
                    return
                yield from per_passage(batch[1], batch[0], passages).items()
                bar.update(len(batch[0]))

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

    def word_vectors(self) -> WordVectors:
        """Input embeddings of the content words. Near ones are synonyms, forms and opposites."""
        ids = {w: i for w, i in self.whole_words.items() if len(w) > 2 and not is_stop_word(w)}
        table = self._encoder.model.get_input_embeddings().weight.detach().cpu().numpy()
        matrix = table[list(ids.values())]
        return WordVectors(list(ids), np.asarray(matrix - matrix.sum(axis=0) / max(1, len(ids))))


def plain_passages(text: Text) -> Cut:
    """In lower case and with ordinary spacing, each with the text's own words."""
    # Markup gives way to as many characters, so that the words keep their places.
    parts = [
        _MARKUP.sub(lambda found: _BRACKETS.get(found[0].lower(), "").ljust(len(found[0])), part)
        for part in fields(text)
    ]
    found = []
    for passage, own in passages_of(from_fields(parts)):
        words = [word.lower().replace("\u2019", "'") for word in passage.words]
        gaps = list(map(_plain_gap, passage.gaps, [*words, ""]))
        found.append(
            (Passage(words, [" " + gaps[0].lstrip(), *gaps[1:-1], gaps[-1].rstrip()]), own)
        )
    return found


def _plain_gap(gap: str, following: str) -> str:
    marks = _MARK.findall(gap.translate(_STRAIGHT))
    if (marks == ["'"] and following in _CLITICS) or (not marks and following == "n't"):
        return "".join(marks)
    spaced = "".join(_SPACED.get(mark, f"{mark} ") for mark in marks if mark not in _QUOTES)
    return re.sub(r" +(?=[ .,;:!?)\]])", "", spaced) or " "
