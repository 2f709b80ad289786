"""Padding. Copy, change, and run with `textattack attack --attack-from-file THIS_FILE`."""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import Padding


def attack(model_wrapper: ModelWrapper) -> Attack:
    # `textattack-detect list recipes` shows every setting.
    return Padding.build(model_wrapper, filler=None, max_words=600)
