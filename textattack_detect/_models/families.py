"""How a family of transformers is read, so that a text gets the answer that it gets alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from transformers.models.auto import modeling_auto

from textattack_detect._errors import DetectError
from textattack_detect._models import hub

Pooling = Literal["first", "last", "mean"]

# The tests show that padding changes nothing for these. Convolutions, Fourier transforms and sparse
# attention do read it, so any other model gets batches of one length.
IGNORE_PADDING = frozenset(
    {
        *("albert", "bert", "camembert", "deberta", "deberta-v2", "distilbert", "electra"),
        *("longformer", "modernbert", "mpnet", "roberta", "xlm-roberta", "xlnet"),
        *("bart", "t5", "gemma", "gpt2", "llama", "mistral", "qwen2", "qwen3"),
    }
)


@dataclass(frozen=True)
class Reading:
    pooling: Pooling
    """Where a classification head reads."""
    window: int
    pad_id: int
    pads_left: bool
    mixes_lengths: bool
    shortest: int = 1
    """The fewest tokens that the model takes."""
    counted_id: int | None = None
    """A token that the texts of a batch must hold equally often."""
    spares_padding: bool = True
    """Whether a batch may end early, where more texts would need much padding."""


Rule = Callable[[Any, Any], Reading]
"""From a model and its tokenizer."""


def reading_of(model: Any, tokenizer: Any) -> Reading:
    config, pad_id = model.config, _pad_id(model, tokenizer)
    # A class of the user's own may pool over the padding, whatever its family.
    stock = type(model).__module__.startswith("transformers.models.")
    has_mask = "attention_mask" in tokenizer.model_input_names
    return Reading(
        pooling=_pooling(config),
        window=hub.window(model, tokenizer),
        pad_id=pad_id,
        pads_left=config.model_type == "xlnet",
        mixes_lengths=stock
        and has_mask
        and config.model_type in IGNORE_PADDING
        and pad_id == config.pad_token_id,
        shortest=getattr(config, "downsampling_rate", 1),
        counted_id=config.eos_token_id if config.is_encoder_decoder else None,
    )


def reads_last_token(config: Any) -> bool:
    causal = config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return bool(config.is_encoder_decoder or (causal and not masked))


def _pooling(config: Any) -> Pooling:
    stated = getattr(config, "classifier_pooling", None) or getattr(config, "summary_type", None)
    if stated == "mean":
        return "mean"
    return "last" if reads_last_token(config) and stated != "first" else "first"


def _pad_id(model: Any, tokenizer: Any) -> int:
    """A decoder's head reads the last token that is not its config's pad, so that one wins."""
    stated = model.config.pad_token_id
    if stated is not None and stated >= 0:
        return int(stated)
    # A tokenizer that ends each text with its pad token would hide that end from the head.
    end = tokenizer("a")["input_ids"][-1:]
    choices = [getattr(tokenizer, f"{kind}_token_id") for kind in ("pad", "eos", "unk", "bos")]
    pad_id = next((choice for choice in choices if choice not in (None, *end)), None)
    if pad_id is None:
        raise DetectError("the tokenizer has no token to pad with; set its pad_token.")
    if stated is None:
        model.config.pad_token_id = pad_id
    return int(pad_id)
