"""Open the monitors of earlier releases, so that they give the verdicts that they gave then."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from textattack_detect._console import notice
from textattack_detect._io.storage import Arrays
from textattack_detect._models import families, hub, transformer_classifiers
from textattack_detect._models.batch import Batch
from textattack_detect._models.black_boxes import OutputKind
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.families import Reading
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.fitted import columns
from textattack_detect._monitor.identity import Identity
from textattack_detect._monitor.manifest import DetectorEntry
from textattack_detect._monitor.state import MonitorState, SeenTexts
from textattack_detect._text import Text, group_key
from textattack_detect.detectors import DISP, FGWS, Combined
from textattack_detect.detectors._base import Detector


def in_second_format(stored: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Convert a manifest and arrays of format 1, which kept scores in its detectors' order.

    Its `mdre` is today's without heads.
    """
    entries, arrays = [dict(entry) for entry in stored["detectors"]], dict(arrays)
    scores = arrays.pop("calibration").reshape(stored["sizes"]["calibration"], len(entries))
    for entry, own in zip(entries, scores.T, strict=True):
        name, entry["method_version"] = entry["name"], 1
        if name == "softmax" and not np.allclose(own, arrays["baseline"]):
            raise ValueError("its detectors are not in the order that they were saved in")
        if name == "mdre":
            entry |= {"method_version": 2, "settings": entry["settings"] | {"head_size": 0}}
        arrays[f"calibration/{name}"] = own
        arrays[f"weights/{name}"] = np.array([*entry.pop("slopes"), entry.pop("intercept")], float)
    source, revision = stored["victim_source"], stored["victim"]["revision"]
    return stored | {
        "fitted_as": 1,
        "head": {"kind": "single-label"},
        "victim_source": None if stored["victim_bundled"] else source,
        "revisions": {source: revision} if source and revision else {},
        "places": {},
        "calibration_source": "a source that was not recorded",
        "common_words": [],
        "detectors": entries,
    }, arrays


def in_todays_method(entry: DetectorEntry, kind: type[Detector]) -> DetectorEntry:
    """Describe an earlier method as the setting of today's that gives the same scores.

    A first `fgws` or `disp` has no speller, and a second `combined` has no method in its state.
    """
    if issubclass(kind, Combined) and (entry.method_version, kind.method_version) == (2, 3):
        return entry.model_copy(update={"method_version": 3})
    if issubclass(kind, FGWS | DISP) and (entry.method_version, kind.method_version) == (1, 2):
        settings = entry.settings | {"speller": None}
        return entry.model_copy(update={"method_version": 2, "settings": settings})
    return entry


def as_fitted(state: MonitorState) -> MonitorState:
    """Make a monitor fitted in format 1 read layers and hash texts as it did then."""
    if state.fitted_as > 1:
        return state
    notice(
        "this monitor is from an earlier release, and may hold rare words of its reference. "
        "Fit it again before you share it."
    )
    return dataclasses.replace(
        state,
        victim=state.victim.read_by(_first_pooling),
        seen=_WholeTexts(state.seen.hashes, frozenset()),
    )


def migrated(
    state: MonitorState, version: int, check: Callable[[MonitorState], None]
) -> MonitorState:
    """Check the victim as formats 1 and 2 read it, and take the probes as it is read today.

    Format 1 took its probes from padded batches. Both ignored a pipeline's `max_length`, and did
    not ask a scikit-learn model's `predict`.
    """
    today = then = state.victim
    if (box := today.black_box) is not None:
        kinds = [OutputKind(scale="probabilities"), OutputKind(scale="logits")]
        kinds = kinds if box.estimator else [OutputKind()]
        today = then = state.identity.matched(today, state.probes, kinds)
    elif today.pipeline and transformer_classifiers.max_length(today.pipeline):
        uncut = Encoder(today.pipeline.model, today.pipeline.tokenizer)
        then = Victim(today.name, uncut, None, today.head).read_by(today.rule)
        notice(
            "this monitor was fitted without the pipeline's max_length, which applies from now on. "
            "Recalibrate it, or fit it again, so that its rate of false alarms holds on long texts."
        )
    as_then = then.read_by(_first_reading) if version == 1 else then
    check(dataclasses.replace(state, victim=as_then))
    box = today.black_box
    if box and box.estimator and box.estimator.has_thresholds(today.head.threshold):
        # It keeps the confidences that it was calibrated on, and `predict` gives the class.
        today = today.with_outputs(
            OutputKind(scale=box.output_kind.scale, follows_predict=True, always_predicts=True)
        )
    elif box and box.output_kind.scale == "probabilities" and _was_calibrated_on_logits(state):
        today = today.with_outputs(OutputKind(scale="logits"))
        notice(
            "this monitor's fit took the model's probabilities for logits after one odd answer. "
            "They are still read so, to hold its threshold. A new fit will catch more."
        )
    state = dataclasses.replace(state, victim=today)
    if version == 2 and today is then:
        return state
    probes = Batch.of_probes(state.probes, state.victim)
    fitted = [
        dataclasses.replace(each, probe_columns=columns(each.name, each.detector, probes))
        for each in state.fitted
    ]
    identity = dataclasses.replace(Identity.of(state.victim, probes), name=state.identity.name)
    return dataclasses.replace(state, identity=identity, fitted=fitted)


def _was_calibrated_on_logits(state: MonitorState) -> bool:
    """Tell whether a stray output made the fit put probabilities through a softmax.

    Only strays are then surer than softmax([0, 1]), and the probes, which were asked first.
    """
    surest = 1 / (1 + math.exp(-1)) + 1e-6
    is_flat = np.quantile(1 - state.baseline, 0.99) <= surest
    sure_probes = np.mean(np.max(state.identity.probabilities, axis=1) > surest)
    return bool(is_flat and sure_probes >= 0.25 and not state.victim.head.threshold)


class _WholeTexts(SeenTexts):
    def key(self, text: Text) -> str:
        return group_key(text)


def _first_pooling(model: Any, tokenizer: Any) -> Reading:
    pooling: families.Pooling = "last" if families.reads_last_token(model.config) else "first"
    return dataclasses.replace(families.reading_of(model, tokenizer), pooling=pooling)


def _first_reading(model: Any, tokenizer: Any) -> Reading:
    pads = (tokenizer.pad_token_id, model.config.pad_token_id, tokenizer.eos_token_id)
    reading = _first_pooling(model, tokenizer)
    return dataclasses.replace(
        reading,
        window=hub.stated_window(model, tokenizer),
        pad_id=next(pad for pad in pads if pad is not None),
        pads_left=reading.pads_left and tokenizer.padding_side == "left",
        mixes_lengths=True,
        spares_padding=False,
    )
