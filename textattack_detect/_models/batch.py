"""Texts with what the victim makes of them, computed once and shared by all detectors.

That is its outputs, layers and gradients, the part of a text that it reads, and the words that it
loses.
"""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from textattack_detect._errors import DetectError
from textattack_detect._models import pauses
from textattack_detect._models.black_boxes import CERTAIN, Spare
from textattack_detect._models.classes import Answer
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.estimators import is_estimator
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text, fields, from_fields, in_chunks, match_key, privacy
from textattack_detect._text.allow_list import AllowList
from textattack_detect._text.words import Word, find_words, replace

_Value = TypeVar("_Value")
Floats = NDArray[np.float64]

# In `logits`, this takes the place of a black box's certainty. It is about the log of 1e12.
_LARGEST_LOGIT = 28.0
# Without gradients, a text's saliency takes at most this many queries.
_MOST_HIDINGS = 256
_TEXTS_BETWEEN_PAUSES = 32
_EMPTY_ALLOW_LIST = AllowList()
_NO_WORD = re.compile(r"\W")


class _Gradients(NamedTuple):
    """The tokens of one text, and how much each matters to the prediction."""

    tokens: dict[str, Any]
    norms: NDArray[np.float32]
    """The gradient's norm at each token, and -1 at special tokens."""

    def of_words(self, words: Sequence[Word]) -> NDArray[np.float64]:
        """Return the largest norm among each word's tokens, or 0 for a word past the window."""
        places = zip(self.tokens["fields"], self.tokens["offset_mapping"], self.norms, strict=False)
        by_last = {(field, end - 1): float(norm) for field, (_, end), norm in places if norm >= 0}
        return np.array(
            [max(by_last.get((w.field, i), 0.0) for i in range(w.start, w.end)) for w in words]
        )


@dataclass
class _VictimCache:
    """What the victim has given for each text. A batch shares it with those made from it."""

    outputs: dict[Text, Floats] = field(default_factory=dict)
    layers: dict[Text, NDArray[np.float32]] = field(default_factory=dict)
    gradients: dict[Text, _Gradients] = field(default_factory=dict)
    features: dict[Hashable, dict[Text, Any]] = field(default_factory=dict)


