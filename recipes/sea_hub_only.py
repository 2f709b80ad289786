"""The paraphrase attack, with T5 translators through French and German.

textattack attack --attack-from-file recipes/sea_hub_only.py \
    --model-from-huggingface distilbert/distilbert-base-uncased-finetuned-sst-2-english \
    --dataset-from-file textattack_detect/_resources/reviews.tsv
"""

from textattack import Attack
from textattack.models.wrappers import ModelWrapper

from textattack_detect.recipes import SEA


def attack(model_wrapper: ModelWrapper) -> Attack:
    return SEA.build(model_wrapper, translators="t5")
