"""TextAttack's CSV logs, and tables that people have made from them."""

import re
from collections.abc import Mapping, Sequence

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.headers import key
from textattack_detect._io.labels import whole_number
from textattack_detect._io.marks import unmark
from textattack_detect._io.records import AttackRecord, Log, Outcome
from textattack_detect._io.tables import Table, cell_text

# Each field's column keys, the preferred one first.
_COLUMNS = {
    field: names.split()
    for field, names in {
        "original": "originaltext passage1 origtext cleantext original originalsentence text",
        "perturbed": "perturbedtext passage2 adversarialtext advtext attackedtext perturbed "
        "adversarial perturbedsentence",
        "outcome": "resulttype outcome result",
        "label": "groundtruthoutput groundtruth groundtruthlabel truelabel label",
        "before": "originaloutput label1 originalprediction originalpred",
        "after": "perturbedoutput label2 perturbedprediction perturbedpred",
        "queries": "numqueries queries",
    }.items()
}
KNOWN = frozenset(name for names in _COLUMNS.values() for name in names)

_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("successful", "success", "succeeded"), "successful"),
    **dict.fromkeys(("failed", "fail", "failure"), "failed"),
    **dict.fromkeys(("skipped", "skip"), "skipped"),
    "error": "error",
}


def read_table_log(table: Table, log: Log) -> None:
    """Add the table's rows to `log`."""
    positions = _positions(table.columns)
    if positions is None:
        raise DetectError(
            f"{table.name} is not an attack log: it needs one original_text and one "
            f"perturbed_text column, and has {', '.join(table.columns)!r:.200}."
        )
    derived = 0
    for number, row in table.rows:
        cells = {field: cell_text(row[position]) for field, position in positions.items()}
        if key(cells["original"][:40]) in KNOWN and (header := _positions(row)):
            # Logs that were joined keep their headers, and versions order the columns differently.
            positions = header
            log.other_lines.append(number)
            continue
        stated = _OUTCOMES.get(key(cells.get("outcome", "")).removesuffix("attackresult"))
        original, perturbed = (bool(cells[side].strip()) for side in ("original", "perturbed"))
        # An attack may be given an empty text, but it never makes something of one.
        if (perturbed and not original) or (stated is None and not perturbed):
            log.other_lines.append(number)
            continue
        outcome = stated or _derive_outcome(cells)
        derived += stated is None and outcome != "unknown"
        log.append(_record(cells, outcome))
    if derived:
        notice(f"{table.name}: derived the outcome of {derived:,} row(s) from the model's outputs.")
    unmark(log, table.name, early_layout="outcome" not in positions and "label" not in positions)


def _positions(columns: Sequence[object]) -> dict[str, int] | None:
    keys = [key(cell_text(column)) for column in columns]
    positions = {}
    for field, names in _COLUMNS.items():
        name = next((name for name in names if name in keys), None)
        if name is not None and keys.count(name) == 1:
            positions[field] = keys.index(name)
    return positions if {"original", "perturbed"} <= positions.keys() else None


def _derive_outcome(cells: Mapping[str, str]) -> Outcome:
    label, before, after = (_class(cells.get(field, "")) for field in ("label", "before", "after"))
    if before is None or after is None:
        return "unknown"
    if type(label) is type(before) and label != before:
        return "skipped"
    return "successful" if before != after else "failed"


def _class(cell: str) -> int | str | None:
    """A class's number or name; None for a gap or for a regression model's output."""
    number = whole_number(cell)
    if number is None and re.match(r"\s*[^\W\d]", cell) and key(cell) not in ("na", "nan", "null"):
        return key(cell)
    return number


def _record(cells: Mapping[str, str], outcome: Outcome) -> AttackRecord:
    untouched = outcome != "successful" and not cells["perturbed"]
    return AttackRecord(
        original=cells["original"],
        perturbed=cells["original" if untouched else "perturbed"],
        outcome=outcome,
        label=whole_number(cells.get("label", "")),
        original_prediction=whole_number(cells.get("before", "")),
        perturbed_prediction=whole_number(cells.get("after", "")),
        queries=whole_number(cells.get("queries", "")),
    )
