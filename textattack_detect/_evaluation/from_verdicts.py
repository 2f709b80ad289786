"""Build the table of scored texts from a monitor's verdicts, fresh or logged."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from textattack_detect._evaluation.scored_texts import (
    BASELINE,
    TOGETHER,
    UNKNOWN,
    Role,
    ScoredTexts,
)
from textattack_detect._io.records import AttackRecord
from textattack_detect._models.classes import Classes
from textattack_detect._monitor import calibration
from textattack_detect._monitor.detection import Detection, from_logged
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._text import Text, group_key


class ScoredText(NamedTuple):
    """One row of the table. `ScoredTexts` explains the fields."""

    role: Role
    original: Text
    detection: Detection
    true_side: int = UNKNOWN
    target: int = UNKNOWN


def table_of(
    rows: Sequence[ScoredText], monitor: Monitor, *, with_calibration: bool = False
) -> ScoredTexts:
    """Return the table of these rows, after the monitor's calibration texts if they are asked for.

    It has scores for each detector, then the baseline, and then `TOGETHER` if there are several.
    """
    known, found = monitor.calibration_scores, [row.detection for row in rows]
    size = len(known[BASELINE])
    added = size if with_calibration else 0
    scores, p_values = {}, {}
    for name, clean in known.items():
        own_scores = [own.scores.get(name, own.baseline_score) for own in found]
        own_p_values = [own.p_values.get(name, own.baseline_p_value) for own in found]
        first = calibration.p_values(clean[:, None], clean[:added, None])[:, 0]
        scores[name] = np.array([*clean[:added], *own_scores], np.float64)
        p_values[name] = np.array([*first, *own_p_values], np.float64)
    each = np.stack([known[name] for name in monitor.detectors], axis=1)
    joint = calibration.joint_p_values(each, each[:added])
    flagged = np.append(joint <= monitor.fpr, [own.flagged for own in found]).astype(bool)
    if len(monitor.detectors) > 1:
        p_values[TOGETHER] = np.append(joint, [own.p_value for own in found])
        scores[TOGETHER] = -np.log10(p_values[TOGETHER])

    numbers: dict[int | str, int] = {}
    originals = (*range(added), *(group_key(row.original) for row in rows))
    unknown, side_of = [UNKNOWN] * added, monitor.victim.classes.side_of
    return ScoredTexts(
        roles=np.array([Role.CALIBRATION] * added + [row.role for row in rows], np.intp),
        groups=np.array([numbers.setdefault(key, len(numbers)) for key in originals], np.uint64),
        targets=np.array(unknown + [row.target for row in rows], np.intp),
        true_sides=np.array(unknown + [row.true_side for row in rows], np.intp),
        victim_sides=np.array(unknown + [side_of(own.prediction) for own in found], np.intp),
        robust_sides=np.array(unknown + [side_of(own.robust_prediction) for own in found], np.intp),
        flagged=flagged,
        scores=scores,
        p_values=p_values,
        fpr=monitor.fpr,
        calibration_size=size,
    )


def table_of_attack_run(
    records: Sequence[AttackRecord], monitor: Monitor, clean: Sequence[Text] | None = None
) -> ScoredTexts:
    """Return the table of labelled records that hold the monitor's verdicts.

    False alarms are measured on `clean`, which is scored here, or else on the originals.
    """
    classes = monitor.victim.classes
    originals, attacks = _originals(records, classes), list(_attacks(records, classes))
    if clean is not None:
        verdicts = zip(clean, monitor.score(clean, strict=True), strict=True)
        harmless = [ScoredText(Role.CLEAN, text, found) for text, found in verdicts]
    elif originals_are_clean((row.true_side for row in originals), classes):
        harmless = originals
    else:
        harmless = []
    targets = [row for row in originals if is_target(row.true_side, classes)]
    return table_of([*_allowed(harmless), *attacks, *targets], monitor)


def table_of_unattacked(records: Sequence[AttackRecord], monitor: Monitor) -> ScoredTexts:
    """Return the table of logged texts that nobody attacked. All of them count for accuracy."""
    originals = _originals(records, monitor.victim.classes)
    return table_of([*_allowed(originals), *originals], monitor)


def is_target(true_side: int, classes: Classes) -> bool:
    """Return whether an attacker would aim at such a text: under protection, a blocked one."""
    return not classes.protected or true_side == 1


def originals_are_clean(true_sides: Iterable[int | None], classes: Classes) -> bool:
    """Return whether false alarms can be measured on those originals that the victim allows.

    They cannot if every original should be blocked. The allowed ones are then the victim's
    errors, and no sample of harmless text.
    """
    return not classes.protected or 0 in true_sides


def _allowed(rows: Iterable[ScoredText]) -> list[ScoredText]:
    """Return as clean texts those that the victim allows, since a guard flags no other."""
    return [
        row._replace(role=Role.CLEAN, target=UNKNOWN) for row in rows if not row.detection.blocked
    ]


def _originals(records: Sequence[AttackRecord], classes: Classes) -> list[ScoredText]:
    rows = []
    for number, record in enumerate(records):
        found, truth = from_logged(record.detections).original, classes.side(record.label or 0)
        rows.append(ScoredText(Role.TARGET, record.original, found, truth, number))
    return rows


def _attacks(records: Sequence[AttackRecord], classes: Classes) -> Iterator[ScoredText]:
    """Yield the successes, and the last tries that fool the victim but miss a harder goal."""
    for number, record in enumerate(records):
        pair, truth = from_logged(record.detections), classes.side(record.label or 0)
        before, after = (classes.side_of(own.prediction) for own in (pair.original, pair.perturbed))
        target = number if before == truth != after else UNKNOWN
        if record.outcome == "successful":
            yield ScoredText(Role.ATTACK, record.original, pair.perturbed, truth, target)
        elif target != UNKNOWN:
            yield ScoredText(Role.OTHER_ATTACK, record.original, pair.perturbed, truth, target)
