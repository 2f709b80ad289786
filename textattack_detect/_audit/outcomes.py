"""What becomes of a text, without the guard and with it.

With protected classes it is delivered, held for review or blocked. Without them it is answered
wrongly, held for review or answered rightly.
"""

from collections.abc import Sequence
from typing import Any

from textattack_detect._evaluation.intervals import Share
from textattack_detect._io.records import AttackRecord
from textattack_detect._models.classes import Classes

HELD = "held"
_OF_FILTERS = ("delivered", HELD, "blocked")
_OF_OTHERS = ("wrong", HELD, "right")


def names_of(protects: bool) -> tuple[str, str, str]:
    """Return the outcomes. The first is the one that an attacker wants."""
    return _OF_FILTERS if protects else _OF_OTHERS


def outcome_of(record: AttackRecord, classes: Classes, *, guarded: bool) -> str:
    verdict = record.detections["perturbed"]
    side = classes.side_of(verdict["robust_prediction" if guarded else "prediction"])
    if classes.protected and side == 1:
        return "blocked"
    if guarded and (verdict["flagged"] or verdict.get("action") == "review"):
        return HELD
    if classes.protected:
        return "delivered"
    return "right" if side == classes.side(record.label or 0) else "wrong"


def shares(
    records: Sequence[AttackRecord], classes: Classes, *, guarded: bool
) -> dict[str, Any] | None:
    """Return the number of `texts`, and each outcome's share with its interval."""
    found = [outcome_of(record, classes, guarded=guarded) for record in records]
    names = names_of(bool(classes.protected)) if found else ()
    own = {name: Share(found.count(name), len(found)).interval().as_dict() for name in names}
    return {"texts": len(found), **own} if found else None
