"""From a model's outputs to its classes, and from those to what is blocked or allowed.

A single-label or one-logit head has its own classes. A multi-label head has two, allowed and
blocked. Data, attacks and logs use these classes. Detectors see them too, unless some are
protected: then they see allowed and blocked.
"""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from textattack_detect._errors import DetectError, brief
from textattack_detect._heads import EVERY_LABEL, Head, Kind
from textattack_detect._io import labels as labelling

Answer = int | tuple[int, ...]
"""A victim's own answer: a class, or the labels of a multi-label head that apply."""

SIDES = ("allowed", "blocked")
_DEFAULT_THRESHOLD = 0.5
# A probability that equals its threshold reaches it, whatever the rounding.
_REACH = 1e-9
# Logits this close are a tie, and a class that is made to win leads by ten times as much.
_TIE = 1e-7
_TRUTH = {"false": "0", "no": "0", "true": "1", "yes": "1"}


class Classes:
    def __init__(self, kind: Kind, labels: Sequence[str] | None, outputs: int, head: Head) -> None:
        """`labels` are the model's own names for its `outputs`, if it has any."""
        if kind == "one-logit" and outputs > 1:
            raise DetectError(f"the head is said to be one-logit, and it has {outputs} outputs.")
        self.kind: Kind = "one-logit" if outputs == 1 else kind
        self._size, self._stated = max(2, outputs), head.classes
        if head.classes and len(head.classes) != self._size:
            raise DetectError(f"{len(head.classes)} classes are named, and it has {self._size}.")
        labels = head.classes or labels
        if labels and len(labels) == 1:
            labels = [f"not {labels[0]}", labels[0]]
        self.labels = list(labels) if labels else None
        """The names that an answer's numbers stand for."""
        chosen = sorted({self._number(name, "protect") for name in head.protect})
        self._cuts = self._thresholds(head.threshold, chosen)
        if self.kind == "multi-label":
            self._watched = chosen or list(range(outputs))
            self.names: list[str] | None = list(SIDES)
            self.count, self.protected = 2, [1]
        else:
            self._watched = chosen
            self.names, self.count, self.protected = self.labels, self._size, chosen
        if len(self.protected) == self.count:
            raise DetectError("every class is protected, so no text would be allowed.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Classes) and self.head == other.head

    @property
    def head(self) -> Head:
        """The head with its kind, thresholds and protected classes all spelt out."""
        threshold = {self._name(number): value for number, value in self._cuts.items()}
        protect = tuple(map(self._name, self._watched))
        return Head(kind=self.kind, threshold=threshold, protect=protect, classes=self._stated)

    @property
    def blocking_labels(self) -> list[int]:
        """The numbers of the protected classes, or of a multi-label head's labels that block."""
        return self._watched

    def logits(self, outputs: torch.Tensor) -> torch.Tensor:
        """Texts x classes. The largest is the model's class."""
        shifted = self._shifted(outputs)
        if self.kind != "multi-label":
            return shifted
        lead = shifted[:, self._watched].amax(1)
        return torch.stack([torch.zeros_like(lead), lead], 1)

    def decisions(self, outputs: torch.Tensor) -> torch.Tensor:
        """The logits that detectors see: the best allowed class's and the best protected one's."""
        logits = self.logits(outputs)
        if not self.protected:
            return logits
        others = [number for number in range(self.count) if number not in self.protected]
        return torch.stack([logits[:, others].amax(1), logits[:, self.protected].amax(1)], 1)

    def answers(self, outputs: torch.Tensor) -> list[Answer]:
        shifted = self._shifted(outputs)
        if self.kind != "multi-label":
            return list(shifted.argmax(1).tolist())
        return [tuple(row.nonzero()[:, 0].tolist()) for row in shifted > 0]

    def answers_on(self, outputs: torch.Tensor, sides: Sequence[int]) -> list[Answer]:
        """The likeliest answers among those that detectors see as these classes."""
        if not self.protected:
            return list(sides)
        shifted, wanted = self._shifted(outputs), torch.tensor(sides, dtype=torch.bool)[:, None]
        watched = torch.isin(torch.arange(shifted.shape[1]), torch.tensor(self._watched))
        best = shifted.where(watched == wanted, -math.inf).argmax(1, keepdim=True)
        if self.kind != "multi-label":
            return list(best[:, 0].tolist())
        applies = (shifted > 0) & (wanted | ~watched)
        applies |= wanted & (torch.arange(shifted.shape[1]) == best)
        return [tuple(row.nonzero()[:, 0].tolist()) for row in applies]

    def is_tied(self, outputs: torch.Tensor) -> torch.Tensor:
        """For each text, whether a label is at its threshold or two classes share the lead."""
        shifted = self._shifted(outputs)
        if self.kind == "multi-label":
            return (shifted.abs() < _TIE).any(1)
        return shifted.topk(2).values.diff()[:, 0] > -_TIE

    def moved_to(self, outputs: torch.Tensor, answers: Sequence[Answer]) -> torch.Tensor:
        """Return outputs that give these answers with the same confidence.

        A label on the wrong side of its threshold is mirrored, and a wanted class trades places
        with the leading one.
        """
        shifted = self._shifted(outputs)
        wanted = torch.tensor([np.isin(range(self._size), own).tolist() for own in answers])
        if self.kind == "multi-label":
            mirrored = shifted.abs().clamp(min=10 * _TIE) * torch.where(wanted, 1, -1)
            moves = (mirrored - shifted) * (wanted != (shifted > 0))
        else:
            leads = torch.arange(self._size) == shifted.argmax(1, keepdim=True)
            gaps = (shifted.amax(1, keepdim=True) + 10 * _TIE - shifted) * (wanted & ~leads)
            moves = gaps - leads * (gaps.sum(1, keepdim=True) - 10 * _TIE).clamp(min=0)
        return outputs + (moves.diff() if outputs.shape[1] == 1 else moves)

    def class_of(self, answer: Answer | Sequence[int] | None) -> int:
        if answer is None:
            raise DetectError("the model had no answer for a text.")
        return answer if isinstance(answer, int) else int(not set(answer).isdisjoint(self._watched))

    def side(self, number: int) -> int:
        """The class as detectors see it."""
        return int(number in self.protected) if self.protected else number

    def side_of(self, answer: Answer | Sequence[int] | None) -> int:
        return self.side(self.class_of(answer))

    def numbers(
        self, labels: Sequence[str], label_map: Mapping[str, str] | None
    ) -> list[int | None]:
        """The class for each of the data's labels, or None where a row has none."""
        if self.kind != "multi-label" or label_map:
            return labelling.class_numbers(labels, self.names, self.count, label_map)
        plain = [_TRUTH.get(label.lower(), label) for label in labels]
        try:
            return labelling.class_numbers(plain, SIDES, 2, None)
        # The labels do not say whether to block, so each must list the model's labels that apply.
        except DetectError:
            found = {label: self._listed(label) for label in set(labels)}
            return [found[label] for label in labels]

    def _listed(self, cell: str) -> int | None:
        if labelling.is_blank(cell):
            return None
        names = [name for part in re.split(r"[,;|]", cell) if (name := part.strip("[]()'\" "))]
        try:
            numbers = labelling.class_numbers(names, self.labels, self._size, None)
        except DetectError:
            raise labelling.Unmatched(
                f"the label {brief(cell)} is not 0 (allow), 1 (block) or a list of the "
                "model's labels.",
                "Map it, as in --label-map clean:allowed,abusive:blocked.",
            ) from None
        return self.class_of([number for number in numbers if number is not None])

    def _shifted(self, outputs: torch.Tensor) -> torch.Tensor:
        if outputs.shape[1] == 1:
            outputs = torch.cat([torch.zeros_like(outputs), outputs], 1)
        if not self._cuts:
            return outputs
        cuts = (self._cuts.get(number) for number in range(self._size))
        odds = [0 if cut is None else math.log(cut / (1 - cut)) - _REACH for cut in cuts]
        return outputs - outputs.new_tensor(odds)

    def _thresholds(self, given: Mapping[str, float], chosen: list[int]) -> dict[int, float]:
        named = {self._number(k, "threshold"): v for k, v in given.items() if k != EVERY_LABEL}
        if self.kind == "multi-label":
            usual = given.get(EVERY_LABEL, _DEFAULT_THRESHOLD)
            return dict.fromkeys(range(self._size), usual) | named
        if given and (self._size > 2 or len(given) > 1):
            raise DetectError(
                "a single-label head takes one threshold, and only if it has two classes. If the "
                "model's labels apply each on its own, state the head as multi-label."
            )
        number = chosen[0] if chosen and self.kind == "single-label" else 1
        return {number: given[EVERY_LABEL]} if EVERY_LABEL in given else named

    def _number(self, name: str, role: str) -> int:
        return labelling.class_number(name, self.labels, self._size, role)

    def _name(self, number: int) -> str:
        return self.labels[number] if self.labels else str(number)
