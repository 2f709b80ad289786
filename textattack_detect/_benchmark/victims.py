"""A task's victim as a worker is told of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from textattack_detect._benchmark.resources import exists
from textattack_detect._benchmark.suite import Task
from textattack_detect._benchmark.tf_idf import EXAMPLES, load_tf_idf
from textattack_detect._heads import Head
from textattack_detect._models import checkpoints, hub
from textattack_detect._models.classes import Classes
from textattack_detect._models.victim import Victim
from textattack_detect._text import Text

FLAG = "the task's `victim`"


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
            return checkpoints.classes_of(hub.load_config(self.name, FLAG), self.name, self.head)
        victim = self.load()
        victim.outputs(sample)
        return victim.classes
