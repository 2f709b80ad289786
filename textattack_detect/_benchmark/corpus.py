"""A task's texts, each in one role."""

import functools
from collections.abc import Sequence

from textattack_detect._benchmark.sources import Folders, read_source, source_name
from textattack_detect._benchmark.suite import TUNED, Source, Task
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._errors import DetectError
from textattack_detect._io.datasets import Examples
from textattack_detect._io.labels import parse_label_map
from textattack_detect._models.classes import Classes
from textattack_detect._monitor.fitting import require_width
from textattack_detect._monitor.splits import Splits, split
from textattack_detect._text import LabelledText, Text, digest, fields, group_key, match_key


class Corpus:
    """Divides a task's data into calibration, test and reference texts.

    They are drawn in that order and never overlap, so one file can serve all three roles.
    """

    def __init__(self, task: Task, folders: Folders, seed: int, logged: Sequence[Text]) -> None:
        self._task, self._folders, self._seed = task, folders, seed
        self._taken: set[str] = set()
        self.labels: dict[str, int] = {}
        """This maps each of the data's own labels to the victim's class."""
        self.calibration = self._drawn(task.calibration or task.test, task.calibration_size)
        self._taken = {group_key(row.text) for row in self.calibration}
        self.test = self._drawn(task.test, task.test_size)
        self._taken |= set(map(group_key, [*logged, *(row.text for row in self.test)]))
        self._training = self._unused(task.reference)
        for role, rows in (("test", self.test), ("reference", self._training)):
            if not rows:
                raise DetectError(
                    f"no {role} texts are left. Where one file serves several roles, lower "
                    "calibration_size and test_size; or raise max_words."
                )
        other = task.other_domain
        self.other_domain = self._drawn(other, task.controls) if other else []
        for role in ("test", "calibration", "other_domain"):
            texts = [row.text for row in getattr(self, role)]
            require_width(texts, self._training[0].text, f"the {role} data", "the reference")

    def splits(self, fpr: float, seed: int) -> Splits:
        return split(
            [row.text for row in self._training],
            [row.text for row in self.calibration],
            None,
            fpr=fpr,
            reference_size=self._task.reference_size,
            seed=seed,
        )

    def training_rows(self) -> list[LabelledText]:
        """Return the rows to fine-tune on: the reference, less the test and calibration texts."""
        if any(row.label < 0 for row in self._training):
            raise DetectError("fine-tuning needs a label on each text of the reference.")
        return self._training

    def sources(self) -> dict[str, str]:
        task = self._task
        roles: dict[str, Source | None]
        roles = {"reference": task.reference, "calibration": task.calibration or task.test}
        roles |= {"test": task.test, "other_domain": task.other_domain}
        return {role: source_name(own, self._folders) for role, own in roles.items() if own}

    def _drawn(self, source: Source, size: int | None) -> list[LabelledText]:
        """Draw rows, by default one of each group, as a premise's hypotheses are alike."""
        key = match_key if self._task.whole_groups else group_key
        groups = {key(row.text): row for row in reversed(self._unused(source))}
        return sorted(groups.values(), key=self._place)[:size]

    def _unused(self, source: Source) -> list[LabelledText]:
        """Return a source's rows that have no role yet, in the seed's order. -1 is no label."""
        examples = read_source(source, self._folders)
        is_test = source == self._task.test
        if examples.labels is None and is_test:
            raise DetectError(f"{source_name(source, self._folders)} has no label column.")
        labelled = is_test or (self._task.models and source != self._task.other_domain)
        labels = self._classes(examples) if labelled else None
        rows = [
            LabelledText(text, -1 if labels is None else labels[number])
            for number, text in enumerate(examples.texts)
            if is_short(text, self._task.max_words) and group_key(text) not in self._taken
        ]
        return sorted((row for row in rows if labels is None or row.label >= 0), key=self._place)

    def _place(self, row: LabelledText) -> int:
        return digest("benchmark", str(self._seed), match_key(row.text))

    def _classes(self, examples: Examples) -> list[int] | None:
        if examples.labels is None:
            return None
        label_map = parse_label_map(self._task.label_map) if self._task.label_map else None
        numbers = self.classes.numbers(examples.labels, label_map)
        self.labels |= {
            k: n for k, n in zip(examples.labels, numbers, strict=True) if n is not None
        }
        return [-1 if number is None else number for number in numbers]

    @functools.cached_property
    def classes(self) -> Classes:
        task = self._task
        if not task.victim.startswith(TUNED):
            texts = read_source(task.test, self._folders).texts
            return VictimName.of(task, self._folders.resource).classes(texts)
        labels = sorted(set(read_source(task.reference, self._folders).labels or ()) - {"", "-1"})
        names = None if all(map(str.isdigit, labels)) else labels
        return Classes("single-label", names, len(labels), task.stated)


def is_in_half(text: Text, half: int | None) -> bool:
    """Tell whether a text is in half 1 or 2 of its data. No seed moves it to the other."""
    return half is None or digest("half", group_key(text)) % 2 == half - 1


def is_short(text: Text, max_words: int | None) -> bool:
    return max_words is None or sum(len(part.split()) for part in fields(text)) <= max_words
