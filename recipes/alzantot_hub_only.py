"""The genetic attack with small models from the hub, and no other download.

textattack attack --model bert-base-uncased-imdb --attack-from-file recipes/alzantot_hub_only.py
"""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import AlzantotTXL


def attack(model_wrapper: ModelWrapper) -> Attack:
    return AlzantotTXL.build(model_wrapper, synonyms="hub", language_model="distilbert/distilgpt2")
