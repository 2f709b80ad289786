"""DISP's first part: for each word, the probability that it was corrupted."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from textattack_detect._console import progress
from textattack_detect._language.passages import Passage, word_tokens
from textattack_detect._models.acceleration import fast_matmul
from textattack_detect._models.encoder import Encoder
from textattack_detect._text.words import is_stop_word

# Beside its state, the head gets a word's count, whether it is new, whether it is a stop word, and
# its number of tokens.
_WORD_FACTS = 4
_HEAD_WIDTH = 128
_HEAD_RATE = 2e-3
_STEP_PASSAGES = 24
_SORTED_STEPS = 16
_WARM_UP = 0.06


class Discriminator(torch.nn.Module):
    """A transformer and a small head, which also sees how common the word is."""

    def __init__(self, encoder: Encoder, counts: Mapping[str, int], seed: int) -> None:
        super().__init__()
        self._encoder = encoder
        self._counts = counts
        self.body = encoder.model.float()
        # The embeddings stay fixed: they are most of the weights, and a small reference teaches
        # them least.
        self.body.get_input_embeddings().requires_grad_(False)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.head = torch.nn.Sequential(
                torch.nn.Linear(self.body.config.hidden_size + _WORD_FACTS, _HEAD_WIDTH),
                torch.nn.GELU(),
                torch.nn.Linear(_HEAD_WIDTH, 1),
            ).to(self.body.device)

    def probabilities(self, passages: Sequence[Passage]) -> list[NDArray[np.float32]]:
        found: dict[int, torch.Tensor] = {}
        with torch.no_grad(), fast_matmul():
            for rows, logits in self._logits(passages, self._reference_counts):
                sizes = [len(passages[row].words) for row in rows]
                found.update(zip(rows, logits.sigmoid().cpu().split(sizes), strict=True))
        return [found[row].numpy() for row in range(len(passages))]

    def learn(
        self,
        passages: Sequence[Passage],
        corrupt: Callable[[Passage], dict[int, str]],
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        """Train in one pass, with fresh corruptions at each step, which do the work of dropout."""
        steps = _steps(passages, rng)
        body = [weights for weights in self.body.parameters() if weights.requires_grad]
        optimiser = torch.optim.AdamW(
            [{"params": body, "lr": rate}, {"params": self.head.parameters(), "lr": _HEAD_RATE}],
            fused=True,
        )
        rise = max(1.0, _WARM_UP * len(steps))
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / rise, 1 - step / len(steps))
        )
        with torch.enable_grad(), fast_matmul(learning=True):
            for clean in progress(steps, "Training DISP's discriminator"):
                self._add_gradients(clean, [corrupt(passage) for passage in clean])
                torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0)
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()

    def learned(self) -> dict[str, NDArray[Any]]:
        return {
            name: weights.detach().cpu().numpy()
            for name, weights in self.named_parameters()
            if weights.requires_grad
        }

    def restore(self, learned: Mapping[str, NDArray[Any]]) -> None:
        with torch.no_grad():
            for name, weights in self.named_parameters():
                if weights.requires_grad:
                    weights.copy_(torch.tensor(learned[name]))

    def _add_gradients(self, clean: Sequence[Passage], edits: Sequence[dict[int, str]]) -> None:
        corrupted = [passage.edited(edit) for passage, edit in zip(clean, edits, strict=True)]

        def counts(row: int, passage: Passage) -> list[int]:
            # New text does not count itself, so a reference word must not either.
            own = self._reference_counts(row, passage)
            return [count - (i not in edits[row]) for i, count in enumerate(own)]

        for rows, logits in self._logits(corrupted, counts):
            labels = [float(i in edits[row]) for row in rows for i in range(len(clean[row].words))]
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                logits, logits.new_tensor(labels), reduction="sum"
            )
            (loss / sum(len(passage.words) for passage in clean)).backward()

    def _reference_counts(self, _row: int, passage: Passage) -> list[int]:
        return [self._counts.get(word.lower(), 0) for word in passage.words]

    def _logits(
        self, passages: Sequence[Passage], counts: Callable[[int, Passage], list[int]]
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        for rows, states, pieces in self._encoder.word_states(word_tokens(self._encoder, passages)):
            facts = [
                [math.log1p(max(count, 0)), 2.0 * (count <= 0), float(is_stop_word(word))]
                for row in rows
                for word, count in zip(passages[row].words, counts(row, passages[row]), strict=True)
            ]
            inputs = torch.cat([states, states.new_tensor(facts), pieces.clamp(max=4)[:, None]], 1)
            yield rows, self.head(inputs)[:, 0]


def _steps(passages: Sequence[Passage], rng: np.random.Generator) -> list[Sequence[Passage]]:
    """Return batches of passages of similar length, in random order."""
    steps: list[Sequence[Passage]] = []
    span = _STEP_PASSAGES * _SORTED_STEPS
    for start in range(0, len(passages), span):
        block = sorted(passages[start : start + span], key=lambda item: len(item.spelled_out()[0]))
        cuts = range(0, len(block), _STEP_PASSAGES)
        steps += [block[cuts[i] : cuts[i] + _STEP_PASSAGES] for i in rng.permutation(len(cuts))]
    return steps
