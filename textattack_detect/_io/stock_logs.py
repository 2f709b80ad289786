"""The logs that other programs write, as attack records.

These are TextAttack's CSV logs and tables that people have made from them, its txt logs and
saved console output, and TextFooler's adversaries.txt. Each reader adds records to a `Log`, and
returns for each record whether the predicted class stayed the same.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from rapidfuzz import fuzz

from textattack_detect._console import LINE_PREFIX, notice
from textattack_detect._errors import DetectError, brief, within
from textattack_detect._io.headers import key
from textattack_detect._io.labels import whole_number
from textattack_detect._io.lines import Line
from textattack_detect._io.log_markup import AS_TEXT, unmark, without_colours
from textattack_detect._io.records import AttackRecord, Log, Outcome
from textattack_detect._io.tables import FileTable, cell_text, is_filled
from textattack_detect._text import Text, as_text

_Class = int | str | None
"""A class's number or name; None for a gap or for a regression model's output."""

# The names that each field's column may have in a table, the preferred one first.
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
# A spreadsheet may separate a count's thousands. But `12.000` is more likely 12 with decimals.
_THOUSANDS = re.compile(r"(?<=\d)(?:[,\s]|\.(?!000))(?=\d{3}\b)")
_PRINTED_SCORE = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|-inf", re.IGNORECASE)

# The patterns from here on are for logs that are text.
_HEADING = re.compile(r"---- Result \d+ -{5,}\s*$")
_CLASS_CHANGE = re.compile(r"(.+?)-->(.+)")
_CONFIDENCE = re.compile(r" \(\d+%\)$")
# Progress bars, log messages and a monitor's verdicts may fall between any two lines.
_INTERRUPTION = re.compile(
    r"\s*(?:\[Succeeded / Failed / Skipped / Total\]|\d+%\|.*\||textattack(?:-detect)?: "
    rf"|{re.escape(LINE_PREFIX)})"
)
# These lines follow the last result of a run, or the last before a checkpoint.
_ENDING = re.compile(
    r"\+-+\+-+\+|={100}|Attack\($|Traceback \(most recent call last\):|Attack time: \d"
    r"|(?:Number of successful attacks|Original accuracy):\s+[\d.]+%?\s*$"
)
_MOST_CUTS_TRIED = 200
# TextFooler starts its lines with `orig sent (1):`, `orig premise:` or `adv hypothesis (neutral):`.
_TEXTFOOLER = re.compile(r"(orig|adv) (?:(premise)|(?:sent|hypothesis) \((.{0,60}?)\)):(?:[\t ]|$)")


def read_table_log(table: FileTable, log: Log) -> list[bool]:
    """Read TextAttack's CSV log, or any table with its columns."""
    positions = _field_positions(table.columns)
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
        if _may_be_header(cells, row, table.columns) and (header := _field_positions(row)):
            # Logs that were joined keep their headers, and versions order the columns differently.
            positions = header
            log.other_lines.append(number)
            continue
        label, before, after = (_class_of(cells.get(f, "")) for f in ("label", "before", "after"))
        stated = _stated_outcome(cells, label, before)
        original, perturbed = cells["original"], cells["perturbed"]
        # An attack may be given an empty text, but it never makes something of one.
        if (perturbed.strip() and not original.strip()) or not (stated or perturbed.strip()):
            log.other_lines.append(number)
            continue
        outcome = stated or _derive_outcome(label, before, after)
        derived += stated is None and outcome != "unknown"
        if outcome != "successful" and not perturbed:
            perturbed = original
        queries = whole_number(_THOUSANDS.sub("", cells.get("queries", "")))
        log.append(_record(original, perturbed, outcome, (label, before, after), queries))
        lines.append(number)
        same.append(before is not None and before == after)
    if derived:
        notice(f"{table.name}: derived the outcome of {derived:,} row(s) from the model's outputs.")
    is_early = not positions.keys() & {"outcome", "success", "label"}
    unmark(log, lines, table.name, early_layout=is_early)
    return same


def read_text_log(lines: Iterator[Line], name: str, log: Log) -> list[bool]:
    """Read TextAttack's txt log or its console output."""
    stray, starts, same = 0, [], []
    for number, block in _blocks(lines):
        result = _record_of_block(block)
        if result is None:
            log.other_lines.append(number)
            continue
        record, is_same = result
        log.append(record)
        starts.append(number)
        same.append(is_same)
        printed = (record.original, record.perturbed)[: 2 if record.outcome == "successful" else 1]
        used = 1 + sum(_count_filled(str(text).split("\n")) for text in printed)
        stray += _count_filled(block) - used
    if stray:
        notice(f"{name}: ignored {stray:,} line(s) of other output between the results.")
    unmark(log, starts, name)
    return same


