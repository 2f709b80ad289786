"""Random typos. Copy, change, and run with `textattack attack --attack-from-file THIS_FILE`."""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import PruthiRandom


def attack(model_wrapper: ModelWrapper) -> Attack:
    # `textattack-detect list recipes` shows every setting.
    return PruthiRandom.build(model_wrapper, max_steps=None, max_share=None)
