"""A cell's attacks as edits of the corpus. They hold no corpus text, so they can be published."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from textattack_detect._benchmark import result_files
from textattack_detect._benchmark.rows import Row
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._io.lines import read_lines
from textattack_detect._io.records import AttackRecord, from_object
from textattack_detect._text import Text, digest, fields, from_fields

KIND = "attack-edits"
# Keys of a record's `run`.
METHOD, EVADED_METHOD, STAND_INS = "recipe_method", "evaded_method", "stand_ins"
JUDGE, KEEPS_MEANING = "judge", "keeps_meaning"
_OF_THE_CELL = (STAND_INS, JUDGE)
_OF_A_ROW = ("seconds", METHOD, EVADED_METHOD, KEEPS_MEANING)
_KEPT = ("index", "label", "outcome", "original_prediction", "perturbed_prediction", "queries")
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


def marks_of(text: Text) -> tuple[str, str]:
    """Hashes that find a text in any copy of its data, and tell if it has the same form there."""
    parts = fields(text)
    loose = digest(*(part.lower().rstrip() for part in parts))
    return f"{loose:016x}"[:10], f"{digest(*parts):016x}"[:4]


def save(path: Path, header: Mapping[str, Any], records: Sequence[AttackRecord]) -> None:
    """One JSON line as a header, then one for each row. Failed attempts keep no edits."""
    shared = {key: r.run[key] for r in records for key in _OF_THE_CELL if key in r.run}
    lines: list[dict[str, Any]] = [result_files.stamped(KIND, {**header, **shared})]
    for record in records:
        succeeded = record.outcome == "successful"
        lines.append(
            {name: getattr(record, name) for name in _KEPT}
            | dict(zip(("text", "form"), marks_of(record.original), strict=True))
            | {key: record.run[key] for key in _OF_A_ROW if key in record.run}
            | {"edits": edits_between(record.original, record.perturbed) if succeeded else []}
        )
    storage.write_whole(path, "".join(json.dumps(x, separators=(",", ":")) + "\n" for x in lines))


@contextlib.contextmanager
def reading(path: Path) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """The header and the rows. What is amiss in them is reported as damage to the file."""
    try:
        header, *rows = (json.loads(line) for _, line in read_lines(path) if line.strip())
        result_files.require_readable(header, path)
        yield header, rows
    except DetectError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise DetectError(
            f"{path} is damaged ({first_line(error)}). Restore it, or delete it to attack again."
        ) from error


def record_of_row(header: Mapping[str, Any], row: dict[str, Any], source: Row) -> AttackRecord:
    texts = {"original": source.text, "perturbed": edited(source.text, row["edits"])}
    run = {"seconds": row["seconds"]} | {key: row[key] for key in _OF_A_ROW if key in row}
    if STAND_INS in header:
        run[STAND_INS] = header[STAND_INS]
    if KEEPS_MEANING in row:
        run[JUDGE] = header[JUDGE]
    return from_object(row | texts | {"label": source.label, "run": run})
