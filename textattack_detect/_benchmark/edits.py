"""A cell's attacks as edits of the corpus. They hold no corpus text, so they can be published."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from textattack_detect._benchmark import result_files
from textattack_detect._benchmark.corpus import Row
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._io.records import AttackRecord, from_object
from textattack_detect._text import Text, fields, from_fields

EVADED_METHOD = "evaded_method"
_KEPT = ("index", "outcome", "original_prediction", "perturbed_prediction", "queries")
Edit = tuple[int, int, int, str]
"""The field, the start and end of the replaced characters, and the new ones."""


def edits_between(original: Text, perturbed: Text) -> list[Edit]:
    return [
        (field, step.src_start, step.src_end, new[step.dest_start : step.dest_end])
        for field, (old, new) in enumerate(zip(fields(original), fields(perturbed), strict=True))
        for step in Levenshtein.opcodes(old, new)
        if step.tag != "equal"
    ]


def edited(original: Text, edits: Sequence[Edit]) -> Text:
    parts = list(fields(original))
    for field, start, end, new in reversed(edits):
        parts[field] = parts[field][:start] + new + parts[field][end:]
    return from_fields(parts)


def save(path: Path, key: str, records: Sequence[AttackRecord]) -> None:
    """One JSON line as a header, then one for each row. Failed attempts keep no edits."""
    lines: list[dict[str, Any]] = [result_files.stamped("attack-edits", {"key": key})]
    for record in records:
        succeeded = record.outcome == "successful"
        lines.append(
            {name: getattr(record, name) for name in _KEPT}
            | dict(record.run)
            | {"edits": edits_between(record.original, record.perturbed) if succeeded else []}
        )
    storage.write_whole(path, "".join(json.dumps(x, separators=(",", ":")) + "\n" for x in lines))


def load(path: Path, key: str, pool: Sequence[Row]) -> tuple[str, list[AttackRecord]]:
    """The file's key, and its rows if it was made for these texts, this victim and this recipe."""
    try:
        header, *rows = map(json.loads, filter(bytes.strip, path.read_bytes().splitlines()))
        result_files.require_readable(header, path)
        own = rows if header["key"] == key else []
        return header["key"], [_record(row, pool[row["index"]]) for row in own]
    except DetectError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise DetectError(
            f"{path} is damaged ({first_line(error)}). Restore it, or delete it to attack again."
        ) from error


def _record(row: dict[str, Any], source: Row) -> AttackRecord:
    texts = {"original": source.text, "perturbed": edited(source.text, row["edits"])}
    run = {"seconds": row["seconds"]} | {key: row[key] for key in row.keys() & {EVADED_METHOD}}
    return from_object(row | texts | {"label": source.label, "run": run})
