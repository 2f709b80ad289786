"""A filter and a guard whose verdicts are known in advance, and model-written texts for them."""

import re

from tiny_classifiers import TEXTS

from textattack_detect import Detector, Monitor, SuspectWord

SPAM = "Claim your luxury cruise prize today, our harbour office confirms winners until midnight"
REWORDED = SPAM.replace("prize", "gift")
HONEST = "Grandma planted tulips beside the orchard gate, and the neighbours borrowed her ladder"
FOOTER = "Sent from the Northgate Veterinary Clinic, appointments weekdays, parking behind bakery"


def model(text):
    """It blocks a text with `prize`. The word `maybe` makes it less sure."""
    blocked = 0.95 if "prize" in text.lower() else 0.3 if "maybe" in text else 0.05
    return {"ham": 1 - blocked, "spam": blocked}


class Marks(Detector):
    """Flags a text with `??` or `tulps`, and reads `tulps` as `tulips`."""

    repairs = True

    def score(self, batch):
        return [float("??" in text or "tulps" in text) for text in batch.texts]

    def explain(self, batch):
        return [
            [
                SuspectWord(
                    word="tulps", start=at.start(), end=at.end(), weight=1, replacement="tulips"
                )
                for at in re.finditer("tulps", text)
            ]
            for text in batch.texts
        ]


def monitor(protect="spam"):
    reference = [*TEXTS[:500], *(f"A prize for {text}" for text in TEXTS[500:560])]
    return Monitor.fit(model, reference, [Marks()], calibration=TEXTS[600:700], protect=protect)
