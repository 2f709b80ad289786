"""Transformer-XL as a LanguageModel: its tokenizer, its scoring, and its checkpoint's files.

The package has its own, because that of transformers 4.57 raises on any input.

A model needs config.json, vocab.json or vocab.txt, and model.safetensors or pytorch_model.bin. No
code in them runs, and vocab.pkl is never read. The tests compare a small seeded model with
transformers 4.35.2.
"""

import dataclasses
import itertools
import json
import pickle
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from textattack_detect._language.lm.base import Branch, LanguageModel, Tokens, Tree, packs
from textattack_detect._language.lm.transformer_xl_network import Config, Memory, Network
from textattack_detect._models import hub
from textattack_detect._models.families import length_groups, pad

_SAME_LENGTH_FORMS = str.maketrans(
    "\u2018\u2019`\u00b4\u201c\u201d\u201e\u00ab\u00bb", "''''" + '"' * 5
)
_TOKEN = re.compile(
    r"""
      (?P<joiner> (?<=[^\W_])-(?=[^\W_]) | (?<=\d)[.,](?=\d) )
    | (?P<quotes> '' )
    | <unk> | @[-.,]@
    | (?: (?<=[^\W\d_])'(?=[^\W\d_]) | (?<=\d)'(?=s) | (?<=\s)'(?=(?:s|t|d|m|re|ve|ll)\b) )?
      [^\W_]+ (?: \.[^\W\d_][^\W_]* )* (?P<stop> \.(?!\.|\d) )?
    | \.{2,} | -{2,} | \S
    """,
    re.VERBOSE,
)

START = "<eos>"
UNKNOWN = "<unk>"
# These two bound the size of attention. The scores do not depend on them.
_SEGMENT = 256
_TOKENS_PER_PASS = 1024

# The published model has these settings. Others would need a different forward pass.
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
# Plain English must beat its shuffle by so many nats a token. Weights that do not match the
# vocabulary, or each other, give about 0.
_LEAST_MARGIN = 1.5


def wikitext_tokens(text: str, vocabulary: Container[str]) -> Iterator[tuple[str, int, int]]:
    """Yield each token with its span: `well-made` gives `well`, `@-@`, `made`.

    WikiText was made with the Moses tokenizer, which reports no places. These are its rules for
    English, with the vocabulary in place of its list of abbreviations.
    """
    for match in _TOKEN.finditer(text.translate(_SAME_LENGTH_FORMS)):
        token, (start, end) = match.group(), match.span()
        if match["joiner"]:
            yield f"@{token}@", start, end
        elif match["quotes"]:
            yield '"', start, end
        elif match["stop"] and not _is_abbreviation(token, vocabulary):
            yield token[:-1], start, end - 1
            yield ".", end - 1, end
        else:
            yield token, start, end


def _is_abbreviation(token: str, vocabulary: Container[str]) -> bool:
    """Return whether the token keeps its stop. Some in the vocabulary did so by accident."""
    return token in vocabulary and ("." in token[:-1] or (token[0].isupper() and len(token) <= 5))


