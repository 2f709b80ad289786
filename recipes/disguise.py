"""Disguises. Copy, change, and run with `textattack attack --attack-from-file THIS_FILE`."""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import Disguise


def attack(model_wrapper: ModelWrapper) -> Attack:
    # `textattack-detect list recipes` shows every setting.
    return Disguise.build(model_wrapper, kinds=("leet", "spaced", "scripts"))
