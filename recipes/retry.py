"""A person who tries again. Copy, change, and run with `--attack-from-file THIS_FILE`."""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import Retry


def attack(model_wrapper: ModelWrapper) -> Attack:
    # `textattack-detect list recipes` shows every setting.
    return Retry.build(model_wrapper, tries=20, padding=True, markup=True)
