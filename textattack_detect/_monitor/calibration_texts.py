"""Find the calibration texts, and count near-copies among them once.

A victim is surer of its training text, so a threshold set on it flags far too much other text.
"""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import HashingVectorizer

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io import datasets
from textattack_detect._io.datasets import texts_of
from textattack_detect._monitor import splits
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.fitting import require_width
from textattack_detect._text import Text, in_chunks, match_key

# With fewer texts, a rate of 5% could as well be 10%.
MIN_CALIBRATION = 100
# Two texts are near-copies from this cosine between their sets of 4-grams.
_NEAR_COPY = 0.65
_COMPARED_CHARACTERS = 3000
_HARMLESS_SHARE = 0.1
_SAMPLED_TEXTS = 300


class HeldOut(NamedTuple):
    texts: list[Text]
    source: str
    """Where the texts are from, in words, for the monitor's description."""


def given(calibration: Any, text_columns: Sequence[str] | None = None) -> HeldOut:
    if isinstance(calibration, HeldOut):
        return calibration
    source = "the given texts"
    if isinstance(calibration, str | os.PathLike):
        source = Path(calibration).name
    elif split := datasets.split_of(calibration):
        source = f"the {split} split of {datasets.hub_name_of(calibration) or 'the given data set'}"
    return HeldOut(texts_of(calibration, text_columns=text_columns), source)


def for_reference(reference: Any, texts: list[Text], calibration: Any, fpr: float) -> HeldOut:
    """Return the given calibration texts, or else a held-out split of the reference's data set.

    `texts` are the texts of `reference`, already read.
    """
    if calibration is None:
        if datasets.is_held_out(datasets.split_of(reference)):
            return given(reference)
        size = splits.calibration_size(fpr)
        for found in datasets.held_out_splits(reference, size, "`calibration`"):
            return HeldOut(*found)
        raise missing("`calibration`")
    held_out = given(calibration)
    if not splits.is_mostly_in(held_out.texts, texts):
        return held_out
    notice(
        "the calibration texts are a part of the reference. The false-alarm rate holds only if "
        "the victim was not trained on them."
    )
    return HeldOut(held_out.texts, f"{held_out.source}, a part of the reference")


def without_near_copies(texts: Iterable[Text], most: int | None = None) -> list[Text]:
    """The first of each group of texts that share most of their 4-grams, whatever their numbers.

    A template that is sent 300 times is one piece of evidence on clean text, and not 300.
    """
    grams = HashingVectorizer(
        analyzer="char", ngram_range=(4, 4), binary=True, alternate_sign=False, dtype=np.float32
    )
    kept: list[Text] = []
    known = grams.transform([""])
    for chunk in in_chunks(texts):
        keys = (re.sub(r"\d+", "0", match_key(text)[:_COMPARED_CHARACTERS]) for text in chunk)
        vectors = grams.transform(f"^^{key}$$" for key in keys)
        is_new = (vectors @ known.T).max(axis=1).toarray().ravel() < _NEAR_COPY
        is_near = (vectors @ vectors.T).toarray() >= _NEAR_COPY
        for row in range(len(chunk)):
            is_new[row] &= not (is_near[row, :row] & is_new[:row]).any()
        kept += itertools.compress(chunk, is_new)
        known = scipy.sparse.vstack([known, vectors[is_new]])
        if most is not None and len(kept) >= most:
            break
    return kept[:most]


def counted_once(drawn: splits.Splits, fpr: float) -> splits.Splits:
    """Drop near-copies from the calibration texts, unless the reference is as repetitive."""
    require_width(drawn.calibration, drawn.fit[0], "the calibration texts", "the reference")
    distinct, sample = without_near_copies(drawn.calibration), drawn.fit[:_SAMPLED_TEXTS]
    copies = len(drawn.calibration) - len(distinct)
    # A few copies do not move the threshold.
    if (
        copies <= _HARMLESS_SHARE * len(distinct)
        or len(without_near_copies(sample)) < len(sample) / 2
    ):
        return drawn
    if len(distinct) < texts_needed(fpr):
        raise DetectError(
            f"a false-alarm rate of {fpr:g} needs at least {texts_needed(fpr)} calibration texts "
            f"that are no near-copies of each other, and there are {len(distinct)}."
        )
    notice(f"left out {copies:,} calibration texts that are near-copies of others.")
    return dataclasses.replace(drawn, calibration=distinct)


def missing(flag: str) -> DetectError:
    return DetectError(
        "the threshold needs clean text that the model was not trained on: give some hundred such "
        f"texts as {flag}. If the model never saw the reference, give that there too."
    )
