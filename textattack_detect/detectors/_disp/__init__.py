"""Find corrupted words, restore them, and see what that does to the prediction."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from textattack_detect._defaults import DETECTOR_METHODS
from textattack_detect._errors import DetectError
from textattack_detect._io.storage import expanded
from textattack_detect._language.corruption import Corrupter
from textattack_detect._language.passages import BLOCK_PASSAGES, Cut, Passage, passages_of, thinned
from textattack_detect._language.word_vectors import (
    WordVectors,
    embedded,
    read_vectors,
    whole_words,
)
from textattack_detect._models.batch import Batch
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.frozen import FrozenTextEncoder, FrozenWordEncoder
from textattack_detect._settings import About, Resource
from textattack_detect._text import Text
from textattack_detect._text.words import Word, in_case_of
from textattack_detect.detectors._base import SuspectWord, restored
from textattack_detect.detectors._disp import recovery
from textattack_detect.detectors._disp.discriminator import Discriminator
from textattack_detect.detectors._disp.recovery import Originals, Recovery
from textattack_detect.detectors._geometry import Floats
from textattack_detect.detectors._readings import ABOUT_SPELLER, SPELLER, SpellingDetector

_MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_EPOCHS = 12
_NEIGHBOURS = 20
_TYPO_SHARE = 0.4
_ESTIMATOR_WORDS = 40_000
_MAX_REFERENCE_WORDS = 50_000
_COMMON_FILE_WORDS = 30_000
# Under a sure prediction, a word is suspect from the first of these probabilities.
# From the second, it is replaced even if it is no typo.
_LIKELY = 0.5
_CERTAIN = 0.95
_LEARNED = "discriminator/"


@dataclass
class DISP(SpellingDetector):
    """Confidence lost when words that look corrupted are restored (Zhou et al. 2019).

    score(x) = p(y | x) - p(y | x'), where y is the prediction and x' has the words that a
    discriminator finds replaced by those that their context and spelling suggest. Disguised words
    are replaced as the speller reads them.

    The discriminator is fine-tuned on reference texts with random typos and near words, and also
    sees how common a word is. The estimator is a linear map from a frozen encoder's state at a
    masked word to that word's vector. Recovery takes the word nearest to the estimate and to the
    word as written, and favours frequent ones.

    Below the confidence `sure`, every suspect is replaced, and the worst of several repairs counts.
    From there up, only misspellings and very clear cases are. So a part of its strength against
    synonyms comes from attacks that stop near the decision boundary.

    Zhou, Jiang, Chang & Wang, "Learning to Discriminate Perturbations for Blocking Adversarial
    Attacks in Text Classification", EMNLP 2019.
    """

    needs = "probabilities; two small transformers, trained for some minutes"
    cost = "a discriminator pass; with suspects, an estimator pass and 1 to 3 victim passes"
    needs_scores = True
    method_version = DETECTOR_METHODS["disp"]
    repairs = True
    explanation_rank = 4

    discriminator: Annotated[str, Resource("the encoder that is fine-tuned to find words")] = (
        _MINI_LM
    )
    estimator: Annotated[str, Resource("the masked language model that reads their context")] = (
        "distilbert/distilbert-base-uncased"
    )
    vectors: Annotated[str, Resource("a sentence encoder, or a file such as fastText's .vec")] = (
        _MINI_LM
    )
    training_words: Annotated[int, About("words that the discriminator trains on", 100)] = 240_000
    learning_rate: Annotated[float, About("the discriminator's; 5e-5 suits BERT-base", 0, 1)] = 2e-4
    threshold: Annotated[float, About("a word is suspect above this probability", 0, 1)] = 0.2
    sure: Annotated[float, About("from this confidence, only clear cases are repaired", 0, 1)] = (
        0.98
    )
    candidates: Annotated[int, About("repairs tried on a text below that confidence", 1, 20)] = 3
    speller: Annotated[str | None, Resource(f"{ABOUT_SPELLER}; none: as published")] = SPELLER

    def prepare(self, sample: Batch) -> None:
        _ = self._context
        for name, encoder in (("discriminator", self._body), ("estimator", self._estimator)):
            if not encoder.is_bert_like:
                raise DetectError(f"{name} must be a BERT-like model with a fast tokenizer.")
        if self._estimator.tokenizer.mask_token is None:
            raise DetectError(f"estimator must have a mask token, and {self.estimator!r} has none.")
        # A saved detector holds the vectors that it needs from a file.
        if not self.state.get("vectors_from_file"):
            _ = self._word_source

    def fit(self, reference: Batch) -> None:
        rng = np.random.default_rng(self.seed)
        passages = [passage for text in reference.texts for passage, _ in passages_of(text)]
        # Sorted, or the stored vocabulary would spell out the reference's first texts.
        words = sorted(word.lower() for passage in passages for word in passage.words)
        counts = Counter(filter(reference.may_store, words))
        vocabulary = self._vocabulary([w for w, _ in counts.most_common(_MAX_REFERENCE_WORDS)])
        projection = recovery.fit_projection(
            self._estimator, _drawn(passages, _ESTIMATOR_WORDS, 1, rng), vocabulary, rng
        )
        near = vocabulary.nearest(vocabulary.of(counts), _NEIGHBOURS, min_cosine=0)
        corrupter = Corrupter(counts, near, rng, rare_share=0)
        self._discriminator = Discriminator(self._body, counts, self.seed)
        self._discriminator.learn(
            _drawn(passages, self.training_words, _MAX_EPOCHS, rng),
            lambda passage: corrupter.at_random(passage.words, _TYPO_SHARE),
            self.learning_rate,
            rng,
        )
        self.state = {
            "counts": dict(counts),
            "words": vocabulary.words,
            "vectors": vocabulary.unit,
            "vectors_from_file": isinstance(self._word_source, WordVectors),
            "projection": projection,
            "note": f"discriminator: {self.discriminator}; estimator: {self.estimator}",
            **{_LEARNED + name: array for name, array in self._discriminator.learned().items()},
        }

    def score(self, batch: Batch) -> Floats:
        return batch.confidence_lost(list(map(restored, batch.texts, self.explain(batch))))

    def explain(self, batch: Batch) -> list[list[SuspectWord]]:
        return batch.remember(
            self.key, lambda: self._with_readings(batch, self._suspects(batch), 1)
        )

    def _suspects(self, batch: Batch) -> list[list[SuspectWord]]:
        """Return each text's suspect words, with the replacements that cost the most confidence.

        A sure prediction is repaired sparingly, as a wrong repair of it costs the most accuracy.
        """
        unsure = batch.probabilities.max(axis=1) < self.sure
        thresholds = np.where(unsure, self.threshold, max(self.threshold, _LIKELY))
        cuts = ((row, *cut) for row, text in enumerate(batch.texts) for cut in self._cut(text))
        found: list[list[tuple[Word, float, list[str]]]] = [[] for _ in batch.texts]
        while block := list(itertools.islice(cuts, BLOCK_PASSAGES)):
            for row, word, probability, originals in self._find(block, thresholds):
                repairs = unsure[row] or originals.misspelled or probability > _CERTAIN
                kept = self.candidates if unsure[row] else int(repairs)
                found[row].append((word, probability, originals.words[:kept]))

        def repair(row: int, rank: int) -> Iterator[SuspectWord]:
            for word, probability, own in found[row]:
                meant = in_case_of(word.text, own[rank % len(own)]) if own else None
                yield SuspectWord.of(word, probability, meant)

        def repaired(rank: int) -> list[Text]:
            return [restored(text, repair(row, rank)) for row, text in enumerate(batch.texts)]

        losses = [batch.confidence_lost(repaired(rank)) for rank in range(self.candidates)]
        # Rounding keeps a batch's padding from choosing between equals.
        return [list(repair(*best)) for best in enumerate(np.round(losses, 3).argmax(0).tolist())]

    def _cut(self, text: Text) -> Cut:
        return thinned(self._body, list(passages_of(text)), text, self._scripts)

    def _find(
        self, cut: list[tuple[int, Passage, list[Word]]], thresholds: Floats
    ) -> list[tuple[int, Word, float, Originals]]:
        """Return each word above its text's threshold, with its probability and originals."""
        passages = [passage for _, passage, _ in cut]
        probabilities = self._discriminator.probabilities(passages)
        masked, flagged, written = [], [], []
        for (row, passage, words), own in zip(cut, probabilities, strict=True):
            masked.append(np.flatnonzero(own > thresholds[row]).tolist())
            flagged += [(row, words[i], float(own[i])) for i in masked[-1]]
            written += [passage.words[i].lower() for i in masked[-1]]
        if not flagged:
            return []
        originals = self._recovery(
            written,
            recovery.estimates(self._estimator, self.state["projection"], passages, masked),
            self._observed(list(dict.fromkeys(written))),
        )
        return [(*place, found) for place, found in zip(flagged, originals, strict=True)]

    def _vocabulary(self, reference_words: list[str]) -> WordVectors:
        source = self._word_source
        if isinstance(source, WordVectors):
            common = filter(str.isalpha, source.words[:_COMMON_FILE_WORDS])
            return source.of(dict.fromkeys([*reference_words, *common]))
        whole = whole_words(source)
        others = embedded([word for word in reference_words if word not in whole.rows], source)
        return WordVectors(whole.words + others.words, np.vstack([whole.matrix, others.matrix]))

    def _observed(self, words: list[str]) -> WordVectors:
        source = None if self.state["vectors_from_file"] else self._word_source
        if isinstance(source, FrozenTextEncoder):
            return embedded(words, source)
        return self._known.of(words)

    @functools.cached_property
    def _body(self) -> Encoder:
        return Encoder.load(self.discriminator, _flag("discriminator"))

    @functools.cached_property
    def _estimator(self) -> FrozenWordEncoder:
        return FrozenWordEncoder(self.estimator, _flag("estimator"))

    @functools.cached_property
    def _word_source(self) -> FrozenTextEncoder | WordVectors:
        path = expanded(self.vectors)
        if path.is_file():
            return read_vectors(path, _flag("vectors"))
        return FrozenTextEncoder(self.vectors, _flag("vectors"))

    @functools.cached_property
    def _discriminator(self) -> Discriminator:
        discriminator = Discriminator(self._body, self.state["counts"], self.seed)
        discriminator.restore({key.removeprefix(_LEARNED): v for key, v in self.state.items()})
        return discriminator

    @functools.cached_property
    def _known(self) -> WordVectors:
        return WordVectors(self.state["words"], self.state["vectors"])

    @functools.cached_property
    def _recovery(self) -> Recovery:
        return Recovery(self._known, self.state["counts"], self.candidates)


def _flag(setting: str) -> str:
    return f"--detector-setting disp.{setting}=NAME"


def _drawn(
    passages: list[Passage], words: int, epochs: int, rng: np.random.Generator
) -> list[Passage]:
    rounds = (rng.permutation(len(passages)) for _ in range(epochs))
    drawn = []
    for number in itertools.chain.from_iterable(rounds):
        if words <= 0:
            break
        drawn.append(passages[number])
        words -= len(passages[number].words)
    return drawn
