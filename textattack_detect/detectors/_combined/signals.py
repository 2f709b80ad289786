"""The numbers that `combined` takes from a text's words."""

import bisect
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA

from textattack_detect._language.spelling import Speller
from textattack_detect._models.batch import Batch
from textattack_detect._text import Text, fields
from textattack_detect._text.words import Word, find_words
from textattack_detect.detectors._base import SuspectWord
from textattack_detect.detectors._combined.heads import Probabilities, Tagged
from textattack_detect.detectors._combined.method import Method
from textattack_detect.detectors._geometry import Floats, log_of, margins
from textattack_detect.detectors._readings import Readings, outside

_SUSPECT_FROM = 0.5
# This share of the words' mean probability of being swapped is put down to clumsy writing.
_BACKGROUND = 0.7
_USUAL_LENGTH_QUANTILE = 0.95
# One odd word weighs no more in a shorter text than in one of this many words.
_FEWEST_WORDS = 8
_MOST_SLIPS = 2


class Findings(NamedTuple):
    columns: Floats
    suspects: list[list[SuspectWord]]
    evidence: Floats | None = None
    """Texts x classes, for `Detector.reconsider`."""


def swapped_shares(
    read: Batch, tagged: Tagged, method: Method, usual: Mapping[str, float]
) -> Floats:
    """Return how much of each text looks swapped, with the words that matter counting most.

    Gradients cost more than all else, and change little where no word is suspect.
    """
    weights: list[Floats] = [np.ones(len(own)) for own in tagged.words]
    surest = (own.max(initial=0) for own in tagged.swapped)
    if rows := [row for row, own in enumerate(surest) if own >= method.gradients_from]:
        found = saliencies(read.part(rows), [tagged.words[row] for row in rows])
        for row, own in zip(rows, found, strict=True):
            weights[row] = own
    shares = np.array(list(map(_excess_share, tagged.swapped, weights)))
    # A long text has more odd words by chance, so past the usual length only their share counts.
    sizes = np.maximum([len(own) for own in tagged.words], _FEWEST_WORDS)
    scales = np.sqrt(np.minimum(sizes, max(usual["words"], _FEWEST_WORDS))) / sizes
    return np.asarray(shares + method.sure_swaps * scales * [own @ own for own in tagged.swapped])


def saliencies(batch: Batch, words: list[list[Word]]) -> list[Floats]:
    """Return each word's saliency. A black box's all get 1, as each would take a query."""
    if not batch.has_gradients:
        return [np.ones(len(own)) for own in words]
    found = []
    for wanted, own, values in zip(words, batch.words, batch.saliency, strict=True):
        by_word = dict(zip(own, values, strict=True))
        found.append(np.array([by_word.get(word, 0) for word in wanted]))
    return found


def weighted_share(probabilities: Probabilities, weights: Floats) -> float:
    """Return the mean of the words' probabilities of being swapped, under these weights."""
    return float(probabilities @ weights / (weights.sum() or 1))


def _excess_share(probabilities: Probabilities, weights: Floats) -> float:
    """Return how much more the salient words look swapped than the words at large.

    An attacker swaps the words that matter, while a clumsy writer's odd words are everywhere.
    """
    background = _BACKGROUND * float(probabilities.sum()) / max(1, len(probabilities))
    return max(0, weighted_share(probabilities, weights) - background)


def usual_margin_and_length(reference: Batch) -> dict[str, float]:
    """Return the victim's median margin, and the most words that a text usually has."""
    own = margins(log_of(reference.probabilities), reference.predictions)
    sizes = [len(find_words(text)) for text in reference.read_texts]
    return {
        "margin": float(np.median(own[~reference.blocked] if not reference.blocked.all() else own)),
        "words": max(1.0, float(np.quantile(sizes, _USUAL_LENGTH_QUANTILE))),
    }


def allowing_for_length(found: Floats, sizes: Floats, usual: Mapping[str, float]) -> Floats:
    """Return the margins, raised towards the usual one in texts longer than the reference's.

    A long text says many things, so doubt about its class is no sign of an attack.
    """
    trust = np.sqrt(usual["words"] / np.maximum(sizes, usual["words"]))
    return np.asarray(found + (1 - trust) * np.maximum(usual["margin"] - found, 0))


def is_name(word: Word, text: Text, speller: Speller) -> bool:
    """Return true for a name, handle, hashtag or link, which the tagger would take for a swap."""
    part = fields(text)[word.field]
    if part[word.start - 1 : word.start] in ("@", "#") or word.text in ("http", "https", "www"):
        return True
    is_capital = word.text.isalpha() and word.text[0].isupper()
    return is_capital and not speller.is_standard(word.text.lower())


def are_slips(repairs: Readings) -> bool:
    """Return whether there are repairs, and each is of a word that anyone might misspell so."""
    return bool(repairs) and all(
        word.text.isascii()
        and word.text.isalpha()
        and OSA.distance(word.text, meant) <= _MOST_SLIPS
        for word, meant in repairs.items()
    )


def root_share(found: list[Word], words: list[Word]) -> float:
    """Return the square root of the share of `found` words, so the first odd word counts most."""
    return math.sqrt(len(found) / max(len(words), _FEWEST_WORDS))


def not_allow_listed(found: Iterable[list[Word]], batch: Batch) -> list[list[Word]]:
    return [[word for word in own if word.text not in batch.allow_list] for own in found]


def still_present(words: list[Word], text: Text) -> NDArray[np.bool_]:
    parts = fields(text)
    return np.array([bool(parts[w.field][w.start : w.end].strip()) for w in words], bool)


def suspects(
    changes: Readings,
    repairs: Readings,
    words: list[Word],
    probabilities: Probabilities,
    lost: list[Word],
    strangers: list[Word],
) -> list[SuspectWord]:
    """Return the suspect words, placed in the original text.

    The other arguments place their words in the text after the `changes`, of which only the
    `repairs` are suspect.
    """
    odd = dict.fromkeys([*outside(lost, strangers), *strangers], _SUSPECT_FROM)
    swapped = {w: float(c) for w, c in zip(words, probabilities, strict=True) if c > _SUSPECT_FROM}
    weights = {word: odd[word] for word in outside(odd, swapped)} | swapped
    moved, shifts = {}, [0, 0]
    for word in sorted(changes, key=lambda word: word[1:]):
        start = word.start + shifts[word.field]
        shifts[word.field] += len(changes[word]) - len(word.text)
        moved[Word("", word.field, start, start + len(changes[word]))] = shifts[word.field]
    stretches = list(moved)
    found = [SuspectWord.of(word, 1, meant) for word, meant in repairs.items()]
    for word in outside(weights, moved):
        number = bisect.bisect(
            stretches, (word.field, word.start), key=lambda w: (w.field, w.start)
        )
        is_shifted = number > 0 and stretches[number - 1].field == word.field
        shift = moved[stretches[number - 1]] if is_shifted else 0
        place = word._replace(start=word.start - shift, end=word.end - shift)
        found.append(SuspectWord.of(place, weights[word]))
    return found
