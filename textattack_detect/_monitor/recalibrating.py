"""Set a monitor's threshold on other clean texts. Its detectors stay as they are."""

import dataclasses
import itertools

import numpy as np

from textattack_detect._console import counter, notice
from textattack_detect._errors import DetectError
from textattack_detect._models.batch import Batch
from textattack_detect._monitor import calibration, fitting, splits
from textattack_detect._monitor.contents import Contents
from textattack_detect._monitor.held_out import MIN_CALIBRATION, HeldOut
from textattack_detect._text import Text, fields, in_chunks
from textattack_detect.detectors import Softmax

_SIZES_USED = 5


def recalibrated(contents: Contents, clean: HeldOut, fpr: float) -> Contents:
    fitting.check_rate(fpr)
    fitting.require_width(clean.texts, contents.probes[0], "the clean texts", "the monitor")
    texts = _unseen(contents, clean.texts)
    _require_enough(len(texts), fpr, "distinct texts that the monitor did not learn from")
    if len(texts) > (most := _SIZES_USED * splits.calibration_size(fpr)):
        notice(f"using a random {most:,} of the {len(texts):,} texts, which is enough.")
        texts = texts[:most]
    allowed: list[Text] = []
    tables = []
    with counter("Scoring", len(texts)) as bar:
        for chunk in in_chunks(texts):
            batch = Batch(chunk, contents.victim, contents.allow_list)
            columns = [Softmax().score(batch), *(each.scores(batch) for each in contents.fitted)]
            tables.append(np.column_stack(columns)[~batch.blocked])
            allowed += itertools.compress(chunk, ~batch.blocked)
            bar.update(len(chunk))
    _require_enough(len(allowed), fpr, "texts that the model allows")
    scores = np.concatenate(tables)
    before = calibration.joint_p_values(contents.calibration, scores[:, 1:]) <= contents.fpr
    notice(f"the earlier threshold flagged {before.mean():.1%} of these {len(allowed):,} texts.")
    return dataclasses.replace(
        contents,
        calibration=scores[:, 1:],
        baseline=scores[:, 0],
        calibration_source=clean.source,
        seen=contents.seen.with_role("calibration", allowed),
        fpr=fpr,
    )


def _unseen(contents: Contents, texts: list[Text]) -> list[Text]:
    """Detectors find their own training texts too ordinary."""
    texts = [t for t in splits.shuffled(texts, contents.seed) if "".join(fields(t)).strip()]
    learnt = contents.seen.with_role("calibration", []).holds(texts)
    if learnt.any():
        notice(f"left out {learnt.sum():,} texts that the monitor was fitted or trained on.")
    return list(itertools.compress(texts, ~learnt))


def _require_enough(count: int, fpr: float, kind: str) -> None:
    if count < (needed := max(MIN_CALIBRATION, calibration.texts_needed(fpr))):
        raise DetectError(
            f"a new threshold for a rate of {fpr:g} needs at least {needed:,} {kind}, and there "
            f"are {count:,}. The monitor is unchanged."
        )