class Batch:
    """What a detector sees. The victim runs on first use, and at most once for each text.

    With protected classes there are two classes here: 0 is allowed and 1 is blocked. A monitor
    makes batches; the constructor is not public.
    """

    def __init__(
        self,
        texts: Sequence[Text],
        victim: Victim,
        allow_list: AllowList = _EMPTY_ALLOW_LIST,
        known: _VictimCache | None = None,
        spare: Spare = "none",
    ) -> None:
        self.texts = list(texts)
        """Strings, or tuples of two for sentence pairs."""
        self.allow_list = allow_list
        """The words that the monitor's owner vouches for: `word.text in batch.allow_list`."""
        self._victim, self._spare = victim, spare
        self._keeps_layers = known is None
        self._known = known or _VictimCache()
        self._remembered: dict[Hashable, Any] = {}

    @classmethod
    def of_probes(cls, texts: Sequence[Text], victim: Victim) -> "Batch":
        """Return a batch of texts that are nobody's, so that the victim may refuse any of them."""
        return cls(texts, victim, spare="refusals")

    def __len__(self) -> int:
        return len(self.texts)

    def of(self, texts: Iterable[Text]) -> "Batch":
        """Return a batch of other texts, such as edited ones. No text goes to the victim twice.

        If the victim refuses one of those, its classes tie, and `refused` says so.
        """
        _ = self._outputs
        return Batch(list(texts), self._victim, self.allow_list, self._known)

    def part(self, rows: Iterable[int]) -> "Batch":
        """Return a batch of the texts with these numbers."""
        return self.of(self.texts[row] for row in rows)

    @property
    def words(self) -> list[list[Word]]:
        """Each text's words, with `text`, `field`, `start` and `end`."""
        return self.remember("words", lambda: list(map(find_words, self.texts)))

    def edited(self, row: int, replacements: Mapping[Word, str]) -> Text:
        """Return a text with some of its `words` replaced, and every other character as it was."""
        return replace(self.texts[row], replacements)

    @property
    def mask_token(self) -> str:
        """The token that hides a word from the victim. If it has none, "" deletes the word."""
        encoder = self._victim.encoder
        return "" if encoder is None else encoder.tokenizer.mask_token or ""

    @property
    def read_texts(self) -> list[Text]:
        """The texts without the ends that the victim cuts off. The words keep their places."""
        encoder = self._victim.encoder
        if encoder is None or not encoder.tokenizer.is_fast:
            return list(self.texts)
        return self.remember("read texts", lambda: _read_parts(encoder, self.texts))

    @property
    def truncated(self) -> list[bool]:
        """Whether the victim saw only a part of each text. A black box is taken to read all."""
        encoder = self._victim.encoder
        if encoder is not None and not encoder.tokenizer.is_fast:
            rows = encoder.tokens(self.texts)["input_ids"]
            return [len(ids) == encoder.reading.window for ids in rows]
        pairs = zip(self.texts, self.read_texts, strict=True)
        return [whole != read and match_key(whole) != match_key(read) for whole, read in pairs]

    @property
    def token_counts(self) -> list[int]:
        """How many tokens a transformer victim reads of each text. This does not run it."""
        return list(map(len, self._encoder().tokens(self.texts)["input_ids"]))

    @property
    def unreadable(self) -> list[list[Word]]:
        """The `words` that are lost to the victim's unknown token or to its vectoriser."""
        encoder, box = self._victim.encoder, self._victim.black_box
        if encoder is not None and encoder.tokenizer.is_fast:
            return _lost_to_unknown_token(encoder, self.texts, self.words)
        return _lost_to_vocabulary(box.vectorisers if box else [], self.words)

    @property
    def protects(self) -> bool:
        return bool(self._victim.classes.protected)

    @property
    def refused(self) -> NDArray[np.bool_]:
        return np.asarray(self.remember("outputs", self._run).isnan().any(1).numpy())

    @property
    def is_answered(self) -> bool:
        """Whether the victim has been asked about every text, so that its outputs cost nothing."""
        return all(text in self._known.outputs for text in self.texts)

    @property
    def has_scores(self) -> bool:
        """It is false for a victim that gives only labels. Its probabilities are then 0 and 1."""
        _ = self._victim.classes
        return self._victim.gives_scores

    @property
    def logits(self) -> Floats:
        """Texts x classes. For a victim that gives probabilities, their logarithms."""
        logits = self._decisions.numpy()
        is_certain = np.abs(logits) > CERTAIN - _LARGEST_LOGIT
        return np.where(is_certain, np.sign(logits) * _LARGEST_LOGIT, logits)

    @property
    def probabilities(self) -> Floats:
        return self.remember("probabilities", lambda: self._decisions.softmax(1).numpy())

    @property
    def predictions(self) -> NDArray[np.intp]:
        return self.remember("predictions", lambda: np.asarray(self._decisions.numpy().argmax(1)))

    @property
    def answers(self) -> list[Answer]:
        """The victim's own answers: a class, or the labels of a multi-label head that apply."""
        outputs = self._outputs
        return self._victim.classes.answers(outputs)

    def answers_on(self, predictions: Sequence[int]) -> list[Answer]:
        """Return the victim's likeliest answers among those that give these predictions."""
        return self._victim.classes.answers_on(self._outputs, predictions)

    @property
    def blocked(self) -> NDArray[np.bool_]:
        """Whether the victim blocks each text. All are false unless classes are protected."""
        return np.asarray((self.predictions == 1) & self.protects)

    @property
    def layers(self) -> NDArray[np.float32]:
        """Each transformer layer's state where the head reads it: texts x layers x width."""
        return self.remember("layers", self._layers)

    @property
    def embeddings(self) -> NDArray[np.float32]:
        """The last of `layers`."""
        return self.layers[:, -1]

    def embeddings_under(self, encoder: str, flag: str = "its setting") -> NDArray[np.float32]:
        """Return the texts' embeddings under another model, which the user chose with `flag`."""
        model = self._victim.companion(encoder, flag)
        return self.remember(
            ("encoder", encoder), lambda: model.embeddings(model.tokens(self.texts))
        )

    @property
    def has_gradients(self) -> bool:
        encoder = self._victim.encoder
        return encoder is not None and encoder.classifies and bool(encoder.tokenizer.is_fast)

    @property
    def saliency(self) -> list[Floats]:
        """How much each of `words` matters to the prediction.

        With gradients, the largest norm among its tokens. Otherwise how far the predicted class's
        probability moves when the word is hidden, which takes a query for each word. In a text of
        over 256 words, neighbours are hidden together. Without scores, all words get 0.
        """
        return self.remember("saliency", self._saliency)

    @property
    def token_saliency(self) -> list[NDArray[np.float32]]:
        """The gradient's norm at each of the victim's tokens, and -1 at special tokens."""
        return [found.norms for found in self._gradients()]

    def probabilities_masking(self, tokens: Sequence[Iterable[int]]) -> tuple[Floats, Floats]:
        """Return the transformer's probabilities before and after these tokens are masked.

        `tokens` has the places to mask in each text. A victim with no mask token gets its unknown
        token.
        """
        encoder, rows = self._encoder(), [found.tokens for found in self._gradients()]
        choices = (encoder.tokenizer.mask_token_id, encoder.tokenizer.unk_token_id)
        if (mask := next((one for one in choices if one is not None), None)) is None:
            raise DetectError("the victim's tokenizer has neither a mask nor an unknown token.")
        inputs = {name: [row[name] for row in rows] for name in rows[0]}
        masked = [list(ids) for ids in inputs["input_ids"]]
        for ids, places in zip(masked, tokens, strict=True):
            for place in places:
                ids[place] = mask

        def asked(ids: list[list[int]]) -> Floats:
            outputs = encoder.logits(inputs | {"input_ids": ids}).double()
            return self._victim.classes.decisions(outputs).softmax(1).numpy()

        # A user's wrapper may rescale or reorder the model's outputs, so compare like with like.
        is_plain = self._victim.black_box is None
        return self.probabilities if is_plain else asked(inputs["input_ids"]), asked(masked)

    def probabilities_of(self, edited: Sequence[Text]) -> Floats:
        return self.of(edited).probabilities

    def confidence_lost(self, edited: Sequence[Text]) -> Floats:
        """Return how far each text's predicted class falls in probability when it is edited."""
        change = self.probabilities - self.probabilities_of(edited)
        return np.asarray(change[np.arange(len(self)), self.predictions])

    def may_store(self, word: str) -> bool:
        """Whether `state` may hold this word: it is in a public list, or in five of the texts."""
        common = self.remember("common words", lambda: privacy.common_words(self.texts))
        return privacy.is_public(word) or word.lower() in common

    def remember(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """Compute once per batch, for work that `score` and `explain` share."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        value: _Value = self._remembered[key]
        return value

    def per_text(
        self, key: Hashable, compute: Callable[["Batch"], Iterable[_Value]]
    ) -> list[_Value]:
        """Compute a value once for each text, however often a benchmark trains the detector anew.

        The value must depend only on the text, the victim and `key`, and not on `state`.
        """
        known, _ = self._known, self._outputs

        def computed(texts: list[Text]) -> Iterator[_Value]:
            for chunk in in_chunks(texts, _TEXTS_BETWEEN_PAUSES):
                # A cache of its own, so that what the victim gave for edited texts is let go.
                own = _VictimCache({text: known.outputs[text] for text in chunk})
                yield from compute(Batch(chunk, self._victim, self.allow_list, own))

        return _cached(known.features.setdefault(key, {}), self.texts, computed)

    @property
    def _outputs(self) -> torch.Tensor:
        return self.remember("tied", lambda: self.remember("outputs", self._run).nan_to_num())

    @property
    def _decisions(self) -> torch.Tensor:
        outputs = self._outputs
        return self._victim.classes.decisions(outputs)

    def _run(self) -> torch.Tensor:
        known = self._known
        if not self.texts:
            return torch.empty(0, len(next(iter(known.outputs.values()))), dtype=torch.float64)
        if self._keeps_layers:
            with pauses.unbroken() if self._victim.black_box else contextlib.nullcontext():
                outputs, layers = self._victim.run(self.texts, self._spare)
            known.outputs.update(zip(self.texts, outputs.numpy(), strict=True))
            if layers is not None:
                known.layers.update(zip(self.texts, layers, strict=True))
                self._remembered["layers"] = layers
            return outputs
        found = _cached(known.outputs, self.texts, lambda new: self._ask_victim(new).numpy())
        return torch.tensor(np.array(found))

    def _ask_victim(self, texts: list[Text]) -> torch.Tensor:
        """Return the victim's outputs. A service asks a black box in short, unbroken calls.

        So it is never called from two threads at once, and the service can pause between calls.
        """
        box, found = self._victim.black_box, []
        if box is None or not pauses.is_watched():
            return self._victim.outputs(texts, "refusals")
        size = len(texts) if is_estimator(box.model) else _TEXTS_BETWEEN_PAUSES
        for chunk in in_chunks(texts, size):
            with pauses.unbroken():
                found.append(self._victim.outputs(chunk, "refusals"))
        return torch.cat(found)

    def _layers(self) -> NDArray[np.float32]:
        encoder = self._encoder()
        if self._keeps_layers:
            _ = self._outputs
            return self.layers
        return np.array(_cached(self._known.layers, self.texts, lambda new: encoder.encode(new)[1]))

    def _gradients(self) -> list[_Gradients]:
        encoder = self._encoder()
        if not encoder.classifies:
            raise DetectError("it needs gradients, and the wrapper's model has no standard head.")
        if not self.has_gradients:
            raise DetectError("it needs the victim's fast tokenizer; load that with use_fast=True.")
        take = functools.partial(_take_gradients, encoder, decisions=self._victim.classes.decisions)
        return _cached(self._known.gradients, self.texts, take)

    def _saliency(self) -> list[Floats]:
        if self.has_gradients:
            return list(map(_Gradients.of_words, self._gradients(), self.words))
        if not self.has_scores:
            return [np.zeros(len(words)) for words in self.words]
        return list(map(self._moves_when_hidden, range(len(self))))

    def _moves_when_hidden(self, row: int) -> Floats:
        """Return how far the prediction's probability moves when each word of a text is hidden.

        The edited texts are not cached, as they would take the square of the text's length.
        """
        words, own, victim = self.words[row], self.predictions[row], self._victim
        size = max(1, math.ceil(len(words) / _MOST_HIDINGS))
        runs = (words[start : start + size] for start in range(0, len(words), size))
        hidden = (self.edited(row, dict.fromkeys(run, self.mask_token)) for run in runs)
        after: list[float] = []
        for outputs in map(self._ask_victim, in_chunks(hidden)):
            after += victim.classes.decisions(outputs.nan_to_num()).softmax(1)[:, own].tolist()
        moves: Floats = np.abs(np.subtract(after, self.probabilities[row, own]))
        return moves.repeat(size)[: len(words)]

    def _encoder(self) -> Encoder:
        if self._victim.encoder is None:
            raise DetectError(
                f"it needs the layers of a Hugging Face transformer, and {self._victim.name} "
                "gives only probabilities. combined, softmax, lm, fgws, disp and mdre work "
                "on a black box."
            )
        return self._victim.encoder


def _cached(
    known: dict[Text, Any], texts: Sequence[Text], compute: Callable[[list[Text]], Iterable[Any]]
) -> list[Any]:
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        known.update(zip(new, compute(new), strict=True))
    return [known[text] for text in texts]


def _take_gradients(
    encoder: Encoder, texts: Sequence[Text], decisions: Callable[[torch.Tensor], torch.Tensor]
) -> list[_Gradients]:
    tokens, found = encoder.tokens(texts, spans=True), []
    for row, norms in enumerate(encoder.saliency(tokens, decisions)):
        norms[[field is None for field in tokens["fields"][row] or [None]]] = -1
        found.append(_Gradients({name: rows[row] for name, rows in tokens.items()}, norms))
    return found


def _read_parts(encoder: Encoder, texts: Sequence[Text]) -> list[Text]:
    tokens, kept = encoder.tokens(texts, spans=True), []
    for text, spans, owners in zip(texts, tokens["offset_mapping"], tokens["fields"], strict=True):
        parts = list(fields(text))
        for number, part in enumerate(parts if len(spans) == encoder.reading.window else ()):
            own = [span for span, owner in zip(spans, owners, strict=True) if owner == number]
            start, end = (own[0][0], own[-1][1]) if own else (0, 0)
            # A word that the window cuts is kept whole. Leading blanks keep the words' places.
            parts[number] = " " * start + part[start:end] + _NO_WORD.split(part[end:], 1)[0]
        kept.append(from_fields(parts))
    return kept


def _lost_to_unknown_token(
    encoder: Encoder, texts: Sequence[Text], words: Sequence[list[Word]]
) -> list[list[Word]]:
    tokens, unknown, found = encoder.tokens(texts, spans=True), encoder.tokenizer.unk_token_id, []
    rows = zip(tokens["input_ids"], tokens["fields"], tokens["offset_mapping"], strict=True)
    for row, own in zip(rows, words, strict=True):
        lost = {
            (field, place)
            for one, field, span in zip(*row, strict=False)
            if one == unknown
            for place in range(*span)
        }
        places = ((w, place) for w in (own if lost else ()) for place in range(w.start, w.end))
        found.append(list(dict.fromkeys(w for w, place in places if (w.field, place) in lost)))
    return found


def _lost_to_vocabulary(
    vectorisers: Sequence[Any], words: Sequence[list[Word]]
) -> list[list[Word]]:
    """Return each text's words that have features, but none that a vectoriser knows.

    A word that a vectoriser drops on purpose, such as a stop word, is not lost.
    """
    readers = [(each.build_analyzer(), each.vocabulary_) for each in vectorisers]

    @functools.cache
    def is_lost(word: str) -> bool:
        known = [feature in vocabulary for cut, vocabulary in readers for feature in cut(word)]
        return bool(known) and not any(known)

    return [[word for word in own if is_lost(word.text)] for own in words]
