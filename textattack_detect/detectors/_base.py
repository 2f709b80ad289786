"""What a detector is."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.typing import ArrayLike

from textattack_detect._models.batch import Batch
from textattack_detect._text import Text
from textattack_detect._text.words import Word, replace


@dataclass(frozen=True, kw_only=True)
class SuspectWord:
    """A word that may have been attacked: `text[start:end]`, or `text[field][start:end]`."""

    word: str
    start: int
    end: int
    weight: float
    """Higher is more suspect. The scale is the detector's own."""
    field: int = 0
    replacement: str | None = None


class Examples(NamedTuple):
    """Texts that a detector made from the training texts, to weigh its columns on."""

    harmless: list[Text]
    adversaries: list[Text]


class Detector(ABC):
    """Subclass this as a dataclass: the fields are its settings, and `state` is what it learned.

    Only `score` is required. Thresholds, calibration and saving are the monitor's job.
    """

    name: ClassVar[str]
    """Defaults to the class's name in lower case."""
    method_version: ClassVar[int] = 1
    """Raise it when the same `state` would give other scores: their threshold would be stale."""
    needs: ClassVar[str] = "probabilities"
    """For `textattack-detect list`: what it reads of the victim, and what else it loads."""
    cost: ClassVar[str] = ""
    """For `textattack-detect list`: the work per text."""
    self_trains: ClassVar[bool] = False
    """With no attack log, weigh its columns on self-made adversaries rather than equally."""
    repairs: ClassVar[bool] = False
    """Whether `explain` proposes replacements."""
    explanation_rank: ClassVar[int] = 0
    """Of a monitor's detectors that explain, the highest rank speaks."""

    seed: int = 0
    """Set by the monitor. Draw from private generators: global ones steer later attacks."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    @functools.cached_property
    def state(self) -> dict[str, Any]:
        """Arrays and JSON values. A string under "note" is shown with the monitor."""
        return {}

    @functools.cached_property
    def _token(self) -> object:
        """A key for `Batch.remember`. An id would not do: a later detector can get the same."""
        return object()

    def prepare(self, sample: Batch) -> None:  # noqa: B027
        """Load or check what the detector needs, so that a run stops before any long work."""

    def fit(self, reference: Batch) -> None:  # noqa: B027
        """Learn from clean text, into `state`."""

    def choices(self) -> Mapping[str, Sequence[Any]]:
        """Values to try for settings that need no new fit. The best on validation data is kept."""
        return {}

    @abstractmethod
    def score(self, batch: Batch) -> ArrayLike:
        """One number per text, or one row of numbers; higher is more suspect."""

    def explain(self, batch: Batch) -> Sequence[Sequence[SuspectWord]] | None:
        """The suspect words of each text."""
        return None


def suspect(word: Word, weight: float, replacement: str | None = None) -> SuspectWord:
    return SuspectWord(
        word=word.text,
        field=word.field,
        start=word.start,
        end=word.end,
        weight=float(weight),
        replacement=replacement,
    )


def restored(text: Text, suspects: Iterable[SuspectWord]) -> Text:
    return replace(
        text,
        {
            Word(item.word, item.field, item.start, item.end): item.replacement
            for item in suspects
            if item.replacement is not None
        },
    )
