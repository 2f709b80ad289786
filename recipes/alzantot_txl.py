"""The genetic attack with Liu et al.'s resources: counter-fitted vectors and Transformer-XL.

textattack attack --model bert-base-uncased-imdb --attack-from-file recipes/alzantot_txl.py
"""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import AlzantotTXL


def attack(model_wrapper: ModelWrapper) -> Attack:
    return AlzantotTXL.build(model_wrapper)
