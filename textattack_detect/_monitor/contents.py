"""Everything that a monitor has learned."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textattack_detect._models.victim import Victim
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import Identity
from textattack_detect._monitor.manifest import VERSION
from textattack_detect._monitor.seen import Seen
from textattack_detect._text import Text
from textattack_detect._text.allow_list import AllowList


class EarlierCalibration(NamedTuple):
    """What a recalibration replaced, under the names that `Contents` has for it."""

    calibration: NDArray[np.float64]
    baseline: NDArray[np.float64]
    hashes: NDArray[np.uint64]
    calibration_source: str
    fpr: float


class SavedState(NamedTuple):
    """What a folder held when a monitor was last loaded from it or saved to it."""

    key: str
    allow_list: AllowList


@dataclass(frozen=True)
class Contents:
    victim: Victim
    identity: Identity
    probes: list[Text]
    fitted: list[Fitted]
    calibration: NDArray[np.float64]
    """Scores: calibration texts x detectors."""
    calibration_source: str
    baseline: NDArray[np.float64]
    """The calibration texts' `softmax` scores, which every evaluation compares with."""
    seen: Seen
    fpr: float
    seed: int
    versions: dict[str, str]
    revisions: dict[str, str]
    """The commit of each hub model that the victim and the detectors were loaded from."""
    allow_list: AllowList = field(default_factory=AllowList)
    fitted_as: int = VERSION
    """The format of the release that fitted it."""
    earlier: tuple[EarlierCalibration, ...] = ()
    """The latest comes last."""
    folders: Mapping[Path, SavedState] = field(default_factory=dict)
    """So that a save can tell what others have written there meanwhile. This is not stored."""
