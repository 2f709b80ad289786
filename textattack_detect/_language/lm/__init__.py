"""Load a left-to-right language model by hub name or folder."""

import transformers

from textattack_detect._language.lm.base import LanguageModel, Slot, TokenLosses
from textattack_detect._language.lm.causal import load_causal_model
from textattack_detect._language.lm.transformer_xl import load_transformer_xl
from textattack_detect._models import hub

__all__ = ["LanguageModel", "Slot", "TokenLosses", "load_language_model"]


def load_language_model(name: str, flag: str) -> LanguageModel:
    """Load the model. Any failure is one line that names `flag`, the way to pick another."""
    with hub.loading(name, flag):
        # AutoConfig would import transformers' own, deprecated Transformer-XL.
        settings, _ = transformers.PretrainedConfig.get_config_dict(**hub.address(name))
    hub.pin(name, settings.get("_commit_hash"))
    if settings.get("model_type") == "transfo-xl":
        return load_transformer_xl(name, settings, flag)
    return load_causal_model(name, flag)
