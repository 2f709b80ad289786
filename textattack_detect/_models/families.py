"""How a family of transformers is read and batched, so that no text affects another."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from transformers.models.auto import modeling_auto

from textattack_detect._errors import DetectError
from textattack_detect._models import hub
from textattack_detect._models.pauses import pause_point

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

# Past this size a CPU gains nothing and a GPU little, while memory keeps growing.
_TOKENS_PER_BATCH = {"cpu": 2048}
_TOKENS_PER_ACCELERATOR_BATCH = 16384
# On a CPU, one more pass over the weights costs about as much as this many tokens.
_MOST_CPU_PADDING = 64


@dataclass(frozen=True)
class Reading:
    """How one model's texts are cut, padded, batched and pooled."""

    pooling: Pooling
    """Which token's state a classification head reads, or the mean of all."""
    window: int
    """The most tokens that the model reads of a text."""
    pad_id: int
    pads_left: bool
    mixes_lengths: bool
    """Whether texts of different lengths may share a batch, as padding changes nothing."""
    shortest: int = 1
    """The fewest tokens that the model takes."""
    counted_id: int | None = None
    """A token that all texts of a batch must hold equally often, as BART's head demands."""
    spares_padding: bool = True
    """Whether a batch may end early to save padding. It is false only for format-1 monitors."""


Rule = Callable[[Any, Any], Reading]
"""Gives the `Reading` of a model and its tokenizer.

Today's rule is `reading_of`. Others exist only so that monitors of format 1 read their models as
they did when they were fitted. `Victim.read_by` and `Reading.spares_padding` serve them alone, too.
"""


def reading_of(model: Any, tokenizer: Any) -> Reading:
    """Return how this model must be read. It sets the config's pad token if that has none."""
    config, pad_id = model.config, _pad_id(model, tokenizer)
    # A class of the user's own may pool over the padding, whatever its family.
    stock = type(model).__module__.startswith("transformers.models.")
    has_mask = "attention_mask" in tokenizer.model_input_names
    ignores_padding = config.model_type in IGNORE_PADDING and pad_id == config.pad_token_id
    return Reading(
        pooling=_pooling(config),
        window=hub.window(model, tokenizer),
        pad_id=pad_id,
        pads_left=config.model_type == "xlnet",
        mixes_lengths=stock and has_mask and ignores_padding,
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
    """Return the token to pad with. The config's comes first, as a decoder's head looks for it."""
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


def length_groups(
    lengths: Sequence[int], token_budget: int, device: torch.device, spares_padding: bool = True
) -> Iterator[list[int]]:
    """Yield the texts' numbers in groups of similar length that fit the budget when padded."""
    most_padding = _MOST_CPU_PADDING if spares_padding and device.type == "cpu" else math.inf
    group: list[int] = []
    tokens = 0
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        pause_point()
        padded = len(group) * lengths[row]
        if group and (padded + lengths[row] > token_budget or padded - tokens > most_padding):
            yield group
            group, tokens = [], 0
        group.append(row)
        tokens += lengths[row]
    if group:
        yield group


def pad(
    rows: Sequence[Sequence[int]], value: int, left: bool = False, shortest: int = 0
) -> torch.Tensor:
    width = max(shortest, *map(len, rows))
    fills = [[value] * (width - len(row)) for row in rows]
    return torch.tensor(
        [[*fill, *row] if left else [*row, *fill] for row, fill in zip(rows, fills, strict=True)]
    )


def padded_batches(
    encoded: Mapping[str, Sequence[Sequence[int]]], reading: Reading, device: torch.device
) -> Iterator[tuple[list[int], dict[str, torch.Tensor], torch.Tensor]]:
    """Cut a tokenizer's output into batches: the texts' numbers, the inputs and the mask."""
    alike = defaultdict(list)
    for row, ids in enumerate(encoded["input_ids"]):
        counted = reading.counted_id is not None and ids.count(reading.counted_id)
        alike[0 if reading.mixes_lengths else len(ids), counted].append(row)
    budget = _TOKENS_PER_BATCH.get(device.type, _TOKENS_PER_ACCELERATOR_BATCH)
    for members in alike.values():
        lengths = [len(encoded["input_ids"][row]) for row in members]
        for group in length_groups(lengths, budget, device, reading.spares_padding):
            rows, shape = [members[i] for i in group], (reading.pads_left, reading.shortest)
            fills = {"input_ids": reading.pad_id}
            inputs = {
                name: pad([values[row] for row in rows], fills.get(name, 0), *shape)
                for name, values in encoded.items()
            }
            mask = pad([[1] * lengths[i] for i in group], 0, *shape)
            yield rows, {name: each.to(device) for name, each in inputs.items()}, mask.to(device)
