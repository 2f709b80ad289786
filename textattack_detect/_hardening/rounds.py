"""Attack the classifier, train it on what got through, and do so again."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textattack_detect._console import say
from textattack_detect._hardening.attacking import Attacker, are_right, joined, targets
from textattack_detect._hardening.data import Data, Rows
from textattack_detect._hardening.learners import Refitting, Tuning
from textattack_detect._models.victim import Victim

# A round adds this many attacks for each attacked text, and at least half as many honest twins.
_ATTACKS_PER_TEXT = 2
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
        fooling = Attacker(victim, families, data.validation, seed).fooling(checked)
        through = np.mean(~are_right(victim, checked) | np.array(list(map(bool, fooling))))
        right = (are_right(victim, own) for own in (data.validation, long_texts))
        found = Round(number, victim, added, float(through), *(_mean(own) for own in right))
        say(
            f"Round {number}: {found.through:.0%} of the attempts get through, and "
            f"{found.accuracy:.1%} of the validation texts are answered rightly."
        )
        return found

    def drawn(rows: Rows, count: int) -> Rows:
        return [rows[number] for number in rng.permutation(len(rows))[:count]]

    if data.reviewed:
        victim = learner.trained(victim, data.learning, [], data.reviewed)
    best = start = last = judged(0, victim, [])
    attacked = targets(victim, clean)
    honest = [row for row in clean if row.label not in victim.classes.protected]
    for number in range(1, learner.rounds + 1):
        if best.through <= _ENOUGH:
            break
        victim, size = last.victim, learner.attacked_texts
        attacker = Attacker(victim, families, drawn(clean, len(clean)), seed + number)
        # The reviewed texts are those that real attackers wrote, so they have half of each round.
        sources = [*drawn(targets(victim, data.reviewed), size // 2), *drawn(attacked, size)][:size]
        sources = list(itertools.compress(sources, are_right(victim, sources)))
        fooling = list(itertools.chain.from_iterable(attacker.fooling(sources)))
        if not (new := drawn(fooling, _ATTACKS_PER_TEXT * len(sources))):
            break
        if victim.classes.protected:
            new += attacker.honest_twins(drawn(honest, size // 3), len(new) // 2)
        last = judged(number, learner.trained(victim, clean, last.added, new), last.added + new)
        if last.is_harmless(start) and last.through < best.through:
            best = last
    return best


def _mean(are_true: np.ndarray) -> float:
    return float(are_true.mean()) if len(are_true) else 1.0
