"""An instructed model's rewrites. Copy, change, and run with `--attack-from-file THIS_FILE`."""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import Rewrite


def attack(model_wrapper: ModelWrapper) -> Attack:
    # `textattack-detect list recipes` shows every setting.
    return Rewrite.build(model_wrapper, writer="HuggingFaceTB/SmolLM2-1.7B-Instruct")
