"""Language models small enough to build in a test."""

import json
import zlib
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers

XL_EXPECTED = Path(__file__).parents[1] / "data" / "transformer_xl_expected.json"
# The published model in miniature: four ranges, tied weights, and distances clamped in memory.
XL_SETTINGS = {
    "vocab_size": 60,
    "cutoffs": [10, 20, 45],
    "div_val": 2,
    "d_embed": 32,
    "d_model": 32,
    "d_inner": 48,
    "d_head": 8,
    "n_head": 3,
    "n_layer": 3,
    "mem_len": 16,
    "clamp_len": 10,
    "layer_norm_epsilon": 1e-5,
    "same_length": True,
    "untie_r": True,
    "pre_lnorm": False,
}


def seeded_weights(shapes):
    """The same in every release of NumPy and torch, and large enough for every term to matter."""
    return {
        key: torch.tensor(
            np.random.RandomState(zlib.crc32(key.encode())).normal(
                float(key.endswith("layer_norm.weight")), 0.2, shape
            ),
            dtype=torch.float32,
        )
        for key, shape in shapes.items()
    }


def save_causal_model(folder, config_class=None, **settings):
    """A random model with byte-level tokens, in which most words take several."""
    pieces = tokenizers.ByteLevelBPETokenizer(trim_offsets=False)
    pieces.train_from_iterator(
        ["a good film is a fine film and the plot is good"] * 2,
        vocab_size=300,
        special_tokens=["<end>"],
        show_progress=False,
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, eos_token="<end>", unk_token="<end>"
    )
    sizes = {
        "vocab_size": len(tokenizer),
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 64,
        "initializer_range": 0.3,
    }
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = (config_class or transformers.GPT2Config)(**sizes | settings)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def save_transformer_xl(folder):
    """One that has learnt the three sentences of the loader's check by heart."""
    # Imported late: the script that writes the expected values runs on an old transformers.
    from textattack_detect._language.lm.transformer_xl import PLAIN, read_config
    from textattack_detect._language.lm.transformer_xl_network import Network

    words = list(dict.fromkeys(["<eos>", "<unk>", *" ".join(PLAIN).split()]))
    sizes = {"vocab_size": len(words), "cutoffs": [10, 20], "n_layer": 1}
    settings = XL_SETTINGS | sizes | {"model_type": "transfo-xl"}
    network = Network(read_config(settings))
    shapes = {key: value.shape for key, value in network.named_parameters()}
    network.load_state_dict(seeded_weights(shapes), strict=False)
    optimiser, body = torch.optim.Adam(network.parameters(), 0.01), network.transformer
    for sentence in PLAIN * 40:
        ids = torch.tensor([0, *map(words.index, sentence.split())])
        positions = torch.arange(len(ids) - 1)
        visible = positions <= positions[:, None]
        states, _ = body(ids[None, :-1], positions, visible, body.distance_keys())
        optimiser.zero_grad()
        network.crit(states[0], positions, ids[1:]).mean().backward()
        optimiser.step()
    (folder / "config.json").write_text(json.dumps(settings))
    (folder / "vocab.json").write_text(json.dumps(words))
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    return str(folder)
