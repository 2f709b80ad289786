"""A fitted detector with its column weights, and its stored form."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._cache import source_digest
from textattack_detect._errors import DetectError
from textattack_detect._io.storage import Arrays
from textattack_detect._models.batch import Batch
from textattack_detect._monitor.manifest import DetectorEntry
from textattack_detect._monitor.registry import blaming, script_of, settings_of
from textattack_detect._monitor.weights import Weights
from textattack_detect.detectors._base import Detector

# Loose enough for another processor's rounding, tight enough for another model.
_PROBE_TOLERANCE = 0.02


def columns(name: str, detector: Detector, batch: Batch) -> NDArray[np.float64]:
    """Run the detector and return its checked output, as texts x columns."""
    with blaming(name):
        values = np.asarray(detector.score(batch), dtype=np.float64)
        if values.ndim not in (1, 2) or len(values) != len(batch) or not values.size:
            raise DetectError(
                f"score gave shape {values.shape} for {len(batch)} texts; "
                "it must give one number, or one row of numbers, for each text."
            )
        if not np.isfinite(values).all():
            raise DetectError("score gave a number that is not finite.")
    return values.reshape(len(batch), -1)


@dataclass(frozen=True)
class Fitted:
    name: str
    detector: Detector
    weights: Weights
    training: str
    """How the weights and tuned settings came about, in words."""
    probe_columns: NDArray[np.float64]
    """Its output on fixed texts, to notice when a model or file that it loads has changed."""

    def scores(self, batch: Batch) -> NDArray[np.float64]:
        return self.weights(columns(self.name, self.detector, batch))

    def reproduces(self, probes: Batch) -> bool:
        return self.agrees_with(columns(self.name, self.detector, probes))

    def agrees_with(self, found: NDArray[np.float64]) -> bool:
        """Tell whether these columns for the probes match the stored ones."""
        expected = self.probe_columns
        if found.shape != expected.shape:
            return False
        margin = _PROBE_TOLERANCE * np.abs(expected).max(axis=0) + 1e-4
        # One probe may differ, where rounding tips a choice of word.
        return bool((np.abs(found - expected) > margin).any(axis=1).sum() <= 1)

    def description(self) -> dict[str, Any]:
        return {
            "method_version": self.detector.method_version,
            "settings": settings_of(self.detector),
            "training": self.training,
            "note": self.detector.state.get("note", ""),
        }

    def stored(self) -> tuple[DetectorEntry, Arrays]:
        state, weights, kind = self.detector.state, self.weights, type(self.detector)
        arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
        lists = {key: value for key, value in state.items() if _is_array_list(value)}
        plain = {key: value for key, value in state.items() if key not in {*arrays, *lists}}
        named = arrays | {
            f"{k}/{n}": each for k, own in lists.items() for n, each in enumerate(own)
        }
        try:
            settings, plain = json.loads(
                json.dumps([settings_of(self.detector), plain], default=_number)
            )
            if any(array.dtype.kind not in "biuf" for array in named.values()):
                raise TypeError("an array does not hold numbers")
        except TypeError as error:
            raise DetectError(
                f"{self.name}: its settings and state must be numeric arrays, lists of them and "
                f"JSON values to be saved ({error})."
            ) from None
        script = script_of(kind)
        entry = DetectorEntry(
            name=self.name,
            method_version=kind.method_version,
            settings=settings,
            training=self.training,
            probe_columns=self.probe_columns.tolist(),
            state=plain,
            arrays=list(arrays),
            array_lists={key: len(own) for key, own in lists.items()},
            script=None if script is None else f"{script}:{kind.__name__}",
            script_digest=None if script is None else source_digest([script]),
        )
        named = {f"detectors/{self.name}/{key}": array for key, array in named.items()}
        return entry, named | {f"weights/{self.name}": np.append(weights.slopes, weights.intercept)}

    @classmethod
    def restored(cls, detector: Detector, entry: DetectorEntry, arrays: Arrays) -> "Fitted":
        """Put a stored state into `detector`, which must be new and have the entry's settings."""
        start, numbers = f"detectors/{entry.name}/", arrays[f"weights/{entry.name}"]
        detector.state = entry.state | {key: arrays[start + key] for key in entry.arrays}
        for key, count in entry.array_lists.items():
            detector.state[key] = [arrays[f"{start}{key}/{number}"] for number in range(count)]
        weights = Weights(numbers[:-1], float(numbers[-1]))
        return cls(entry.name, detector, weights, entry.training, np.array(entry.probe_columns))


def by_rank(detectors: Iterable[Fitted]) -> list[Fitted]:
    return sorted(detectors, key=lambda each: -each.detector.explanation_rank)


def _is_array_list(value: object) -> bool:
    return isinstance(value, list | tuple) and set(map(type, value)) == {np.ndarray}


def _number(value: object) -> object:
    if not isinstance(value, np.generic):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.item()
