"""The first method of `combined` with its speller, for monitors that hold it. It only scores."""

import functools
import itertools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from textattack_detect._models.batch import Batch
from textattack_detect._settings import Resource
from textattack_detect._text import Text, fields
from textattack_detect._text.words import (
    MAX_WORD_LETTERS,
    Word,
    find_words,
    in_case_of,
    is_stop_word,
    replace,
    stop_words,
)
from textattack_detect.detectors._base import SuspectWord
from textattack_detect.detectors._combined import heads
from textattack_detect.detectors._combined.method import SECOND
from textattack_detect.detectors._combined.reader import Reader
from textattack_detect.detectors._combined.signals import Findings, saliencies, weighted_share
from textattack_detect.detectors._geometry import Floats, log_of, margins
from textattack_detect.detectors._readings import WordCountingDetector

# These are in nats. Typos seldom touch a word's ends, and attacks seldom touch function words.
_END_PENALTY = 3.0
_STOP_WORD_PENALTY = 3.0
_NUMBER = re.compile(r"\d+[a-z]{0,2}")
_REMEMBERED_WORDS = 100_000

_MASKED_FROM = 0.2
_SUSPECT_FROM = 0.5
_USUAL_SHARE = 0.05


class _FirstSpeller:
    """Mends split words, look-alikes and single slips, from a list of known words alone."""

    def __init__(self, counts: Mapping[str, int], common: Sequence[str]) -> None:
        """`counts` are the reference's words, and `common` further ones, the commonest first."""
        self._counts = counts
        listed = dict.fromkeys([*common, *counts, *sorted(stop_words())])
        # The place in the list decides between words that are equally frequent in the reference.
        self._known = {word: place / len(listed) for place, word in enumerate(listed)}
        self._by_length: dict[int, list[str]] = defaultdict(list)
        for word in filter(str.isalpha, self._known):
            self._by_length[len(word)].append(word)
        self._nearest = functools.lru_cache(_REMEMBERED_WORDS)(self._nearest_known)

    def corrections(self, text: Text) -> dict[Word, str]:
        """Return the misspelt words with their corrections. A split word's second half gets ""."""
        words, parts = find_words(text), fields(text)
        found: dict[Word, str] = {}
        for left, right in itertools.pairwise(words):
            gap = parts[left.field][left.end : right.start]
            if left.field == right.field and left not in found and self._is_split(left, gap, right):
                found |= {left: left.text + right.text, right: ""}
        for word in words:
            if word not in found and (right_word := self._nearest(word.text.lower())):
                found[word] = in_case_of(word.text, right_word)
        return found

    def _is_split(self, left: Word, gap: str, right: Word) -> bool:
        halves = (left.text.lower(), right.text.lower())
        if not _visible(gap):
            return "".join(halves) in self._known
        unseen = any(half not in self._counts for half in halves)
        return gap == " " and unseen and "".join(halves) in self._counts

    def _nearest_known(self, word: str) -> str | None:
        if word in self._known or _NUMBER.fullmatch(word):
            return None
        bare = _visible(unicodedata.normalize("NFKD", word)).lower()
        if bare in self._known:
            return bare
        # In a script without case, such as Chinese, a run of letters is seldom one word.
        if not (1 < len(bare) <= MAX_WORD_LETTERS and bare.islower() and bare.isalnum()):
            return None
        near = self._look_alikes(bare) or [
            other
            for length in (len(bare), len(bare) + 1, len(bare) - 1)
            for other, _, _ in process.extract_iter(
                bare, self._by_length[length], scorer=OSA.distance, score_cutoff=1
            )
        ]
        return max(near, key=lambda other: self._plausibility(bare, other), default=None)

    def _look_alikes(self, word: str) -> list[str]:
        """Return the known words that fit if a character outside a to z may be any letter."""
        pattern, disguised = re.subn("[^a-z]", ".", word)
        if not 0 < disguised <= len(word) / 2:
            return []
        return list(filter(re.compile(pattern).fullmatch, self._by_length[len(word)]))

    def _plausibility(self, written: str, meant: str) -> float:
        ends = sum(written[i] != meant[i] and "a" <= written[i] <= "z" for i in (0, -1))
        penalty = _END_PENALTY * ends + _STOP_WORD_PENALTY * is_stop_word(meant)
        return math.log1p(self._counts.get(meant, 0)) - penalty - self._known[meant]


