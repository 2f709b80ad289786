"""One attack result, and its form as a line of our JSONL log."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from textattack_detect._text import Text

FORMAT = "textattack-detect/attack-record"
VERSION = 1

Outcome = Literal["successful", "failed", "skipped", "error", "unknown"]


@dataclass(frozen=True, kw_only=True)
class AttackRecord:
    """What an attack did to one text. Only a successful record holds an adversarial example."""

    original: Text
    perturbed: Text
    outcome: Outcome
    index: int | None = None
    """The row of the attacked data set, from 0."""
    label: int | None = None
    original_prediction: int | None = None
    perturbed_prediction: int | None = None
    queries: int | None = None
    error: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the recipe measured, such as a paraphrase's semantic score."""
    detections: Mapping[str, Any] = field(default_factory=dict)
    """The monitor's verdicts, under "original" and "perturbed"."""
    run: Mapping[str, Any] = field(default_factory=dict)
    """The model, data, recipe, seed, detectors and versions."""


def to_line(record: AttackRecord) -> str:
    content = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(record)}
    return json.dumps(content) + "\n"


def record_of(result: Any, **extras: Any) -> AttackRecord:
    """Read a TextAttack AttackResult by its attributes."""
    before, after = result.original_result, result.perturbed_result
    outcome: Any = type(result).__name__.removesuffix("AttackResult").lower()
    if outcome == "maximized":
        outcome = "successful" if after.output != before.output else "failed"
    return AttackRecord(
        original=before.attacked_text.tokenizer_input,
        perturbed=after.attacked_text.tokenizer_input,
        outcome=outcome,
        label=int(before.ground_truth_output),
        original_prediction=int(before.raw_output.argmax()),
        perturbed_prediction=int(after.raw_output.argmax()),
        queries=int(result.num_queries),
        details=after.attacked_text.attack_attrs.get("details", {}),
        **extras,
    )
