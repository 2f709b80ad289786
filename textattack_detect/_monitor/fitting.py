"""From a model and texts to a monitor's contents. Every check comes before the long work."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError, brief
from textattack_detect._io.logs import read_log
from textattack_detect._io.records import AttackRecord
from textattack_detect._models import hub
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.contents import Contents
from textattack_detect._monitor.fit_cache import FitCache
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import Identity, library_versions, probe_texts
from textattack_detect._monitor.registry import blaming
from textattack_detect._monitor.seen import Seen
from textattack_detect._monitor.splits import MIN_REFERENCE, Splits
from textattack_detect._monitor.training import Trainer
from textattack_detect._text import Text, fields
from textattack_detect.detectors import Softmax
from textattack_detect.detectors._base import Detector

MAX_REFERENCE = 200_000


class Fitter:
    """Fits detectors one by one. They share each pass through the victim."""

    def __init__(self, victim: Victim, splits: Splits, seed: int, *, cache: bool) -> None:
        self.roles = {
            "fit": splits.fit,
            "training": splits.training,
            "calibration": splits.calibration,
        }
        for role, texts in self.roles.items():
            require_width(texts, splits.fit[0], f"the {role} texts", "the reference")
        self.probes = Batch(probe_texts(Batch(splits.fit, victim)), victim)
        self.identity = Identity.of(self.probes)
        _require_varying(self.probes, splits.fit)
        self._seed = seed
        self._trainer = Trainer(victim, splits, self.probes, seed)
        # Late, as it queries a black box, and every detector's check must come before that.
        self._store = functools.cache(lambda: FitCache(self.identity, splits, self.probes, cache))

    def prepare(self, name: str, detector: Detector) -> None:
        detector.seed = self._seed
        with blaming(name):
            detector.prepare(self.probes)

    def fitted(self, name: str, detector: Detector) -> tuple[Fitted, NDArray[np.float64]]:
        """The fitted detector, and its scores on the calibration texts."""
        return self._store().fitted(name, detector, self._trainer.fit)


def fit(
    victim: Victim,
    detectors: Mapping[str, Detector],
    splits: Splits,
    *,
    fpr: float,
    seed: int,
    cache: bool,
    calibration_source: str,
) -> Contents:
    fitter = Fitter(victim, splits, seed, cache=cache)
    source, revision = victim.source, fitter.identity.revision
    with hub.pinned(revisions := {source: revision} if source and revision else {}):
        for name, detector in detectors.items():
            fitter.prepare(name, detector)
        results = [fitter.fitted(name, detector) for name, detector in detectors.items()]
    return Contents(
        victim=victim,
        identity=fitter.identity,
        probes=fitter.probes.texts,
        fitted=[fitted for fitted, _ in results],
        calibration=np.stack([scores for _, scores in results], axis=1),
        calibration_source=calibration_source,
        baseline=fitter.fitted(Softmax.name, Softmax())[1],
        seen=Seen.of(fitter.roles),
        fpr=fpr,
        seed=seed,
        versions=library_versions(),
        revisions=revisions,
    )


def _require_varying(probes: Batch, reference: Sequence[Text]) -> None:
    def varies(probabilities: NDArray[np.float64]) -> bool:
        return not np.allclose(probabilities, probes.probabilities[0], rtol=1e-5, atol=0)

    if not (varies(probes.probabilities) or varies(probes.probabilities_of(reference))):
        raise DetectError(
            f"{probes._victim.name} gives a constant output, the same for every text of the "
            "reference, so no attack could be told from it. Check the model and its wrapper."
        )


def check_numbers(fpr: float, reference_size: int, seed: int) -> None:
    if not (isinstance(fpr, float) and 0 < fpr < 1):
        raise DetectError(f"the false-alarm rate must lie between 0 and 1, as 0.05 does: {fpr!r}.")
    if not MIN_REFERENCE <= reference_size <= MAX_REFERENCE:
        raise DetectError(
            f"the reference size must be from {MIN_REFERENCE} to {MAX_REFERENCE:,}: "
            f"{reference_size}."
        )
    check_seed(seed)


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise DetectError(f"the seed must be from 0 to 2**32 - 1: {seed}.")


def records_of(attacks: Any) -> list[AttackRecord]:
    """One log or several: paths, AttackRecords, or lists of either."""
    if isinstance(attacks, AttackRecord):
        return [attacks]
    if isinstance(attacks, str | os.PathLike):
        return list(read_log(attacks))
    if not isinstance(attacks, Iterable):
        raise DetectError(f"attacks must be logs or AttackRecords, not {brief(attacks)}.")
    return [record for item in attacks for record in records_of(item)]


def require_width(texts: Sequence[Text], model: Text, these: str, those: str) -> None:
    kinds = {1: "single texts", 2: "sentence pairs"}
    width = len(fields(model))
    if any(len(fields(text)) != width for text in texts):
        raise DetectError(f"found {kinds[3 - width]} in {these}, but {those} has {kinds[width]}.")
