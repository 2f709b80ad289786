"""The monitor: detectors fitted to one victim, with a calibrated verdict."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import torch
from numpy.typing import NDArray

from textattack_detect._console import counted, counter, notice
from textattack_detect._defaults import DEFAULT_DETECTORS, DEFAULT_FPR, DEFAULT_REFERENCE_SIZE
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io.datasets import texts_of
from textattack_detect._io.records import AttackRecord, for_victim_of, record_of, shaped_like
from textattack_detect._io.storage import expanded
from textattack_detect._likeness.profile import Profile
from textattack_detect._models import queries
from textattack_detect._models.batch import Batch
from textattack_detect._models.black_boxes import Spare, victim_fault
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import calibration as p_values
from textattack_detect._monitor import (
    calibration_texts,
    fitting,
    loading,
    recalibration,
    refitting,
    registry,
    saving,
    weights,
)
from textattack_detect._monitor.detection import Detection, ResultDetections, Suspicion
from textattack_detect._monitor.splits import split
from textattack_detect._monitor.state import MonitorState
from textattack_detect._monitor.verdicts import decide, explanations, robust_answers
from textattack_detect._text import Text, as_text, in_chunks
from textattack_detect._text.allow_list import AllowList
from textattack_detect.detectors import Softmax


@contextlib.contextmanager
def _plain_torch(*, trains: bool = False) -> Iterator[None]:
    """Undo the caller's modes: inference mode forbids gradients, and autocast alters scores."""
    has_gradients = trains or torch.is_grad_enabled()
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(has_gradients),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


