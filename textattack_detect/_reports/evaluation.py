"""An evaluation as text, Markdown, LaTeX or CSV."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from textattack_detect._console import counted, markdown_text, printable
from textattack_detect._errors import DetectError
from textattack_detect._evaluation.results import LogResult
from textattack_detect._evaluation.scored_texts import BASELINE, STANDARD_RATES, TOGETHER, Role
from textattack_detect._models.classes import Answer
from textattack_detect._reports import by_attack
from textattack_detect._reports.by_attack import AttackHeading, Figures
from textattack_detect._reports.table import (
    ROUGH,
    Entry,
    Table,
    aligned,
    csv_text,
    headers,
    latex_text,
    with_interval,
    written,
)
from textattack_detect._text import fields

Training = Mapping[str, str]
"""What each detector was trained on, in words."""

ACCURACY_TITLES = {
    "clean": "Clean",
    "clean_guarded": "Clean, guarded",
    "attacked": "Attacked",
    "attacked_guarded": "Attacked, guarded",
    "corrected": "Successful attacks corrected",
}
# The figures are shown in several narrow tables, as one would not fit a terminal or a printed page.
_GROUPS = {
    "Ranking": {"auroc": "AUROC", "auroc_gain": "Gain over softmax", "aupr": "AUPR"},
    "With a threshold chosen on this log": {
        "tpr_at_1": "TPR at 1% FPR",
        "tpr_at_5": "TPR at 5% FPR",
        "tpr_at_10": "TPR at 10% FPR",
        "f1_at_10": "F1 at 10% FPR",
        "tuned_accuracy": "Tuned accuracy",
    },
    "At the calibrated threshold": {
        "caught": "Caught",
        "false_alarms": "False alarms",
        "f1": "F1",
        "accuracy": "Accuracy",
    },
    "Calibrated for another rate": {
        f"{key}_{end}": f"{title} at {rate:.0%}"
        for end, rate in STANDARD_RATES.items()
        for key, title in (("caught", "Caught"), ("false_alarms", "False alarms"))
    },
}


def of_figure(results: Sequence[LogResult], key: str, training: Training) -> Table:
    results = [result for result in results if result.figures]
    rows = (
        (Entry(name, hint=training.get(name, "")), [_figures(result, name) for result in results])
        for name in dict.fromkeys(name for result in results for name in result.figures)
    )
    return by_attack.by_attack(key, list(map(_heading, results)), rows, _notes(results, training))


def compared_names(detectors: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the names that a user typed as a monitor with these detectors spells them."""
    joint = [TOGETHER] if len(detectors) > 1 else []
    return by_attack.detectors_named(names, (BASELINE, *detectors, *joint), "this monitor")


def compared(results: Sequence[LogResult], names: Sequence[str], training: Training) -> Table:
    rows = [(_heading(r), r.figures[names[0]], r.figures[names[1]]) for r in results if r.figures]
    if not rows:
        raise DetectError("no log has an attack to compare the detectors on.")
    own = training if TOGETHER in names else {name: training.get(name, "") for name in names}
    return by_attack.comparison(names, rows, _notes(results, own))


def training_of(monitor: Mapping[str, Any]) -> Training:
    """Return what each detector was trained on, from a monitor's description."""
    return {name: own["training"] for name, own in monitor["detectors"].items()}


def training_notes(training: Training) -> list[str]:
    return [f"Training of {name}: {how}." for name, how in training.items() if how]


def _notes(results: Sequence[LogResult], training: Training) -> list[str]:
    of_logs = (f"{result.name}: {note}" for result in results for note in result.screened.notes)
    return [*training_notes(training), *of_logs]


def _heading(result: LogResult) -> AttackHeading:
    kind = "transferred" if result.screened.origin == "transferred" else ""
    sizes = len(result.attacks), result.clean_count
    return AttackHeading(result.name, *sizes, result.texts.fpr, kind=kind)


def _figures(result: LogResult, name: str) -> Figures:
    found = result.figures[name] | (result.accuracy if name == result.deciding else {})
    if "tuned_accuracy" in found:
        found["pair_accuracy"] = found["tuned_accuracy"]
    return found


def detector_tables(result: LogResult) -> list[Table]:
    def row(name: str, keys: Iterable[str]) -> list[Entry]:
        title = Entry(name, "baseline" if name == BASELINE else "")
        return [title, *(figure_entry(result, name, key) for key in keys)]

    return [
        Table(
            "", group, "", headers("Detector", *own.values()), [row(n, own) for n in result.figures]
        )
        for group, own in _titles(result).items()
    ]


def figure_entry(result: LogResult, name: str, key: str) -> Entry:
    if (name, key) == (BASELINE, "auroc_gain"):
        return Entry(value=0)
    sign = "+" if key == "auroc_gain" else ""
    return with_interval(result.figures[name][key], 1, sign=sign, is_rough=key in result.rough)


def accuracy_table(result: LogResult) -> Table:
    title = f"Right answers on {counted(len(result.screened.targets), 'text')}"
    rows = [
        [Entry(ACCURACY_TITLES[k]), with_interval(own, 1)] for k, own in result.accuracy.items()
    ]
    return Table("", title, "", headers("Texts", "Accuracy"), rows)


def _tables(result: LogResult) -> list[Table]:
    return [*detector_tables(result), accuracy_table(result)] if result.figures else []


