"""Any causal model of transformers as a LanguageModel."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import transformers

from textattack_detect._console import notice
from textattack_detect._language.lm.base import Branch, LanguageModel, Tokens, Tree, packs
from textattack_detect._models import hub
from textattack_detect._models.acceleration import fast_matmul
from textattack_detect._models.families import length_groups, pad

# Every token of a pass has a logit for each entry of the vocabulary, so this bounds the memory.
_TOKENS_PER_PASS = 1024
_TOLERANCE = 5e-3


class _Window(NamedTuple):
    ids: list[int]
    """The input tokens, and one more token to predict."""
    scored: int
    """How many of the last tokens are scored. The rest is context."""


class CausalModel(LanguageModel):
    def __init__(self, model: Any, tokenizer: Any, start_id: int) -> None:
        # GPT-2 and its kin have no unknown words, and name the end token as the unknown one.
        special = (tokenizer.bos_token_id, tokenizer.eos_token_id)
        unknown_id = None if tokenizer.unk_token_id in special else tokenizer.unk_token_id
        super().__init__(start_id, unknown_id)
        self.model = model
        self.tokenizer = tokenizer
        self.window = min(hub.window(model, tokenizer), _TOKENS_PER_PASS)
        self._selects_logits = "logits_to_keep" in inspect.signature(model.forward).parameters

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        encoded = self.tokenizer(
            list(texts),
            add_special_tokens=False,
            return_offsets_mapping=True,
            split_special_tokens=True,
            verbose=False,
        )
        return list(map(Tokens, encoded["input_ids"], encoded["offset_mapping"]))

    def _losses(self, rows: Sequence[list[int]]) -> Iterator[tuple[int, int, torch.Tensor]]:
        places, windows = [], []
        for row, ids in enumerate(rows):
            first = 0
            while first < len(ids):
                start = _context_start(first + 1, self.window)
                end = min(len(ids), start + self.window)
                places.append((row, first))
                windows.append(_Window([self.start_id, *ids[start:end]], end - first))
                first = end
        for number, losses in self._window_losses(windows):
            yield *places[number], losses

    def _window_losses(self, windows: Sequence[_Window]) -> Iterator[tuple[int, torch.Tensor]]:
        lengths = [len(window.ids) - 1 for window in windows]
        for group in length_groups(lengths, _TOKENS_PER_PASS, self.device):
            # Padding on the right needs no mask: no real token looks ahead.
            ids = pad([windows[i].ids for i in group], self.start_id).to(self.device)
            first = min(lengths[i] - windows[i].scored for i in group)
            columns = torch.arange(first, ids.shape[1] - 1, device=self.device)
            scores = self._log_probabilities(ids[:, :-1], columns)
            losses = -scores.gather(2, ids[:, first + 1 :, None])[..., 0]
            for values, i in zip(losses, group, strict=True):
                yield i, values[: lengths[i] - first][-windows[i].scored :]

    def _branch_losses(
        self, trunk: list[int], branches: Sequence[Branch]
    ) -> Iterator[torch.Tensor]:
        score = self._from_tree if self._reads_trees else self._from_separate_passes
        context = self.window // 2  # The other half is for the branches.
        for start, group in itertools.groupby(
            branches, lambda branch: _context_start(branch.attach, context)
        ):
            moved = (Branch(attach - start, ids) for attach, ids in group)
            for pack in packs(moved, self.window - context):
                yield score([self.start_id, *trunk[start + 1 : start + pack[-1].attach]], pack)

    def _from_tree(self, trunk: list[int], branches: Sequence[Branch]) -> torch.Tensor:
        tree = Tree(trunk, branches, self.device)
        mask = torch.where(tree.visible, 0.0, torch.finfo(self.model.dtype).min)
        scores = self._log_probabilities(
            tree.ids[None],
            tree.rows,
            position_ids=tree.positions[None],
            attention_mask=mask[None, None].to(self.model.dtype),
        )
        return tree.summed(-scores[0, tree.row_of_target, tree.targets])

    def _from_separate_passes(self, trunk: list[int], branches: Sequence[Branch]) -> torch.Tensor:
        windows = [_Window([*trunk[:attach], *ids], len(ids)) for attach, ids in branches]
        losses = dict(self._window_losses(windows))
        return torch.stack([losses[i].sum() for i in range(len(windows))]).cpu()

    @functools.cached_property
    def _reads_trees(self) -> bool:
        """Whether a tree in one pass gives the losses of separate passes.

        Recurrent models, and some with local attention or ALiBi, ignore or refuse the mask.
        """
        ids = self.tokenize(["The old man and the sea"])[0].ids
        # A long trunk shows up attention that counts distances by place, not by position.
        trunk = [self.start_id, *itertools.islice(itertools.cycle(ids), self.window // 2 - 1)]
        branches = [Branch(1, ids[-2:]), Branch(2, ids[:3])]
        expected = self._from_separate_passes(trunk, branches)
        with contextlib.suppress(AssertionError, IndexError, RuntimeError, TypeError, ValueError):
            if torch.allclose(self._from_tree(trunk, branches), expected, atol=_TOLERANCE):
                return True
        notice(
            f"a {type(self.model).__name__} cannot share one prefix among candidates; each gets "
            "its own pass, which gives the same ranking more slowly."
        )
        return False

    @torch.inference_mode()
    def looks_ahead(self) -> bool:
        """Return true for a masked model such as BERT, which transformers also loads as causal."""
        ids = torch.tensor([[self.start_id, 1, 1], [self.start_id, 2, 3]], device=self.device)
        one, other = self._log_probabilities(ids, torch.tensor([0], device=self.device))
        return not torch.allclose(one, other, atol=_TOLERANCE)

    def _log_probabilities(
        self, ids: torch.Tensor, columns: torch.Tensor, **inputs: torch.Tensor
    ) -> torch.Tensor:
        inputs.setdefault("attention_mask", torch.ones_like(ids))
        with fast_matmul():
            if self._selects_logits:
                logits = self.model(ids, use_cache=False, logits_to_keep=columns, **inputs).logits
            else:
                logits = self.model(ids, use_cache=False, **inputs).logits[:, columns]
        return torch.log_softmax(logits.float(), -1)


def _context_start(inputs: int, size: int) -> int:
    """Return how many tokens to drop so that `inputs` fit `size`, in steps of half that size."""
    stride = max(1, size // 2)
    return max(0, -((size - inputs) // stride) * stride)


def load_causal_model(name: str, flag: str) -> CausalModel:
    model = hub.load_model(transformers.AutoModelForCausalLM, name, flag)
    tokenizer = hub.load_tokenizer(name, flag)
    if not tokenizer.is_fast:
        raise hub.unfit(
            name, "has no fast tokenizer, so its tokens cannot be placed in a text", flag
        )
    starts = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.cls_token_id)
    start_id = next((token for token in starts if token is not None), None)
    if start_id is None:
        raise hub.unfit(name, "has no start or end token to put before a text", flag)
    language_model = CausalModel(model, tokenizer, start_id)
    if language_model.looks_ahead():
        raise hub.unfit(name, "is not a left-to-right language model", flag)
    return language_model
