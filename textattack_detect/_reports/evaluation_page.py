"""An evaluation as one self-contained web page, with its examples."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rapidfuzz.distance import Levenshtein

from textattack_detect._console import printable, progress
from textattack_detect._defaults import PROTOCOLS
from textattack_detect._evaluation import figures
from textattack_detect._evaluation.results import LogResult
from textattack_detect._evaluation.scored_texts import BASELINE, Role
from textattack_detect._evaluation.screening import Case
from textattack_detect._reports import evaluation, plots
from textattack_detect._reports.evaluation import training_notes, training_of
from textattack_detect._reports.html import rendered
from textattack_detect._reports.table import with_interval
from textattack_detect._settings import shown
from textattack_detect._text import Text, fields
from textattack_detect.detectors._base import SuspectWord

_KINDS = {
    "missed": "Missed",
    "alarm": "False alarms",
    "caught": "Caught",
    "passed": "Clean, passed",
}
# These limits are for the whole page. A browser can open that much, and search it as one types.
_MOST_EXAMPLES = 6000
_MOST_CHARACTERS = 6_000_000
_MOST_FIELD_CHARACTERS = 20_000
# A piece of text has these bits as its marks, which report.js reads.
_CHANGED = 1
_SUSPECT = 2
_TOKEN = re.compile(r"\w+|\S|\s+")

Pieces = list[tuple[str, int]]
"""A text in pieces, each with its marks."""


def page(summary: Mapping[str, Any], results: Sequence[LogResult], classes: Sequence[str]) -> str:
    trained = training_notes(training_of(summary["monitor"]))
    return rendered(
        "report",
        {"with_interval": with_interval, "setting": shown, "number": "{:,}".format},
        summary=summary,
        protocol=PROTOCOLS[summary["protocol"]],
        baseline=BASELINE,
        logs=[_section(result, trained) for result in progress(results, "Drawing")],
        kinds=_KINDS,
        min_class_size=plots.MIN_CLASS_SIZE,
        data={
            "classes": list(map(printable, classes)),
            "logs": [_examples(result, len(results)) for result in results],
        },
    )


def _section(result: LogResult, trained: Sequence[str]) -> dict[str, Any]:
    if not result.figures:
        return {"result": result}
    tables = evaluation.detector_tables(result)
    return {
        "result": result,
        "guard": result.figures[result.deciding],
        "caught": figures.caught(result.texts),
        "alarms": figures.false_alarms(result.texts),
        "comparison": _comparison(result),
        "remarks": [*evaluation.rough_notes(tables), *trained],
        "tables": tables,
        "accuracy": evaluation.accuracy_table(result),
        "colours": plots.colours(result),
        "curves": plots.roc_curves(result),
        "densities": plots.score_densities(result),
        "planes": plots.density_pictures(result.clean, result.attacks),
    }


def _comparison(result: LogResult) -> str:
    """Return a sentence on the monitor against the baseline, as far as the interval allows."""
    if result.deciding == BASELINE:
        return "The monitor is the baseline itself: the victim's own confidence."
    gain = result.figures[result.deciding]["auroc_gain"]
    if gain.low <= 0 <= gain.high:
        how = "neither clearly better nor worse"
    else:
        how = "better" if gain.low > 0 else "worse"
    entry = evaluation.figure_entry(result, result.deciding, "auroc_gain")
    return (
        f"The monitor ranks these attacks {how} than the victim's own confidence does: "
        f"{entry.text} points of AUROC {entry.small}."
    )


def _examples(result: LogResult, logs: int) -> dict[str, Any]:
    """Return the count of each kind of example, and as many as fit this log's part of the page."""
    kinds: dict[str, list[Case]] = {kind: [] for kind in _KINDS}
    for case in result.attacks:
        kinds["caught" if case.detection.flagged else "missed"].append(case)
    for case in {case.text: case for case in result.clean}.values():
        kinds["alarm" if case.detection.flagged else "passed"].append(case)
    chosen: list[tuple[str, Case]] = []
    characters = 0
    # The kinds take turns, so that a rare one is shown whole. The cases are already shuffled.
    turns = itertools.zip_longest(*([(kind, c) for c in cases] for kind, cases in kinds.items()))
    for kind, case in filter(None, itertools.chain.from_iterable(turns)):
        texts = {case.text, case.original, case.detection.repaired or ""}
        characters += sum(len(part) for text in texts for part in _cut(text))
        if len(chosen) >= _MOST_EXAMPLES // logs or characters > _MOST_CHARACTERS // logs:
            break
        chosen.append((kind, case))
    # The monitor's worst mistakes come first.
    chosen.sort(
        key=lambda item: (
            list(_KINDS).index(item[0]),
            item[1].detection.p_value * (-1 if item[0] == "missed" else 1),
        )
    )
    rows = result.texts.having(Role.ATTACK)
    is_corrected = rows.robust_sides == rows.true_sides
    corrected = {(c.original, c.text) for c in itertools.compress(result.attacks, is_corrected)}
    return {
        "counts": {kind: len(cases) for kind, cases in kinds.items()},
        "corrected": len(corrected),
        "items": [
            _example(kind, case) | {"corrected": (case.original, case.text) in corrected}
            for kind, case in chosen
        ],
    }


def _example(kind: str, case: Case) -> dict[str, Any]:
    found, attacked = case.detection, kind in ("missed", "caught")
    lines = [("Original", marked(case.original, case.text))] if attacked else []
    lines.append(
        ("Attack" if attacked else "Text", marked(case.text, case.original, found.suspect_words))
    )
    if found.repaired not in (None, case.text):
        lines.append(("Repaired", marked(found.repaired or "", case.text)))
    return {
        "kind": kind,
        "p": found.p_value,
        # Many texts share the lowest p. One detector's own score still orders them.
        "score": next(iter(found.scores.values())) if len(found.scores) == 1 else 0,
        "each": [(printable(name), value) for name, value in found.p_values.items()],
        "prediction": found.prediction,
        "served": found.robust_prediction,
        "repairedPrediction": found.repaired_prediction,
        "lines": lines,
    }


def marked(text: Text, other: Text, suspects: Sequence[SuspectWord] = ()) -> Pieces:
    """Return `text` in pieces, marked where it differs from `other` and where it is suspect."""
    pieces: Pieces = []
    for field, (part, other_part) in enumerate(zip(_cut(text), _cut(other), strict=True)):
        marks = [0] * len(part)
        own = ((word.start, word.end) for word in suspects if word.field == field)
        for mark, spans in ((_CHANGED, _changed(part, other_part)), (_SUSPECT, own)):
            for start, end in spans:
                marks[start:end] = [earlier | mark for earlier in marks[start:end]]
        pieces += [("\n", 0)] if field else []
        for mark, run in itertools.groupby(zip(part, marks, strict=True), lambda pair: pair[1]):
            pieces.append((printable("".join(character for character, _ in run)), mark))
        if len(part) < len(fields(text)[field]):
            pieces.append((f" [cut at {len(part):,} characters]", 0))
    return pieces


def _changed(part: str, other: str) -> Iterable[tuple[int, int]]:
    tokens = list(_TOKEN.finditer(part))
    edits = Levenshtein.opcodes([token.group() for token in tokens], _TOKEN.findall(other))
    for edit in edits:
        if edit.tag in ("replace", "delete"):
            yield tokens[edit.src_start].start(), tokens[edit.src_end - 1].end()


def _cut(text: Text) -> list[str]:
    return [part[:_MOST_FIELD_CHARACTERS] for part in fields(text)]
