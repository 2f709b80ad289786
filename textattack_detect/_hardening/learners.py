"""The two kinds of classifier that can be trained again. Neither changes the original."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.base

from textattack_detect._errors import DetectError, first_line
from textattack_detect._hardening.data import drawn
from textattack_detect._io import storage
from textattack_detect._models import tuning
from textattack_detect._models.victim import Victim
from textattack_detect._text import LabelledText

_BATCH = 16
_LEARNING_RATE = 2e-5


def can_learn(victim: Victim) -> bool:
    if (box := victim.black_box) is None:
        return True
    return isinstance(box.model, sklearn.base.BaseEstimator) and box.kind != "multi-label"


def learner_of(victim: Victim, seed: int) -> "Refitting | Tuning":
    if not can_learn(victim):
        raise DetectError(
            "harden needs a transformer, or a scikit-learn pipeline that takes texts and gives one "
            f"class. It cannot train {victim.name}."
        )
    return Tuning(victim, seed) if victim.black_box is None else Refitting(victim)


class Refitting:
    """Fits clones of a scikit-learn pipeline. That is quick, so it has many small rounds."""

    rounds, attacked_texts, checked_texts, tested_texts = 10, 300, 60, 200

    def __init__(self, victim: Victim) -> None:
        assert victim.black_box is not None
        self._original, self._model = victim, victim.black_box.model

    def label_of(self, number: int) -> Any:
        return np.asarray(self._model.classes_).tolist()[number]

    def fitted(self, rows: Sequence[LabelledText]) -> Any:
        labels = np.asarray(self._model.classes_)[[row.label for row in rows]]
        try:
            return sklearn.base.clone(self._model).fit([row.text for row in rows], labels)
        except Exception as error:  # A pipeline's steps can raise anything.
            raise DetectError(f"cannot fit a clone of the model ({first_line(error)}).") from error

    def start(self, clean: Sequence[LabelledText]) -> Victim:
        """Return the classifier as it would be, had it seen no other texts than these."""
        return self.trained(self._original, clean, [], [])

    def trained(
        self,
        earlier: Victim,
        clean: Sequence[LabelledText],
        added: Sequence[LabelledText],
        new: Sequence[LabelledText],
    ) -> Victim:
        """Return the next round's classifier. `earlier` has learned all but the `new` rows."""
        victim = Victim.of(self.fitted([*clean, *added, *new]), self._original.head)
        victim.meet([row.text for row in clean])
        return victim


class Tuning:
    """Fine-tunes copies of a transformer, for one epoch in each round."""

    rounds, attacked_texts, checked_texts, tested_texts = 3, 60, 30, 60

    def __init__(self, victim: Victim, seed: int) -> None:
        self._original, self._seed = victim, seed

    def start(self, clean: Sequence[LabelledText]) -> Victim:
        return self._original

    def trained(
        self,
        earlier: Victim,
        clean: Sequence[LabelledText],
        added: Sequence[LabelledText],
        new: Sequence[LabelledText],
    ) -> Victim:
        victim, rng = earlier.copied(), np.random.default_rng([self._seed, len(added)])
        assert victim.encoder is not None
        # Earlier rows are repeated, so that the model keeps its task.
        rows = [*new, *drawn(added, len(new) // 2, rng)]
        rows += drawn(clean, max(2 * len(new), 4 * _BATCH), rng)
        config, is_single = victim.encoder.model.config, victim.classes.kind == "single-label"
        # The loss goes by this setting, and the saved copy must be read as the original is.
        stated = config.problem_type
        config.problem_type = f"{'single' if is_single else 'multi'}_label_classification"
        settings: Any = {"epochs": 1, "batch": _BATCH, "seed": self._seed}
        targets = rows if is_single else self._with_labels(rows)
        tuning.fine_tune(victim.encoder, targets, learning_rate=_LEARNING_RATE, **settings)
        config.problem_type = stated
        return victim

    @staticmethod
    def halfway(first: Victim, second: Victim) -> Victim:
        """Return the mean of two tunings, which keeps much of the gain and little of the harm."""
        victim = first.copied()
        assert victim.encoder is not None
        assert second.encoder is not None
        ours, theirs = victim.encoder.model, second.encoder.model
        for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            own.data.lerp_(other.data.to(own.device), 0.5)
        return victim

    def _with_labels(self, rows: Sequence[LabelledText]) -> tuning.Rows:
        """Return a truth value for each output: the original's likeliest ones for that class."""
        classes = self._original.classes
        if classes.kind == "one-logit":
            return [(text, [float(label)]) for text, label in rows]
        outputs = self._original.outputs([row.text for row in rows])
        answers = classes.answers_on(outputs, [row.label for row in rows])
        truths = (np.isin(range(outputs.shape[1]), own).astype(float) for own in answers)
        return [(row.text, own.tolist()) for row, own in zip(rows, truths, strict=True)]

    @staticmethod
    def save(victim: Victim, folder: Path, files: dict[str, str]) -> None:
        assert victim.encoder is not None
        try:
            with storage.replacing_folder(folder) as draft:
                victim.encoder.model.save_pretrained(draft)
                victim.encoder.tokenizer.save_pretrained(draft)
                for name, content in files.items():
                    (draft / name).write_text(content, encoding="utf-8")
        except OSError as error:
            raise DetectError(f"cannot write {folder}: {first_line(error)}.") from error
