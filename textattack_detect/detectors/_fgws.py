"""Suspect texts that lose their prediction when rare words give way to frequent synonyms."""

import functools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from textattack_detect._defaults import DETECTOR_METHODS
from textattack_detect._errors import DetectError
from textattack_detect._language.spelling.lexicon import in_dictionary
from textattack_detect._language.synonyms import KEYWORDS, LIMIT, Synonyms, WordNet, load_synonyms
from textattack_detect._models.batch import Batch
from textattack_detect._settings import About, Resource
from textattack_detect._text import Text
from textattack_detect._text.budgets import Budget, afforded
from textattack_detect._text.words import Word, find_words, in_case_of, is_stop_word
from textattack_detect.detectors._base import SuspectWord, restored
from textattack_detect.detectors._geometry import Floats
from textattack_detect.detectors._readings import ABOUT_SPELLER, SPELLER, SpellingDetector

_FLAG = "--detector-setting fgws.synonyms=SOURCE"
_UNTUNED_PERCENTILE = 90.0
_MAX_REMEMBERED_WORDS = 200_000
# The budget for looking up strings that are no known word. A model takes up to a token for each of
# their bytes, and a few more for each look-up.
_UNKNOWN_WORD_BYTES = Budget(640, 0.6)
_LOOK_UP_BYTES = 4


@dataclass
class FGWS(SpellingDetector):
    """Confidence lost to frequency-guided word substitutions (Mozes et al. 2021).

    score(x) = max(0, p(y | x) - p(y | x')), where y is the prediction and x' has each rare word
    replaced by its most frequent synonym, and each disguised one as the speller reads it.

    A word is rare if its log count in the reference is below `percentile` of the word types. Stop
    words stay, and a typo of one letter is not mended.

    Mozes, Stenetorp, Kleinberg & Griffin, "Frequency-Guided Word Substitutions for Detecting
    Textual Adversarial Examples", EACL 2021.
    """

    needs = "probabilities; a source of synonyms"
    cost = "one more victim pass, and a look-up of each new rare word"
    needs_scores = True
    method_version = DETECTOR_METHODS["fgws"]
    repairs = True
    explanation_rank = 3

    synonyms: Annotated[
        tuple[str, ...],
        Resource("any of hub, wordnet, counter-fitted, lists and vector files", keywords=KEYWORDS),
    ] = ("hub",)
    percentile: Annotated[
        float | None, About("words below it are rare; none: tuned on attacks, or else 90", 0, 100)
    ] = None
    neighbours: Annotated[
        int | None, About("nearest words from vectors; none: WordNet's mean count, or else 10", 1)
    ] = None
    speller: Annotated[str | None, Resource(f"{ABOUT_SPELLER}; none: as published")] = SPELLER

    def prepare(self, sample: Batch) -> None:
        _ = self._context
        if not self._sources:
            raise DetectError("synonyms must name at least one source.")

    def fit(self, reference: Batch) -> None:
        words = (word.text.lower() for text in reference.texts for word in find_words(text))
        counts = Counter(filter(reference.may_store, words))
        if not counts:
            raise DetectError("the reference holds no words that are English, or in five texts.")
        self.state = {
            "counts": dict(sorted(counts.items())),
            "neighbours": self.neighbours or self._mean_wordnet_count(list(counts)) or LIMIT,
            "note": f"synonyms: {', '.join(self.synonyms)}",
        }

    def choices(self) -> dict[str, list[float]]:
        return {"percentile": [10.0 * n for n in range(11)]} if self.percentile is None else {}

    def score(self, batch: Batch) -> Floats:
        repaired = list(map(restored, batch.texts, self.explain(batch)))
        return np.maximum(batch.confidence_lost(repaired), 0)

    def explain(self, batch: Batch) -> list[list[SuspectWord]]:
        percentile = _UNTUNED_PERCENTILE if self.percentile is None else self.percentile
        threshold = float(np.percentile(self._type_frequencies, percentile))
        rare = [self._rare_words(text, threshold) for text in batch.texts]
        substitutes = self._substitutes(word.text.lower() for words in rare for word in words)
        found = [
            [
                SuspectWord.of(
                    word,
                    self._frequency(other) - self._frequency(word.text.lower()),
                    in_case_of(word.text, other),
                )
                for word in words
                if (other := substitutes[word.text.lower()])
            ]
            for words in rare
        ]
        return self._with_readings(batch, found, float(self._type_frequencies.max()))

    def _rare_words(self, text: Text, threshold: float) -> list[Word]:
        """Return the rare content words.

        Strings that are no known word count only as far as the budget goes, the shortest first.
        """
        rare = [
            word
            for word in find_words(text)
            if self._frequency(word.text.lower()) < threshold and not is_stop_word(word.text)
        ]
        distinct = dict.fromkeys(word.text.lower() for word in rare)
        unknown = [w for w in distinct if not (w in self.state["counts"] or in_dictionary(w))]
        costs = [len(own.encode()) + _LOOK_UP_BYTES for own in unknown]
        paid = afforded(costs, [1] * len(unknown), _UNKNOWN_WORD_BYTES.of(text, self._scripts))
        left_out = {own for own, is_paid in zip(unknown, paid, strict=True) if not is_paid}
        return [word for word in rare if word.text.lower() not in left_out]

    def _frequency(self, word: str) -> float:
        return math.log1p(self.state["counts"].get(word, 0))

    def _substitutes(self, words: Iterable[str]) -> dict[str, str | None]:
        """Return each word's most frequent synonym, if that is more frequent than the word."""
        found = {word: self._remembered.get(word, "") for word in words}
        new = [word for word, other in found.items() if other == ""]
        found.update(dict.fromkeys(new))
        for source in self._narrowed_sources if new else ():
            waiting = {
                word: sorted(others, key=self._frequency, reverse=True)
                for word, others in source.proposals(new, self.state["neighbours"]).items()
            }
            # Confirming can be costly, so go down each word's list only as far as needed.
            while pairs := [
                (word, others.pop(0))
                for word, others in waiting.items()
                if others and self._frequency(others[0]) > self._frequency(found[word] or word)
            ]:
                for (word, other), holds in zip(pairs, source.confirmed(pairs), strict=True):
                    if holds:
                        found[word] = other
        if len(self._remembered) < _MAX_REMEMBERED_WORDS:
            self._remembered.update(found)
        return found

    def _mean_wordnet_count(self, words: list[str]) -> int | None:
        for source in self._sources:
            if isinstance(source, WordNet):
                return math.ceil(sum(map(len, source.proposals(words, None).values())) / len(words))
        return None

    @functools.cached_property
    def _sources(self) -> list[Synonyms]:
        # The paper takes a word's nearest vectors however far they are.
        return [load_synonyms(name, _FLAG, strict=False) for name in self.synonyms]

    @functools.cached_property
    def _narrowed_sources(self) -> list[Synonyms]:
        return [source.within(list(self.state["counts"])) for source in self._sources]

    @functools.cached_property
    def _type_frequencies(self) -> Floats:
        return np.array([self._frequency(word) for word in self.state["counts"]])

    @functools.cached_property
    def _remembered(self) -> dict[str, str | None]:
        return {}