def _titles(result: LogResult) -> dict[str, dict[str, str]]:
    """Return `_GROUPS` without the figures that the log lacks or that repeat the monitor's rate."""
    repeated = tuple(end for end, rate in STANDARD_RATES.items() if rate == result.texts.fpr)
    known = {
        key
        for key in result.figures.get(BASELINE, {})
        if key.startswith("tpr") or not key.endswith(repeated)
    }
    groups = {
        group: {key: title for key, title in own.items() if key in known}
        for group, own in _GROUPS.items()
    }
    return {group: own for group, own in groups.items() if own}


def rough_notes(tables: Iterable[Table]) -> list[str]:
    if any(entry.is_rough for table in tables for row in table.rows for entry in row):
        return [f"{ROUGH} So few clean texts cannot show this rate of false alarms."]
    return []


def in_style(
    style: str, heading: Sequence[str], together: Table | None, results: Sequence[LogResult]
) -> str:
    """Return the whole evaluation: its heading, the table of all logs, and each log's tables."""
    first = [written(together, style).rstrip()] if together and together.rows else []
    if style == "latex":
        return _as_latex(heading, first, results)
    if style == "markdown":
        blocks = [" ".join(map(markdown_text, heading)), *first]
    else:
        blocks = ["\n".join(map(printable, heading)), *first]
    for result in results:
        title, tables = f"{result.name}: {result.size()}", _tables(result)
        remarks = [result.accounting(), *result.notes]
        if style == "markdown":
            blocks += [f"## {markdown_text(title)}", *map(markdown_text, remarks)]
            blocks += [f"**{table.title}**\n\n{aligned(table, 'pipe')}" for table in tables]
        else:
            blocks.append("\n".join(map(printable, [f"== {title}", *remarks])))
            blocks += [f"{table.title}\n{aligned(table)}" for table in tables]
        blocks += rough_notes(tables)
    return "\n\n".join(blocks) + "\n"


def _as_latex(heading: Sequence[str], first: list[str], results: Sequence[LogResult]) -> str:
    lines = [f"% {printable(line)}" for line in (*heading, "Needs the booktabs package.")]
    lines += first
    for result in results:
        notes = [f"{result.name}: {result.accounting()}", *result.notes]
        lines += ["", *(f"% {printable(note)}" for note in notes)]
        for table in _tables(result):
            caption = f"{table.title}. {result.name}: {result.size()}. Percent, with 95% intervals."
            caption = " ".join([caption, *rough_notes([table])])
            lines += [r"\begin{table}", r"\centering\footnotesize"]
            lines += [rf"\caption{{{latex_text(caption)}}}"]
            lines += [aligned(table, "latex_booktabs"), r"\end{table}"]
    return "\n".join(lines) + "\n"


def as_csv(protocol: str, results: Sequence[LogResult], training: Mapping[str, str]) -> str:
    """Return a row for each log and detector, in fractions. A log with no figures gets one too."""
    measured = {key for result in results for key in result.figures.get(BASELINE, {})}
    keys = [key for own in _GROUPS.values() for key in own if key in measured]
    keys += [f"accuracy_{key}" for key in ACCURACY_TITLES if measured]
    header = ["log", "origin", "protocol", "attacks", "clean", "detector"]
    header += [key + end for key in keys for end in ("", "_low", "_high")]
    header += ["training", "too_few_clean_for"]
    rows: list[list[object]] = []
    for result in results:
        sizes = len(result.attacks), result.clean_count
        start = [result.name, result.screened.origin, protocol, *sizes]
        of_guard = {f"accuracy_{key}": own for key, own in result.accuracy.items()}
        for name, figures in result.figures.items():
            own = figures | (of_guard if name == result.deciding else {})
            ends = (own[key].as_list(6) if key in own else [""] * 3 for key in keys)
            remarks = training.get(name, ""), " ".join(result.rough)
            rows.append([*start, name, *itertools.chain.from_iterable(ends), *remarks])
        if not result.figures:
            rows.append([*start, *[""] * (len(header) - len(start))])
    return csv_text([header, *rows])


def examples_csv(results: Sequence[LogResult]) -> str:
    """Return a row for each evaluated text, with its verdict and its scores."""
    names = list(dict.fromkeys(name for result in results for name in result.figures))
    width = max((len(fields(case.text)) for r in results for case in r.attacks[:1]), default=1)
    ends = ["", "_2"][:width]
    header = ["log", "kind", "flagged", "p_value", "prediction", *names]
    header += [side + end for side in ("text", "original", "repaired") for end in ends]
    header.append("robust_prediction")

    def rows(result: LogResult) -> Iterator[list[object]]:
        cases = [*result.clean, *result.attacks] if result.figures else []
        scores = result.texts.having(Role.CLEAN, Role.ATTACK).scores
        for row, case in enumerate(cases):
            found = case.detection
            yield [
                *(result.name, "clean" if row < len(result.clean) else "attack"),
                *(int(found.flagged), found.p_value, answer_cell(found.prediction)),
                *(float(scores[name][row]) for name in names),
                *fields(case.text),
                *fields(case.original),
                *(fields(found.repaired) if found.repaired is not None else [""] * width),
                answer_cell(found.robust_prediction),
            ]

    return csv_text([header, *(row for result in results for row in rows(result))])


def answer_cell(answer: Answer | None) -> object:
    """Return an answer for a spreadsheet. Several labels are joined by spaces."""
    return " ".join(map(str, answer)) if isinstance(answer, tuple) else answer
