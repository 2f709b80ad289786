"""Synonyms that need only the model hub.

A sentence encoder proposes words that lie close. It puts antonyms close too, so a model of
natural-language inference must agree that the word entails each proposal.
"""

import copy
import functools
from collections.abc import Sequence

from textattack_detect._cache import cache_path
from textattack_detect._io import storage
from textattack_detect._language.synonyms.base import LIMIT, Synonyms
from textattack_detect._language.word_vectors import WordVectors, embedded
from textattack_detect._language.words import is_stop_word
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.victim import load_classifier, softmax

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
JUDGE = "cross-encoder/nli-MiniLM2-L6-H768"
_MIN_COSINE = 0.5
_MIN_ENTAILMENT = 0.5


class HubSynonyms(Synonyms):
    def __init__(self, flag: str) -> None:
        self._encoder = Encoder.load(ENCODER, flag)
        self._judge = Encoder(*load_classifier(JUDGE, flag))
        self._verdicts: dict[tuple[str, str], bool] = {}

    @functools.cached_property
    def _candidates(self) -> WordVectors:
        """The encoder's own whole words: some 20,000 of the commonest in English."""
        words = sorted(
            word
            for word in self._encoder.tokenizer.get_vocab()
            if word.isascii() and word.isalpha() and len(word) > 2 and not is_stop_word(word)
        )
        path = cache_path("word-vectors", [self._encoder.fingerprint(), words])
        return WordVectors(
            words, storage.cached_array(path, lambda: embedded(words, self._encoder).matrix)
        )

    def within(self, vocabulary: Sequence[str]) -> Synonyms:
        narrowed = copy.copy(self)
        narrowed._candidates = embedded(vocabulary, self._encoder)
        return narrowed

    def proposals(self, words: Sequence[str], limit: int | None) -> dict[str, list[str]]:
        return self._candidates.nearest(embedded(words, self._encoder), limit or LIMIT, _MIN_COSINE)

    def confirmed(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in self._verdicts]:
            probabilities = softmax(self._judge.logits(self._judge.tokens(new)))
            entailment = probabilities[:, self._judge.model.config.label2id["entailment"]]
            self._verdicts.update(zip(new, (entailment > _MIN_ENTAILMENT).tolist(), strict=True))
        return [self._verdicts[pair] for pair in pairs]
