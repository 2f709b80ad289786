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

_TIMED_TEXTS, _NO_TIME = 32, 0.001
# Of the whole budget.
_FIT, _CALIBRATION, _CLEAN = 0.4, 0.1, 0.05
# Of the fit's share. The heads read each text four times at most, and leave the rest to the search.
_HEADS, _ROUNDS = 0.4, 4
# What `combined` takes on two cores, beside its passes of the victim.
_SECONDS_TO_LEARN_A_WORD, _SECONDS_TO_READ_A_WORD, _PASSES = 0.0015, 0.003, 4
# A quarter of the first reference texts are attacked, and scored in three forms.
_SEARCHED_TEXTS, _SEARCH_PASSES, _SEARCH_SCORINGS = 1200, 6, 0.75
_FEWEST_REFERENCE, _FEWEST_WORDS, _FEWEST_CLEAN, _MOST_CLEAN = 200, 5000, 50, 500
_MOST_CALIBRATION_SHARE = 0.4


class Sizes(pydantic.BaseModel, frozen=True):
    seconds: float
    """The budget that they are for."""
    reference: int
    calibration: int
    clean: int
    training_words: int
    is_cut: bool
    """Whether more time would have given the guard more to learn from."""


def affordable(victim: Victim, texts: Sequence[Text], seconds: float, fpr: float) -> Sizes:
    """`texts` are all that the guard may learn from."""
    sample, start = texts[:_TIMED_TEXTS], time.perf_counter()
    victim.outputs(sample)
    # In coarse steps, so that another run on this machine mostly gets the same sizes.
    measured = max(_NO_TIME, (time.perf_counter() - start) / len(sample))
    one_pass = 2.0 ** round(math.log2(measured))
    words = np.mean([sum(len(part.split()) for part in fields(text)) for text in texts[:1000]])
    scoring = _PASSES * one_pass + _SECONDS_TO_READ_A_WORD * float(words)

    def within(count: float, fewest: int, most: int) -> int:
        return int(min(max(count, fewest), most))

    needed = texts_needed(fpr)
    most = max(needed, min(splits.calibration_size(fpr), int(_MOST_CALIBRATION_SHARE * len(texts))))
    calibration = within(_CALIBRATION * seconds / scoring, max(MIN_CALIBRATION, needed), most)
    usual, for_fit = Combined().training_words, _FIT * seconds
    training_words = within(_HEADS * for_fit / _SECONDS_TO_LEARN_A_WORD, _FEWEST_WORDS, usual)
    searching = _SEARCH_PASSES * one_pass + _SEARCH_SCORINGS * scoring
    counts = np.arange(min(DEFAULT_REFERENCE_SIZE, len(texts) - calibration) + 1)
    costs = counts * one_pass + np.minimum(counts, _SEARCHED_TEXTS) * searching
    costs += np.minimum(_ROUNDS * words * counts, training_words) * _SECONDS_TO_LEARN_A_WORD
    room = len(counts) - 1
    reference = within(int((costs <= for_fit).sum()) - 1, _FEWEST_REFERENCE, room)
    return Sizes(
        seconds=seconds,
        reference=reference,
        calibration=calibration,
        clean=within(_CLEAN * seconds / scoring, _FEWEST_CLEAN, _MOST_CLEAN),
        training_words=training_words,
        is_cut=min(reference / max(room, 1), calibration / most, training_words / usual) < 0.75,
    )
