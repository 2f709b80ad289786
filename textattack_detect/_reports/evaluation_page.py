"""An evaluation as one self-contained web page, with its examples."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rapidfuzz.distance import Levenshtein

from textattack_detect._console import printable, progress
from textattack_detect._defaults import PROTOCOLS
from textattack_detect._evaluation import accuracy
from textattack_detect._evaluation.metrics import BASELINE
from textattack_detect._evaluation.results import LogResult
from textattack_detect._evaluation.screening import Case
from textattack_detect._reports import evaluation, plots
from textattack_detect._reports.evaluation import training_notes, training_of
from textattack_detect._reports.html import rendered
from textattack_detect._reports.table import ROUGH
from textattack_detect._settings import shown
from textattack_detect._text import Text, fields
from textattack_detect.detectors._base import SuspectWord

KINDS = {"missed": "Missed", "alarm": "False alarms", "caught": "Caught", "passed": "Clean, passed"}
# For the whole page. A browser opens this much at once, and searches it as one types.
_MOST_EXAMPLES = 6000
_MOST_CHARACTERS = 6_000_000
_MOST_FIELD_CHARACTERS = 20_000
_CHANGED, _SUSPECT = 1, 2
_TOKEN = re.compile(r"\w+|\S|\s+")

Pieces = list[tuple[str, int]]


def examples(result: LogResult, logs: int) -> dict[str, Any]:
    """The count of each kind, and as many examples as this log's share of the page holds."""
    kinds: dict[str, list[Case]] = {kind: [] for kind in KINDS}
    for case in result.attacks:
        kinds["caught" if case.detection.flagged else "missed"].append(case)
    for case in {case.text: case for case in result.clean}.values():
        kinds["alarm" if case.detection.flagged else "passed"].append(case)
    chosen: list[tuple[str, Case]] = []
    characters = 0
    # In turns, so that a rare kind is shown whole. The cases are already in a random order.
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
            list(KINDS).index(item[0]),
            item[1].detection.p_value * (-1 if item[0] == "missed" else 1),
        )
    )
    return {
        "counts": {kind: len(cases) for kind, cases in kinds.items()},
        "items": [_example(kind, case) for kind, case in chosen],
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
        "repairedPrediction": found.repaired_prediction,
        "lines": lines,
    }


def marked(text: Text, other: Text, suspects: Sequence[SuspectWord] = ()) -> Pieces:
    """`text` in runs of equal marks: what differs from `other`, and what is suspect."""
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


def page(summary: Mapping[str, Any], results: Sequence[LogResult], classes: Sequence[str]) -> str:
    """`summary` is the evaluation as a dict, and `classes` the victim's class names."""
    trained = training_notes(training_of(summary["monitor"]))
    return rendered(
        "report",
        {"percent": evaluation.percent, "setting": shown, "number": "{:,}".format},
        summary=summary,
        protocol=PROTOCOLS[summary["protocol"]],
        baseline=BASELINE,
        logs=[_section(result, trained) for result in progress(results, "Drawing")],
        kinds=KINDS,
        rough=ROUGH,
        min_class_size=plots.MIN_CLASS_SIZE,
        data={
            "classes": list(map(printable, classes)),
            "logs": [examples(result, len(results)) for result in results],
        },
    )


def _section(result: LogResult, trained: Sequence[str]) -> dict[str, Any]:
    if not result.figures:
        return {"result": result}
    return {
        "result": result,
        "guard": result.figures[result.guard],
        "counts": {
            "caught": sum(case.detection.flagged for case in result.attacks),
            "alarms": sum(case.detection.flagged for case in result.clean),
        },
        "comparison": _comparison(result),
        "remarks": [*evaluation.rough_notes(result), *trained],
        "titles": evaluation.titles(result),
        "accuracy_title": evaluation.accuracy_title(result),
        "accuracy": {accuracy.TITLES[key]: own for key, own in result.accuracy.items()},
        "colours": plots.colours(result),
        "curves": plots.roc_curves(result),
        "densities": plots.score_densities(result),
        "planes": plots.density_pictures(result.clean, result.attacks),
    }


def _comparison(result: LogResult) -> str:
    """The monitor against the baseline, no stronger than the interval allows."""
    if result.guard == BASELINE:
        return "The monitor is the baseline itself: the victim's own confidence."
    gain = result.figures[result.guard]["auroc_gain"]
    if gain.low <= 0 <= gain.high:
        verdict = "The monitor ranks these attacks neither clearly better nor worse than"
    else:
        verdict = f"The monitor ranks these attacks {'better' if gain.low > 0 else 'worse'} than"
    value, interval = evaluation.percent(gain, "auroc_gain")
    return f"{verdict} the victim's own confidence does: {value} points of AUROC {interval}."
