"""Give each clean text one role: fitting, training or calibration."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from textattack_detect._errors import DetectError
from textattack_detect._io.records import AttackRecord
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._text import Text, digest, group_key, in_chunks, match_key

MIN_REFERENCE = 50
MIN_ATTACKS = 10
MAX_TRAINING_TEXTS = 300
_FIT_PER_TRAINING = 3
_MAX_TRAINING_RECORDS = 2000


@dataclass(frozen=True)
class Splits:
    fit: list[Text]
    training: list[Text]
    """Clean texts that column weights are trained on: the log's originals, if there is a log."""
    attacks: list[AttackRecord]
    """Successful attacks on training texts."""
    calibration: list[Text]

    @property
    def roles(self) -> dict[str, list[Text]]:
        return {"fit": self.fit, "training": self.training, "calibration": self.calibration}


def attack_names(records: Iterable[AttackRecord]) -> list[str]:
    """Return the recipes that these records name, with a script's folder left out."""
    return sorted({Path(str(name)).name for r in records if (name := r.run.get("recipe"))})


def calibration_size(fpr: float) -> int:
    """Return enough texts for about 50 false alarms at the 5% setting, and 20 at any."""
    return max(1000, round(20 / fpr))


def split(
    reference: Sequence[Text],
    calibration: Sequence[Text],
    records: Sequence[AttackRecord] | None,
    *,
    fpr: float,
    reference_size: int,
    seed: int,
) -> Splits:
    """Draw disjoint texts for each role. Texts that differ only in case and spacing are one."""
    training, attacks = _from_log(records, seed) if records is not None else ([], [])
    logged = [record.original for record in records or ()]
    pool = without(shuffled(reference, seed), logged)

    given = without(shuffled(calibration, seed), logged)
    rest = without(pool, given)
    if len(rest) < len(pool) / 2 and is_mostly_in(given, pool):
        # The user gave the same texts as reference and calibration, so they are divided.
        given, _ = carved(given, fpr)
        rest = without(pool, given)

    if records is None:
        training = rest[: min(MAX_TRAINING_TEXTS, len(rest) // 4)]
        rest = without(rest, training)
    _check_sizes(len(rest), len(given), fpr, bool(logged))
    return Splits(rest[:reference_size], training, attacks, given)


def for_protection(splits: Splits, blocks: Callable[[list[Text]], Iterable[bool]]) -> Splits:
    """Calibrate on allowed texts only. Train on enough of both kinds, though one may be rare."""
    calibration = [
        t for t, b in zip(splits.calibration, blocks(splits.calibration), strict=True) if not b
    ]
    known = Counter(map(bool, blocks(splits.training)))
    sides: dict[bool, list[Text]] = {False: [], True: []}
    wanted = {side: MAX_TRAINING_TEXTS - known[side] for side in sides}
    for chunk in in_chunks(splits.fit):
        for text, blocked in zip(chunk, blocks(chunk), strict=True):
            sides[bool(blocked)].append(text)
        if all(len(own) // _FIT_PER_TRAINING >= wanted[side] for side, own in sides.items()):
            break
    moved = [
        text
        for side, own in sides.items()
        for text in own[: max(0, min(wanted[side], len(own) // _FIT_PER_TRAINING - known[side]))]
    ]
    return Splits(without(splits.fit, moved), splits.training + moved, splits.attacks, calibration)


def shuffled(texts: Iterable[Text], seed: int) -> list[Text]:
    """Distinct texts, in an order that the seed fixes and that other texts do not disturb."""
    distinct: dict[str, Text] = {}
    for text in texts:
        distinct.setdefault(match_key(text), text)
    order = sorted(distinct, key=lambda key: (digest(str(seed), group_key(distinct[key])), key))
    return [distinct[key] for key in order]


def without(texts: Iterable[Text], others: Iterable[Text]) -> list[Text]:
    taken = set(map(group_key, others))
    return [text for text in texts if group_key(text) not in taken]


def is_mostly_in(texts: Sequence[Text], others: Iterable[Text]) -> bool:
    return len(without(texts, others)) < len(texts) / 2


def carved(pool: list[Text], fpr: float) -> tuple[list[Text], list[Text]]:
    """Divide the pool into a calibration set and the rest."""
    size = max(min(calibration_size(fpr), len(pool) // 3), texts_needed(fpr))
    return pool[:size], without(pool, pool[:size])


def _from_log(records: Sequence[AttackRecord], seed: int) -> tuple[list[Text], list[AttackRecord]]:
    # Skipped originals belong too: clean text includes what the victim gets wrong.
    originals = shuffled((record.original for record in records), seed)[:_MAX_TRAINING_RECORDS]
    keys = set(map(match_key, originals))
    attacks = [
        record
        for record in records
        if record.outcome in ("successful", "unknown") and match_key(record.original) in keys
    ]
    if len(attacks) < MIN_ATTACKS:
        raise DetectError(
            f"the attack log has {len(attacks)} usable successful attacks; "
            f"training needs at least {MIN_ATTACKS}."
        )
    return originals, attacks


def _check_sizes(fit: int, calibration: int, fpr: float, has_log: bool) -> None:
    caveat = " Texts that the attack log holds do not count." if has_log else ""
    if calibration < texts_needed(fpr):
        raise DetectError(
            f"a false-alarm rate of {fpr:g} needs at least {texts_needed(fpr)} distinct "
            f"calibration texts, and there are {calibration}.{caveat}"
        )
    if fit < MIN_REFERENCE:
        raise DetectError(
            f"the reference is too small: {fit} distinct texts are left to fit on after "
            f"calibration and training have theirs, and {MIN_REFERENCE} are needed.{caveat}"
        )
