"""The table of scored texts, from which every figure about a detector or a guard is made.

It holds plain arrays, and neither texts nor models.
"""

import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from textattack_detect._monitor.calibration import texts_needed

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.intp]

BASELINE = "softmax"
TOGETHER = "together"
"""The name under which the joint scores of a monitor's several detectors stand."""
UNKNOWN = -1
"""Stands for a side or a target that a text does not have."""
STANDARD_RATES = {"at_1": 0.01, "at_5": 0.05}
"""The false-alarm rates that are reported beside a monitor's own, by the end of a figure's key."""


class Role(enum.IntEnum):
    """What a text counts for. A text that has two roles has two rows."""

    CLEAN = 0
    """A harmless text, on which a flag is a false alarm."""
    CALIBRATION = 1
    """A calibration text, which is used where no clean text is at hand. It has only scores."""
    ATTACK = 2
    """A successful attack, which a detector should catch."""
    TARGET = 3
    """An original that an attacker would aim at. Each accuracy is a share of these."""
    OTHER_ATTACK = 4
    """An attack that lowers the accuracy, but that a protocol or a harder goal does not count."""


@dataclass(frozen=True, kw_only=True)
class ScoredTexts:
    """Each array has one entry for each row. A side is a class as detectors see it."""

    roles: Integers
    groups: NDArray[np.uint64]
    """A number that the texts of one original share. They are resampled together."""
    targets: Integers
    """A number that a target shares with the attacks that fool the victim in its place."""
    true_sides: Integers
    victim_sides: Integers
    robust_sides: Integers
    flagged: Flags
    """Whether the guard flags the text."""
    scores: Mapping[str, Floats]
    """Each detector's scores. Higher is more suspect."""
    p_values: Mapping[str, Floats]
    fpr: float
    """The false-alarm rate that the guard is set to."""
    calibration_size: int

    def __len__(self) -> int:
        return len(self.roles)

    @property
    def is_attack(self) -> Flags:
        return np.asarray(self.roles == Role.ATTACK)

    @property
    def standard_rates(self) -> dict[str, float]:
        """Those of `STANDARD_RATES` that the calibration set is large enough for."""
        rates = STANDARD_RATES.items()
        return {end: rate for end, rate in rates if self.calibration_size >= texts_needed(rate)}

    def flags(self, detector: str | None = None, rate: float | None = None) -> Flags:
        """Return a detector's flags at a false-alarm rate, or with no arguments the guard's."""
        return self.flagged if detector is None else self.p_values[detector] <= (rate or self.fpr)

    def where(self, kept: Flags) -> Self:
        arrays: dict[str, Any] = {
            key: own[kept] for key, own in vars(self).items() if isinstance(own, np.ndarray)
        }
        return dataclasses.replace(
            self,
            **arrays,
            scores={name: own[kept] for name, own in self.scores.items()},
            p_values={name: own[kept] for name, own in self.p_values.items()},
        )

    def having(self, *roles: Role) -> Self:
        return self.where(np.isin(self.roles, roles))

    def clean_and_attacks(self) -> Self:
        return self.having(Role.CLEAN, Role.CALIBRATION, Role.ATTACK)

    def against_originals(self) -> Self:
        """Return the attacks, with their own originals as the clean texts."""
        is_fooled = np.isin(self.targets, self.targets[self.is_attack])
        pairs = self.where(self.is_attack | (is_fooled & (self.roles == Role.TARGET)))
        return dataclasses.replace(pairs, roles=np.where(pairs.is_attack, Role.ATTACK, Role.CLEAN))
