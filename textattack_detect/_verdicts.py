"""Monitors and their verdicts, as lines for a terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from textattack_detect._console import printable
from textattack_detect._text import Text, fields

if TYPE_CHECKING:
    from textattack_detect._monitor.detection import Detection

_RED, _GREEN, _REVERSED, _RESET = "\x1b[91m", "\x1b[92m", "\x1b[7m", "\x1b[0m"


def monitor_lines(description: Mapping[str, Any]) -> list[str]:
    sizes = description["sizes"]
    lines = [
        f"Monitor of {description['victim']}: fitted on {sizes['fit']:,} texts, calibrated on "
        f"{sizes['calibration']:,} for {description['fpr'] * 100:g}% false alarms.",
        f"The calibration texts are from {description['calibration_source']}.",
    ]
    if description["protect"]:
        lines.append(
            f"It protects {', '.join(description['protect'])}: only texts that the model allows "
            "are flagged."
        )
    for name, detector in description["detectors"].items():
        remarks = "; ".join(filter(None, [detector["note"], detector["training"]]))
        lines.append(f"  {name}: {remarks}" if remarks else f"  {name}")
    lines.append(
        f"p is the share of clean texts that look as suspect, and {description['fpr']:g} or less "
        "is flagged."
    )
    if len(description["detectors"]) > 1:
        lines.append("The joint p decides. Each detector's own is in brackets.")
    return list(map(printable, lines))


def verdict(detection: "Detection", *, colour: bool) -> str:
    if detection.blocked:
        return "blocked by the model"
    if detection.victim_error:
        return f"FLAGGED without an answer: {printable(detection.victim_error)}"
    word = "FLAGGED" if detection.flagged else "passed "
    if colour:
        word = f"{_RED if detection.flagged else _GREEN}{word}{_RESET}"
    each = ", ".join(f"{name} {value:.3f}" for name, value in detection.p_values.items())
    detail = each if len(detection.p_values) > 1 else next(iter(detection.p_values))
    cut = "; the model saw only a part" if detection.truncated else ""
    is_changed = detection.robust_prediction != detection.prediction
    changed = f"; robust prediction {detection.robust_prediction}" if is_changed else ""
    return f"{word} p={detection.p_value:.3f} ({detail}{cut}{changed})"


def highlighted(text: Text, detection: "Detection", *, colour: bool) -> str:
    """The text on one line, with each suspect word marked and followed by its repair."""
    before, after = (_REVERSED, _RESET) if colour else ("{", "}")
    parts = []
    for field, part in enumerate(fields(text)):
        pieces, position = [], 0
        for word in sorted(detection.suspect_words, key=lambda word: word.start):
            if word.field == field:
                repair = f" -> {word.replacement}" if word.replacement else ""
                pieces += [printable(part[position : word.start]), before]
                pieces += [printable(part[word.start : word.end] + repair), after]
                position = word.end
        parts.append("".join(pieces) + printable(part[position:]))
    return " | ".join(parts)
