"""How many texts the guard can have, so that fitting leaves time to attack."""

import bisect
import math
from collections.abc import Sequence

import numpy as np
import pydantic

from textattack_detect._defaults import DEFAULT_REFERENCE_SIZE
from textattack_detect._models import queries
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import query_costs, splits
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.calibration_texts import MIN_CALIBRATION
from textattack_detect._text import Text, mean_words
from textattack_detect.detectors import Combined
from textattack_detect.detectors._base import Detector

_LEAST_PASS_SECONDS = 0.001
# Fitting, calibrating and scoring clean texts get these shares of the whole budget.
_FIT_SHARE = 0.4
_CALIBRATION_SHARE = 0.1
_CLEAN_SHARE = 0.05
_FIT_SHARE_OF_QUERIES = 0.3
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
    """This is true if more time or queries would have given the guard more to learn from."""


def affordable(
    victim: Victim,
    detectors: Sequence[Detector],
    texts: Sequence[Text],
    seconds: float,
    pass_seconds: float,
    fpr: float,
) -> Sizes:
    """Return the sizes that fit the time and the run's queries. The guard may use all `texts`."""
    # The time is rounded to a power of two, so that another run mostly gets the same sizes.
    one_pass = 2.0 ** round(math.log2(max(_LEAST_PASS_SECONDS, pass_seconds)))
    words, room_in_cap = mean_words(texts), queries.left(victim.is_remote)
    is_heavy = not all(map(_reads_only_the_victim, detectors))
    scoring = (
        _PASSES_TO_SCORE * one_pass + _SECONDS_TO_READ_A_WORD * words if is_heavy else one_pass
    )
    asking = query_costs.to_score(victim, detectors, words)
    scored = min(seconds / scoring, room_in_cap / asking)

    def within(count: float, fewest: int, most: int) -> int:
        return int(min(max(count, fewest), most))

    needed = texts_needed(fpr)
    most = max(needed, min(splits.calibration_size(fpr), int(_MOST_CALIBRATION_SHARE * len(texts))))
    calibration = within(_CALIBRATION_SHARE * scored, max(MIN_CALIBRATION, needed), most)
    usual, for_fit = Combined().training_words, _FIT_SHARE * seconds
    training_words = within(_HEADS_SHARE * for_fit / _SECONDS_TO_LEARN_A_WORD, _FEWEST_WORDS, usual)
    searching = _SEARCH_PASSES * one_pass + _SEARCH_SCORINGS * scoring
    counts = np.arange(min(DEFAULT_REFERENCE_SIZE, len(texts) - calibration) + 1)
    costs = counts * one_pass + is_heavy * np.minimum(counts, _SEARCHED_TEXTS) * searching
    learned = np.minimum(_MOST_READINGS_OF_A_TEXT * words * counts, training_words)
    costs += is_heavy * learned * _SECONDS_TO_LEARN_A_WORD
    room = len(counts) - 1

    blocked = 0.0
    if room_in_cap < math.inf:
        answers = victim.probabilities(texts[:_FEWEST_REFERENCE]).argmax(axis=1)
        blocked = float(np.isin(answers, victim.classes.protected).mean())

    def query_cost(count: int) -> float:
        return query_costs.to_train(victim, detectors, count, words, blocked)

    within_cap = bisect.bisect(range(room + 1), _FIT_SHARE_OF_QUERIES * room_in_cap, key=query_cost)
    in_time = within(int((costs <= for_fit).sum()) - 1, _FEWEST_REFERENCE, room)
    reference = within(within_cap - 1, splits.MIN_REFERENCE * 2, in_time)
    training_words = training_words if is_heavy else usual
    return Sizes(
        seconds=seconds,
        reference=reference,
        calibration=calibration,
        clean=within(_CLEAN_SHARE * scored, _FEWEST_CLEAN, _MOST_CLEAN),
        training_words=training_words,
        is_cut=min(reference / max(room, 1), calibration / most, training_words / usual) < 0.75,
    )


def _reads_only_the_victim(detector: Detector) -> bool:
    is_plain = not (detector.self_trains or detector.repairs)
    return is_plain and (detector.needs_scores or detector.needs_layers)
