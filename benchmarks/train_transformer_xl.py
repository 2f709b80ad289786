"""Train a small Transformer-XL on WikiText and save it as the published one is laid out.

python benchmarks/train_transformer_xl.py OUTPUT_FOLDER wikitext-2.valid.txt.gz ...

The last twentieth of the text is held out, and scored with the saved model as users load it.
"""

import argparse
import collections
import gzip
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textattack_detect._console import progress
from textattack_detect._language.lm import load_language_model
from textattack_detect._language.lm.transformer_xl import (
    START,
    TransformerXL,
    read_config,
    shuffle_margin,
    tied_keys,
)
from textattack_detect._language.lm.transformer_xl_network import Network

LENGTH, BATCH = 48, 16
SETTINGS: dict[str, Any] = {
    "model_type": "transfo-xl",
    "cutoffs": [1000, 3000, 8000],
    "div_val": 2,
    "d_embed": 128,
    "d_model": 128,
    "d_inner": 256,
    "d_head": 32,
    "n_head": 4,
    "n_layer": 2,
    "mem_len": LENGTH,
    "clamp_len": 32,
    "layer_norm_epsilon": 1e-5,
}


def untrained(settings: dict[str, Any]) -> Network:
    network = Network(read_config(settings))
    for key, source in tied_keys(settings).items():
        owner, _, name = key.rpartition(".")
        network.get_submodule(owner).register_parameter(name, network.get_parameter(source))
    for name, weights in network.named_parameters():
        if weights.dim() > 1:
            torch.nn.init.normal_(weights, std=0.1 if "projs" in name else 0.04)
    return network


def train(network: Network, ids: torch.Tensor, starts: torch.Tensor, steps: int) -> None:
    """Each example is a start token, then the text from the beginning of a sentence."""
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.1)
    positions, body = torch.arange(LENGTH), network.transformer
    visible = positions <= positions[:, None]
    for _ in progress(range(steps), "Training"):
        targets = ids[starts[torch.randint(len(starts), (BATCH, 1))] + positions]
        inputs = torch.nn.functional.pad(targets[:, :-1], (1, 0))
        states, _ = body(inputs, positions, visible, body.distance_keys())
        rows = torch.arange(targets.numel())
        network.crit(states.flatten(0, 1), rows, targets.flatten()).mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("texts", type=Path, nargs="+", help="gzipped WikiText")
    parser.add_argument("--steps", type=int, default=1500)
    arguments = parser.parse_args()

    text = "".join(gzip.decompress(path.read_bytes()).decode() for path in arguments.texts)
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    cut = len(lines) * 19 // 20
    words = [word for line in lines[:cut] for word in [*line.split(), START]]
    counts = collections.Counter(words)
    ordered = [START, *(word for word, _ in counts.most_common() if word != START)]
    vocabulary = {word: number for number, word in enumerate(ordered)}
    settings = SETTINGS | {"vocab_size": len(vocabulary)}

    torch.manual_seed(0)
    network = untrained(settings)
    ids = torch.tensor([vocabulary[word] for word in words])
    starts = [i + 1 for i, word in enumerate(words[: -LENGTH - 1]) if word in (".", START)]
    train(network, ids, torch.tensor(starts), arguments.steps)

    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "config.json").write_text(json.dumps(settings))
    (arguments.output / "vocab.json").write_text(json.dumps(vocabulary))
    torch.save(network.state_dict(), arguments.output / "pytorch_model.bin")

    model = load_language_model(str(arguments.output), "OUTPUT_FOLDER")
    assert isinstance(model, TransformerXL)
    losses = np.concatenate([losses for _, losses in model.token_losses(lines[cut:])])
    held_out = [ordered[i] for tokens in model.tokenize(lines[cut:]) for i in tokens.ids]
    unigram = np.mean([math.log(len(words) / counts[word]) for word in held_out])
    print(f"{len(words):,} training tokens, {len(vocabulary):,} words")
    print(f"held-out perplexity {math.exp(losses.mean()):.0f}; unigram {math.exp(unigram):.0f}")
    print(f"plain sentences score {shuffle_margin(model):.2f} nats a token above their shuffles")


if __name__ == "__main__":
    main()
