"""Any character at any place. Copy, change, and run with `--attack-from-file THIS_FILE`."""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import Charmer


def attack(model_wrapper: ModelWrapper) -> Attack:
    # `textattack-detect list recipes` shows every setting.
    return Charmer.build(model_wrapper, max_edits=10, places=20)
