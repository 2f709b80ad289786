"""Transformer-XL as a LanguageModel. That of transformers 4.57 raises on any input.

WikiText was made with the Moses tokenizer, which reports no places. These are its rules for
English, with the vocabulary standing in for its list of abbreviations.

A model needs config.json, vocab.json or vocab.txt, and model.safetensors or pytorch_model.bin. No
code in them runs, and vocab.pkl is never read. The tests compare a small seeded model with
transformers 4.35.2.
"""

import itertools
import re
from collections.abc import Container, Iterator, Mapping, Sequence

import torch

from textattack_detect._language.lm.base import Branch, LanguageModel, Tokens, Tree, packs
from textattack_detect._language.lm.transformer_xl_network import Memory, Network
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

START, UNKNOWN = "<eos>", "<unk>"
# These two bound the size of attention. The scores do not depend on them.
_SEGMENT = 256
_TOKENS_PER_PASS = 1024


def wikitext_tokens(text: str, vocabulary: Container[str]) -> Iterator[tuple[str, int, int]]:
    """Each token with its span: `well-made` gives `well`, `@-@`, `made`."""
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
    """WikiText's vocabulary also holds ordinary words that kept a full stop by accident."""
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
                losses = self.network.crit(
                    states.flatten(0, 1),
                    real.flatten().nonzero()[:, 0],
                    ids[:, positions + 1][real],
                )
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
                states, extended = self.network.transformer(
                    tree.ids[None],
                    first + tree.positions,
                    tree.visible,
                    self.distance_keys,
                    memories,
                )
                rows = tree.rows[tree.row_of_target]
                yield tree.summed(self.network.crit(states[0], rows, tree.targets))
            memories = self._latest(extended, without=len(tree.ids) - len(segment))

    def _latest(self, memories: Sequence[Memory], without: int = 0) -> list[Memory]:
        """As much as later tokens can see, leaving out the last `without` inputs."""
        end = memories[0].keys.shape[2] - without
        kept = slice(max(0, end - self.network.config.mem_len), end)
        return [Memory(keys[:, :, kept], values[:, :, kept]) for keys, values in memories]