def _visible(text: str) -> str:
    """Return the text without accents, and without format and control characters but spaces."""
    return "".join(
        character
        for character in text
        if character.isspace() or unicodedata.category(character) not in ("Mn", "Cf", "Cc")
    )


@dataclass
class FirstCombined(WordCountingDetector):
    name = "combined"
    repairs = True
    explanation_rank = 3

    encoder: Annotated[str, Resource("")] = ""
    training_words: int = 0

    def prepare(self, sample: Batch) -> None:
        _ = self._reader

    def undoes(self, original: str, written: str) -> bool:
        return replace(written, self._speller.corrections(written)) == original

    def score(self, batch: Batch) -> Floats:
        return self._findings(batch).columns

    def explain(self, batch: Batch) -> list[list[SuspectWord]]:
        return self._findings(batch).suspects

    def _findings(self, batch: Batch) -> Findings:
        return batch.remember(self.key, lambda: self._examine(batch))

    def _examine(self, batch: Batch) -> Findings:
        texts = batch.read_texts
        corrections = [
            {word: meant for word, meant in own.items() if word.text not in batch.allow_list}
            for own in map(self._speller.corrections, texts)
        ]
        corrected = batch.of(map(replace, texts, corrections))
        cuts = [self._reader.passages(text, self._scripts) for text in corrected.texts]
        tagged = heads.tag(self._reader, self.state, cuts, batch.allow_list)
        words = tagged.words

        def margins_of(edited: list[Text]) -> Floats:
            return margins(log_of(batch.probabilities_of(edited)), batch.predictions)

        margin = margins_of(corrected.texts)
        shares = np.array(list(map(weighted_share, tagged.swapped, saliencies(corrected, words))))
        shares[margin < 0] = 1
        hidden = functools.partial(_masked, batch.mask_token)
        columns = [
            -margin,
            np.log(shares + _USUAL_SHARE),
            -margins_of(list(map(hidden, corrected.texts, words, tagged.swapped))),
            -margins(tagged.class_scores(), batch.predictions),
        ]
        suspects = list(map(_suspects, texts, corrections, words, tagged.swapped))
        return Findings(np.stack(columns, axis=1), suspects)

    @functools.cached_property
    def _reader(self) -> Reader:
        return Reader(self.encoder, "--detector-setting combined.encoder=NAME", SECOND.depths)

    @functools.cached_property
    def _speller(self) -> _FirstSpeller:
        return _FirstSpeller(self.state["counts"], list(self._reader.whole_words))


def _masked(mask: str, text: Text, words: list[Word], probabilities: heads.Probabilities) -> Text:
    swapped = itertools.compress(words, probabilities > _MASKED_FROM)
    return replace(text, dict.fromkeys(swapped, mask))


def _suspects(
    text: Text,
    corrections: dict[Word, str],
    corrected: list[Word],
    probabilities: heads.Probabilities,
) -> list[SuspectWord]:
    """Return the suspects, placed in the original text.

    A corrected word weighs 1, and any other weighs the probability that it was swapped.
    """
    by_place = {(w.field, w.start): p for w, p in zip(corrected, probabilities, strict=True)}
    found, shifts = [], [0, 0]
    for word in find_words(text):
        probability = by_place.get((word.field, word.start + shifts[word.field]), 0)
        if word in corrections:
            found.append(SuspectWord.of(word, 1, corrections[word]))
            shifts[word.field] += len(corrections[word]) - len(word.text)
        elif probability > _SUSPECT_FROM:
            found.append(SuspectWord.of(word, probability))
    return found
