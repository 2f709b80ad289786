"""Bring a monitor up to date for a retrained victim, and keep what does not depend on that."""

import dataclasses
import itertools

import numpy as np

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._models import hub
from textattack_detect._models.batch import Batch
from textattack_detect._monitor import recalibration, registry, splits
from textattack_detect._monitor.calibration_texts import HeldOut
from textattack_detect._monitor.fitted import Fitted, columns
from textattack_detect._monitor.fitting import Fitter
from textattack_detect._monitor.identity import Identity, library_versions
from textattack_detect._monitor.state import MonitorState
from textattack_detect._text import Text

# Without a reference, detectors adapt on this share of the clean texts, and the rest calibrate.
_ADAPTING_SHARE = 0.2
_MOST_ADAPTING = 200
_KEPT = "kept for a retrained victim"


def refitted(state: MonitorState, clean: HeldOut, reference: list[Text] | None) -> MonitorState:
    """`state` is the stored one, with the new victim in it."""
    victim, fpr = state.victim, state.fpr
    if state.fitted_as == 1:
        raise DetectError("this monitor is from the first release. Fit it again.")
    victim.meet(clean.texts)
    probes = Batch.of_probes(state.probes, victim)
    if probes.probabilities.shape != np.shape(state.identity.probabilities):
        raise DetectError(f"{victim.name} has other classes than before. Fit a new monitor for it.")
    texts = recalibration.usable(state, clean.texts, fpr)
    victim.require_own_answers(texts)
    if reference is None:
        cut = min(_MOST_ADAPTING, int(_ADAPTING_SHARE * len(texts)))
        roles = splits.Splits(texts[:cut], [], [], splits.without(texts, texts[:cut]))
    else:
        size = max(splits.MIN_REFERENCE, state.seen.sizes["fit"])
        roles = splits.split(reference, texts, None, fpr=fpr, reference_size=size, seed=state.seed)
    sample, revisions = probes.of(roles.fit[:_MOST_ADAPTING]), dict(state.revisions)
    with hub.pinned(revisions):
        fitted = {each.name: _adapted(each, sample, probes) for each in state.fitted}
        if stale := [each for each in state.fitted if fitted[each.name] is None]:
            if reference is None:
                raise DetectError(
                    f"{', '.join(each.name for each in stale)} must be fitted anew for this "
                    "classifier. Give clean text for that with --reference (reference=)."
                )
            fitter = Fitter(victim, roles, fpr=fpr, seed=state.seed, cache=True)
            fitted |= {each.name: _anew(each, fitter) for each in stale}
    state = dataclasses.replace(state, fitted=list(filter(None, fitted.values())))
    blocked = probes.of(roles.calibration).blocked if victim.protects else itertools.repeat(False)
    allowed = [text for text, own in zip(roles.calibration, blocked, strict=False) if not own]
    allowed = allowed[: max(splits.calibration_size(fpr), len(state.calibration))]
    recalibration.require_enough(len(allowed), fpr, "allowed texts, after a fifth is set aside")
    scores, _ = recalibration.scored(state, allowed)
    learned = [*roles.fit, *roles.training] if stale else sample.texts
    return dataclasses.replace(
        state,
        identity=Identity.of(victim, probes),
        calibration=scores[:, 1:],
        baseline=scores[:, 0],
        calibration_source=clean.source,
        seen=state.seen.with_more("fit", learned).with_role("calibration", allowed),
        versions=library_versions(),
        revisions=revisions,
        # The earlier thresholds are of the earlier victim.
        earlier=(),
    )


def _adapted(old: Fitted, sample: Batch, probes: Batch) -> Fitted | None:
    detector = old.detector
    with registry.blaming(old.name):
        if detector.needs_scores and not probes.has_scores:
            raise DetectError("it needs scores, and the classifier now gives only labels.")
        detector.prepare(sample)
        if not detector.adapt(sample):
            return None
    training = old.training and f"{old.training.removesuffix(f', {_KEPT}')}, {_KEPT}"
    found = columns(old.name, detector, probes.of(probes.texts))
    return dataclasses.replace(old, training=training, probe_columns=found)


def _anew(old: Fitted, fitter: Fitter) -> Fitted:
    if "logged attacks" in old.training:
        notice(f"{old.name} is fitted without its attack log. To use one, run `fit --attacks`.")
    detector = registry.configured(old.detector, {})
    fitter.prepare(old.name, detector)
    return fitter.fitted(old.name, detector)[0]
