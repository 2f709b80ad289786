"""A cell's attacks as edits with no corpus text, which can be published, counted and exported."""

import contextlib
import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from textattack_detect._benchmark.sources import Folders, read_source, source_name
from textattack_detect._benchmark.stored_texts import exact_forms
from textattack_detect._benchmark.suite import Source
from textattack_detect._console import counted, notice
from textattack_detect._defaults import FEWEST_FILLER_WORDS
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import result_files, storage
from textattack_detect._io.lines import read_lines
from textattack_detect._io.records import UNEDITABLE, AttackRecord, from_object
from textattack_detect._text import LabelledText, Text, digest, fields, from_fields, with_last
from textattack_detect._text.hiding import inert

KIND = "attack-edits"
# These are keys of a record's `run`.
METHOD = "recipe_method"
EVADED_METHOD = "evaded_method"
STAND_INS = "stand_ins"
JUDGE = "judge"
KEEPS_MEANING = "keeps_meaning"
_OF_THE_CELL = (STAND_INS, JUDGE)
_OF_A_ROW = ("seconds", METHOD, EVADED_METHOD, KEEPS_MEANING)
_KEPT = ("index", "label", "outcome", "original_prediction", "perturbed_prediction", "queries")
Edit = tuple[int, int, int, str]
"""An edit holds the field, the start and end of the replaced characters, and the new ones."""

_WITH_REFERENCES = 2
"""From this version on, an edit may name the first words of a text of the data, by its hash."""
_REFERENCE = re.compile("\ue000([0-9a-f]{10}):([0-9]+):([01])\ue001")
_FEWEST_CUT_WORDS = 6
_ENDS = {"successes": "successes", "texts": "the pool", "time": "time"}
# An exported record has these keys of the header in its `run`, under other names.
_IN_THE_LOG = {"victim": "model", "recipe": "recipe", "settings": "recipe_settings"}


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


def _hashes_of(text: Text) -> tuple[str, str]:
    """Return a hash that finds a text in any copy of its data, and one of its exact form."""
    parts = fields(text)
    loose = digest(*(part.lower().rstrip() for part in parts))
    return f"{loose:016x}"[:10], f"{digest(*parts):016x}"[:4]


def by_hash(texts: Iterable[Text]) -> dict[str, str]:
    return {_hashes_of(text)[0]: text for text in texts if isinstance(text, str)}


def _with_references(own: str, filler: Mapping[str, str]) -> str:
    """Put a reference in place of each filler text, or start of one, since it is corpus text."""
    for name, source in sorted(filler.items(), key=lambda item: -len(item[1])):
        for form, words in enumerate((source.split(), inert(source).split())):
            count = FEWEST_FILLER_WORDS - 1
            while count < len(words) and " ".join(words[: count + 1]) in own:
                count += 1
            # A mere start stands for the text only where it was cut to fit.
            if count >= min(max(len(words), FEWEST_FILLER_WORDS), _FEWEST_CUT_WORDS):
                own = own.replace(" ".join(words[:count]), f"\ue000{name}:{count}:{form}\ue001")
    return own


def _without_references(text: Text, filler: Mapping[str, str]) -> Text:
    def written(found: re.Match[str]) -> str:
        source = inert(filler[found[1]]) if found[3] == "1" else filler[found[1]]
        return " ".join(source.split()[: int(found[2])])

    return from_fields([_REFERENCE.sub(written, part) for part in fields(text)])


def save(
    path: Path, header: Mapping[str, Any], records: Sequence[AttackRecord], filler: Sequence[str]
) -> None:
    """Write one JSON line as a header, and then one for each row. Failed attempts keep no edits."""
    shared = {key: r.run[key] for r in records for key in _OF_THE_CELL if key in r.run}
    lines: list[dict[str, Any]] = [result_files.stamped(KIND, {**header, **shared})]
    sources = by_hash(filler)
    for record in records:
        edits, used = [], []
        if record.outcome == "successful":
            perturbed = with_last(record.perturbed, lambda last: _with_references(last, sources))
            edits = edits_between(record.original, perturbed)
            if used := sorted({found[1] for found in _REFERENCE.finditer(fields(perturbed)[-1])}):
                lines[0]["version"] = _WITH_REFERENCES
        lines.append(
            {name: getattr(record, name) for name in _KEPT}
            | dict(zip(("text", "form"), _hashes_of(record.original), strict=True))
            | {key: record.run[key] for key in _OF_A_ROW if key in record.run}
            | ({"error": UNEDITABLE} if record.error == UNEDITABLE else {})
            | ({"filler": used} if used else {})
            | {"edits": edits}
        )
    storage.write_whole(path, "".join(json.dumps(x, separators=(",", ":")) + "\n" for x in lines))


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """Yield the header and the rows. An error in using them is reported as damage to the file."""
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


def record_of_row(
    header: Mapping[str, Any], row: dict[str, Any], source: LabelledText, filler: Mapping[str, str]
) -> AttackRecord:
    perturbed = edited(source.text, row["edits"])
    if header["version"] >= _WITH_REFERENCES:
        perturbed = _without_references(perturbed, filler)
    texts = {"original": source.text, "perturbed": perturbed}
    run = {"seconds": row["seconds"]} | {key: row[key] for key in _OF_A_ROW if key in row}
    if STAND_INS in header:
        run[STAND_INS] = header[STAND_INS]
    if KEEPS_MEANING in row:
        run[JUDGE] = header[JUDGE]
    return from_object(row | texts | {"label": source.label, "run": run})


