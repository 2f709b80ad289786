"""The models and detectors that a task names: where they are, and what identifies them."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from textattack_detect._benchmark import attack_keys, victims
from textattack_detect._benchmark.sources import Folders, each_name
from textattack_detect._benchmark.suite import TF_IDF, TUNED, DetectorSpec, Task, Tuning
from textattack_detect._benchmark.victims import TfIdfJob, TuningJob
from textattack_detect._cache import source_digest
from textattack_detect._errors import unknown
from textattack_detect._heads import UNSTATED, Head
from textattack_detect._io import scripts
from textattack_detect._models.classes import Classes
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry
from textattack_detect._text import LabelledText
from textattack_detect.detectors._base import Detector


class TaskModels:
    def __init__(
        self, task: Task, folders: Folders, classes: Classes, rows: Callable[[], list[LabelledText]]
    ) -> None:
        """`rows` gives what the task's own models are tuned on."""
        self.task, self.folders, self.classes = task, folders, classes
        self.tunings = {key: self._tuning_job(key, own, rows()) for key, own in task.models.items()}

    def untuned(self, value: Any) -> list[TuningJob]:
        """Return a job for each model that these settings name and that is not tuned yet."""
        names: list[str] = []
        each_name(value, names.append)
        jobs = filter(None, map(self.job_of, dict.fromkeys(names)))
        return [job for job in jobs if not job.folder.is_dir()]

    def located(self, value: Any) -> Any:
        """Return settings with their files and models as paths. An untuned model is its base."""

        def locate(name: str) -> str:
            if (job := self.job_of(name)) is None:
                return self.folders.resource(name)
            return str(job.folder) if job.folder.is_dir() else job.tuning.base

        return each_name(value, locate)

    def identified(self, value: Any) -> Any:
        """Return settings as part of a key. A tuned model goes by how it is made."""

        def identify(name: str) -> str:
            if (job := self.job_of(name)) is None:
                return attack_keys.content_key(self.folders.resource(name))
            return job.folder.name

        return each_name(value, identify)

    def located_detector(self, entry: DetectorSpec) -> DetectorSpec:
        """Return the detector with its file, and those in its settings, as paths."""
        file, colon, name = entry.use.rpartition(":")
        use = self.folders.resource(file) + colon + name
        return DetectorSpec(use=use, settings=self.located(entry.settings))

    def identified_detector(self, entry: DetectorSpec) -> list[Any]:
        """Return the detector as part of a result's key. A built-in one goes by its version."""
        kind = registry.detector_class(self.located_detector(entry).use)
        is_built_in = kind in registry.BUILT_IN.values()
        files = [] if is_built_in else scripts.own_modules(Path(inspect.getfile(kind)))
        return [entry.use.rpartition(":")[2], self.identified(entry.settings), source_digest(files)]

    def is_ready(self, name: str) -> bool:
        return (job := self.job_of(name)) is None or job.folder.is_dir()

    def classifier(self, name: str, flag: str, head: Head = UNSTATED) -> Victim:
        """Load a model. Until it is tuned it has a new head, which serves only the checks."""
        job = self.job_of(name)
        if job is None or job.folder.is_dir():
            return victims.VictimName(self.located(name), head).load(flag)
        return job.untuned_victim(head)

    def victim(self) -> Victim:
        if self.is_ready(self.task.victim):
            return self.victim_name.load()
        return self.classifier(self.task.victim, victims.FLAG, self.task.stated)

    @property
    def victim_name(self) -> victims.VictimName:
        name = victims.VictimName.of(self.task, self.located)
        if not name.is_black_box:
            return name
        # A worker must know the classes that the data has shown here.
        shown = Head(classes=self.classes.head.classes)
        return victims.VictimName(name.name, name.head.over(shown))

    @functools.cached_property
    def has_layers(self) -> bool:
        if self.victim_name.is_black_box:
            return self.victim().encoder is not None
        return not isinstance(self.job_of(self.task.victim), TfIdfJob)

    def job_of(self, name: str) -> TuningJob | None:
        if not name.startswith(TUNED):
            return None
        if name[1:].lower() not in self.tunings:
            raise unknown("model", name, (TUNED + key for key in self.tunings))
        return self.tunings[name[1:].lower()]

    def _tuning_job(self, name: str, tuning: Tuning, rows: list[LabelledText]) -> TuningJob:
        tuning = tuning.model_copy(update={"base": self.folders.resource(tuning.base)})
        rows = rows[: tuning.examples]
        classes = self.classes.names, self.classes.count
        key = attack_keys.tuning_key(tuning, rows, classes)
        kind = TfIdfJob if tuning.base.lower() == TF_IDF else TuningJob
        return kind(self.folders.work / "models" / f"{name}-{key}", tuning, rows, *classes)


def new_detector(entry: DetectorSpec) -> Detector:
    return registry.configured(registry.new(registry.detector_class(entry.use)), entry.settings)
