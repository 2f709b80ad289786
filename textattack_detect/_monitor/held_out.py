"""Where calibration texts come from.

A victim is surer of its training text, so a threshold set on it flags far too much other text.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io import hub_sets
from textattack_detect._io.data import texts_of
from textattack_detect._monitor import splits
from textattack_detect._text import Text

# With fewer texts, a rate of 5% could as well be 10%.
MIN_CALIBRATION = 100


class HeldOut(NamedTuple):
    texts: list[Text]
    source: str
    """In words, for the monitor's record."""


def given(calibration: Any, text_columns: Sequence[str] | None = None) -> HeldOut:
    if isinstance(calibration, HeldOut):
        return calibration
    source = "the given texts"
    if isinstance(calibration, str | os.PathLike):
        source = Path(calibration).name
    elif split := hub_sets.split_of(calibration):
        source = f"the {split} split of {hub_sets.name_of(calibration) or 'the given data set'}"
    return HeldOut(texts_of(calibration, text_columns=text_columns), source)


def for_reference(reference: Any, texts: list[Text], calibration: Any, fpr: float) -> HeldOut:
    """`texts` are those of `reference`."""
    if calibration is None:
        if hub_sets.is_held_out(hub_sets.split_of(reference)):
            return given(reference)
        size = splits.calibration_size(fpr)
        for found in hub_sets.held_out_splits(reference, size, "`calibration`"):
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


def missing(flag: str) -> DetectError:
    return DetectError(
        "the threshold needs clean text that the model was not trained on: give some hundred such "
        f"texts as {flag}. If the model never saw the reference, give that there too."
    )