def cell_counts(folder: Path) -> list[dict[str, Any]]:
    """Return a row of counts for each cell of a suite's results."""
    paths = sorted(folder.glob("*/seed-*/attacks/*.jsonl"))
    if not paths:
        raise DetectError(f"{folder} holds no attacks. Give a suite's results, as DIR/SUITE.")
    # Earlier releases attacked under every seed.
    seeds = len({path.parts[-3] for path in paths}) > 1
    return [
        {"Task": path.parts[-4], **({"Seed": path.parts[-3]} if seeds else {}), "Cell": path.stem}
        | _counts(path)
        for path in paths
    ]


def _counts(path: Path) -> dict[str, Any]:
    with opened(path) as (header, rows):
        rows = rows[: header.get("rows")]
        won = [row for row in rows if row["outcome"] == "successful"]
        marks = [row.get(KEEPS_MEANING) for row in won]
        return {
            "Attacked": sum(row["outcome"] not in ("skipped", "error") for row in rows),
            "Successes": len(won),
            "Keep meaning": None if None in marks else sum(marks),
            "Queries": round(sum(row["queries"] for row in won) / (len(won) or 1)),
            "Ended by": _ENDS.get(header.get("stopped_by", ""), ""),
        }


def exported(
    path: Path, data: Path | None, text_columns: Sequence[str], **reading: str | None
) -> list[AttackRecord]:
    """Return a file's attacks as whole records, with their texts found in the data.

    `data` is a file, or a folder as for the suite. Without it, the hub's copy is read.
    """
    with opened(path) as (header, rows):
        if result_files.kind_of(header) != KIND:
            raise DetectError(f"{path} holds no attacks. Give a file of an `attacks` folder.")
        if "data" not in header:
            raise DetectError(
                f"{path} does not say which texts it attacks. `textattack-detect benchmark SUITE "
                "--attacks-only` adds that, and attacks nothing again."
            )
        source, folders = _source_at(Source(**header["data"]), data, text_columns)
        source = source.model_copy(update={key: own for key, own in reading.items() if own})
        rows, copies = rows[: header.get("rows")], defaultdict(list)
        examples = read_source(source, folders)
        exact = exact_forms(path.resolve().parent.parent, examples.texts)
        for number, own, others in zip(
            examples.rows or count(), examples.texts, exact, strict=False
        ):
            for text in dict.fromkeys([own, *others]):
                loose, form = _hashes_of(text)
                copies[loose].append((form, number, text))
        name = source_name(source, folders)
        filler = by_hash(examples.texts)
        whole = (row for row in rows if {row["text"], *row.get("filler", ())} <= copies.keys())
        found = [(row, copies[row["text"]]) for row in whole]
        _report_missing(len(rows), found, name)
        return [_record(header, row, own, name, filler) for row, own in found]


def _source_at(source: Source, data: Path | None, columns: Sequence[str]) -> tuple[Source, Folders]:
    if data is None and not source.hub:
        raise DetectError(f"these texts are not from the hub. Give --data with {source.file}.")
    if data is not None and not data.exists():
        raise DetectError(f"--data: no such file or folder: {data}.")
    if data is not None and data.is_dir() and not source.file:
        raise DetectError(f"--data must name the file that holds the texts of {source.hub}.")
    if data is not None and not data.is_dir():
        # Only the file that was attacked is known to have the suite's columns.
        own = source if data.name == Path(source.file or "").name else Source(file=data.name)
        source = own.model_copy(update={"file": str(data.resolve())})
    # A part of a hub split, such as train[80%:], is not the part that a file of that role holds.
    source = source.model_copy(update={"split": source.split.partition("[")[0]})
    if columns:
        source = source.model_copy(update={"text_columns": tuple(columns)})
    return source, Folders(Path(), data, Path(), Path())


def _report_missing(rows: int, found: Sequence[tuple[dict[str, Any], Any]], name: str) -> None:
    if not found:
        raise DetectError(f"{name} holds none of the {counted(rows, 'attacked text')}.")
    if len(found) < rows:
        notice(f"left out {rows - len(found):,} of {rows:,} rows: {name} lacks their texts.")
    if other := sum(all(copy[0] != row["form"] for copy in own) for row, own in found):
        notice(
            f"{name} has {counted(other, 'text')} in another letter case or with other trailing "
            "spaces than were attacked. The predictions are those of the attacked form."
        )


def _record(
    header: dict[str, Any],
    row: dict[str, Any],
    copies: list[tuple[str, int, Text]],
    name: str,
    filler: Mapping[str, str],
) -> AttackRecord:
    form, number, text = max(copies, key=lambda copy: copy[0] == row["form"])
    record = record_of_row(header, row, LabelledText(text, row["label"]), filler)
    perturbed = record.perturbed
    if form != row["form"] and all(part == part.lower() for part in fields(text)):
        perturbed = from_fields([part.lower() for part in fields(perturbed)])
    run = {new: header[old] for old, new in _IN_THE_LOG.items() if old in header}
    run |= {key: header[key] for key in ("min_confidence", "evade") if key in header}
    run |= {"data": {"source": name}, **record.run}
    details = {key: run.pop(key) for key in [KEEPS_MEANING] if key in run}
    return dataclasses.replace(record, perturbed=perturbed, index=number, details=details, run=run)