def read_textfooler_log(lines: Iterator[Line], name: str, log: Log) -> list[bool]:
    """Read TextFooler's log, which has successes only, with each text on one line."""
    same = []
    premise: list[str] = []
    original: tuple[int, str, _Class] | None = None
    for number, line in lines:
        found = _TEXTFOOLER.match(line := line.rstrip("\r\n"))
        if found is None:
            if line.strip():
                log.other_lines.append(number)
            continue
        text, label = line[found.end() :], _class_of(found[3] or "")
        if found[1] == "orig":
            if original:
                log.other_lines.append(original[0])
            premise = [text] if found[2] else premise
            original = None if found[2] else (number, text, label)
        elif original is None:
            log.other_lines.append(number)
        else:
            with within(f"{name}, line {original[0]}"):
                before, after = as_text([*premise, original[1]]), as_text([*premise, text])
            log.append(_record(before, after, "successful", (original[2], original[2], label)))
            same.append(label is not None and label == original[2])
            premise, original = [], None
    if original:
        log.other_lines.append(original[0])
    return same


def is_heading(line: str) -> bool:
    # A progress bar may stand before a heading, so the mark of a text counts anywhere.
    is_text = "- Result " not in line or AS_TEXT in line
    return not is_text and _HEADING.search(without_colours(line)) is not None


def is_textfooler_line(line: str) -> bool:
    return _TEXTFOOLER.match(line) is not None


def is_log_syntax(line: str) -> bool:
    """Whether the reader would take the line for something other than a line of a text."""
    bare = _line_start(line)
    return (
        _is_blank(line) or is_heading(line) or any(p.match(bare) for p in (_ENDING, _INTERRUPTION))
    )


@functools.lru_cache(maxsize=16)
def _class_of(output: str) -> _Class:
    """Return the class that a printed output stands for. Of several scores, the highest wins."""
    output = output.strip()
    if not (output.startswith("[") or _WRAPPER.match(output)):
        is_name = re.match(r"[^\W\d]", output) and key(output) not in ("na", "nan", "null")
        return output.casefold() if is_name else whole_number(output)
    values = re.findall(r"[^\s,()\[\]]+", _WRAPPER.sub(" ", _ATTRIBUTES.sub("", output)))
    if not values or not all(map(_PRINTED_SCORE.fullmatch, values)):
        return None
    if len(values) == 1:
        return whole_number(values[0])
    scores = [float(value) for value in values]
    # Rounding may have hidden which of two equal scores was the higher.
    return scores.index(max(scores)) if scores.count(max(scores)) == 1 else None


def _record(
    original: Text,
    perturbed: Text,
    outcome: Outcome,
    classes: tuple[_Class, _Class, _Class],
    queries: int | None = None,
) -> AttackRecord:
    """Build a record. `classes` are the label and the two predictions, of which numbers stay."""
    label, before, after = (own if isinstance(own, int) else None for own in classes)
    return AttackRecord(
        original=original,
        perturbed=perturbed,
        outcome=outcome,
        label=label,
        original_prediction=before,
        perturbed_prediction=after,
        queries=queries,
    )


def _field_positions(columns: Sequence[object]) -> dict[str, int] | None:
    keys = [key(cell_text(column)) for column in columns]
    positions = {}
    for field, names in _COLUMNS.items():
        name = next((name for name in names if name in keys), None)
        if name is not None and keys.count(name) == 1:
            positions[field] = keys.index(name)
    # Beside a column that is named as the original, a column "text" holds the perturbed text.
    if "text" in keys and keys[positions.get("original", keys.index("text"))] != "text":
        positions.setdefault("perturbed", keys.index("text"))
    return positions if {"original", "perturbed"} <= positions.keys() else None


def _may_be_header(cells: Mapping[str, str], row: Sequence[object], columns: Sequence[str]) -> bool:
    """Whether a row within the table may be another header.

    The two texts may say anything, so with no other columns only a copy of the first header counts.
    """
    others = {key(cell[:40]) for f, cell in cells.items() if f not in ("original", "perturbed")}
    if others:
        return bool(others & (KNOWN - _OUTCOMES.keys()))
    return [key(cell_text(cell)[:200]) for cell in row] == list(map(key, columns))


