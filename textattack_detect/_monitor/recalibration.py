"""Set a monitor's threshold on other clean texts. Its detectors stay as they are."""

import dataclasses
import itertools
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import counter, notice
from textattack_detect._errors import DetectError
from textattack_detect._language.corruption import Corrupter
from textattack_detect._likeness.profile import Profile
from textattack_detect._models.batch import Batch
from textattack_detect._models.black_boxes import answered
from textattack_detect._monitor import calibration, calibration_texts, fitting, splits
from textattack_detect._monitor.calibration import Scores
from textattack_detect._monitor.state import Calibration, MonitorState, kept
from textattack_detect._monitor.training_examples import adversaries
from textattack_detect._text import Text, fields, in_chunks
from textattack_detect.detectors import Softmax

_SIZES_USED = 5
# A threshold ruins a guard if it adds this share of false alarms, or loses this share of attacks.
_RUIN = 0.2
_ATTACKED_TEXTS = 100
_FEWEST_ATTACKS = 20
_ADVICE = (
    "If it is clean and like your traffic, fit the monitor again on such text, or give --force "
    "(force=True). The monitor is unchanged."
)


def recalibrated(
    state: MonitorState, clean: calibration_texts.HeldOut, fpr: float, force: bool
) -> MonitorState:
    fitting.check_rate(fpr)
    distinct = usable(state, clean.texts, fpr, force)
    scores, sides = scored(state, distinct)
    blocked = (sides == 1) & state.victim.protects
    allowed, scores = list(itertools.compress(distinct, ~blocked)), scores[~blocked]
    require_enough(len(allowed), fpr, "texts that the model allows")
    flagged = calibration.joint_p_values(state.calibration, scores[:, 1:]) <= state.fpr
    notice(f"the earlier threshold flagged {flagged.mean():.1%} of these {len(allowed):,} texts.")
    if not force:
        # An attack on a text that is flagged anyway would be caught for no reason of its own.
        targets = itertools.compress(allowed, ~flagged)
        targets = itertools.compress(distinct, blocked) if state.victim.protects else targets
        _require_sound(state, scores[:, 1:], fpr, list(targets)[:_ATTACKED_TEXTS])
    if not state.memory_profile().texts:  # Earlier releases learned none at the fit.
        learned = Profile.learned(distinct, sides.tolist(), state.victim.protects)
        state = dataclasses.replace(state, memory_profile=lambda: learned)
    replaced = Calibration(
        state.calibration,
        state.baseline,
        state.seen.hashes["calibration"],
        state.calibration_source,
        state.fpr,
    )
    return dataclasses.replace(
        state,
        calibration=scores[:, 1:],
        baseline=scores[:, 0],
        calibration_source=clean.source,
        seen=state.seen.with_role("calibration", allowed),
        fpr=fpr,
        earlier=kept([*state.earlier, replaced]),
    )


def usable(state: MonitorState, given: list[Text], fpr: float, force: bool = False) -> list[Text]:
    """Return the distinct texts that are new to the detectors, and that the victim answers."""
    fitting.require_width(given, state.probes[0], "the clean texts", "the monitor")
    texts, most = _unseen(state, given), _SIZES_USED * splits.calibration_size(fpr)
    require_enough(len(texts), fpr, "distinct texts that the monitor did not learn from")
    distinct = calibration_texts.without_near_copies(texts, most)
    if force and len(distinct) < _needed(fpr):
        distinct = texts[:most]
    require_enough(len(distinct), fpr, "texts that are no near-copies of each other", _ADVICE)
    if len(distinct) < len(texts):
        why = "which is enough" if len(distinct) == most else "as the others are near-copies"
        notice(f"using {len(distinct):,} of the {len(texts):,} texts, {why}.")
    return answered(state.victim.refusals, distinct) if state.victim.black_box else distinct


def restored(state: MonitorState) -> MonitorState:
    if not state.earlier:
        raise DetectError("the monitor holds no earlier calibration.")
    last = state.earlier[-1]._asdict()
    hashes = {**state.seen.hashes, "calibration": last.pop("hashes")}
    seen = dataclasses.replace(state.seen, hashes=hashes)
    return dataclasses.replace(state, **last, seen=seen, earlier=state.earlier[:-1])


