"""Fit one detector: on clean text, then its tuned settings and column weights."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import notice, progress
from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import weights
from textattack_detect._monitor.adversaries import self_made
from textattack_detect._monitor.fitted import Fitted, columns
from textattack_detect._monitor.registry import blaming
from textattack_detect._monitor.splits import MIN_ATTACKS, Splits
from textattack_detect._text import in_chunks, match_key
from textattack_detect.detectors import Combined
from textattack_detect.detectors._base import Detector


@dataclass(frozen=True)
class _Adversaries:
    batch: Batch
    origins: NDArray[np.intp]
    kind: str


class Trainer:
    """Holds the batches, so that all detectors share each pass through the victim."""

    def __init__(self, victim: Victim, splits: Splits, probes: Batch, seed: int) -> None:
        self._victim = victim
        self._splits = splits
        self._probes = probes
        self._seed = seed
        self._reference = Batch(splits.fit, victim)
        self._clean = Batch(splits.training, victim)

    def fit(self, name: str, detector: Detector) -> Fitted:
        if self._splits.attacks:
            _ = self._logged  # A log that cannot serve is refused before the long work.
        with blaming(name):
            detector.fit(self._reference)
        weighed = self._weighed_with_own(name, detector) if isinstance(detector, Combined) else None
        combined, training = weighed or self._weighed(name, detector)
        return Fitted(name, detector, combined, training, columns(name, detector, self._probes))

    def _weighed_with_own(
        self, name: str, detector: Combined
    ) -> tuple[weights.Weights, str] | None:
        """On the examples that it makes, and a log's. None if together they are too few."""
        examples = detector._examples(self._clean)
        logged = self._logged.batch.texts if self._splits.attacks else []
        if not _enough(len(examples.adversaries) + len(logged)):
            return None
        negatives, positives = (
            np.concatenate(
                [columns(name, detector, Batch(chunk, self._victim)) for chunk in in_chunks(texts)]
            )
            for texts in (self._clean.texts + examples.harmless, examples.adversaries + logged)
        )
        training = f"logistic regression on {len(examples.adversaries)} self-made adversaries"
        training += f" and {len(logged)} logged attacks" * bool(logged)
        return weights.trained(negatives, positives), training

    def _weighed(self, name: str, detector: Detector) -> tuple[weights.Weights, str]:
        several = columns(name, detector, self._probes).shape[1] > 1
        with blaming(name):
            tunes = bool(detector.choices())
        adversaries = self._adversaries(detector) if several or tunes else None
        combined, steps = weights.UNCHANGED, []
        if adversaries is not None:
            steps = self._tune(name, detector, adversaries)
            if several:
                combined = weights.trained(
                    columns(name, detector, self._clean), columns(name, detector, adversaries.batch)
                )
                steps.append("logistic regression")
            steps[-1] += f" on {len(adversaries.batch)} {adversaries.kind}"
        elif several:
            combined = weights.equal(columns(name, detector, self._clean))
            steps.append("mean of standardised columns, without labels")
        return combined, ", ".join(steps)

    def _tune(self, name: str, detector: Detector, adversaries: _Adversaries) -> list[str]:
        choices = detector.choices()
        if not choices:
            return []

        def quality(values: tuple[object, ...]) -> float:
            vars(detector).update(zip(choices, values, strict=True))
            return weights.validated_auroc(
                columns(name, detector, self._clean),
                columns(name, detector, adversaries.batch),
                adversaries.origins,
            )

        best = max(progress(list(itertools.product(*choices.values())), "Tuning"), key=quality)
        vars(detector).update(zip(choices, best, strict=True))
        return [f"{key}={getattr(detector, key)} by cross-validation" for key in choices]

    def _adversaries(self, detector: Detector) -> _Adversaries | None:
        if self._splits.attacks:
            return self._logged
        return self._self_made if detector.self_trains else None

    @functools.cached_property
    def _logged(self) -> _Adversaries:
        rows = {match_key(text): row for row, text in enumerate(self._clean.texts)}
        records = self._splits.attacks
        origins = np.array([rows[match_key(record.original)] for record in records])
        batch = Batch([record.perturbed for record in records], self._victim)
        fools = batch.predictions != self._clean.predictions[origins]
        if len(set(origins[fools])) < MIN_ATTACKS:
            raise DetectError(
                f"the log's attacks fool {self._victim.name} on only {len(set(origins[fools]))} "
                f"texts; training needs at least {MIN_ATTACKS}."
            )
        if not fools.all():
            notice(f"{np.sum(~fools)} of {len(fools)} logged attacks do not fool this victim.")
            batch = Batch(list(itertools.compress(batch.texts, fools)), self._victim)
        return _Adversaries(batch, origins[fools], "logged attacks")

    @functools.cached_property
    def _self_made(self) -> _Adversaries | None:
        made = self_made(self._clean, self._seed)
        if not _enough(len(made)):
            return None
        batch = Batch(list(made.values()), self._victim)
        return _Adversaries(batch, np.array(list(made)), "self-made adversaries")


def _enough(adversaries: int) -> bool:
    if adversaries < MIN_ATTACKS:
        notice(
            f"only {adversaries} self-made adversaries fool the victim, so columns are "
            "combined without labels. A larger reference or an attack log would help."
        )
    return adversaries >= MIN_ATTACKS
