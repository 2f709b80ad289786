"""Everything that a monitor has learned."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from textattack_detect._models.victim import Victim
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import Identity
from textattack_detect._monitor.manifest import VERSION
from textattack_detect._monitor.seen import Seen
from textattack_detect._text import Text
from textattack_detect._text.allow_list import AllowList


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
