"""Fit a monitor to a victim and its texts. Every check comes before the long work."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._errors import DetectError, brief
from textattack_detect._io.logs import read_log
from textattack_detect._io.records import AttackRecord
from textattack_detect._likeness.profile import Profile
from textattack_detect._models import hub
from textattack_detect._models.batch import Batch
from textattack_detect._models.black_boxes import answered
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import query_costs
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.fit_cache import FitCache
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import Identity, library_versions, probe_texts
from textattack_detect._monitor.registry import blaming
from textattack_detect._monitor.splits import MIN_REFERENCE, Splits, for_protection
from textattack_detect._monitor.state import MonitorState, SeenTexts, secret_of
from textattack_detect._monitor.training import trained
from textattack_detect._monitor.training_examples import ExampleSource
from textattack_detect._text import Text, fields, in_chunks
from textattack_detect.detectors import Softmax
from textattack_detect.detectors._base import Detector

MAX_REFERENCE = 200_000
_SAMPLE_TEXTS = 32


class Fitter:
    """Fits detectors one by one. They share each pass through the victim."""

    def __init__(
        self, victim: Victim, splits: Splits, *, fpr: float, seed: int, cache: bool
    ) -> None:
        for role, texts in splits.roles.items():
            require_width(texts, splits.fit[0], f"the {role} texts", "the reference")
        self.probes = Batch.of_probes(probe_texts(Batch(splits.fit, victim)), victim)
        self.identity = Identity.of(victim, self.probes)
        victim.require_own_answers([*splits.fit, *splits.training, *splits.calibration])
        _require_varying(victim, self.probes, splits)
        self._victim, self._given, self._fpr, self._seed = victim, splits, fpr, seed
        self._caches = cache

    @functools.cached_property
    def splits(self) -> Splits:
        """The texts by role, redrawn so that only allowed ones calibrate under protection.

        This asks the victim about many texts, so it waits until every detector has been checked.
        """
        splits = self._given if self._victim.black_box is None else self._answered()
        if not self._victim.classes.protected:
            return splits
        splits = for_protection(splits, lambda texts: self.probes.of(texts).blocked)
        if len(splits.calibration) < texts_needed(self._fpr):
            raise DetectError(
                f"the victim allows only {len(splits.calibration)} of the calibration texts, and a "
                f"false-alarm rate of {self._fpr:g} needs {texts_needed(self._fpr)}. Give texts "
                "like those that it lets through, and check which classes are protected."
            )
        if self.probes.of(splits.training).blocked.all():
            raise DetectError(
                "the victim blocks nearly all of the reference. Add texts that it allows."
            )
        return splits

    @property
    def sample(self) -> Batch:
        """A few reference texts, which show a detector what it will have to read."""
        return self.probes.of(self._given.fit[:_SAMPLE_TEXTS])

    @functools.cached_property
    def reference(self) -> Batch:
        # In these cases `splits` has asked the victim already, and its answers are reused.
        is_known = self._victim.classes.protected or self._victim.encoder is None
        return self.probes.of(self.splits.fit) if is_known else Batch(self.splits.fit, self._victim)

    @functools.cached_property
    def example_source(self) -> ExampleSource:
        splits, protects = self.splits, bool(self._victim.classes.protected)
        training = Batch(splits.training, self._victim)
        return ExampleSource(self.reference, training, splits.attacks, self._seed, protects)

    def prepare(self, name: str, detector: Detector) -> None:
        detector.seed = self._seed
        with blaming(name):
            if detector.needs_scores and not self.probes.has_scores:
                raise DetectError(
                    f"it needs scores, and {self._victim.name} gives only labels. combined, lm "
                    "and mdre work on labels."
                )
            detector.prepare(self.sample)

    def fitted(self, name: str, detector: Detector) -> tuple[Fitted, NDArray[np.float64]]:
        """The fitted detector, and its scores on the calibration texts."""
        return self._cache.fitted(name, detector, self._fit)

    def _answered(self) -> Splits:
        given = self._given
        texts = [*given.fit, *given.training, *given.calibration]
        texts += [record.perturbed for record in given.attacks]
        kept = set(answered(lambda part: self.probes.of(part).refused, texts))
        roles = {role: [t for t in own if t in kept] for role, own in given.roles.items()}
        failed = set(texts) - kept
        attacks = [r for r in given.attacks if failed.isdisjoint((r.original, r.perturbed))]
        return Splits(**roles, attacks=attacks)

    def _fit(self, name: str, detector: Detector) -> Fitted:
        # This refuses an unusable attack log before the long work starts.
        _ = self.example_source.logged
        with blaming(name):
            detector.fit(self.reference)
        return trained(name, detector, self.example_source, self.probes)

    @functools.cached_property
    def _cache(self) -> FitCache:
        return FitCache(self._victim, self.identity, self.splits, self.probes, self._caches)


def fit(
    victim: Victim,
    detectors: Mapping[str, Detector],
    splits: Splits,
    *,
    fpr: float,
    seed: int,
    cache: bool = True,
    calibration_source: str = "the suite",
) -> MonitorState:
    query_costs.require_room(victim, detectors.values(), splits)
    fitter = Fitter(victim, splits, fpr=fpr, seed=seed, cache=cache)
    source, revision = victim.source, fitter.identity.revision
    with hub.pinned(revisions := {source: revision} if source and revision else {}):
        for name, detector in detectors.items():
            fitter.prepare(name, detector)
        results = [fitter.fitted(name, detector) for name, detector in detectors.items()]
    seen = SeenTexts.of(fitter.splits.roles)
    return MonitorState(
        victim=victim,
        identity=fitter.identity,
        probes=fitter.probes.texts,
        fitted=[fitted for fitted, _ in results],
        calibration=np.stack([scores for _, scores in results], axis=1),
        calibration_source=calibration_source,
        baseline=fitter.fitted(Softmax.name, Softmax())[1],
        seen=seen,
        fpr=fpr,
        seed=seed,
        versions=library_versions(),
        revisions=revisions,
        memory_profile=lazy_profile(fitter.reference, victim),
        memory_key=secret_of(seen.hashes["fit"]),
    )


def lazy_profile(clean: Batch, victim: Victim) -> Callable[[], Profile]:
    """Return a function that learns the memory's profile once. It does not keep the batch."""
    texts, known = clean.texts, clean.predictions.tolist() if clean.is_answered else None

    @functools.cache
    def profile() -> Profile:
        sides = known or Batch(texts, victim).predictions.tolist()
        return Profile.learned(texts, sides, victim.protects)

    return profile


