# The public names. Type checkers read this file, and so does lazy_loader in __init__.py.

from ._errors import DetectError as DetectError
from ._evaluate import Evaluation as Evaluation
from ._evaluate import evaluate as evaluate
from ._hardening.run import harden as harden
from ._io.lines import DataFile as DataFile
from ._io.logs import read_log as read_log
from ._io.records import AttackRecord as AttackRecord
from ._memory.memory import Memory as Memory
from ._memory.memory import Ruling as Ruling
from ._models.batch import Batch as Batch
from ._models.queries import max_queries as max_queries
from ._monitor.detection import Detection as Detection
from ._monitor.detection import ResultDetections as ResultDetections
from ._monitor.drift import DriftWatch as DriftWatch
from ._plugin.install import install as install
from ._public_monitor import Monitor as Monitor
from ._settings import About as About
from ._settings import Resource as Resource
from ._text.words import Word as Word
from .detectors._base import Detector as Detector
from .detectors._base import SuspectWord as SuspectWord
