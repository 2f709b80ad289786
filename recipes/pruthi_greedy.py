"""Greedy typos. Copy, change, and run with `textattack attack --attack-from-file THIS_FILE`."""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import PruthiGreedy


def attack(model_wrapper: ModelWrapper) -> Attack:
    # `textattack-detect list recipes` shows every setting.
    return PruthiGreedy.build(model_wrapper, max_share=0.25, exhaustive=False)
