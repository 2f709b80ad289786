"""Fit one detector on one task, judge it on every cell, and write its result file."""

import copy
from dataclasses import dataclass
from pathlib import Path

from textattack_detect._benchmark import result_files
from textattack_detect._benchmark.bench import Bench, Choices, Material
from textattack_detect._benchmark.entries import new_detector
from textattack_detect._benchmark.progress import reporting
from textattack_detect._benchmark.resources import each_name, machine, public_name
from textattack_detect._benchmark.suite import Entry
from textattack_detect._benchmark.workers import kept
from textattack_detect._defaults import RESULTS_VERSION
from textattack_detect._io import storage
from textattack_detect._monitor import registry
from textattack_detect._monitor.calibration import Scores
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import library_versions


@dataclass(frozen=True)
class ScoringJob:
    path: Path
    key: str
    name: str
    entry: Entry
    material: Material

    def __call__(self) -> None:
        task, bench = "/".join(self.path.parts[-4:-2]), self._bench()
        with reporting(lambda: f"{task}: {self.name} {bench.doing}."):
            self._score()

    def fitted(self) -> tuple[Bench, Fitted, Scores]:
        """With its scores on the calibration texts."""
        bench, detector = self._bench(), new_detector(self.entry)
        bench.doing = "is being fitted"
        bench.fitter.prepare(self.name, detector)
        return bench, *bench.fitter.fitted(detector.name, detector)

    def _bench(self) -> Bench:
        key = self.material.key, self.material.ablation, self.material.repair
        return kept(key, lambda: Bench(self.material))

    def _score(self) -> None:
        bench, fitted, known = self.fitted()
        kind, choices = type(fitted.detector), _choices(self.entry, fitted)
        result = {
            "key": self.key,
            "material": self.material.key,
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
            "machine": machine(),
            "versions": library_versions(),
            **bench.judged(fitted, known, choices),
        }
        storage.write_whole(self.path, result_files.as_json("detector", result))


def _choices(entry: Entry, fitted: Fitted) -> Choices:
    """Asked of a twin with the suite's settings: one that is tuned has no choice left."""
    untuned = copy.copy(fitted.detector)
    vars(untuned).update(registry.settings_of(new_detector(entry)))
    with registry.blaming(fitted.name):
        return untuned.choices()
