"""The built-in detectors. Pass an instance to `Monitor.fit`, or just its name."""

from textattack_detect.detectors._base import Detector as _Detector
from textattack_detect.detectors._combined import Combined
from textattack_detect.detectors._disp import DISP
from textattack_detect.detectors._fgws import FGWS
from textattack_detect.detectors._format1 import FirstCombined as _FirstCombined
from textattack_detect.detectors._gradmask import GradMask
from textattack_detect.detectors._lm import LM
from textattack_detect.detectors._mahalanobis import MLE, RDE
from textattack_detect.detectors._neighbours import LID, MDRE
from textattack_detect.detectors._softmax import Softmax

__all__ = ["DISP", "FGWS", "LID", "LM", "MDRE", "MLE", "RDE", "Combined", "GradMask", "Softmax"]

EARLIER_METHODS: tuple[type[_Detector], ...] = (_FirstCombined,)
"""Earlier methods of built-in detectors, which only stored monitors still use."""
