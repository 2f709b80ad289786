"""Synonyms that need only the model hub.

A small language model continues a line of a thesaurus. It offers antonyms now and then, so a
model of natural-language inference must agree that the word entails each proposal. Sentence
encoders do worse: they match a rare word by its spelling.
"""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from textattack_detect._console import progress
from textattack_detect._language.meaning import Entailment
from textattack_detect._language.synonyms.base import LIMIT, Synonyms
from textattack_detect._models import hub, shortcuts
from textattack_detect._models.batching import pad
from textattack_detect._text.typos import can_misspell
from textattack_detect._text.words import is_stop_word

PROPOSER = "HuggingFaceTB/SmolLM2-360M"
JUDGE = "cross-encoder/nli-MiniLM2-L6-H768"
# Only its vocabulary is read, to tell whole words from the starts of words.
WORD_LIST = "distilbert/distilbert-base-uncased"

_EXAMPLES = "Thesaurus\nimmense = huge\npurchased = bought\nwoes = troubles\n"
_MIN_PROBABILITY = 0.03
_STRICT_ENTAILMENT = 0.5
_LOOSE_ENTAILMENT = 0.1
_WORDS_PER_BATCH = 128


class HubSynonyms(Synonyms):
    def __init__(self, flag: str, *, strict: bool) -> None:
        self._min_entailment = _STRICT_ENTAILMENT if strict else _LOOSE_ENTAILMENT
        self._model = hub.load_model(transformers.AutoModelForCausalLM, PROPOSER, flag).float()
        self._tokenizer = hub.load_tokenizer(PROPOSER, flag)
        self._judge = Entailment(JUDGE, flag)
        listed = hub.load_tokenizer(WORD_LIST, flag).get_vocab()
        words = sorted(w for w in listed if w.isalpha() and can_misspell(w) and not is_stop_word(w))
        self._candidates = {
            ids[0]: word
            for word, ids in zip(words, self._ids([f" {word}" for word in words]), strict=True)
            if len(ids) == 1
        }
        self._proposed: dict[str, list[str]] = {}
        self._verdicts: dict[tuple[str, str], bool] = {}

    def proposals(self, words: Sequence[str], limit: int | None) -> dict[str, list[str]]:
        words = [word for word in words if can_misspell(word)]
        if new := [word for word in dict.fromkeys(words) if word not in self._proposed]:
            self._propose(new)
        return {word: self._proposed[word][: limit or LIMIT] for word in words}

    def confirmed(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in self._verdicts]:
            holds = (chance > self._min_entailment for chance in self._judge.entails(new))
            self._verdicts.update(zip(new, holds, strict=True))
        return [self._verdicts[pair] for pair in pairs]

    @torch.no_grad()
    def _propose(self, words: list[str]) -> None:
        """The examples are read once. A pass reads all the weights, so few passes are made."""
        device = self._model.device
        lines = dict(zip(words, self._ids([f"{word} =" for word in words]), strict=True))
        words = sorted(words, key=lambda word: len(lines[word]))
        for start in progress(range(0, len(words), _WORDS_PER_BATCH), "Finding synonyms"):
            batch = words[start : start + _WORDS_PER_BATCH]
            memory = copy.deepcopy(self._examples)
            memory.batch_repeat_interleave(len(batch))
            # Padding on the right needs no mask: no real token looks ahead.
            ids = pad([lines[word] for word in batch], 0).to(device)
            with shortcuts.inference(self._model):
                states = self._model.base_model(ids, past_key_values=memory).last_hidden_state
                ends = states[range(len(batch)), [len(lines[word]) - 1 for word in batch]]
                logits = self._model.get_output_embeddings()(ends)
            chances, tokens = logits.softmax(1).topk(round(1 / _MIN_PROBABILITY))
            for word, likely, own in zip(batch, chances > _MIN_PROBABILITY, tokens, strict=True):
                others = (self._candidates.get(token) for token in own[likely].tolist())
                # A start of the word is the model beginning to copy it.
                self._proposed[word] = [o for o in others if o and not word.startswith(o)]

    @functools.cached_property
    def _examples(self) -> Any:
        ids = torch.tensor(self._ids([_EXAMPLES]), device=self._model.device)
        return self._model.base_model(ids, use_cache=True).past_key_values

    def _ids(self, texts: list[str]) -> list[list[int]]:
        return list(self._tokenizer(texts, add_special_tokens=False)["input_ids"])
