"""TextAttack recipes. Each has `build(model_wrapper, **settings)`."""

import importlib
from typing import TYPE_CHECKING, Any

from textattack_detect import _defaults

if TYPE_CHECKING:
    from textattack_detect.recipes._alzantot import AlzantotTXL
    from textattack_detect.recipes._disguise import Disguise
    from textattack_detect.recipes._low_precision import with_quick_victim
    from textattack_detect.recipes._padding import Padding
    from textattack_detect.recipes._pruthi import PruthiGreedy, PruthiRandom
    from textattack_detect.recipes._runner import build
    from textattack_detect.recipes._sea import SEA
    from textattack_detect.recipes._strict_goals import harder
    from textattack_detect.recipes._wrapper import wrap

__all__ = [
    "SEA",
    "AlzantotTXL",
    "Disguise",
    "Padding",
    "PruthiGreedy",
    "PruthiRandom",
    "build",
    "harder",
    "with_quick_victim",
    "wrap",
]

_FUNCTIONS = (
    ("_strict_goals", "harder"),
    ("_runner", "build"),
    ("_low_precision", "with_quick_victim"),
    ("_wrapper", "wrap"),
)


def __getattr__(name: str) -> Any:
    """Import late: every `import textattack` registers these names, and few runs use them."""
    for module, class_name in [*_defaults.RECIPES.values(), *_FUNCTIONS]:
        if name == class_name:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
