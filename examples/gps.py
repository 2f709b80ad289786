"""A detector with a torch model of its own: `--detector examples/gps.py:GPS`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics.pairwise import cosine_distances

from textattack_detect import Batch, Detector

Trace = NDArray[np.float32]
_WIDTH = 32
_BATCH = 64


class Reader(torch.nn.Module):
    """A bidirectional LSTM, whose pooled states give a trace's log odds of an attack."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(2, _WIDTH, batch_first=True, bidirectional=True)
        self.head = torch.nn.Linear(4 * _WIDTH, 1)

    def forward(self, traces: Sequence[Trace]) -> torch.Tensor:
        packed = torch.nn.utils.rnn.pack_sequence(list(map(torch.tensor, traces)), False)
        states, sizes = torch.nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], True)
        is_padding = torch.arange(states.shape[1])[None, :, None] >= sizes[:, None, None]
        pooled = states.sum(1) / sizes[:, None], states.masked_fill(is_padding, -1).amax(1)
        odds: torch.Tensor = self.head(torch.cat(pooled, 1))
        return odds[:, 0]


@dataclass
class GPS(Detector):
    """Guided perturbation sensitivity (Tuck & Verma 2026).

    Each of the most salient words is masked in turn. Its saliency, and how far the text's embedding
    moves, make a trace in the order of the words, which a BiLSTM reads. The paper's is larger, and
    has attention.
    """

    needs = "layers and gradients"
    needs_layers = True
    cost = "a victim pass for each word"

    words: int = 20
    steps: int = 200

    def train(self, clean: Batch, attacked: Batch) -> None:
        traces = [*self.traces(clean), *self.traces(attacked)]
        values = np.concatenate(traces)
        self.state = {"mean": values.mean(axis=0), "spread": values.std(axis=0) + 1e-6}
        traces, labels = self.scaled(traces), torch.arange(len(traces)) >= len(clean)
        with torch.random.fork_rng([]), torch.enable_grad():
            torch.manual_seed(self.seed)
            reader = Reader()
            optimiser = torch.optim.AdamW(reader.parameters(), 1e-2)
            for rows in torch.randint(len(traces), (self.steps, _BATCH)):
                odds = reader([traces[row] for row in rows.tolist()])
                loss = torch.nn.functional.binary_cross_entropy_with_logits(
                    odds, labels[rows] * 1.0
                )
                optimiser.zero_grad()
                torch.autograd.backward(loss)
                optimiser.step()
        self.state["weights"] = [own.detach().numpy() for own in reader.parameters()]

    def score(self, batch: Batch) -> NDArray[np.float32]:
        with torch.random.fork_rng([]), torch.no_grad():
            reader = Reader()
            for own, weights in zip(reader.parameters(), self.state["weights"], strict=True):
                own.copy_(torch.tensor(weights))
            return np.asarray(reader(self.scaled(self.traces(batch))))

    def scaled(self, traces: Sequence[Trace]) -> list[Trace]:
        return [(trace - self.state["mean"]) / self.state["spread"] for trace in traces]

    def traces(self, batch: Batch) -> list[Trace]:
        return batch.per_text(("gps", self.words), self.measured)

    def measured(self, batch: Batch) -> Iterator[Trace]:
        for row, (words, saliency) in enumerate(zip(batch.words, batch.saliency, strict=True)):
            chosen = np.sort(np.argsort(-saliency, kind="stable")[: self.words])
            if not len(chosen):
                yield np.zeros((1, 2), np.float32)
                continue
            masked = batch.of(batch.edited(row, {words[i]: batch.mask_token}) for i in chosen)
            moves = cosine_distances(batch.embeddings[[row]], masked.embeddings)[0]
            # Both span many orders of magnitude.
            yield np.log(np.stack([moves, saliency[chosen]], axis=1) + 1e-6).astype(np.float32)
