"""Teach the reader's top layers to mark swapped words, and to see the class through them.

The heads that guide this are thrown away. On a small reference they get too few steps, so the
ones that are kept are fitted afterwards, to the end.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from textattack_detect._models import learning
from textattack_detect.detectors._combined.lessons import Lesson
from textattack_detect.detectors._combined.reader import Reader

_PREFIX = "layers/"
_STEP_PASSAGES, _RATE, _HEAD_RATE = 16, 2e-4, 2e-3
_SWAPS_WEIGHT = 3


def tuned_layers(pretrained: Reader, lesson: Lesson, seed: int) -> dict[str, NDArray[Any]]:
    """For `reader_with`. In half precision, which halves a monitor's size."""
    reader = pretrained.twin()
    device = next(reader.top.parameters()).device
    targets = torch.tensor(lesson.log_probabilities, device=device).float().softmax(1)
    # A passage is taught its whole text's class. Each sentence of a pair has a head of its own.
    outputs = 1 + lesson.fields * targets.shape[1]
    heads = torch.nn.utils.skip_init(torch.nn.Linear, reader.width, outputs, device=device)
    for weights in heads.parameters():
        torch.nn.init.zeros_(weights)

    def add_gradients(step: list[int]) -> None:
        words = sum(len(lesson.swapped[number]) for number in step)
        for rows, states in reader.batches([lesson.passages[number] for number in step]):
            numbers, logits = [step[row] for row in rows], heads(states)
            labels = [lesson.swapped[number] for number in numbers]
            swaps = torch.nn.functional.binary_cross_entropy_with_logits(
                logits[:, 0], logits.new_tensor(np.concatenate(labels)), reduction="sum"
            )
            votes = torch.stack([own.mean(0) for own in logits[:, 1:].split([*map(len, labels)])])
            texts, fields = zip(*(lesson.places[number] for number in numbers), strict=True)
            votes = votes.view(len(rows), lesson.fields, -1)[range(len(rows)), list(fields)]
            classes = torch.nn.functional.cross_entropy(
                votes, targets[list(texts)], reduction="sum"
            )
            torch.autograd.backward(_SWAPS_WEIGHT * swaps / words + classes / len(step))

    lengths = [len(passage.spelled_out()[0]) for passage in lesson.passages]
    steps = learning.in_steps(lengths, _STEP_PASSAGES, np.random.default_rng([seed, 2]))
    learning.learn({reader.top: _RATE, heads: _HEAD_RATE}, steps, add_gradients, "Tuning layers")
    return {k: v.astype(np.float16) for k, v in learning.learned(reader.top, _PREFIX).items()}


def reader_with(pretrained: Reader, state: Mapping[str, Any]) -> Reader:
    reader = pretrained.twin()
    learning.restore(reader.top, _PREFIX, state)
    return reader
