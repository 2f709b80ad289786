"""Texts with the monitor's verdicts. An original that several logs attack is scored once."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import counter
from textattack_detect._models.batch import Batch
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text, in_chunks
from textattack_detect.detectors import Softmax

# Enough to draw; keeping every text's embedding would take gigabytes for a long log.
_EMBEDDINGS_KEPT = 600


@dataclass(frozen=True)
class Case:
    text: Text
    original: Text
    """The text itself, if it is clean."""
    detection: Detection
    baseline: float
    """Its `softmax` score."""
    embedding: NDArray[np.float32] | None


class Scorer:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.victim = monitor._contents.victim
        self._clean: dict[Text, Case] = {}

    @functools.cached_property
    def class_count(self) -> int:
        return len(self.monitor._contents.identity.probabilities[0])

    def clean(self, texts: Sequence[Text]) -> list[Case]:
        new = [text for text in dict.fromkeys(texts) if text not in self._clean]
        for start, batch in self._batches(new, "Scoring originals"):
            cases = self._cases(batch, batch.texts, _EMBEDDINGS_KEPT - start)
            self._clean.update(zip(batch.texts, cases, strict=True))
        return [self._clean[text] for text in texts]

    def fooling(self, attacks: Sequence[tuple[Case, Text]]) -> list[Case]:
        """Those of the perturbed texts that change the victim's class for their original."""
        cases: list[Case] = []
        for start, batch in self._batches([text for _, text in attacks], "Scoring attacks"):
            sources = [source for source, _ in attacks[start : start + len(batch)]]
            before = [source.detection.prediction for source in sources]
            if rows := np.flatnonzero(batch.predictions != before).tolist():
                originals = [sources[row].text for row in rows]
                cases += self._cases(batch._part(rows), originals, _EMBEDDINGS_KEPT - len(cases))
        return cases

    def _batches(self, texts: Sequence[Text], description: str) -> Iterator[tuple[int, Batch]]:
        with counter(description, len(texts)) as bar:
            start = 0
            for chunk in in_chunks(texts):
                yield start, Batch(chunk, self.victim)
                start += len(chunk)
                bar.update(len(chunk))

    def _cases(self, batch: Batch, originals: Sequence[Text], embeddings: int) -> list[Case]:
        baselines = Softmax().score(batch).tolist()
        kept = embeddings if self.victim.encoder else 0
        return [
            Case(
                batch.texts[row],
                originals[row],
                detection,
                baselines[row],
                batch.embeddings[row].copy() if row < kept else None,
            )
            for row, detection in enumerate(self.monitor._detections(batch))
        ]
