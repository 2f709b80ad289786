"""TextAttack's CSV logs, and tables that people have made from them."""

import functools
import re
from collections.abc import Mapping, Sequence

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, brief
from textattack_detect._io.headers import key
from textattack_detect._io.labels import whole_number
from textattack_detect._io.log_markup import unmark
from textattack_detect._io.records import AttackRecord, Log, Outcome
from textattack_detect._io.tables import Table, cell_text, is_filled

Class = int | str | None
"""A class's number or name; None for a gap or for a regression model's output."""

# Each field's column keys, the preferred one first.
_COLUMNS = {
    field: names.split()
    for field, names in {
        "original": "originaltext passage1 origtext cleantext original originalsentence text",
        "perturbed": "perturbedtext passage2 adversarialtext advtext attackedtext perturbed "
        "adversarial perturbedsentence",
        "outcome": "resulttype outcome result attackresult attackstatus",
        "success": "attacksuccess attacksuccessful attacksucceeded success successful succeeded "
        "issuccess issuccessful",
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
# A spreadsheet saves its truth values in its own language.
_TRUTHS = {
    word: truth
    for truth, words in (
        (True, "true yes y 1 wahr vrai verdadero vero verdadeiro waar"),
        (False, "false no n 0 falsch faux falso onwaar"),
    )
    for word in words.split()
}
# How torch, NumPy and TensorFlow print a value: `tensor([0.1, 0.9], device='cuda:0')`.
_WRAPPER = re.compile(r"\b(?:\w+\.)?(?:tensor|array|u?int\d+|float\d+)\(", re.IGNORECASE)
_ATTRIBUTES = re.compile(r",\s*\w+=.*", re.DOTALL)
# As a spreadsheet shows a count. `12.000` is more likely 12 with three decimals.
_THOUSANDS = re.compile(r"(?<=\d)(?:[,\s]|\.(?!000))(?=\d{3}\b)")
_SCORE = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|-inf", re.IGNORECASE)


def read_table_log(table: Table, log: Log) -> list[bool]:
    """Add the table's rows to `log`. The result says of each whether its class stayed the same."""
    positions = _positions(table.columns)
    if positions is None:
        raise DetectError(
            f"{table.name} is not an attack log: it needs one original_text and one "
            f"perturbed_text column, and has {', '.join(map(brief, table.columns[:20]))}."
        )
    derived, lines, same = 0, [], []
    for number, row in table.rows:
        if not is_filled(row):
            continue
        cells = {field: cell_text(row[position]) for field, position in positions.items()}
        if _may_be_header(cells, row, table.columns) and (header := _positions(row)):
            # Logs that were joined keep their headers, and versions order the columns differently.
            positions = header
            log.other_lines.append(number)
            continue
        label, before, after = (class_of(cells.get(f, "")) for f in ("label", "before", "after"))
        stated = _stated_outcome(cells, label, before)
        original, perturbed = (bool(cells[side].strip()) for side in ("original", "perturbed"))
        # An attack may be given an empty text, but it never makes something of one.
        if (perturbed and not original) or (stated is None and not perturbed):
            log.other_lines.append(number)
            continue
        outcome = stated or _derive_outcome(label, before, after)
        derived += stated is None and outcome != "unknown"
        log.append(_record(cells, outcome, label, before, after))
        lines.append(number)
        same.append(before is not None and before == after)
    if derived:
        notice(f"{table.name}: derived the outcome of {derived:,} row(s) from the model's outputs.")
    is_early = not positions.keys() & {"outcome", "success", "label"}
    unmark(log, lines, table.name, early_layout=is_early)
    return same


@functools.lru_cache(maxsize=16)
def class_of(output: str) -> Class:
    """The class that a printed output stands for. Of several scores, the highest gives it."""
    output = output.strip()
    if not (output.startswith("[") or _WRAPPER.match(output)):
        is_name = re.match(r"[^\W\d]", output) and key(output) not in ("na", "nan", "null")
        return output.casefold() if is_name else whole_number(output)
    values = re.findall(r"[^\s,()\[\]]+", _WRAPPER.sub(" ", _ATTRIBUTES.sub("", output)))
    if not values or not all(map(_SCORE.fullmatch, values)):
        return None
    if len(values) == 1:
        return whole_number(values[0])
    scores = [float(value) for value in values]
    # Rounding may have hidden which of two equal scores was the higher.
    return scores.index(max(scores)) if scores.count(max(scores)) == 1 else None


def class_number(value: Class) -> int | None:
    return value if isinstance(value, int) else None


def _positions(columns: Sequence[object]) -> dict[str, int] | None:
    keys = [key(cell_text(column)) for column in columns]
    positions = {}
    for field, names in _COLUMNS.items():
        name = next((name for name in names if name in keys), None)
        if name is not None and keys.count(name) == 1:
            positions[field] = keys.index(name)
    # Beside a column that says it is the original, a bare "text" is what was made of it.
    if "text" in keys and keys[positions.get("original", keys.index("text"))] != "text":
        positions.setdefault("perturbed", keys.index("text"))
    return positions if {"original", "perturbed"} <= positions.keys() else None


def _may_be_header(cells: Mapping[str, str], row: Sequence[object], columns: Sequence[str]) -> bool:
    """The two texts may be anything, so they show a header only by repeating the first one."""
    others = {key(cell[:40]) for f, cell in cells.items() if f not in ("original", "perturbed")}
    if others:
        return bool(others & (KNOWN - _OUTCOMES.keys()))
    return [key(cell_text(cell)[:200]) for cell in row] == list(map(key, columns))


def _stated_outcome(cells: Mapping[str, str], label: Class, before: Class) -> Outcome | None:
    for field in ("outcome", "success"):
        if outcome := _OUTCOMES.get(key(cells.get(field, "")).removesuffix("attackresult")):
            return outcome
    cell = cells.get("success", "").strip()
    truth = _TRUTHS.get(key(cell) if (number := whole_number(cell)) is None else str(number))
    if truth is None:
        return None
    # A truth value cannot say that the model was wrong before the attack.
    return "skipped" if _was_wrong(label, before) else "successful" if truth else "failed"


def _was_wrong(label: Class, before: Class) -> bool:
    return type(label) is type(before) and label != before


def _derive_outcome(label: Class, before: Class, after: Class) -> Outcome:
    if before is None or after is None:
        return "unknown"
    if _was_wrong(label, before):
        return "skipped"
    return "successful" if before != after else "failed"


def _record(
    cells: Mapping[str, str], outcome: Outcome, label: Class, before: Class, after: Class
) -> AttackRecord:
    untouched = outcome != "successful" and not cells["perturbed"]
    return AttackRecord(
        original=cells["original"],
        perturbed=cells["original" if untouched else "perturbed"],
        outcome=outcome,
        label=class_number(label),
        original_prediction=class_number(before),
        perturbed_prediction=class_number(after),
        queries=whole_number(_THOUSANDS.sub("", cells.get("queries", ""))),
    )
