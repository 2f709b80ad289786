"""Roughly how many texts fitting and scoring send to a victim, and how long each takes."""

import math
import time
from collections.abc import Collection, Sequence

from textattack_detect._models import queries
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.splits import MAX_TRAINING_TEXTS, Splits
from textattack_detect._monitor.training_examples import MIN_SEARCHED, MOST_SEARCHED_WORDS
from textattack_detect._text import Text, mean_words
from textattack_detect.detectors._base import Detector

_TIMED_TEXTS = 32
_FOR_PROBES = 200
_USUAL_BLOCKED_SHARE = 0.2
_TRIES_TO_FLIP = 18
_REPAIRED_SHARE = 0.4
_WORDS_PER_PART = 6
# A fit is refused only if it is expected to pass the cap by this factor.
_LEEWAY = 1.25


def seconds_per_pass(victim: Victim, texts: Sequence[Text]) -> float:
    sample, start = texts[:_TIMED_TEXTS], time.perf_counter()
    with queries.asking_again():
        victim.outputs(sample)
    return (time.perf_counter() - start) / len(sample)


def to_score(victim: Victim, detectors: Collection[Detector], words: float) -> float:
    """Return the queries for one text of so many words: itself, its repair, and its parts."""
    repairing = sum(detector.repairs for detector in detectors)
    return 1 + repairing * (_REPAIRED_SHARE + victim.protects * words / _WORDS_PER_PART)


def to_train(
    victim: Victim,
    detectors: Collection[Detector],
    reference: int,
    words: float,
    blocked_share: float = _USUAL_BLOCKED_SHARE,
) -> float:
    """Return the queries to make and score the training examples from so many reference texts."""
    if not any(detector.self_trains for detector in detectors):
        return _FOR_PROBES
    shares = (blocked_share / 2, (1 - blocked_share) / 2) if victim.protects else (0.25, 0.25)
    most = min(MAX_TRAINING_TEXTS, max(MIN_SEARCHED, MOST_SEARCHED_WORDS / words))
    attacked, clean = (min(most, share * reference) for share in shares)
    ranking = words if victim.gives_scores and victim.encoder is None else 0
    scoring = to_score(victim, detectors, words)
    return _FOR_PROBES + attacked * (ranking + _TRIES_TO_FLIP + 2 * scoring) + 2 * clean * scoring


def require_room(victim: Victim, detectors: Collection[Detector], splits: Splits) -> None:
    """Say what a fit will cost, and refuse one that would surely end at the run's cap."""
    if (left := queries.left(victim.is_remote)) == math.inf:
        return
    reference, words = len(splits.fit) + len(splits.training), mean_words(splits.fit)
    expected = reference + to_train(victim, detectors, reference, words)
    expected += len(splits.calibration) * to_score(victim, detectors, words)
    # The run may have asked about the same texts already.
    known = min(queries.spent(), reference + len(splits.calibration))
    queries.announce("The fit", expected - known, victim.is_remote)
    if expected > _LEEWAY * (left + queries.spent()):
        raise queries.OutOfQueries(
            "the fit would not end within that cap. Raise --max-queries, or give fewer reference "
            "and calibration texts."
        )
