"""The interface that every detector has, whether it is built in or a user's own."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from textattack_detect._models.batch import Batch
from textattack_detect._text import Text, digest, fields
from textattack_detect._text.words import Word, replace


@dataclass(frozen=True, kw_only=True, slots=True)
class SuspectWord:
    """A word that may have been attacked: `text[start:end]`, or `text[field][start:end]`."""

    word: str
    start: int
    end: int
    weight: float
    """Higher is more suspect. The scale is the detector's own."""
    field: int = 0
    replacement: str | None = None

    @classmethod
    def of(cls, word: Word, weight: float, replacement: str | None = None) -> Self:
        place = {"field": word.field, "start": word.start, "end": word.end}
        return cls(word=word.text, weight=float(weight), replacement=replacement, **place)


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
    needs_layers: ClassVar[bool] = False
    """Whether it reads the victim's layers. If so, `all` leaves it out for a black box."""
    needs_scores: ClassVar[bool] = False
    """Whether it reads the victim's confidence. If so, it refuses one that gives only labels."""
    self_trains: ClassVar[bool] = False
    """Whether, with no attack log, its columns are weighed on self-made adversaries."""
    always_self_trains: ClassVar[bool] = False
    """Whether it learns from self-made adversaries even when there is a log."""
    rising: ClassVar[bool] = False
    """Whether every column is a sign of attack, so that none may get a negative weight."""
    repairs: ClassVar[bool] = False
    """Whether `explain` proposes replacements."""
    explanation_rank: ClassVar[int] = 0
    """Among a monitor's detectors that explain, or that reconsider, the highest rank is used."""

    seed: int = 0
    """Set by the monitor. Draw from private generators: global ones steer later attacks."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    @functools.cached_property
    def state(self) -> dict[str, Any]:
        """What it learned: arrays, lists of arrays and JSON values. "note" is shown to the user."""
        return {}

    @functools.cached_property
    def key(self) -> Hashable:
        """A key of its own for `Batch.remember`. Its id could pass to a later detector."""
        return object()

    def generator_for(self, text: Text) -> np.random.Generator:
        """Return a generator fixed by the seed and the text, so no score depends on its batch."""
        return np.random.default_rng([self.seed, digest(*fields(text))])

    def prepare(self, sample: Batch) -> None:  # noqa: B027
        """Load or check what the detector needs, so that a run stops before any long work."""

    def fit(self, reference: Batch) -> None:  # noqa: B027
        """Learn from clean text, into `state`."""

    def train(self, clean: Batch, attacked: Batch) -> None:  # noqa: B027
        """After `fit`, learn into `state` from other clean texts and from attacks on the victim.

        The attacks come from the user's log, or else from the monitor's own search.
        """

    def adapt(self, sample: Batch) -> bool:
        """Bring `state` up to date for a retrained victim, from a few hundred clean texts or fewer.

        Return False, with `state` as it was, if only a new fit can do that. Otherwise the columns
        keep their weights, so they must keep their scale.
        """
        return not self.state

    def near_words(self, words: Sequence[str]) -> Mapping[str, Sequence[str]]:
        """Return what the monitor's search may swap each word for. Others get random words."""
        return {}

    def choices(self) -> Mapping[str, Sequence[Any]]:
        """Return values to try for settings that need no new fit. Validation data picks one."""
        return {}

    @abstractmethod
    def score(self, batch: Batch) -> ArrayLike:
        """Return one number per text, or one row of numbers. Higher is more suspect."""

    def column_names(self) -> Sequence[str]:
        """Return the names of the numbers in such a row, for a suite's ablation."""
        return ()

    def explain(self, batch: Batch) -> Sequence[Sequence[SuspectWord]] | None:
        """Return the suspect words of each text, or None if it cannot name any."""
        return None

    def reconsider(self, batch: Batch) -> ArrayLike | None:
        """Return the evidence for each class if the text was attacked, shaped as `batch.logits`.

        The highest is a flagged text's robust prediction. It must come from what the text says, and
        not from how suspect it is, or an attacker could turn an answer by causing a flag.
        """
        return None

    def undoes(self, original: str, written: str) -> bool:
        """Return whether it restores this word in any context. An evading attacker avoids those."""
        return False


def restored(text: Text, suspects: Iterable[SuspectWord]) -> Text:
    return replace(
        text,
        {
            Word(item.word, item.field, item.start, item.end): item.replacement
            for item in suspects
            if item.replacement is not None
        },
    )
