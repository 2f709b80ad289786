"""The paraphrase attack, with Marian translators through French and Portuguese.

textattack attack --attack-from-file recipes/sea.py --model bert-base-uncased-sst2
"""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import SEA


def attack(model_wrapper: ModelWrapper) -> Attack:
    return SEA.build(model_wrapper)
