"""The jobs that write result files: a detector's figures, the detectors' times, and transfer."""

import copy
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textattack_detect._benchmark import stored_scores
from textattack_detect._benchmark.bench import Bench, Choices, TaskData
from textattack_detect._benchmark.layout import Sample
from textattack_detect._benchmark.sources import each_name, public_name
from textattack_detect._benchmark.suite import DetectorSpec
from textattack_detect._benchmark.task_models import new_detector
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._benchmark.workers import kept
from textattack_detect._cache import key_of
from textattack_detect._console import reporting
from textattack_detect._defaults import RESULTS_VERSION
from textattack_detect._errors import DetectError
from textattack_detect._heads import UNSTATED
from textattack_detect._io import result_files, storage
from textattack_detect._io.labels import class_numbers
from textattack_detect._io.storage import Arrays
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry
from textattack_detect._monitor.calibration import Scores
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import library_versions

FLAG = "the task's `transfer`"
"""What an error message names as the way to pick another model."""
_Classes = tuple[list[str] | None, int]
"""The victim's class names, if it has any, and its number of classes."""


@dataclass(frozen=True)
class ScoringJob:
    path: Path
    key: str
    name: str
    entry: DetectorSpec
    data: TaskData
    controls: bool
    """Whether the controls are scored too."""

    def __call__(self) -> None:
        task, bench = "/".join(self.path.parts[-4:-2]), bench_for(self.data)
        with reporting(lambda: f"{task}: {self.name} {bench.doing}."):
            content, arrays = self.result()
        stored_scores.save(self.path, self.data.texts_key, arrays)
        storage.write_whole(self.path, result_files.as_json("detector", content))

    def is_done(self) -> bool:
        if not stored_scores.is_current(self.path, self.key):
            return False
        method = registry.detector_class(self.entry.use).method_version
        return bool(result_files.read(self.path).get("method_version") == method)

    def fitted(self) -> tuple[Bench, Fitted, Scores]:
        """Return the task's bench, the fitted detector, and its calibration scores."""
        bench, detector = bench_for(self.data), new_detector(self.entry)
        bench.doing = "is being fitted"
        bench.fitter.prepare(self.name, detector)
        return bench, *bench.fitter.fitted(detector.name, detector)

    def result(self) -> tuple[dict[str, Any], Arrays]:
        """Return the content of the result file, and the scores that its figures come from."""
        bench, fitted, known = self.fitted()
        kind, choices = type(fitted.detector), _choices(self.entry, fitted)
        facts = {
            "key": self.key,
            "material": self.data.key,
            "code": RESULTS_VERSION,
            "verdict_rule": 2,
            "detector": self.name,
            "built_in": kind.name if kind in registry.BUILT_IN.values() else None,
            "method_version": kind.method_version,
            "about": (kind.__doc__ or "").strip().partition("\n")[0],
            "access": kind.needs,
            "settings": each_name(registry.settings_of(fitted.detector), public_name),
            "training": fitted.training,
            "cost": bench.times(fitted).cost(),
            "machine": _machine(),
            "versions": library_versions(),
        }
        arrays = bench.arrays(fitted, known, choices, controls=self.controls)
        return stored_scores.with_figures(facts, self.data.layout, arrays), arrays


def bench_for(data: TaskData) -> Bench:
    key = data.key, key_of(data.layout.model_dump()), len(data.texts), data.ablation, data.repair
    return kept(key, lambda: Bench(data))


def _choices(entry: DetectorSpec, fitted: Fitted) -> Choices:
    """Return the values that each tuned setting may take.

    A tuned detector has no choices left, so this asks a copy that has the suite's settings.
    """
    untuned = copy.copy(fitted.detector)
    vars(untuned).update(registry.settings_of(new_detector(entry)))
    with registry.blaming(fitted.name):
        return untuned.choices()


@dataclass(frozen=True)
class TimingJob:
    """Times all the detectors of a task in one run. No other job may run meanwhile."""

    path: Path
    key: str
    scored: list[ScoringJob]

    def __call__(self) -> None:
        times = {}
        for job in self.scored:
            bench, fitted, _ = job.fitted()
            times[job.name] = bench.times(fitted)
        plain = min(own.plain for own in times.values())
        detectors = {
            job.name: {"key": job.key, **times[job.name]._replace(plain=plain).cost()}
            for job in self.scored
        }
        content = {"key": self.key, "machine": _machine(), "detectors": detectors}
        storage.write_whole(self.path, result_files.as_json("costs", content))


def _machine() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"one {platform.machine()} thread, {torch.backends.cpu.get_cpu_capability()}"


@dataclass(frozen=True)
class TransferJob:
    path: Path
    key: str
    data_key: str
    texts_key: str
    name: str
    model: str
    classes: _Classes
    samples: dict[str, Sample]

    def __call__(self) -> None:
        model = VictimName(self.model, UNSTATED).load(FLAG)
        order = class_order(model, self.classes)

        is_right = {
            f"{name}/{role}": model.probabilities(texts).argmax(1) == np.take(order, own.labels)
            for name, own in self.samples.items()
            for role, texts in (("originals", own.originals), ("attacks", own.attacks))
        }
        stored_scores.save(self.path, self.texts_key, is_right)
        cells = stored_scores.transfer_figures(is_right)
        result = {"key": self.key, "material": self.data_key, "model": self.name, "cells": cells}
        result["code"] = RESULTS_VERSION
        storage.write_whole(self.path, result_files.as_json("transfer", result))


def class_order(model: Victim, classes: _Classes) -> list[int]:
    """Return the model's class for each of the victim's, matched by name if both have names."""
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
