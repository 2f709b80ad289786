"""One detector for any attack: spelling, swapped words, masking and a second opinion."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from textattack_detect._errors import DetectError
from textattack_detect._language.corruption import Corrupter
from textattack_detect._models.batch import Batch
from textattack_detect._settings import About, Resource
from textattack_detect._text import Text, fields
from textattack_detect._text.words import Word, find_words, replace
from textattack_detect.detectors._base import Detector, SuspectWord
from textattack_detect.detectors._combined import heads
from textattack_detect.detectors._combined.reader import Reader, plain_passages
from textattack_detect.detectors._combined.spelling import Speller
from textattack_detect.detectors._geometry import Floats, log_of, margins

_NEIGHBOURS = 15
_MASKED_FROM = 0.2
_SUSPECT_FROM = 0.5
# Clean text has about this share, and differences below it are noise.
_USUAL_SHARE = 0.05


class _Findings(NamedTuple):
    columns: Floats
    suspects: list[list[SuspectWord]]


@dataclass
class Combined(Detector):
    """Repairs spelling, finds swapped words, and asks the victim and a second model again.

    Let y be the prediction, x' the text with its spelling corrected, s_i a tagger's probability
    that word i of x' was swapped, g_i that word's saliency, and m(t) the log-odds of y over the
    best other class for a text t. The four columns, which the monitor weighs, are:

        confidence  -m(x')
        swaps       log(0.05 + sum_i s_i g_i / sum_i g_i), with 1 for the share if m(x') < 0
        masking     -m(x' with each word masked that has s_i > 0.2)
        opinion     -m(x') under a linear head on a second encoder

    It has no paper: the method is this package's own, and docs/combined.md describes it.
    """

    needs = "probabilities, and gradients if it can; RoBERTa, with two heads trained in minutes"
    cost = "about 6 more victim passes"
    self_trains = always_self_trains = True
    repairs = True
    explanation_rank = 3

    encoder: Annotated[str, Resource("the masked language model that reads the words")] = (
        "FacebookAI/roberta-base"
    )
    training_words: Annotated[int, About("words that its heads train on", 100, 1_000_000)] = 100_000

    def prepare(self, sample: Batch) -> None:
        _ = self._reader

    def fit(self, reference: Batch) -> None:
        cuts = list(map(plain_passages, reference.read_texts))
        # Sorted, or the stored vocabulary would spell out the reference's first texts.
        counts = Counter(sorted(word for cut in cuts for part, _ in cut for word in part.words))
        if not counts:
            raise DetectError("the reference holds no words.")
        rng = np.random.default_rng(self.seed)
        corrupter = Corrupter(counts, self.near_words(list(counts)), rng)
        texts = heads.Texts(cuts, log_of(reference.probabilities), len(fields(reference.texts[0])))
        weighing = "by the victim's gradients" if reference.has_gradients else "equally"
        self.state = {
            "counts": {word: count for word, count in counts.items() if reference.may_store(word)},
            "note": f"encoder: {self.encoder}; words weighed {weighing}",
            **heads.train(self._reader, corrupter, texts, self.training_words, self.seed),
        }

    def near_words(self, words: Sequence[str]) -> dict[str, list[str]]:
        vectors = self._reader.word_vectors()
        return vectors.nearest(vectors.of(words), _NEIGHBOURS, min_cosine=0)

    def undoes(self, original: str, written: str) -> bool:
        return replace(written, self._speller.corrections(written)) == original

    def column_names(self) -> tuple[str, ...]:
        return "confidence", "swaps", "masking", "opinion"

    def score(self, batch: Batch) -> Floats:
        return self._findings(batch).columns

    def explain(self, batch: Batch) -> list[list[SuspectWord]]:
        return self._findings(batch).suspects

    def _findings(self, batch: Batch) -> _Findings:
        return batch.remember(self.key, lambda: self._examine(batch))

    def _examine(self, batch: Batch) -> _Findings:
        """Every signal looks at the corrected text, so a harmless typo costs nothing."""
        texts = batch.read_texts
        corrections = list(map(self._speller.corrections, texts))
        corrected = batch.of(map(replace, texts, corrections))
        cuts = list(map(plain_passages, corrected.texts))
        words = [[word for _, own in cut for word in own] for cut in cuts]
        reading = heads.read(self._reader, self.state, cuts)

        def margins_of(edited: list[Text]) -> Floats:
            return margins(log_of(batch.probabilities_of(edited)), batch.predictions)

        margin = margins_of(corrected.texts)
        shares = np.array(list(map(_share, reading.swapped, _weights(corrected, words))))
        # The reader cannot see typos that were corrected. If they decided the class, all is theirs.
        shares[margin < 0] = 1
        hidden = functools.partial(_masked, batch.mask_token)
        columns = [
            -margin,
            np.log(shares + _USUAL_SHARE),
            -margins_of(list(map(hidden, corrected.texts, words, reading.swapped))),
            -margins(reading.class_scores, batch.predictions),
        ]
        suspects = list(map(_suspects, texts, corrections, words, reading.swapped))
        return _Findings(np.stack(columns, axis=1), suspects)

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader(self.encoder, "--detector-setting combined.encoder=NAME")

    @functools.cached_property
    def _speller(self) -> Speller:
        return Speller(self.state["counts"], list(self._reader.whole_words))


def _weights(batch: Batch, words: list[list[Word]]) -> list[Floats]:
    """A black box's words weigh the same, as their saliency would take a query each."""
    if not batch.has_gradients:
        return [np.ones(len(own)) for own in words]
    known = (
        dict(zip(*each, strict=True)) for each in zip(batch.words, batch.saliency, strict=True)
    )
    return [
        np.array([by_word.get(word, 0) for word in own])
        for by_word, own in zip(known, words, strict=True)
    ]


def _share(chances: heads.Chances, weights: Floats) -> float:
    return float(chances @ weights / (weights.sum() or 1))


def _masked(mask: str, text: Text, words: list[Word], chances: heads.Chances) -> Text:
    return replace(text, dict.fromkeys(itertools.compress(words, chances > _MASKED_FROM), mask))


def _suspects(
    text: Text, corrections: dict[Word, str], corrected: list[Word], chances: heads.Chances
) -> list[SuspectWord]:
    """In the text as it came: corrected words weigh 1, and others their chance of being swapped."""
    by_place = {(w.field, w.start): chance for w, chance in zip(corrected, chances, strict=True)}
    found, shifts = [], [0, 0]
    for word in find_words(text):
        chance = by_place.get((word.field, word.start + shifts[word.field]), 0)
        if word in corrections:
            found.append(SuspectWord.of(word, 1, corrections[word]))
            shifts[word.field] += len(corrections[word]) - len(word.text)
        elif chance > _SUSPECT_FROM:
            found.append(SuspectWord.of(word, chance))
    return found
