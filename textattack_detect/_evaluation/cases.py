"""Texts with the monitor's verdicts. An original that several logs attack is scored once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import counter
from textattack_detect._models.batch import Batch
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text, in_chunks

# Enough to draw; keeping every text's embedding would take gigabytes for a long log.
_EMBEDDINGS_KEPT = 600


@dataclass(frozen=True)
class Case:
    text: Text
    original: Text
    """The text itself, if it is clean."""
    detection: Detection
    side: int
    """Its class as detectors see it."""
    embedding: NDArray[np.float32] | None


class Scorer:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.victim = monitor.victim
        self._clean: dict[Text, Case] = {}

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
            before = [source.side for source in sources]
            if rows := np.flatnonzero(batch.predictions != before).tolist():
                originals = [sources[row].text for row in rows]
                cases += self._cases(batch.part(rows), originals, _EMBEDDINGS_KEPT - len(cases))
        return cases

    def _batches(self, texts: Sequence[Text], description: str) -> Iterator[tuple[int, Batch]]:
        with counter(description, len(texts)) as bar:
            start = 0
            for chunk in in_chunks(texts):
                yield start, self.monitor.batch(chunk, self.victim)
                start += len(chunk)
                bar.update(len(chunk))

    def _cases(self, batch: Batch, originals: Sequence[Text], embeddings: int) -> list[Case]:
        kept = embeddings if self.victim.encoder else 0
        return [
            Case(
                batch.texts[row],
                originals[row],
                detection,
                int(batch.predictions[row]),
                batch.embeddings[row].copy() if row < kept else None,
            )
            for row, detection in enumerate(self.monitor.judge(batch))
        ]