class TransformerXL(LanguageModel):
    def __init__(self, network: Network, vocabulary: Mapping[str, int]) -> None:
        super().__init__(vocabulary[START], vocabulary[UNKNOWN])
        self.network = network
        self.vocabulary = vocabulary
        with torch.no_grad():
            self.distance_keys = torch.nn.Buffer(network.transformer.distance_keys())

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        unknown = self.vocabulary[UNKNOWN]
        return [
            Tokens(
                [self.vocabulary.get(word, unknown) for word, _, _ in tokens],
                [(start, end) for _, start, end in tokens],
            )
            for tokens in (list(wikitext_tokens(text, self.vocabulary)) for text in texts)
        ]

    def _losses(self, rows: Sequence[list[int]]) -> Iterator[tuple[int, int, torch.Tensor]]:
        widths = [max(1, len(ids)) for ids in rows]
        for group in length_groups(widths, _TOKENS_PER_PASS, self.device):
            ids = pad([[self.start_id, *rows[row]] for row in group], 0).to(self.device)
            lengths = torch.tensor([len(rows[row]) for row in group], device=self.device)
            memories: list[Memory] = []
            for first in range(0, ids.shape[1] - 1, _SEGMENT):
                positions = torch.arange(first, min(first + _SEGMENT, ids.shape[1] - 1))
                positions = positions.to(self.device)
                visible = positions <= positions[:, None]
                states, memories = self.network.transformer(
                    ids[:, positions], positions, visible, self.distance_keys, memories
                )
                memories = self._latest(memories)
                real = positions < lengths[:, None]
                real_rows, targets = real.flatten().nonzero()[:, 0], ids[:, positions + 1][real]
                losses = self.network.crit(states.flatten(0, 1), real_rows, targets)
                for row, values in zip(group, losses.split(real.sum(1).tolist()), strict=True):
                    if len(values):
                        yield row, first, values

    def _branch_losses(
        self, trunk: list[int], branches: Sequence[Branch]
    ) -> Iterator[torch.Tensor]:
        trunk = trunk[: branches[-1].attach]
        groups = itertools.groupby(branches, lambda branch: (branch.attach - 1) // _SEGMENT)
        by_start = {number * _SEGMENT: list(group) for number, group in groups}
        memories: list[Memory] = []
        for first in range(0, len(trunk), _SEGMENT):
            segment = trunk[first : first + _SEGMENT]
            moved = (Branch(attach - first, ids) for attach, ids in by_start.get(first, []))
            # A segment with no branches must still enter the memory.
            for pack in list(packs(moved, _TOKENS_PER_PASS - _SEGMENT)) or [[]]:
                tree = Tree(segment, pack, self.device)
                positions = first + tree.positions
                states, extended = self.network.transformer(
                    tree.ids[None], positions, tree.visible, self.distance_keys, memories
                )
                rows = tree.rows[tree.row_of_target]
                yield tree.summed(self.network.crit(states[0], rows, tree.targets))
            memories = self._latest(extended, without=len(tree.ids) - len(segment))

    def _latest(self, memories: Sequence[Memory], without: int = 0) -> list[Memory]:
        """Return as much memory as later tokens can see, without the last `without` inputs."""
        end = memories[0].keys.shape[2] - without
        kept = slice(max(0, end - self.network.config.mem_len), end)
        return [Memory(keys[:, :, kept], values[:, :, kept]) for keys, values in memories]


def load_transformer_xl(name: str, settings: Mapping[str, Any], flag: str) -> TransformerXL:
    """Read a checkpoint, and check that it knows English. `settings` is its `config.json`."""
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
    """Return the names of output weights, each with that of the embeddings that it shares."""
    count = len(settings["cutoffs"]) + 1
    words = settings.get("tie_word_embeddings", settings.get("tie_weight", True))
    projections = settings.get("tie_projs", [False, *[True] * (count - 1)])
    tied = {}
    for i in range(count):
        if words:
            tied[f"crit.out_layers.{i}.weight"] = f"transformer.word_emb.emb_layers.{i}.weight"
        if projections[i]:
            tied[f"crit.out_projs.{i}"] = f"transformer.word_emb.emb_projs.{i}"
    return tied


def read_vocabulary(path: Path, size: int) -> dict[str, int]:
    """Read JSON that maps words to ids or lists the words in order, or one word a line."""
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
    """Build the network, and refuse missing or unused weights. Tied ones may come only once."""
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
    """Return the first of these files that the model has. Nothing else is downloaded."""
    failures = []
    for file_name in file_names:
        try:
            if path := hub.fetch(name, file_name):
                return path
        except ConnectionError as error:  # The next one may be in the cache.
            failures.append(error)
    raise failures[0] if failures else FileNotFoundError(f"it has no {' or '.join(file_names)}")
