"""One attack result, and its form as a line of our JSONL log."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pydantic

from textattack_detect._errors import DetectError, first_line
from textattack_detect._settings import explained
from textattack_detect._text import Text, as_text

FORMAT = "textattack-detect/attack-record"
VERSION = 1

Outcome = Literal["successful", "failed", "skipped", "error", "unknown"]
KEPT_CLASS = {"goal_met_in_same_class": True}
"""This goes into the details of a result that the host counts as a success, though the class
stayed the same."""
UNEDITABLE = "the recipe cannot edit this text"
"""A text for which a recipe had no edit to try gets this error, as it shows no robustness."""
UNANSWERED = "unanswered"
"""Under this key, the details count the tries that got a refusal or no class as their answer."""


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


_RECORD = pydantic.TypeAdapter(AttackRecord)


class Log(list[AttackRecord]):
    """A log's records, and what else the file held."""

    def __init__(self) -> None:
        super().__init__()
        self.other_lines: list[int] = []
        """The line numbers of the rows that are not results."""


def for_victim_of(like: Text, records: Sequence[AttackRecord]) -> list[AttackRecord]:
    """Return the records with texts of two lines as pairs, if the victim's text `like` is one.

    A log that names no columns shows a pair as two lines, so only the victim can tell.
    """
    found = []
    for record in records:
        original = shaped_like(like, record.original)
        perturbed = shaped_like(like, record.perturbed)
        if original is not record.original and perturbed is not record.perturbed:
            record = dataclasses.replace(record, original=original, perturbed=perturbed)
        found.append(record)
    return found


def shaped_like(like: Text, text: Text) -> Text:
    """Return a text of two lines as a pair if `like` is one, and any other text as it is."""
    if isinstance(like, str) or not isinstance(text, str) or text.count("\n") != 1:
        return text
    return tuple(re.split(r"\r?\n", text))


def to_line(record: AttackRecord) -> str:
    content = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(record)}
    return json.dumps(content) + "\n"


def record_of(result: Any, **extras: Any) -> AttackRecord:
    """Read a TextAttack AttackResult by its attributes."""
    before, after = result.original_result, result.perturbed_result
    outcome: Any = type(result).__name__.removesuffix("AttackResult").lower()
    details = after.attacked_text.attack_attrs.get("details", {})
    if count := before.attacked_text.attack_attrs.get(UNANSWERED):
        details = details | {UNANSWERED: count}
    if outcome == "failed" and after.attacked_text.attack_attrs.get(UNEDITABLE):
        outcome, extras = "error", extras | {"error": UNEDITABLE}
    if outcome in ("successful", "maximized"):
        changed = after.raw_output.argmax() != before.raw_output.argmax()
        outcome, details = ("successful", details) if changed else ("failed", details | KEPT_CLASS)
    return AttackRecord(
        original=before.attacked_text.tokenizer_input,
        perturbed=after.attacked_text.tokenizer_input,
        outcome=outcome,
        label=int(before.ground_truth_output),
        original_prediction=int(before.raw_output.argmax()),
        perturbed_prediction=int(after.raw_output.argmax()),
        queries=int(result.num_queries),
        details=details,
        **extras,
    )


def from_object(item: Mapping[str, Any]) -> AttackRecord:
    """Read one parsed line of our log."""
    version = item.get("version", VERSION)
    if item.get("format", FORMAT) != FORMAT or not isinstance(version, int | float):
        raise DetectError("not an attack record of textattack-detect.")
    if version > VERSION:
        raise DetectError(
            f"the record has version {version}, and this textattack-detect reads up to "
            f"{VERSION}. Upgrade it."
        )
    texts = {key: as_text(item[key]) for key in ("original", "perturbed") if key in item}
    try:  # Keys that this version does not know are ignored.
        return _RECORD.validate_python({k: v for k, v in item.items() if v is not None} | texts)
    except pydantic.ValidationError as error:
        raise DetectError(explained(error)) from None


def error_record(text: Text, label: int, error: Exception) -> AttackRecord:
    """Record that an attack raised `error`, or raise it if it would hit every text alike."""
    if isinstance(error, DetectError | MemoryError | OSError):
        raise error
    # NLTK reports missing data as a plain LookupError.
    if isinstance(error, ImportError) or type(error) is LookupError:
        raise DetectError(f"the attack lacks something ({first_line(error)}).") from error
    # torch reports a fault of the machine as a RuntimeError. It must not stand as a result.
    if isinstance(error, RuntimeError) and re.search("memory|cuda", str(error), re.IGNORECASE):
        raise DetectError(f"the attack stopped ({first_line(error)}).") from error
    cause = f"{type(error).__name__}: {first_line(error)}"
    return AttackRecord(original=text, perturbed=text, outcome="error", label=label, error=cause)