def scored(state: MonitorState, texts: list[Text]) -> tuple[Scores, NDArray[np.intp]]:
    """The baseline's and each detector's scores, and the victim's predictions."""
    tables, sides = [], []
    with counter("Scoring", len(texts)) as bar:
        for chunk in in_chunks(texts):
            batch = Batch(chunk, state.victim, state.allow_list)
            columns = [Softmax().score(batch), *(each.scores(batch) for each in state.fitted)]
            tables.append(np.column_stack(columns))
            sides.append(batch.predictions)
            bar.update(len(chunk))
    return np.concatenate(tables), np.concatenate(sides)


def _flagged(scores: Scores, clean: Scores, fpr: float) -> float:
    """The share of `scores` that a threshold from `clean` flags."""
    return float(np.mean(calibration.joint_p_values(clean, scores) <= fpr))


def _require_sound(state: MonitorState, new: Scores, fpr: float, targets: list[Text]) -> None:
    """Refuse a sample whose threshold flags ordinary text, or lets attacks through.

    All thresholds are taken at the new rate, so that only the sample is weighed. The harm is
    counted from the present calibration, and also from the fit's, or small steps could add up. A
    present one that is itself that far from the fit's was forced, and then counts alone.
    """
    present = state.calibration
    first = state.earlier[0].calibration if state.earlier else present

    def floods(clean: Scores, candidate: Scores) -> bool:
        return _flagged(clean, candidate, fpr) > fpr + _RUIN

    for old in [present] if floods(first, present) else [present, first]:
        if floods(old, new):
            raise DetectError(
                f"a threshold from this sample would flag {_flagged(old, new, fpr):.0%} of the "
                f"texts that the monitor was calibrated on, so it is far more uniform. {_ADVICE}"
            )
    suspect = _flagged(new, present, fpr)
    if max(suspect, _flagged(new, first, fpr)) <= 1.5 * fpr:
        return
    attacks = _attacks_on(state, targets)
    if len(attacks) >= _FEWEST_ATTACKS:
        scores = scored(state, attacks)[0][:, 1:]
        at_fit, then, now = (_flagged(scores, own, fpr) for own in (first, present, new))
        then = max(then, at_fit) if at_fit - then < _RUIN else then
        is_ruin = then - now >= _RUIN
        harm = f"catch {now:.0%} of {len(attacks)} trial attacks, in place of {then:.0%}"
    else:
        old = first if _flagged(first, present, fpr) >= fpr / 10 else present
        is_ruin = _flagged(new, old, fpr) > 2 * fpr and _flagged(old, new, fpr) < fpr / 10
        harm = "pass texts that are more suspect than nearly all that it was calibrated on"
    if is_ruin:
        raise DetectError(
            f"a threshold from this sample would {harm}. The sample may hold attacks: score it, "
            f"and read the {suspect:.0%} that are flagged. {_ADVICE}"
        )


def _attacks_on(state: MonitorState, texts: list[Text]) -> list[Text]:
    """Typos and word swaps that fool the victim, from the search that detectors train on."""
    batch = Batch(texts, state.victim)
    if not (counts := Counter(word.text.lower() for own in batch.words for word in own)):
        return []
    corrupter = Corrupter(counts, {}, np.random.default_rng(state.seed))
    made = adversaries(batch, list(range(len(texts))), corrupter, state.seed)
    return [text for _, text in made]


def _unseen(state: MonitorState, texts: list[Text]) -> list[Text]:
    """Drop blank texts and those that the detectors learnt from, which they find too ordinary."""
    texts = [t for t in splits.shuffled(texts, state.seed) if "".join(fields(t)).strip()]
    learnt = state.seen.with_role("calibration", []).holds(texts)
    if learnt.any():
        notice(f"left out {learnt.sum():,} texts that the monitor was fitted or trained on.")
    return list(itertools.compress(texts, ~learnt))


def _needed(fpr: float) -> int:
    return max(calibration_texts.MIN_CALIBRATION, calibration.texts_needed(fpr))


def require_enough(count: int, fpr: float, kind: str, advice: str = "") -> None:
    if count < _needed(fpr):
        raise DetectError(
            f"a new threshold for a rate of {fpr:g} needs at least {_needed(fpr):,} {kind}, and "
            f"there are {count:,}. {advice or 'The monitor is unchanged.'}"
        )
