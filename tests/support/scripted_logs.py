"""A black-box victim, and attack records whose fate under it is known in advance."""

import numpy as np
from toy_wrappers import WordWeights

from textattack_detect import AttackRecord, Detector, Monitor, SuspectWord
from textattack_detect._evaluation.scored_texts import ScoredTexts

WEIGHTS = {"good": 3, "bad": -3, "meh": 0.5}


class Digits(Detector):
    """Counts the digit 0, and repairs `g00d`."""

    repairs = True

    def score(self, batch):
        return [float(text.count("0")) for text in batch.texts]

    def explain(self, batch):
        starts = [text.find("g00d") for text in batch.texts]
        return [
            [SuspectWord(word="g00d", field=0, start=at, end=at + 4, weight=1, replacement="good")]
            * (at >= 0)
            for at in starts
        ]


class Reading(Digits):
    """Also asks the victim about the repaired text."""

    def reconsider(self, batch):
        return batch.of(text.replace("g00d", "good") for text in batch.texts).logits


def name(number):
    """Letters only, so that `Digits` finds nothing in it."""
    return "".join(chr(ord("p") + int(digit)) for digit in str(number))


def monitor(detectors=None, size=40, **options):
    """Its victim gives class 1 to a text with `good`, and class 0 to any other."""
    reference = [f"A good reference {name(n)}" for n in range(80)]
    calibration = [f"A good calibration {name(n)}" for n in range(size)]
    victim = WordWeights(WEIGHTS, bias=-1)
    return Monitor.fit(
        victim, reference, detectors or [Digits()], calibration=calibration, **options
    )


def record(topic, word="g00d", outcome="successful", label=1, original=None, **extras):
    """`g00d` fools the victim and is caught, `fine` fools it unseen, and `good!` fails."""
    original = original or f"A good film {name(topic) if isinstance(topic, int) else topic}"
    perturbed = original.replace("good", word, 1)
    return AttackRecord(
        original=original, perturbed=perturbed, outcome=outcome, label=label, **extras
    )


def log(caught=30, missed=10, alarms=2):
    return [
        *(record(n) for n in range(caught)),
        *(record(caught + n, "fine") for n in range(missed)),
        *(record(f"from 200{n}", "good", "failed") for n in range(alarms)),
    ]


def scored_texts(roles, scores=None, p_values=None, **arrays):
    """A table whose texts are all of side 1. The other arrays are zeros, unless they are given."""
    zeros = dict.fromkeys(["groups", "targets", "victim_sides", "robust_sides"], [0] * len(roles))
    known = {"roles": roles, "true_sides": [1] * len(roles), "flagged": [False] * len(roles)}
    return ScoredTexts(
        **{key: np.array(own) for key, own in (zeros | known | arrays).items()},
        scores=scores or {},
        p_values=p_values or {},
        fpr=0.05,
        calibration_size=0,
    )