def _require_varying(victim: Victim, probes: Batch, splits: Splits) -> None:
    """Refuse a victim that gives one class to every text, since attacks change the class."""
    attacks = [record.perturbed for record in splits.attacks]
    texts = [*splits.fit, *splits.training, *splits.calibration, *attacks]
    batches, side = [], probes.predictions[0]
    for chunk in in_chunks([*probes.texts, *texts], len(probes)):
        batches.append(probes.of(chunk))
        if (batches[-1].predictions != side).any():
            return
    if all(np.allclose(b.probabilities, probes.probabilities[0], 1e-5, 0) for b in batches):
        does = "gives a constant output for"
    elif victim.protects:
        does = "blocks" if side else "allows"
    else:
        does = f"gives the class {(victim.classes.names or range(side + 1))[side]} to"
    raise DetectError(
        f"{victim.name} {does} all {len(texts):,} of the texts, so no attack on it could be told. "
        "Check that each class keeps its place in the model's outputs, and that the reference "
        "holds texts of each class."
    )


def check_numbers(fpr: float, reference_size: int, seed: int) -> None:
    check_rate(fpr)
    if not MIN_REFERENCE <= reference_size <= MAX_REFERENCE:
        raise DetectError(
            f"the reference size must be from {MIN_REFERENCE} to {MAX_REFERENCE:,}: "
            f"{reference_size}."
        )
    check_seed(seed)


def check_rate(fpr: float) -> None:
    if not (isinstance(fpr, float) and 0 < fpr < 1):
        raise DetectError(f"the false-alarm rate must lie between 0 and 1, as 0.05 does: {fpr!r}.")


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise DetectError(f"the seed must be from 0 to 2**32 - 1: {seed}.")


def records_of(attacks: Any) -> list[AttackRecord]:
    """Read one log or several, given as paths, AttackRecords or lists of either."""
    if isinstance(attacks, AttackRecord):
        return [attacks]
    if isinstance(attacks, str | os.PathLike):
        name = {"recipe": Path(attacks).name}  # Another tool's log does not name its attack.
        return [dataclasses.replace(r, run=name | dict(r.run)) for r in read_log(attacks)]
    if not isinstance(attacks, Iterable):
        raise DetectError(f"attacks must be logs or AttackRecords, not {brief(attacks)}.")
    return [record for item in attacks for record in records_of(item)]


def require_width(texts: Sequence[Text], model: Text, these: str, those: str) -> None:
    kinds = {1: "single texts", 2: "sentence pairs"}
    width = len(fields(model))
    if any(len(fields(text)) != width for text in texts):
        raise DetectError(f"found {kinds[3 - width]} in {these}, but {those} has {kinds[width]}.")
