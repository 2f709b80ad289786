"""The first method of `combined`, for the monitors that hold it. It scores, and trains nothing."""

import functools
import itertools
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from textattack_detect._models.batch import Batch
from textattack_detect._settings import Resource
from textattack_detect._text import Text
from textattack_detect._text.budgets import scripts_of
from textattack_detect._text.words import Word, find_words, replace
from textattack_detect.detectors._base import Detector, SuspectWord
from textattack_detect.detectors._combined import heads
from textattack_detect.detectors._combined.reader import Reader
from textattack_detect.detectors._combined.signals import Findings, saliencies, share
from textattack_detect.detectors._geometry import Floats, log_of, margins
from textattack_detect.detectors._older.spelling import Speller

_MASKED_FROM, _SUSPECT_FROM, _USUAL_SHARE = 0.2, 0.5, 0.05


@dataclass
class FirstCombined(Detector):
    name = "combined"
    repairs = True
    explanation_rank = 3

    encoder: Annotated[str, Resource("")] = ""
    training_words: int = 0

    def prepare(self, sample: Batch) -> None:
        _ = self._reader

    def undoes(self, original: str, written: str) -> bool:
        return replace(written, self._speller.corrections(written)) == original

    def score(self, batch: Batch) -> Floats:
        return self._findings(batch).columns

    def explain(self, batch: Batch) -> list[list[SuspectWord]]:
        return self._findings(batch).suspects

    def _findings(self, batch: Batch) -> Findings:
        return batch.remember(self.key, lambda: self._examine(batch))

    def _examine(self, batch: Batch) -> Findings:
        texts = batch.read_texts
        corrections = [
            {word: meant for word, meant in own.items() if word.text not in batch.allow_list}
            for own in map(self._speller.corrections, texts)
        ]
        corrected = batch.of(map(replace, texts, corrections))
        cuts = [self._reader.passages(text, self._scripts) for text in corrected.texts]
        reading = heads.read(self._reader, self.state, cuts, batch.allow_list)
        words = reading.words

        def margins_of(edited: list[Text]) -> Floats:
            return margins(log_of(batch.probabilities_of(edited)), batch.predictions)

        margin = margins_of(corrected.texts)
        shares = np.array(list(map(share, reading.swapped, saliencies(corrected, words))))
        shares[margin < 0] = 1
        hidden = functools.partial(_masked, batch.mask_token)
        columns = [
            -margin,
            np.log(shares + _USUAL_SHARE),
            -margins_of(list(map(hidden, corrected.texts, words, reading.swapped))),
            -margins(reading.class_scores(), batch.predictions),
        ]
        suspects = list(map(_suspects, texts, corrections, words, reading.swapped))
        return Findings(np.stack(columns, axis=1), suspects)

    @functools.cached_property
    def _scripts(self) -> frozenset[str]:
        return scripts_of(self.state["counts"])

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader(self.encoder, "--detector-setting combined.encoder=NAME")

    @functools.cached_property
    def _speller(self) -> Speller:
        return Speller(self.state["counts"], list(self._reader.whole_words))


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