def _stated_outcome(cells: Mapping[str, str], label: _Class, before: _Class) -> Outcome | None:
    for field in ("outcome", "success"):
        if outcome := _OUTCOMES.get(key(cells.get(field, "")).removesuffix("attackresult")):
            return outcome
    cell = cells.get("success", "").strip()
    truth = _TRUTHS.get(key(cell) if (number := whole_number(cell)) is None else str(number))
    if truth is None:
        return None
    # A truth value cannot say that the model was wrong before the attack.
    return "skipped" if _was_wrong(label, before) else "successful" if truth else "failed"


def _was_wrong(label: _Class, before: _Class) -> bool:
    return type(label) is type(before) and label != before


def _derive_outcome(label: _Class, before: _Class, after: _Class) -> Outcome:
    if before is None or after is None:
        return "unknown"
    if _was_wrong(label, before):
        return "skipped"
    return "successful" if before != after else "failed"


def _line_start(line: str) -> str:
    return without_colours(line[:300]).strip()


def _blocks(lines: Iterator[Line]) -> Iterator[tuple[int, list[str]]]:
    """Yield each heading's line number, and the lines of the result below it."""
    start, ended = 0, True
    block: list[str] = []
    for number, line in lines:
        bare = _line_start(line)
        if is_heading(line):
            if start:
                yield start, block
            start, ended, block = number, False, []
        elif _ENDING.match(bare):
            ended = True
        elif not ended and not _INTERRUPTION.match(bare):
            block.append(line.rstrip("\r\n"))
    if start:
        yield start, block


def _record_of_block(block: Sequence[str]) -> tuple[AttackRecord, bool] | None:
    """Return the record and whether its class stayed the same, or None if it is unreadable."""
    at = next((index for index, line in enumerate(block) if "-->" in line), None)
    change = None if at is None else _CLASS_CHANGE.match(without_colours(block[at]))
    if at is None or change is None:
        return None
    body = _body(block[at + 1 :])
    before = _class_beside_arrow(change[1])
    outcome: Outcome
    if body and ("[FAILED]" in change[2] or "[SKIPPED]" in change[2]):
        outcome = "failed" if "[FAILED]" in change[2] else "skipped"
        original = perturbed = "\n".join(body)
        after = before
    elif len(body) > 1:
        outcome = "successful"
        original, perturbed = _two_texts(body)
        after = _class_beside_arrow(change[2])
    else:
        return None
    record = _record(original, perturbed, outcome, (None, before, after))
    return record, before is not None and before == after


def _class_beside_arrow(side: str) -> _Class:
    side = side.strip()
    return _class_of(_CONFIDENCE.sub("", side[2:-2] if side.startswith("[[") else side))


def _body(lines: Sequence[str]) -> list[str]:
    body = list(itertools.dropwhile(_is_blank, lines))
    if body and _is_blank(body[-1]):
        # On the console two blank lines end a result, and other programs' messages may follow.
        gaps = (i for i in range(len(body) - 1) if _is_blank(body[i]) and _is_blank(body[i + 1]))
        del body[next(gaps, len(body)) :]
    while body and _is_blank(body[-1]):
        body.pop()
    return body


def _two_texts(body: Sequence[str]) -> tuple[str, str]:
    """Cut where the perturbed text starts. A text may hold blank lines of its own."""
    middle = len(body) // 2
    cuts = [index for index in range(1, len(body) - 1) if _is_blank(body[index])]
    if not cuts:
        # The 2019 layout has no blank line between the two.
        return "\n".join(body[:middle]), "\n".join(body[middle:])
    cuts = sorted(cuts, key=lambda index: abs(index - middle))[:_MOST_CUTS_TRIED]
    cut = max(cuts, key=lambda index: fuzz.ratio(body[0][:300], body[index + 1][:300]))
    # An attack keeps the paragraphs, so any beyond the original's were printed by something else.
    end = next((i for i in range(2 * cut + 1, len(body)) if _is_blank(body[i])), len(body))
    return "\n".join(body[:cut]), "\n".join(body[cut + 1 : end])


def _count_filled(lines: Sequence[str]) -> int:
    return sum(not _is_blank(line) for line in lines)


def _is_blank(line: str) -> bool:
    return not line.strip()
