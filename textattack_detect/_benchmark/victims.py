"""A task's victim: a named one, or a TF-IDF model that the suite fits."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from textattack_detect._benchmark.sources import exists
from textattack_detect._benchmark.suite import TF_IDF, Task
from textattack_detect._benchmark.tuning import REPORT, TuningJob
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io import storage
from textattack_detect._models import hub, transformer_classifiers
from textattack_detect._models.classes import Classes
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text

EXAMPLES = "tf-idf.json"

FLAG = "the task's `victim`"


class TfIdfJob(TuningJob):
    def stand_in(self, head: Head) -> Victim:
        return Victim.of(_fitted(self._examples[self.held :]), head)

    def __call__(self) -> None:
        validation, training = self._examples[: self.held], self._examples[self.held :]
        accuracy = _fitted(training).score(*zip(*validation, strict=True))
        report = {"base": TF_IDF, "examples": len(training)}
        with storage.replacing_folder(self.folder) as draft:
            (draft / EXAMPLES).write_text(json.dumps(training))
            (draft / REPORT).write_text(
                json.dumps(report | {"validation_accuracy": round(accuracy, 4)})
            )

    @property
    def _examples(self) -> list[tuple[Any, Any]]:
        if not isinstance(self.rows[0].text, str):
            raise DetectError(f"a {TF_IDF} model reads single texts, and these are pairs.")
        names = self.class_names or range(self.class_count)
        return [(row.text, names[row.label]) for row in self.rows]


def load_tf_idf(folder: Path, head: Head) -> Victim:
    return Victim.of(_fitted(json.loads((folder / EXAMPLES).read_bytes())), head)


def _fitted(examples: Sequence[Sequence[Any]]) -> Any:
    # The class that a filter blocks is often rare.
    regression = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    pipeline = make_pipeline(TfidfVectorizer(sublinear_tf=True), regression)
    return pipeline.fit(*map(list, zip(*examples, strict=True)))


@dataclass(frozen=True)
class VictimName:
    name: str
    """A hub name, a folder, or a script as for --model-from-file."""
    head: Head

    @classmethod
    def of(cls, task: Task, locate: Callable[[str], str]) -> "VictimName":
        file, caret, variable = task.victim.partition("^")
        return cls(locate(file) + caret + variable, task.stated)

    @property
    def is_script(self) -> bool:
        return self.name.partition("^")[0].endswith(".py")

    def load(self, flag: str = FLAG) -> Victim:
        if exists(Path(self.name, EXAMPLES)):
            return load_tf_idf(Path(self.name), self.head)
        if self.is_script:
            return Victim.from_script(self.name, self.head)
        return Victim.load(self.name, flag, self.head)

    def classes(self, sample: Sequence[Text]) -> Classes:
        """A transformer's config tells them, with no need for its weights."""
        if not self.is_script:
            return transformer_classifiers.classes_of(
                hub.load_config(self.name, FLAG), self.name, self.head
            )
        victim = self.load()
        victim.outputs(sample)
        return victim.classes