class Monitor:
    """The public Monitor without `attach`, which needs the plugin and so lies in a later layer."""

    def __init__(self, _state: MonitorState) -> None:
        self._state = _state

    @classmethod
    @_plain_torch(trains=True)
    @queries.max_queries()
    def fit(
        cls,
        model: Any,
        reference: Any,
        detectors: registry.Choice | Iterable[registry.Choice] = DEFAULT_DETECTORS,
        attacks: Any = None,
        calibration: Any = None,
        fpr: float = DEFAULT_FPR,
        *,
        protect: str | Iterable[str | int] | None = None,
        head: str | None = None,
        threshold: float | Mapping[Any, float] | None = None,
        classes: str | Iterable[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        reference_size: int = DEFAULT_REFERENCE_SIZE,
        seed: int = 0,
        cache: bool = True,
    ) -> Self:
        """Fit, train and calibrate, each on texts of its own.

        Args:
            model: A hub name, a folder, a URL or its TOML file, a scikit-learn or transformers
                pipeline, a TextAttack ModelWrapper, or a function that gives scores or labels.
            reference: Clean text to fit on: a file, a data set or texts.
            detectors: Names, "all", "FILE.py:Class", or Detector instances.
            attacks: One attack log or several, to train and tune on.
            calibration: Clean text that the victim was not trained on. It is needed unless the
                reference is a hub data set with a validation or test split.
            fpr: The share of clean text that may be flagged.
            protect: The classes that an attacker wants to escape. Only texts that the model allows
                are then flagged, and `fpr` is their share.
            head: "single-label", "multi-label" or "one-logit", if the model does not say so.
            threshold: The probability from which a label applies, or one for each label.
            classes: The classes of a model that gives only labels, if its answers may not show all.
            settings: Detector settings, such as {"lid.k": 20}.
            reference_size: The most texts to fit on; a larger reference is sampled.
            seed: Fixes the splits and all training.
            cache: Reuse an identical earlier fit, and keep this one.
        """
        fitting.check_numbers(fpr, reference_size, seed)
        stated = Head.stated(head, threshold, protect, classes)
        detectors = list(registry.listed(detectors))
        chosen = registry.chosen(detectors, settings)
        texts = texts_of(reference)
        clean = calibration_texts.for_reference(reference, texts, calibration, fpr)
        records = None if attacks is None else fitting.records_of(attacks)
        splits = split(
            texts,
            clean.texts,
            records and for_victim_of(next(iter(texts), ""), records),
            fpr=fpr,
            reference_size=reference_size,
            seed=seed,
        )
        splits = calibration_texts.counted_once(splits, fpr)
        options: dict[str, Any] = {"fpr": fpr, "seed": seed, "cache": cache}
        victim = Victim.of(model, stated)
        victim.meet(splits.fit)
        if victim.encoder is None:
            has_scores = victim.gives_scores
            chosen = registry.chosen(detectors, settings, has_layers=False, has_scores=has_scores)
        return cls(fitting.fit(victim, chosen, splits, calibration_source=clean.source, **options))

    @classmethod
    @_plain_torch()
    def load(
        cls,
        folder: str | os.PathLike[str],
        model: Any = None,
        *,
        detectors: registry.Choice | Iterable[registry.Choice] = (),
    ) -> Self:
        """Open a saved monitor. Any victim but the one that it was fitted for is refused.

        Args:
            model: The victim, if it is already loaded, has moved, or is a black box.
            detectors: Your own detectors, as classes or "FILE.py:Class", if they cannot be found.
        """
        return cls(loading.load(expanded(folder), model, registry.listed(detectors)))

    @classmethod
    @_plain_torch(trains=True)
    @queries.max_queries()
    def refit(
        cls,
        folder: str | os.PathLike[str],
        calibration: Any,
        model: Any = None,
        *,
        reference: Any = None,
        detectors: registry.Choice | Iterable[registry.Choice] = (),
    ) -> Self:
        """Open a saved monitor whose victim was retrained, and bring it up to date for `save`.

        It keeps all that does not depend on the victim, so it takes a small part of a fit's time.

        Args:
            calibration: Some hundred clean texts that the new victim was not trained on.
            model: The new victim, unless it is in the place of the earlier one.
            reference: Clean text for detectors that must be fitted anew. `combined` needs none.
            detectors: As for `load`.
        """
        clean = calibration_texts.given(calibration)
        texts = None if reference is None else texts_of(reference)
        state = loading.load_outdated(expanded(folder), model, registry.listed(detectors))
        return cls(refitting.refitted(state, clean, texts))

    @_plain_torch()
    def save(self, folder: str | os.PathLike[str], *, replace: bool | None = None) -> None:
        """Write JSON and safetensors to a new folder, or over an earlier monitor.

        The words on that monitor's allow-list are kept, except those that were removed from this
        one after it was loaded from there. If someone has saved another fit or calibration there
        since that load, the save is refused.

        Args:
            replace: True overwrites any monitor and its list. False refuses one of another fit.
        """
        self._state = saving.save(self._state, expanded(folder), replace)

    @_plain_torch()
    @queries.max_queries()
    def recalibrate(
        self, calibration: Any, fpr: float | None = None, *, force: bool = False
    ) -> Self:
        """Set the threshold anew, with no new fit. `save` keeps it, and the one that it replaces.

        Args:
            calibration: Recent clean text: a file, a data set or texts. Near-copies count once.
            fpr: Another share of clean text that may be flagged.
            force: Take a sample even if its threshold would flag much ordinary text, or would
                miss many attacks that are caught now.
        """
        rate = self.fpr if fpr is None else fpr
        clean = calibration_texts.given(calibration)
        self._state = recalibration.recalibrated(self._state, clean, rate, force)
        return self

    def undo_recalibration(self) -> Self:
        """Go back to the threshold and rate that the last `recalibrate` replaced."""
        self._state = recalibration.restored(self._state)
        return self

    @property
    def detectors(self) -> tuple[str, ...]:
        return tuple(fitted.name for fitted in self._state.fitted)

    @property
    def fpr(self) -> float:
        return self._state.fpr

    @property
    def classes(self) -> list[str] | None:
        """The names that the numbers in a prediction stand for, if the victim has any."""
        return self.victim.classes.labels

    @property
    def allow_list(self) -> tuple[str, ...]:
        """Words that are never suspected or rewritten. Assign others, and `save` to keep them."""
        return self._state.allow_list.entries

    @allow_list.setter
    def allow_list(self, words: str | Iterable[str]) -> None:
        self._state = dataclasses.replace(self._state, allow_list=AllowList.of(words))

    @property
    def victim(self) -> Victim:
        return self._state.victim

    @property
    def probe(self) -> Text:
        """A sample text that shows whether the monitor takes single texts or pairs."""
        return self._state.probes[0]

    @property
    def folder(self) -> Path | None:
        """Where it was first loaded from or saved to."""
        return next(iter(self._state.folders), None)

    @property
    @_plain_torch()
    def memory_profile(self) -> Profile:
        return self._state.memory_profile()

    @property
    def memory_key(self) -> str:
        return self._state.memory_key

    @property
    def calibration_scores(self) -> dict[str, p_values.Scores]:
        """The calibration texts' scores under each detector, and under the baseline `softmax`."""
        own = dict(zip(self.detectors, self._state.calibration.T, strict=True))
        return own | {Softmax.name: self._state.baseline}

    def describe(self) -> dict[str, Any]:
        """What was used: the victim, the size of each split, and each detector's settings."""
        state, head = self._state, self.victim.classes.head
        return {
            "victim": state.identity.name,
            **({} if self.victim.gives_scores else {"victim_gives": "labels"}),
            "head": head.kind,
            "threshold": head.threshold,
            "protect": list(head.protect),
            "fpr": state.fpr,
            "seed": state.seed,
            "sizes": state.seen.sizes,
            "calibration_source": state.calibration_source,
            "allow_list_size": len(state.allow_list.entries),
            "detectors": {fitted.name: fitted.description() for fitted in state.fitted},
        }

    def score(self, texts: str | Iterable[Text], *, strict: bool = False) -> list[Detection]:
        """One Detection for each text. A sentence pair is a tuple of two strings.

        A text for which the victim raises an error or gives unreadable scores fails alone: it is
        flagged, and has a `victim_error`. With `strict`, that error is raised.
        """
        checked = self.checked(texts)
        detections = []
        with counter("Scoring", len(checked)) as bar:
            for chunk in in_chunks(checked):
                detections += self._score_chunk(chunk, strict)
                bar.update(len(chunk))
        if failed := [found.victim_error for found in detections if found.victim_error]:
            notice(f"{counted(len(failed), 'text')} flagged without an answer: {failed[0]}.")
        return detections

    def checked(self, texts: str | Iterable[Text]) -> list[Text]:
        """Return a caller's texts in the form that the victim takes, or refuse them."""
        # Iterating over a table or a mapping would give its column names.
        is_table = isinstance(texts, Mapping) or hasattr(texts, "columns")
        if is_table or not isinstance(texts, Iterable):
            raise DetectError(
                f"score takes texts, such as a table's column, not a {type(texts).__name__}."
            )
        checked = [as_text(text) for text in ([texts] if isinstance(texts, str) else texts)]
        checked = [shaped_like(self.probe, text) for text in checked]
        fitting.require_width(checked, self.probe, "the texts", "the monitor")
        return checked

    def _score_chunk(self, texts: list[Text], strict: bool = False) -> list[Detection]:
        """Score the texts. Where the victim fails, halve them until the failing ones are alone."""
        try:
            return self.score_batch(self.batch(texts))
        except Exception as error:
            if strict or (cause := victim_fault(error)) is None:
                raise
        self.victim.refusals([self.probe])  # A victim that is down fails the whole call.
        if half := len(texts) // 2:
            return self._score_chunk(texts[:half]) + self._score_chunk(texts[half:])
        return [Detection.unanswered(cause, self.victim.protects)]

    def score_result(self, result: Any) -> ResultDetections:
        """Score both texts of a TextAttack AttackResult, or of an AttackRecord."""
        record = result if isinstance(result, AttackRecord) else record_of(result)
        texts = list(dict.fromkeys([record.original, record.perturbed]))
        detections = self.score(texts, strict=True)
        return ResultDetections(detections[0], detections[-1])

    def __repr__(self) -> str:
        victim = self._state.identity.name
        return f"<Monitor of {victim!r}: {', '.join(self.detectors)}; fpr={self.fpr:g}>"

    def __deepcopy__(self, _memo: object = None) -> Self:
        """Return a copy that shares the models, which no method of a monitor changes."""
        return type(self)(self._state)

    __copy__ = __deepcopy__

    def __reduce__(self) -> NoReturn:
        raise DetectError(
            "a Monitor cannot be pickled. Save it with monitor.save(folder), and call "
            "Monitor.load(folder) in each process."
        )

    def has_seen(self, texts: Iterable[Text]) -> NDArray[np.bool_]:
        """Which texts it was fitted, trained or calibrated on, ignoring case and spacing."""
        return self._state.seen.holds(texts)

    def adopt(self, victim: Victim) -> Victim:
        """Return the victim with this monitor's head, or refuse one that it was not fitted for."""
        own = self.victim.classes.head
        # A transformer with this head is kept as it is, since an attack may have packed it.
        if victim.black_box is not None or victim.classes.head != own:
            victim = victim.with_head(victim.head.over(own))
        if box := self.victim.black_box:
            with contextlib.suppress(DetectError):  # The checks below name the difference.
                victim = loading.as_stored(victim, self._state, box.output_kind)
        probes = Batch.of_probes(self._state.probes, victim)
        _ = probes.probabilities
        if victim.classes.head != own and victim.classes.labels == self.classes:
            raise DetectError(
                "the monitor was fitted for another head, other thresholds or other protected "
                f"classes ({own.kind}, protecting {', '.join(own.protect) or 'none'}). Leave these "
                "unstated to take the monitor's, or fit one for them."
            )
        self._state.identity.require_same(victim, probes)
        return victim

    @_plain_torch()
    def suspicions(self, texts: Sequence[Text]) -> list[Suspicion]:
        state, scores = self._state, self._scores(batch := self.batch(texts))
        found = decide(batch, state.fitted, scores, state.calibration, state.fpr)
        guide = np.arcsinh(weights.equal(state.calibration)(scores))
        columns = (found.flagged, guide, found.robust_sides, found.evidence)
        return list(map(Suspicion, *(column.tolist() for column in columns)))

    def undoes(self, original: str, written: str) -> bool:
        """Tell an evading attacker whether a detector would surely restore this word."""
        return any(each.detector.undoes(original, written) for each in self._state.fitted)

    def batch(self, texts: Sequence[Text], spare: Spare = "none") -> Batch:
        return Batch(texts, self.victim, self._state.allow_list, spare=spare)

    @_plain_torch()
    def score_batch(self, batch: Batch) -> list[Detection]:
        state, scores = self._state, self._scores(batch)
        baseline = np.asarray(Softmax().score(batch), np.float64)
        found = decide(batch, state.fitted, scores, state.calibration, state.fpr)
        alone = p_values.p_values(
            np.column_stack([state.baseline, state.calibration]),
            np.column_stack([baseline, scores]),
        )
        alone[blocked := batch.blocked] = 1
        protects, truncated = batch.protects, batch.truncated
        explained = explanations(state.fitted, batch, found.flagged)
        texts = (own.get("repaired", t) for own, t in zip(explained, batch.texts, strict=True))
        robust = robust_answers(found.robust_sides, batch, list(texts))
        return [
            Detection(
                flagged=bool(found.flagged[row]),
                p_value=float(found.p_values[row]),
                scores=dict(zip(self.detectors, scores[row].tolist(), strict=True)),
                p_values=dict(zip(self.detectors, alone[row, 1:].tolist(), strict=True)),
                prediction=answer,
                robust_prediction=robust[row],
                blocked=bool(blocked[row]) if protects else None,
                truncated=truncated[row],
                baseline_score=float(baseline[row]),
                baseline_p_value=float(alone[row, 0]),
                **explained[row],
            )
            for row, answer in enumerate(batch.answers)
        ]

    def _scores(self, batch: Batch) -> p_values.Scores:
        return np.stack([fitted.scores(batch) for fitted in self._state.fitted], axis=1)
