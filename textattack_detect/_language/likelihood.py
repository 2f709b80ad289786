"""Load a left-to-right language model by hub name or folder."""

from textattack_detect._language.causal_lm import load_causal_model
from textattack_detect._language.language_model import LanguageModel, Slot, TokenLosses

__all__ = ["LanguageModel", "Slot", "TokenLosses", "load_language_model"]


def load_language_model(name: str, flag: str) -> LanguageModel:
    """Any failure is one line that names `flag`, the way to pick another model."""
    return load_causal_model(name, flag)
