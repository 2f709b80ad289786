"""Read a Transformer-XL checkpoint without running any code in it, and check what was read."""

import dataclasses
import json
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from textattack_detect._language.lm.transformer_xl import START, UNKNOWN, TransformerXL
from textattack_detect._language.lm.transformer_xl_network import Config, Network
from textattack_detect._models import hub

# The published model's kind. The others need a different forward pass.
_REQUIRED = {
    "adaptive": True,
    "attn_type": 0,
    "pre_lnorm": False,
    "same_length": True,
    "untie_r": True,
}
PLAIN = (
    "It was one of the first films to be released in the United States .",
    "The city is on the north side of the river , and has a population of more than a million .",
    "He was born in London , and died at the end of the war .",
)
_SHUFFLED = (
    "the in was of to United one . first It the be States films released",
    "of the than , is a north and city the of million . on population river The more has a side",
    "the , of born at He war in . and was the died end London",
)
# In nats a token. Weights that do not match the vocabulary, or each other, give about 0.
_LEAST_MARGIN = 1.5


def load_transformer_xl(name: str, settings: Mapping[str, Any], flag: str) -> TransformerXL:
    """`settings` is the content of the model's `config.json`."""
    with hub.loading(name, flag):
        model = read_checkpoint(name, settings)
        margin = shuffle_margin(model)
        if not margin >= _LEAST_MARGIN:
            raise ValueError(
                f"plain English scores only {margin:.2f} nats a token above its shuffle, so "
                "the weights are untrained or do not belong to the vocabulary"
            )
    return model


def read_checkpoint(name: str, settings: Mapping[str, Any]) -> TransformerXL:
    config = read_config(settings)
    vocabulary = read_vocabulary(_fetch(name, ["vocab.json", "vocab.txt"]), config.vocab_size)
    weights = _read_weights(_fetch(name, ["model.safetensors", "pytorch_model.bin"]))
    network = build_network(config, weights, tied_keys(settings))
    return TransformerXL(network.to(hub.device()), vocabulary)


def shuffle_margin(model: TransformerXL) -> float:
    means = [float(losses.mean()) for _, losses in model.token_losses([*PLAIN, *_SHUFFLED])]
    return (sum(means[len(PLAIN) :]) - sum(means[: len(PLAIN)])) / len(PLAIN)


def read_config(settings: Mapping[str, Any]) -> Config:
    for key, value in _REQUIRED.items():
        if settings.get(key, value) != value:
            raise ValueError(f"a Transformer-XL with {key} = {settings[key]} is not supported")
    names = [field.name for field in dataclasses.fields(Config)]
    if missing := [name for name in names if name not in settings]:
        raise ValueError(f"config.json has no {missing[0]}")
    config = Config(**{name: settings[name] for name in names})
    if config.div_val < 2 or not config.cutoffs or config.mem_len < 1:
        raise ValueError("only a Transformer-XL with cutoffs, memory and div_val > 1 is supported")
    return config


def tied_keys(settings: Mapping[str, Any]) -> dict[str, str]:
    """Output weights, each with the embedding weights that it shares."""
    count = len(settings["cutoffs"]) + 1
    words = settings.get("tie_word_embeddings", settings.get("tie_weight", True))
    projections = settings.get("tie_projs", [False, *[True] * (count - 1)])
    return {
        f"crit.out_layers.{i}.weight": f"transformer.word_emb.emb_layers.{i}.weight"
        for i in range(count)
        if words
    } | {
        f"crit.out_projs.{i}": f"transformer.word_emb.emb_projs.{i}"
        for i in range(count)
        if projections[i]
    }


def read_vocabulary(path: Path, size: int) -> dict[str, int]:
    """JSON that maps words to ids or lists the words in order, or one word a line."""
    content = path.read_text(encoding="utf-8")
    words = (
        json.loads(content) if path.suffix == ".json" else content.removesuffix("\n").split("\n")
    )
    if isinstance(words, dict):
        # The attributes of transformers' tokenizer, saved as JSON, hold the mapping by this name.
        words = words.get("sym2idx", words)
    else:
        words = {word: number for number, word in enumerate(words)}
    if len(words) != size:
        raise ValueError(f"{path.name} has {len(words):,} words, and the model {size:,}")
    if set(words.values()) != set(range(size)):
        raise ValueError(f"{path.name} does not number its words from 0 to {size - 1:,}")
    if missing := [word for word in (START, UNKNOWN) if word not in words]:
        raise ValueError(f"{path.name} has no {missing[0]}")
    return dict(words)


def build_network(
    config: Config, weights: Mapping[str, torch.Tensor], tied: Mapping[str, str]
) -> Network:
    """Every weight must be used, and none left out. A file may hold tied weights only once."""
    with torch.device("meta"):
        network = Network(config)
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    twins = {**tied, **{source: key for key, source in tied.items()}}
    complete = {key: weights[twin] for key, twin in twins.items() if twin in weights} | {**weights}
    if missing := sorted(shapes.keys() - complete.keys()):
        raise ValueError(f"the checkpoint lacks {missing[0]}")
    if unused := sorted(complete.keys() - shapes.keys()):
        raise ValueError(f"the checkpoint has weights with no place in the model: {unused[0]}")
    for key, shape in shapes.items():
        if complete[key].shape != shape:
            raise ValueError(f"{key} has the shape {list(complete[key].shape)}, not {list(shape)}")
    network.load_state_dict(complete, assign=True)
    return network.float().requires_grad_(False).eval()


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError:
        # torch's own message advises loading it unsafely.
        raise ValueError(f"{path.name} is damaged, or holds more than weights") from None


def _fetch(name: str, file_names: Sequence[str]) -> Path:
    """The first of these files that the model has. Nothing else is downloaded."""
    failures = []
    for file_name in file_names:
        try:
            if path := hub.fetch(name, file_name):
                return path
        except ConnectionError as error:  # The next one may be in the cache.
            failures.append(error)
    raise failures[0] if failures else FileNotFoundError(f"it has no {' or '.join(file_names)}")
