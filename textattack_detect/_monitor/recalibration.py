"""Set a monitor's threshold on other clean texts. Its detectors stay as they are."""

import dataclasses
import itertools
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from textattack_detect._console import counter, notice
from textattack_detect._errors import DetectError
from textattack_detect._language.corruption import Corrupter
from textattack_detect._models.batch import Batch
from textattack_detect._monitor import calibration, fitting, splits
from textattack_detect._monitor.calibration import Scores
from textattack_detect._monitor.calibration_texts import (
    MIN_CALIBRATION,
    HeldOut,
    without_near_copies,
)
from textattack_detect._monitor.state import EarlierCalibration, MonitorState
from textattack_detect._monitor.training_examples import adversaries
from textattack_detect._text import Text, fields, in_chunks
from textattack_detect.detectors import Softmax

_SIZES_USED = 5
_KEPT_CALIBRATIONS = 10
# A threshold ruins a guard if it adds this share of false alarms, or loses this share of attacks.
_RUIN = 0.2
_ATTACKED_TEXTS, _FEWEST_ATTACKS = 100, 20
_ADVICE = (
    "If it is clean and like your traffic, fit the monitor again on such text, or give --force "
    "(force=True). The monitor is unchanged."
)


def recalibrated(contents: MonitorState, clean: HeldOut, fpr: float, force: bool) -> MonitorState:
    fitting.check_rate(fpr)
    fitting.require_width(clean.texts, contents.probes[0], "the clean texts", "the monitor")
    texts, most = _unseen(contents, clean.texts), _SIZES_USED * splits.calibration_size(fpr)
    _require_enough(len(texts), fpr, "distinct texts that the monitor did not learn from")
    distinct = without_near_copies(texts, most)
    if force and len(distinct) < _needed(fpr):
        distinct = texts[:most]
    _require_enough(len(distinct), fpr, "texts that are no near-copies of each other", _ADVICE)
    if len(distinct) < len(texts):
        why = "which is enough" if len(distinct) == most else "as the others are near-copies"
        notice(f"using {len(distinct):,} of the {len(texts):,} texts, {why}.")
    scores, blocked = _scored(contents, distinct)
    allowed, scores = list(itertools.compress(distinct, ~blocked)), scores[~blocked]
    _require_enough(len(allowed), fpr, "texts that the model allows")
    flagged = calibration.joint_p_values(contents.calibration, scores[:, 1:]) <= contents.fpr
    notice(f"the earlier threshold flagged {flagged.mean():.1%} of these {len(allowed):,} texts.")
    if not force:
        # An attack on a text that is flagged anyway would be caught for no reason of its own.
        targets = itertools.compress(allowed, ~flagged)
        targets = itertools.compress(distinct, blocked) if contents.victim.protects else targets
        _require_sound(contents, scores[:, 1:], fpr, list(targets)[:_ATTACKED_TEXTS])
    replaced = EarlierCalibration(
        contents.calibration,
        contents.baseline,
        contents.seen.hashes["calibration"],
        contents.calibration_source,
        contents.fpr,
    )
    earlier = (*contents.earlier, replaced)
    return dataclasses.replace(
        contents,
        calibration=scores[:, 1:],
        baseline=scores[:, 0],
        calibration_source=clean.source,
        seen=contents.seen.with_role("calibration", allowed),
        fpr=fpr,
        earlier=(earlier[0], *earlier[1:][1 - _KEPT_CALIBRATIONS :]),  # The fit's own always stays.
    )


def restored(contents: MonitorState) -> MonitorState:
    """With the calibration that the last recalibration replaced."""
    if not contents.earlier:
        raise DetectError("the monitor holds no earlier calibration.")
    last = contents.earlier[-1]._asdict()
    hashes = {**contents.seen.hashes, "calibration": last.pop("hashes")}
    seen = dataclasses.replace(contents.seen, hashes=hashes)
    return dataclasses.replace(contents, **last, seen=seen, earlier=contents.earlier[:-1])


def _scored(contents: MonitorState, texts: list[Text]) -> tuple[Scores, NDArray[np.bool_]]:
    """The baseline's and each detector's scores, and which texts the victim blocks."""
    tables, blocked = [], []
    with counter("Scoring", len(texts)) as bar:
        for chunk in in_chunks(texts):
            batch = Batch(chunk, contents.victim, contents.allow_list)
            columns = [Softmax().score(batch), *(each.scores(batch) for each in contents.fitted)]
            tables.append(np.column_stack(columns))
            blocked.append(batch.blocked)
            bar.update(len(chunk))
    return np.concatenate(tables), np.concatenate(blocked)


def _flagged(scores: Scores, clean: Scores, fpr: float) -> float:
    """The share of `scores` that a threshold from `clean` flags."""
    return float(np.mean(calibration.joint_p_values(clean, scores) <= fpr))


def _require_sound(contents: MonitorState, new: Scores, fpr: float, targets: list[Text]) -> None:
    """Refuse a sample whose threshold flags ordinary text, or lets attacks through.

    Both thresholds are taken at the new rate, so that only the sample is judged.
    """
    old = contents.calibration
    if (alarms := _flagged(old, new, fpr)) > fpr + _RUIN:
        raise DetectError(
            f"a threshold from this sample would flag {alarms:.0%} of the texts that the monitor "
            f"is calibrated on now, so the sample is far more uniform than those. {_ADVICE}"
        )
    if (suspect := _flagged(new, old, fpr)) <= 1.5 * fpr:
        return
    attacks = _attacks_on(contents, targets)
    if len(attacks) >= _FEWEST_ATTACKS:
        scores = _scored(contents, attacks)[0][:, 1:]
        then, now = _flagged(scores, old, fpr), _flagged(scores, new, fpr)
        is_ruin = then - now >= _RUIN
        harm = f"catch {now:.0%} of {len(attacks)} trial attacks, in place of {then:.0%}"
    else:
        is_ruin = suspect > 2 * fpr and alarms < fpr / 10
        harm = "pass texts that are more suspect than nearly all of the present calibration's"
    if is_ruin:
        raise DetectError(
            f"a threshold from this sample would {harm}. The sample may hold attacks: score it, "
            f"and read the {suspect:.0%} that are flagged. {_ADVICE}"
        )


def _attacks_on(contents: MonitorState, texts: list[Text]) -> list[Text]:
    """Typos and word swaps that fool the victim, from the search that detectors train on."""
    batch = Batch(texts, contents.victim)
    if not (counts := Counter(word.text.lower() for own in batch.words for word in own)):
        return []
    corrupter = Corrupter(counts, {}, np.random.default_rng(contents.seed))
    made = adversaries(batch, list(range(len(texts))), corrupter, contents.seed)
    return [text for _, text in made]


def _unseen(contents: MonitorState, texts: list[Text]) -> list[Text]:
    """Detectors find their own training texts too ordinary."""
    texts = [t for t in splits.shuffled(texts, contents.seed) if "".join(fields(t)).strip()]
    learnt = contents.seen.with_role("calibration", []).holds(texts)
    if learnt.any():
        notice(f"left out {learnt.sum():,} texts that the monitor was fitted or trained on.")
    return list(itertools.compress(texts, ~learnt))


def _needed(fpr: float) -> int:
    return max(MIN_CALIBRATION, calibration.texts_needed(fpr))


def _require_enough(count: int, fpr: float, kind: str, advice: str = "") -> None:
    if count < _needed(fpr):
        raise DetectError(
            f"a new threshold for a rate of {fpr:g} needs at least {_needed(fpr):,} {kind}, and "
            f"there are {count:,}. {advice or 'The monitor is unchanged.'}"
        )
