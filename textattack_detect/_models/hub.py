"""Load models and tokenizers by hub name or folder, or stop and say how to pick another."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from textattack_detect._errors import DetectError, first_line

# What TextAttack assumes when a tokenizer states no limit.
_DEFAULT_WINDOW = 512
_UNSTATED_WINDOW = 10**9


def device() -> torch.device:
    """CUDA when present. TextAttack's own variable, TA_DEVICE, overrides that."""
    return torch.device(os.environ.get("TA_DEVICE", "cuda" if torch.cuda.is_available() else "cpu"))


@contextlib.contextmanager
def loading(name: str, flag: str) -> Iterator[None]:
    """Turn any failure to load `name` into one line that names `flag`, the way to pick another."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except DetectError:
        raise
    except Exception as error:  # The hub client, safetensors and transformers share no base.
        raise DetectError(
            f"cannot load {name!r} ({first_line(error)}). Pick another with {flag}."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def load_tokenizer(name: str, flag: str) -> Any:
    with loading(name, flag):
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def load_model(auto_class: Any, name: str, flag: str, *, complete: bool = True) -> Any:
    """Load in eval mode. With `complete`, refuse a checkpoint that would leave random weights."""
    # Building a model draws from torch's generator, which a running attack may depend on.
    with loading(name, flag), torch.random.fork_rng(devices=[]):
        model, report = auto_class.from_pretrained(
            name, output_loading_info=True, trust_remote_code=False
        )
    if complete and report["missing_keys"]:
        raise DetectError(
            f"{name!r} has no trained {type(model).__name__} weights "
            f"({sorted(report['missing_keys'])[0]} is missing). Pick another with {flag}."
        )
    return model.to(device()).eval()


def window(model: Any, tokenizer: Any) -> int:
    """The most tokens that the model reads at once."""
    stated = int(tokenizer.model_max_length)
    limit = _DEFAULT_WINDOW if stated > _UNSTATED_WINDOW else stated
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    return min(limit, positions) if positions > 0 else limit
