"""Attack the classifier, train it on what got through, and do so again."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textattack_detect._console import say
from textattack_detect._hardening.attacking import (
    Attacker,
    allowed,
    are_right,
    hardest,
    joined,
    leads,
    pieces,
    targets,
)
from textattack_detect._hardening.data import Data, Rows, drawn
from textattack_detect._hardening.learners import Refitting, Tuning
from textattack_detect._models.victim import Victim

# A round adds up to this many attacks for each attacked text. Those that are answered rightly by
# less than this lead count too, since a like attack would get through.
_ATTACKS_PER_TEXT = 5
_NEAR_MISS = 0.6
# For each attack, a filter also gets so many of its hardest honest texts: under the same tricks,
# whole, and in short pieces. Without them it would learn to block anything unusual.
_TWINS = 0.2
_WHOLE = 0.13
_PIECES = 0.27
# The hardest are chosen among so many times as many.
_CHOICE = 10
# A round may cost this much of the accuracy on the validation texts, and on long honest ones.
_MOST_LOSS = 0.0075
_MOST_LOSS_ON_LONG = 0.1
# The rounds end once only this share of the attempts gets through.
_ENOUGH = 0.2


class Round(NamedTuple):
    number: int
    victim: Victim
    added: Rows
    """The attacks and their honest twins, from all rounds up to this one."""
    through: float
    accuracy: float
    long_accuracy: float

    def is_harmless(self, start: "Round") -> bool:
        return (
            start.accuracy - self.accuracy <= _MOST_LOSS
            and start.long_accuracy - self.long_accuracy <= _MOST_LOSS_ON_LONG
        )


def best_round(
    learner: Refitting | Tuning, data: Data, families: Sequence[str], seed: int
) -> Round:
    """Return the round that lets fewest attacks through, among those that do no harm.

    Round 0 has learned only the reviewed texts. They are the user's word, so they always stay.
    """
    rng, victim = np.random.default_rng(seed), learner.start(data.learning)
    checked = targets(victim, data.validation)[: learner.checked_texts]
    long_texts, clean = joined(victim, data.validation), [*data.learning, *data.reviewed]

    def judged(number: int, victim: Victim, added: Rows) -> Round:
        figures = Attacker(victim, families, data.validation, seed).figures(checked).values()
        through = np.mean([own["through"]["value"] for own in figures if own["through"]] or [0])
        right = (are_right(victim, own) for own in (data.validation, long_texts))
        found = Round(number, victim, added, float(through), *(_mean(own) for own in right))
        say(
            f"Round {number}: {found.through:.0%} of the attempts get through, and "
            f"{found.accuracy:.1%} of the validation texts are answered rightly."
        )
        return found

    some = functools.partial(drawn, rng=rng)

    if data.reviewed:
        victim = learner.trained(victim, data.learning, [], data.reviewed)
    best = start = last = judged(0, victim, [])
    attacked = targets(victim, clean)
    honest = allowed(victim, clean)
    for number in range(1, learner.rounds + 1):
        if best.through <= _ENOUGH:
            break
        victim, size = last.victim, learner.attacked_texts
        attacker = Attacker(victim, families, some(clean, len(clean)), seed + number)
        # The reviewed texts are those that real attackers wrote, so they have half of each round.
        sources = [*some(targets(victim, data.reviewed), size // 2), *some(attacked, size)][:size]
        sources = list(itertools.compress(sources, are_right(victim, sources)))
        made = attacker.made(sources)
        near = list(itertools.compress(made, leads(victim, made) < _NEAR_MISS))
        if not (count := len(new := some(near, _ATTACKS_PER_TEXT * len(sources)))):
            break
        if victim.classes.protected:
            for share, choices in (
                (_TWINS, attacker.twins(some(honest, size // 3))),
                (_WHOLE, some(honest, int(_CHOICE * _WHOLE * count))),
                (_PIECES, pieces(some(honest * 2, int(_CHOICE * _PIECES * count)), rng)),
            ):
                new += hardest(victim, choices, int(share * count))
        last = judged(number, learner.trained(victim, clean, last.added, new), last.added + new)
        if isinstance(learner, Tuning) and not last.is_harmless(start):
            last = judged(number, learner.halfway(best.victim, last.victim), last.added)
        if last.is_harmless(start) and last.through < best.through:
            best = last
    return best


def _mean(are_true: np.ndarray) -> float:
    return float(are_true.mean()) if len(are_true) else 1.0
