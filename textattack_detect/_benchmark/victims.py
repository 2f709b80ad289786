"""A task's classifiers: one that it names, or a transformer or TF-IDF model that the suite fits."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from textattack_detect._benchmark.sources import exists, public_name
from textattack_detect._benchmark.suite import TF_IDF, Task, Tuning
from textattack_detect._defaults import is_described
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io import storage
from textattack_detect._models import hub, transformer_classifiers
from textattack_detect._models.classes import Classes
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.tuning import fine_tune
from textattack_detect._models.victim import Victim
from textattack_detect._text import LabelledText, Text

REPORT = "tuning.json"
_BASE_FLAG = "the model's `base`"
_VALIDATION_SHARE = 0.05
_MAX_VALIDATION = 5000
_TF_IDF_EXAMPLES = "tf-idf.json"
FLAG = "the task's `victim`"


@dataclass(frozen=True)
class VictimName:
    name: str
    """This is a hub name, a folder, or a script as for --model-from-file."""
    head: Head

    @classmethod
    def of(cls, task: Task, locate: Callable[[str], str]) -> "VictimName":
        file, caret, variable = task.victim.partition("^")
        return cls(locate(file) + caret + variable, task.stated)

    @property
    def is_script(self) -> bool:
        return self.name.partition("^")[0].endswith(".py")

    @property
    def is_black_box(self) -> bool:
        """Tell whether only its answers show what it is. A script may hold a transformer too."""
        return self.is_script or is_described(self.name)

    def load(self, flag: str = FLAG) -> Victim:
        if exists(examples := Path(self.name, _TF_IDF_EXAMPLES)):
            return Victim.of(_fitted_tf_idf(json.loads(examples.read_bytes())), self.head)
        if self.is_script:
            return Victim.from_script(self.name, self.head)
        return Victim.load(self.name, flag, self.head)

    def classes(self, sample: Sequence[Text]) -> Classes:
        """Return the victim's classes. A transformer's config tells them without its weights."""
        if not self.is_black_box:
            return transformer_classifiers.classes_of(
                hub.load_config(self.name, FLAG), self.name, self.head
            )
        victim = self.load()
        victim.meet(sample)
        return victim.classes


@dataclass(frozen=True)
class TuningJob:
    """Fine-tunes a classifier with transformers' Trainer, and keeps its best validation epoch."""

    folder: Path
    tuning: Tuning
    rows: list[LabelledText]
    class_names: list[str] | None
    class_count: int

    @property
    def held(self) -> int:
        """Return how many of the first rows are held out for validation."""
        return max(1, min(_MAX_VALIDATION, int(_VALIDATION_SHARE * len(self.rows))))

    def untuned_victim(self, head: Head) -> Victim:
        encoder = self.untrained()
        encoder.model.eval()
        return Victim(self.tuning.base, encoder, head=head)

    def untrained(self) -> Encoder:
        """Return the base model with a new head."""
        base, names = self.tuning.base, self.class_names
        names = names or [f"LABEL_{number}" for number in range(self.class_count)]
        layers = {"num_hidden_layers": self.tuning.layers} if self.tuning.layers else {}
        transformers.set_seed(self.tuning.seed)
        with hub.loading(base, _BASE_FLAG):
            model = transformers.AutoModelForSequenceClassification.from_pretrained(
                **hub.address(base),
                id2label=dict(enumerate(names)),
                label2id={name: number for number, name in enumerate(names)},
                problem_type="single_label_classification",
                ignore_mismatched_sizes=True,
                **layers,
            )
        tokenizer = hub.load_tokenizer(base, _BASE_FLAG)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        # The limit is saved with the model, so attacks and detectors cut a text where training did.
        window = hub.window(model, tokenizer)
        tokenizer.model_max_length = min(self.tuning.max_tokens or window, window)
        return Encoder(model.to(hub.device()), tokenizer)

    def __call__(self) -> None:
        encoder = self.untrained()
        held = self.held
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        settings = self.tuning.model_dump(include={"epochs", "batch", "learning_rate", "seed"})
        fine_tune(
            encoder, self.rows[held:], self.rows[:held], **settings, scratch=self.folder.parent
        )
        logits = encoder.logits(encoder.tokens([row.text for row in self.rows[:held]]))
        right = sum(c == row.label for c, row in zip(logits.argmax(1), self.rows, strict=False))
        report = self.tuning.model_dump() | {
            "base": public_name(self.tuning.base),
            "examples": len(self.rows) - held,
            "validation_accuracy": round(int(right) / held, 4),
        }
        with storage.replacing_folder(self.folder) as draft:
            encoder.model.save_pretrained(draft)
            encoder.tokenizer.save_pretrained(draft)
            (draft / REPORT).write_text(json.dumps(report))


class TfIdfJob(TuningJob):
    """Stores the examples of a TF-IDF model, which is fitted anew on loading to avoid a pickle."""

    def untuned_victim(self, head: Head) -> Victim:
        return Victim.of(_fitted_tf_idf(self._examples[self.held :]), head)

    def __call__(self) -> None:
        validation, training = self._examples[: self.held], self._examples[self.held :]
        accuracy = _fitted_tf_idf(training).score(*zip(*validation, strict=True))
        report = {"base": TF_IDF, "examples": len(training)}
        with storage.replacing_folder(self.folder) as draft:
            (draft / _TF_IDF_EXAMPLES).write_text(json.dumps(training))
            (draft / REPORT).write_text(
                json.dumps(report | {"validation_accuracy": round(accuracy, 4)})
            )

    @property
    def _examples(self) -> list[tuple[Any, Any]]:
        if not isinstance(self.rows[0].text, str):
            raise DetectError(f"a {TF_IDF} model reads single texts, and these are pairs.")
        names = self.class_names or range(self.class_count)
        return [(row.text, names[row.label]) for row in self.rows]


def _fitted_tf_idf(examples: Sequence[Sequence[Any]]) -> Any:
    # The class that a filter blocks is often rare.
    regression = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    pipeline = make_pipeline(TfidfVectorizer(sublinear_tf=True), regression)
    return pipeline.fit(*map(list, zip(*examples, strict=True)))
