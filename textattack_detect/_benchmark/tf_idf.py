"""A bag-of-words victim. It is fitted in a moment, so its folder holds only what it learns from."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from textattack_detect._benchmark.suite import TF_IDF
from textattack_detect._benchmark.tuning import REPORT, TuningJob
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io import storage
from textattack_detect._models.victim import Victim

EXAMPLES = "tf-idf.json"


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
