"""How many texts the guard can have, so that fitting leaves time to attack."""

import math
import time
from collections.abc import Sequence

import numpy as np
import pydantic

from textattack_detect._defaults import DEFAULT_REFERENCE_SIZE
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import splits
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.calibration_texts import MIN_CALIBRATION
from textattack_detect._text import Text, fields
from textattack_detect.detectors import Combined

QUERIES = 1000
"""An attack may ask the victim this often about one text."""

_TIMED_TEXTS = 32
_LEAST_PASS_SECONDS = 0.001
# Fitting, calibrating and scoring clean texts get these shares of the whole budget.
_FIT_SHARE = 0.4
_CALIBRATION_SHARE = 0.1
_CLEAN_SHARE = 0.05
# Training the heads of `combined` gets this share of the fit, and the search for attacks the rest.
_HEADS_SHARE = 0.4
_MOST_READINGS_OF_A_TEXT = 4
# On two cores, `combined` takes these times beside its passes of the victim.
_SECONDS_TO_LEARN_A_WORD = 0.0015
_SECONDS_TO_READ_A_WORD = 0.003
_PASSES_TO_SCORE = 4
# A quarter of the first reference texts are attacked, and scored in three forms. The two costs are
# averages over all of those first texts.
_SEARCHED_TEXTS = 1200
_SEARCH_PASSES = 6
_SEARCH_SCORINGS = 0.75
_FEWEST_REFERENCE = 200
_FEWEST_WORDS = 5000
_FEWEST_CLEAN = 50
_MOST_CLEAN = 500
_MOST_CALIBRATION_SHARE = 0.4


class Sizes(pydantic.BaseModel, frozen=True):
    seconds: float
    """The sizes were chosen for this budget."""
    reference: int
    calibration: int
    clean: int
    training_words: int
    is_cut: bool
    """This is true if more time would have given the guard more to learn from."""


def affordable(victim: Victim, texts: Sequence[Text], seconds: float, fpr: float) -> Sizes:
    """Time the victim, and return the sizes that fit. `texts` are all that the guard may use."""
    sample, start = texts[:_TIMED_TEXTS], time.perf_counter()
    victim.outputs(sample)
    # The time is rounded to a power of two, so that another run mostly gets the same sizes.
    measured = max(_LEAST_PASS_SECONDS, (time.perf_counter() - start) / len(sample))
    one_pass = 2.0 ** round(math.log2(measured))
    words = np.mean([sum(len(part.split()) for part in fields(text)) for text in texts[:1000]])
    scoring = _PASSES_TO_SCORE * one_pass + _SECONDS_TO_READ_A_WORD * float(words)

    def within(count: float, fewest: int, most: int) -> int:
        return int(min(max(count, fewest), most))

    needed = texts_needed(fpr)
    most = max(needed, min(splits.calibration_size(fpr), int(_MOST_CALIBRATION_SHARE * len(texts))))
    calibration = within(_CALIBRATION_SHARE * seconds / scoring, max(MIN_CALIBRATION, needed), most)
    usual, for_fit = Combined().training_words, _FIT_SHARE * seconds
    training_words = within(_HEADS_SHARE * for_fit / _SECONDS_TO_LEARN_A_WORD, _FEWEST_WORDS, usual)
    searching = _SEARCH_PASSES * one_pass + _SEARCH_SCORINGS * scoring
    counts = np.arange(min(DEFAULT_REFERENCE_SIZE, len(texts) - calibration) + 1)
    costs = counts * one_pass + np.minimum(counts, _SEARCHED_TEXTS) * searching
    learned = np.minimum(_MOST_READINGS_OF_A_TEXT * words * counts, training_words)
    costs += learned * _SECONDS_TO_LEARN_A_WORD
    room = len(counts) - 1
    reference = within(int((costs <= for_fit).sum()) - 1, _FEWEST_REFERENCE, room)
    return Sizes(
        seconds=seconds,
        reference=reference,
        calibration=calibration,
        clean=within(_CLEAN_SHARE * seconds / scoring, _FEWEST_CLEAN, _MOST_CLEAN),
        training_words=training_words,
        is_cut=min(reference / max(room, 1), calibration / most, training_words / usual) < 0.75,
    )
