"""How a task's attacks fare against models that were not attacked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textattack_detect._benchmark import result_files
from textattack_detect._benchmark.figures import share
from textattack_detect._benchmark.samples import Sample
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._defaults import RESULTS_VERSION
from textattack_detect._errors import DetectError
from textattack_detect._heads import UNSTATED
from textattack_detect._io import storage
from textattack_detect._io.labels import class_numbers
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text

FLAG = "the task's `transfer`"
_Classes = tuple[list[str] | None, int]


@dataclass(frozen=True)
class TransferJob:
    path: Path
    key: str
    material: str
    name: str
    model: str
    classes: _Classes
    samples: dict[str, Sample]

    def __call__(self) -> None:
        model = VictimName(self.model, UNSTATED).load(FLAG)
        order = class_order(model, self.classes)

        def accuracy(texts: list[Text], labels: list[int]) -> list[float]:
            return share(model.probabilities(texts).argmax(1) == np.take(order, labels))

        cells: dict[str, Any] = {
            name: {
                "originals": accuracy(sample.originals, sample.labels),
                "attacks": accuracy(sample.attacks, sample.labels),
            }
            for name, sample in self.samples.items()
        }
        result = {"key": self.key, "material": self.material, "model": self.name, "cells": cells}
        result["code"] = RESULTS_VERSION
        storage.write_whole(self.path, result_files.as_json("transfer", result))


def class_order(model: Victim, classes: _Classes) -> list[int]:
    """The model's class for each of the victim's: by name where both have names."""
    (names, count), own = classes, model.classes.names
    if model.classes.count != count:
        raise DetectError(f"{model.name} does not have the victim's {count} classes; see {FLAG}.")
    if names is None or own is None:
        return list(range(count))
    try:
        return [number or 0 for number in class_numbers(names, own, count, None)]
    except DetectError:
        raise DetectError(
            f"{model.name} has the classes {', '.join(own)}, and the victim {', '.join(names)}. "
            f"Pick another with {FLAG}."
        ) from None
