"""How often the answer is right: on clean and attacked text, without the guard and with it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from textattack_detect._evaluation.metrics import Interval, wilson
from textattack_detect._io.records import AttackRecord
from textattack_detect._models.classes import Classes
from textattack_detect._monitor.detection import Detection, from_logged

TITLES = {
    "clean": "Clean",
    "clean_guarded": "Clean, guarded",
    "attacked": "Attacked",
    "attacked_guarded": "Attacked, guarded",
    "corrected": "Successful attacks corrected",
}


class Answers(NamedTuple):
    """For one text, as the classes that detectors see."""

    own: int
    robust: int

    @classmethod
    def of(cls, detection: Detection, classes: Classes) -> Self:
        return cls(*map(classes.side_of, (detection.prediction, detection.robust_prediction)))


class Trial(NamedTuple):
    truth: int
    original: Answers
    attacks: Sequence[Answers] = ()
    """Those that fool the victim. With none, the attacker is taken to send the original."""


def trial_of(record: AttackRecord, classes: Classes) -> Trial:
    """For a labelled record that holds a monitor's verdicts.

    A last try that fools the victim counts, even if it falls short of a harder goal.
    """
    pair, truth = from_logged(record.detections), classes.side(record.label or 0)
    original, last = (Answers.of(own, classes) for own in (pair.original, pair.perturbed))
    return Trial(truth, original, [last] if original.own == truth != last.own else [])


def accuracies(trials: Sequence[Trial]) -> dict[str, Interval]:
    """By the keys of `TITLES`. A text with several attacks is right only if all of them are."""

    def is_guarded(trial: Trial) -> bool:
        return all(sent.robust == trial.truth for sent in trial.attacks or [trial.original])

    cases = {
        "clean": [trial.original.own == trial.truth for trial in trials],
        "clean_guarded": [trial.original.robust == trial.truth for trial in trials],
        "attacked": [trial.original.own == trial.truth and not trial.attacks for trial in trials],
        "attacked_guarded": list(map(is_guarded, trials)),
        "corrected": [is_guarded(trial) for trial in trials if trial.attacks],
    }
    return {key: wilson(own) for key, own in cases.items() if own}
