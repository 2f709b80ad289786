"""One task under one seed: its texts, its detectors, and where its files go.

The suite's first seed draws the texts. The others vary only the fits.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from textattack_detect._benchmark import attack_keys
from textattack_detect._benchmark.controls import controls, noisy_pairs
from textattack_detect._benchmark.corpus import Corpus
from textattack_detect._benchmark.sources import Folders
from textattack_detect._benchmark.suite import DetectorSpec, Noisy, Suite
from textattack_detect._benchmark.task_models import TaskModels
from textattack_detect._cache import key_of
from textattack_detect._console import notice
from textattack_detect._defaults import is_described
from textattack_detect._errors import DetectError
from textattack_detect._evaluation.scored_texts import BASELINE
from textattack_detect._io import storage
from textattack_detect._io.lines import DataFile
from textattack_detect._io.logs import read_log
from textattack_detect._io.records import Log, for_victim_of
from textattack_detect._monitor import registry
from textattack_detect._monitor.fitting import require_width
from textattack_detect._text import Text


class Setup(TaskModels):
    def __init__(self, suite: Suite, name: str, seed: int, folders: Folders) -> None:
        self.suite, self.name, self.seed, task = suite, name, seed, suite.tasks[name]
        self.title = name if len(suite.seeds) == 1 else f"{name} (seed {seed})"
        self.results = folders.results / name / f"seed-{seed}"
        self.logs: dict[str, Log] = {
            key: read_log(
                folders.data_file(attack.log), encoding=attack.encoding, sheet=attack.sheet
            )
            for key, attack in task.attacks.items()
            if attack.log and not self._is_left_out(key, attack.log, attack.optional, folders)
        }
        logged = [record.original for log in self.logs.values() for record in log]
        # Until the data is read, a log of unnamed pairs cannot be told from one of single texts.
        logged += [r.original for log in self.logs.values() for r in for_victim_of((), log)]
        self.corpus = Corpus(task, folders, suite.seeds[0], logged)
        self.splits = self.corpus.splits(suite.fpr, seed)
        super().__init__(task, folders, self.corpus.classes, self.corpus.training_rows)

    def detectors(self, chosen: dict[str, DetectorSpec]) -> dict[str, DetectorSpec]:
        """Return the suite's and the task's detectors. `chosen` picks among them or adds others."""
        listed = self.suite.detectors | self.task.detectors
        if "all" in listed:
            built_in = registry.built_in_for(self.has_layers, self.has_scores)
            listed = {name: DetectorSpec(use=name) for name in built_in} | listed
            del listed["all"]
        # Every ranking shows the baseline, unless the victim gives it nothing to read.
        baseline = {BASELINE: listed.get(BASELINE, DetectorSpec(use=BASELINE))}
        baseline = baseline if self.has_scores else {}
        if not chosen:
            return listed | baseline if listed else {}
        of_other_tasks = {name for task in self.suite.tasks.values() for name in task.detectors}
        entries = dict(listed) if "all" in chosen else {}
        for name, entry in chosen.items():
            if name in listed and entry.use.lower() == name:
                entries[name] = listed[name]
            elif name in listed:
                raise DetectError(
                    f"the suite has a detector {name!r}; give yours another class name."
                )
            elif name != "all" and name not in of_other_tasks:
                entries[name] = entry
        return entries | baseline

    @functools.cached_property
    def has_scores(self) -> bool:
        if not self.victim_name.is_black_box:
            return True
        (victim := self.victim()).meet(self.splits.calibration)
        return victim.gives_scores

    @functools.cached_property
    def victim_key(self) -> str:
        files = self.victim().files if self.victim_name.is_black_box else None
        return attack_keys.victim_key(self.outputs_key, files)

    @functools.cached_property
    def outputs_key(self) -> str:
        assert self.is_ready(self.task.victim)
        if is_described(self.victim_name.name):  # Its answers may vary, or cost money.
            return key_of([self.victim().files, self.classes.head.model_dump()])
        return attack_keys.outputs_key(self.victim(), self.splits.calibration)

    def allowed(self, texts: Sequence[Text]) -> list[Text]:
        """Return the texts that the victim answers and allows. False alarms count among these."""
        protected = self.classes.protected
        if not (texts and (protected or self.victim_name.is_black_box)):
            return list(texts)
        found = self.probabilities(texts)
        is_kept = ~np.isin(found.argmax(axis=1), protected) & ~np.isnan(found).any(axis=1)
        return list(itertools.compress(texts, is_kept))

    def probabilities(self, texts: Sequence[Text]) -> NDArray[np.float64]:
        path = self.folders.work / f"probabilities-{key_of([self.victim_key, texts])}"
        return storage.cached_array(path, lambda: self.victim().probabilities(texts, "refusals"))

    @functools.cached_property
    def controls(self) -> dict[str, list[Text]]:
        """Return the control texts by kind. A kind that has no texts is left out."""
        return self._made_controls() | {
            kind: texts
            for name, noisy in self.task.noisy.items()
            if not self._is_left_out(name, noisy.file, noisy.optional, self.folders)
            for kind, texts in self._noisy_controls(name, noisy).items()
            if texts
        }

    def _noisy_controls(self, name: str, noisy: Noisy) -> dict[str, list[Text]]:
        """Return the texts as written and as corrected, where the victim allows both forms."""
        file = DataFile(self.folders.data_file(noisy.file), noisy.encoding, noisy.sheet)
        pairs = noisy_pairs(file, noisy.half)[: noisy.size]
        require_width([text for text, _ in pairs], self.splits.fit[0], noisy.file, "the reference")
        allowed = set(self.allowed([text for pair in pairs for text in pair]))
        kept = [pair for pair in pairs if allowed.issuperset(pair)]
        return {name: [text for text, _ in kept], f"{name}_corrected": [text for _, text in kept]}

    def _made_controls(self) -> dict[str, list[Text]]:
        if not self.task.controls:
            return {}

        def predict(texts: list[Text]) -> list[int]:
            return list(self.probabilities(texts).argmax(axis=1))

        found = controls(self.corpus.test, self.task.controls, predict, self.suite.seeds[0])
        found["other_domain"] = [row.text for row in self.corpus.other_domain]
        return {kind: own for kind, texts in found.items() if (own := self.allowed(texts))}

    def _is_left_out(self, name: str, file: str, optional: bool, folders: Folders) -> bool:
        left_out = optional and not folders.data_file(file).exists()
        if left_out:
            notice(f"{self.title}/{name} is left out: it needs {file} in the --data folder.")
        return left_out
