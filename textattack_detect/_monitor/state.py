"""Everything that a monitor has learned, and the hashes of the texts that it was made from."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textattack_detect._likeness.profile import Profile
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import Identity
from textattack_detect._monitor.manifest import VERSION
from textattack_detect._text import Text, digest, group_key, privacy
from textattack_detect._text.allow_list import AllowList

_KEPT_CALIBRATIONS = 10


@dataclass(frozen=True)
class SeenTexts:
    hashes: Mapping[str, NDArray[np.uint64]]
    """The hashes of the texts in each role: fit, training and calibration."""
    common: frozenset[str]
    """The private words that are frequent enough to count in a hash. Rarer ones are blanked."""

    @classmethod
    def of(cls, roles: Mapping[str, Sequence[Text]]) -> "SeenTexts":
        empty = cls({}, privacy.common_words(text for texts in roles.values() for text in texts))
        return cls({role: empty._hashed(texts) for role, texts in roles.items()}, empty.common)

    @property
    def sizes(self) -> dict[str, int]:
        return {role: len(hashes) for role, hashes in self.hashes.items()}

    def with_role(self, role: str, texts: Iterable[Text]) -> Self:
        return replace(self, hashes={**self.hashes, role: self._hashed(texts)})

    def with_more(self, role: str, texts: Iterable[Text]) -> Self:
        joined = np.union1d(self.hashes[role], self._hashed(texts))
        return replace(self, hashes={**self.hashes, role: joined})

    def holds(self, texts: Iterable[Text]) -> NDArray[np.bool_]:
        return np.isin(self._hashed(texts), np.concatenate(list(self.hashes.values())))

    def key(self, text: Text) -> str:
        return group_key(privacy.redacted(text, self.common))

    def _hashed(self, texts: Iterable[Text]) -> NDArray[np.uint64]:
        return np.array([digest(self.key(text)) for text in texts], dtype=np.uint64)


def secret_of(hashes: NDArray[np.uint64]) -> str:
    """Return a key that only someone with the monitor, or with all of its reference, can know."""
    return hashlib.sha256(hashes.tobytes()).hexdigest()


class Calibration(NamedTuple):
    """What one threshold rests on. `MonitorState` explains the fields."""

    calibration: NDArray[np.float64]
    baseline: NDArray[np.float64]
    hashes: NDArray[np.uint64]
    calibration_source: str
    fpr: float


def kept(earlier: Sequence[Calibration]) -> tuple[Calibration, ...]:
    """Return the latest of these calibrations, and always the first, which is the fit's."""
    return (earlier[0], *earlier[1:][1 - _KEPT_CALIBRATIONS :])


class SavedState(NamedTuple):
    """What a folder held when a monitor was last loaded from it or saved to it."""

    key: str
    allow_list: AllowList


@dataclass(frozen=True)
class MonitorState:
    victim: Victim
    identity: Identity
    probes: list[Text]
    fitted: list[Fitted]
    calibration: NDArray[np.float64]
    """Scores: calibration texts x detectors."""
    calibration_source: str
    baseline: NDArray[np.float64]
    """The calibration texts' `softmax` scores, which every evaluation compares with."""
    seen: SeenTexts
    fpr: float
    seed: int
    versions: dict[str, str]
    revisions: dict[str, str]
    """The commit of each hub model that the victim and the detectors were loaded from."""
    memory_profile: Callable[[], Profile]
    """It may have to ask the victim, so it is made only for a monitor that is saved or served."""
    memory_key: str
    allow_list: AllowList = field(default_factory=AllowList)
    fitted_as: int = VERSION
    """The format of the release that fitted it."""
    earlier: tuple[Calibration, ...] = ()
    """The calibrations that were replaced, with the latest last."""
    folders: Mapping[Path, SavedState] = field(default_factory=dict)
    """What each folder last held, so that a save notices others' writes. This is not stored."""
