"""The Monitor: detectors fitted to one victim, with a calibrated verdict."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import counter
from textattack_detect._defaults import DEFAULT_DETECTORS, DEFAULT_FPR, DEFAULT_REFERENCE_SIZE
from textattack_detect._errors import DetectError
from textattack_detect._io.data import texts_of
from textattack_detect._io.records import AttackRecord, for_victim_of, record_of
from textattack_detect._io.storage import expanded
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import calibration as p_values
from textattack_detect._monitor import (
    contents,
    fitting,
    held_out,
    loading,
    registry,
    saving,
    weights,
)
from textattack_detect._monitor.detection import Detection, ResultDetections
from textattack_detect._monitor.identity import Identity
from textattack_detect._monitor.splits import split
from textattack_detect._text import Text, as_text, in_chunks
from textattack_detect.detectors import Combined
from textattack_detect.detectors._base import Detector, restored


class Monitor:
    """Make one with `fit` or `load`."""

    def __init__(self, _contents: contents.Contents) -> None:
        self._contents = _contents

    @classmethod
    def fit(
        cls,
        model: Any,
        reference: Any,
        detectors: registry.Choice | Iterable[registry.Choice] = DEFAULT_DETECTORS,
        attacks: Any = None,
        calibration: Any = None,
        fpr: float = DEFAULT_FPR,
        *,
        settings: Mapping[str, Any] | None = None,
        reference_size: int = DEFAULT_REFERENCE_SIZE,
        seed: int = 0,
        cache: bool = True,
    ) -> "Monitor":
        """Fit, train and calibrate, each on texts of its own.

        Args:
            model: A hub name, a folder or a TextAttack ModelWrapper.
            reference: Clean text to fit on: a file, a data set or texts.
            detectors: Names, "all", or Detector instances.
            attacks: One attack log or several, to train and tune on.
            calibration: Clean text that the victim was not trained on. It is needed unless the
                reference is a hub data set with a validation or test split.
            fpr: The share of clean text that may be flagged.
            settings: Detector settings, such as {"lid.k": 20}.
            reference_size: The most texts to fit on; a larger reference is sampled.
            seed: Fixes the splits and all training.
            cache: Reuse an identical earlier fit, and keep this one.
        """
        fitting.check_numbers(fpr, reference_size, seed)
        chosen = registry.chosen(detectors, settings)
        texts = texts_of(reference)
        clean = held_out.for_reference(reference, texts, calibration, fpr)
        records = None if attacks is None else fitting.records_of(attacks)
        splits = split(
            texts,
            clean.texts,
            records and for_victim_of(next(iter(texts), ""), records),
            fpr=fpr,
            reference_size=reference_size,
            seed=seed,
        )
        options: dict[str, Any] = {"fpr": fpr, "seed": seed, "cache": cache}
        victim = Victim.of(model)
        return cls(fitting.fit(victim, chosen, splits, calibration_source=clean.source, **options))

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        model: Any = None,
        *,
        detectors: Iterable[type[Detector]] = (),
    ) -> "Monitor":
        """Open a saved monitor. Any victim but the one that it was fitted for is refused.

        Args:
            model: The victim, if it is already loaded, has moved, or is a black box.
            detectors: Your own detector classes, unless an entry point names them.
        """
        return cls(loading.load(expanded(folder), model, detectors))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write JSON and safetensors to a new folder, or over an earlier monitor."""
        saving.save(self._contents, expanded(folder))

    @property
    def detectors(self) -> tuple[str, ...]:
        return tuple(fitted.name for fitted in self._contents.fitted)

    @property
    def fpr(self) -> float:
        return self._contents.fpr

    def describe(self) -> dict[str, Any]:
        """What was used: the victim, the size of each split, and each detector's settings."""
        held = self._contents
        return {
            "victim": held.identity.name,
            "fpr": held.fpr,
            "seed": held.seed,
            "sizes": held.seen.sizes,
            "calibration_source": held.calibration_source,
            "detectors": {fitted.name: fitted.description() for fitted in held.fitted},
        }

    def score(self, texts: str | Iterable[Text]) -> list[Detection]:
        """One Detection for each text. A sentence pair is a tuple of two strings."""
        # A table or a mapping would give its column names.
        is_table = isinstance(texts, Mapping) or hasattr(texts, "columns")
        if is_table or not isinstance(texts, Iterable):
            raise DetectError(
                f"score takes texts, such as a table's column, not a {type(texts).__name__}."
            )
        checked = [as_text(text) for text in ([texts] if isinstance(texts, str) else texts)]
        fitting.require_width(checked, self._contents.probes[0], "the texts", "the monitor")
        detections, victim = [], self._contents.victim
        with counter("Scoring", len(checked)) as bar:
            for chunk in in_chunks(checked):
                detections += self._detections(Batch(chunk, victim))
                bar.update(len(chunk))
        return detections

    def score_result(self, result: Any) -> ResultDetections:
        """Score both texts of a TextAttack AttackResult, or of an AttackRecord."""
        record = result if isinstance(result, AttackRecord) else record_of(result)
        detections = self.score(list(dict.fromkeys([record.original, record.perturbed])))
        return ResultDetections(detections[0], detections[-1])

    def attach(
        self,
        attacker: Any,
        *,
        log_to_jsonl: str | os.PathLike[str] | None = None,
        report: str | os.PathLike[str] | None = None,
    ) -> None:
        """Make a `textattack.Attacker` print, log and sum up this monitor's verdicts.

        Each result gains `.detections`, as `score_result` gives them. `report` names an HTML page
        to write at the end.
        """
        from textattack_detect._plugin.attachment import attach

        attach(attacker, self, log_to_jsonl, report)

    def __repr__(self) -> str:
        victim = self._contents.identity.name
        return f"<Monitor of {victim!r}: {', '.join(self.detectors)}; fpr={self.fpr:g}>"

    def _has_seen(self, texts: Iterable[Text]) -> NDArray[np.bool_]:
        """Which texts it was fitted, trained or calibrated on, ignoring case and spacing."""
        return self._contents.seen.holds(texts)

    def _require_victim(self, model: Any) -> None:
        held = self._contents
        held.identity.require_same(Identity.of(Batch(held.probes, Victim.of(model))))

    def _suspicions(self, texts: Sequence[Text]) -> list[tuple[bool, float]]:
        """Each text's flag, and a guide for attackers that, unlike a p-value, has no ceiling."""
        held, scores = self._contents, self._scores(Batch(texts, self._contents.victim))
        flagged = p_values.joint_p_values(held.calibration, scores) <= held.fpr
        guide = np.arcsinh(weights.equal(held.calibration)(scores))
        return list(zip(flagged.tolist(), guide.tolist(), strict=True))

    def _restores(self, original: str, written: str) -> bool:
        """Whether this word is turned back in any context, so that an attacker would avoid it."""
        detectors = (fitted.detector for fitted in self._contents.fitted)
        return any(isinstance(d, Combined) and d._restores(original, written) for d in detectors)

    def _scores(self, batch: Batch) -> p_values.Scores:
        return np.stack([fitted.scores(batch) for fitted in self._contents.fitted], axis=1)

    def _detections(self, batch: Batch) -> list[Detection]:
        held, scores = self._contents, self._scores(batch)
        separate = p_values.p_values(held.calibration, scores)
        joint = p_values.joint_p_values(held.calibration, scores)
        explanations = self._explanations(batch, joint <= held.fpr)
        return [
            Detection(
                flagged=bool(joint[row] <= held.fpr),
                p_value=float(joint[row]),
                scores=dict(zip(self.detectors, scores[row].tolist(), strict=True)),
                p_values=dict(zip(self.detectors, separate[row].tolist(), strict=True)),
                prediction=int(prediction),
                **explanation,
            )
            for row, (prediction, explanation) in enumerate(
                zip(batch.predictions, explanations, strict=True)
            )
        ]

    def _explanations(self, batch: Batch, flagged: NDArray[np.bool_]) -> list[dict[str, Any]]:
        for fitted in sorted(self._contents.fitted, key=lambda f: -f.detector.explanation_rank):
            with registry.blaming(fitted.name):
                explained = fitted.detector.explain(batch)
            if explained is not None:
                break
        else:
            return [{}] * len(batch)
        explanations: list[dict[str, Any]] = [
            {"suspect_words": tuple(sorted(words, key=lambda word: -word.weight))}
            for words in explained
        ]
        if fitted.detector.repairs:
            # Repair costs accuracy on clean text, so a text that passes stays as it is.
            repaired = [
                restored(text, words) if flag else text
                for text, words, flag in zip(batch.texts, explained, flagged, strict=True)
            ]
            predictions = batch.probabilities_of(repaired).argmax(axis=1).tolist()
            for row, explanation in enumerate(explanations):
                explanation.update(repaired=repaired[row], repaired_prediction=predictions[row])
        return explanations
