"""What an attack has in common with a detector, which a reader of their figure must know."""

from collections.abc import Iterable, Mapping
from typing import Any

from textattack_detect._text.disguises import USUAL_KINDS

Facts = Mapping[str, Any]


def overlaps(cell: Facts, kind: str, detectors: Mapping[str, Facts]) -> list[str]:
    """`detectors` holds the result file of each on the cell's task."""
    sharing: dict[str, list[str]] = {}
    for name, result in detectors.items():
        for remark in _shared(cell, kind, result):
            sharing.setdefault(remark, []).append(name)
    return [remark.format(", ".join(names)) for remark, names in sharing.items()]


def is_self_trained(result: Facts) -> bool:
    return "self-made" in result.get("training", "")


def _shared(cell: Facts, kind: str, result: Facts) -> Iterable[str]:
    settings, stand_ins = result.get("settings", {}), cell.get("stand_ins", {}).values()
    makes_typos = is_self_trained(result) or "training_words" in settings
    disguises = cell.get("settings", {}).get("kinds", USUAL_KINDS)
    remarks = {
        "typos of the same kinds train {}": kind == "typos" and makes_typos,
        "the speller of {} has rules for these kinds": (
            cell.get("recipe") == "disguise"
            and any(usual in disguises for usual in USUAL_KINDS)
            and settings.get("speller", "none") != "none"
        ),
        "the same models give synonyms to {}": (
            settings.get("synonyms") == ["hub"]
            and any(name.startswith("synonyms from") for name in stand_ins)
        ),
        "the attack is guided by the language model of {}": settings.get("model") in stand_ins,
    }
    return filter(remarks.get, remarks)
