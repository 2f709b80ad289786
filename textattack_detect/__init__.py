"""Attack recipes and adversarial-text detectors for TextAttack.

The public interface is the names here and those of `detectors` and `recipes`. They are
imported on first use, so that `import textattack_detect` loads neither torch nor TextAttack.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from textattack_detect._errors import DetectError as DetectError
    from textattack_detect._evaluate import Evaluation as Evaluation
    from textattack_detect._evaluate import evaluate as evaluate
    from textattack_detect._io.lines import DataFile as DataFile
    from textattack_detect._io.logs import read_log as read_log
    from textattack_detect._io.records import AttackRecord as AttackRecord
    from textattack_detect._models.batch import Batch as Batch
    from textattack_detect._monitor.detection import Detection as Detection
    from textattack_detect._monitor.detection import ResultDetections as ResultDetections
    from textattack_detect._monitor.drift import DriftWatch as DriftWatch
    from textattack_detect._plugin.install import install as install
    from textattack_detect._public_monitor import Monitor as Monitor
    from textattack_detect._settings import About as About
    from textattack_detect._settings import Resource as Resource
    from textattack_detect._text.words import Word as Word
    from textattack_detect.detectors._base import Detector as Detector
    from textattack_detect.detectors._base import SuspectWord as SuspectWord

_HOMES = {
    "About": "_settings",
    "AttackRecord": "_io.records",
    "Batch": "_models.batch",
    "DataFile": "_io.lines",
    "DetectError": "_errors",
    "Detection": "_monitor.detection",
    "Detector": "detectors._base",
    "DriftWatch": "_monitor.drift",
    "Evaluation": "_evaluate",
    "Monitor": "_public_monitor",
    "Resource": "_settings",
    "ResultDetections": "_monitor.detection",
    "SuspectWord": "detectors._base",
    "Word": "_text.words",
    "evaluate": "_evaluate",
    "install": "_plugin.install",
    "read_log": "_io.logs",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
