"""An evaluation as text, Markdown, LaTeX or CSV."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tabulate

from textattack_detect._console import counted, markdown_text, printable
from textattack_detect._errors import DetectError, unknown
from textattack_detect._evaluation import accuracy
from textattack_detect._evaluation.intervals import Figure
from textattack_detect._evaluation.metrics import BASELINE, CALIBRATED, Interval, resampled
from textattack_detect._evaluation.results import TOGETHER, LogResult
from textattack_detect._models.classes import Answer
from textattack_detect._reports import by_attack
from textattack_detect._reports.by_attack import Attack, Figures
from textattack_detect._reports.table import ROUGH, Entry, Table, csv_text, latex_text, written
from textattack_detect._text import fields

Training = Mapping[str, str]
"""By detector, what it was trained on, in words."""

# Narrow tables, as one would not fit a terminal or a printed page.
GROUPS = {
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
        for end, rate in CALIBRATED.items()
        for key, title in (("caught", "Caught"), ("false_alarms", "False alarms"))
    },
}


def of_figure(results: Sequence[LogResult], key: str, training: Training) -> Table:
    results = [result for result in results if result.figures]
    rows = (
        (Entry(name, hint=training.get(name, "")), [_figures(result, name) for result in results])
        for name in dict.fromkeys(name for result in results for name in result.figures)
    )
    return by_attack.by_attack(key, list(map(_attack, results)), rows, _notes(results, training))


def compared_names(detectors: Sequence[str], names: Sequence[str]) -> list[str]:
    """As the monitor with these detectors writes them."""
    known = {n.lower(): n for n in (BASELINE, *detectors, *[TOGETHER] * (len(detectors) > 1))}
    for name in names:
        if name.lower() not in known:
            raise unknown("detector of this monitor", name, known.values())
    return [known[name.lower()] for name in names]


def compared(
    results: Sequence[LogResult], names: Sequence[str], training: Training, seed: int
) -> Table:
    def drawn(result: LogResult, name: str) -> Figures:
        found = resampled(result.columns[name], result.attacked, result.groups, seed)
        own = _figures(result, name)
        return {
            key: dataclasses.replace(own[key], draws=found[key][1:]) for key in own.keys() & found
        }

    rows = [(_attack(r), drawn(r, names[0]), drawn(r, names[1])) for r in results if r.figures]
    if not rows:
        raise DetectError("no log has an attack to compare the detectors on.")
    own = training if TOGETHER in names else {name: training.get(name, "") for name in names}
    return by_attack.comparison(names, rows, _notes(results, own))


def training_of(monitor: Mapping[str, Any]) -> Training:
    """From a monitor's description."""
    return {name: own["training"] for name, own in monitor["detectors"].items()}


def training_notes(training: Training) -> list[str]:
    return [f"Training of {name}: {how}." for name, how in training.items() if how]


def _notes(results: Sequence[LogResult], training: Training) -> list[str]:
    of_logs = (f"{result.name}: {note}" for result in results for note in result.screened.notes)
    return [*training_notes(training), *of_logs]


def _attack(result: LogResult) -> Attack:
    kind = "transferred" * (result.screened.origin == "transferred")
    return Attack(result.name, len(result.attacks), result.clean_count, result.fpr, kind=kind)


def _figures(result: LogResult, name: str) -> Figures:
    found = result.figures[name] | (result.accuracy if name == result.guard else {})
    if "tuned_accuracy" in found:
        found["pair_accuracy"] = found["tuned_accuracy"]
    return {key: Figure(*dataclasses.astuple(interval)) for key, interval in found.items()}


def titles(result: LogResult) -> dict[str, dict[str, str]]:
    """`GROUPS`, without the metrics of other protocols, or a second copy of the monitor's rate."""
    repeated = tuple(end for end, rate in CALIBRATED.items() if rate == result.fpr)
    known = {
        key
        for key in result.figures.get(BASELINE, {})
        if key.startswith("tpr") or not key.endswith(repeated)
    }
    groups = {
        group: {key: title for key, title in own.items() if key in known}
        for group, own in GROUPS.items()
    }
    return {group: own for group, own in groups.items() if own}


def rough_notes(result: LogResult) -> list[str]:
    note = f"{ROUGH} So few clean texts cannot show this rate of false alarms."
    return [note] * any(key in result.rough for own in titles(result).values() for key in own)


def accuracy_title(result: LogResult) -> str:
    return f"Right answers on {counted(len(result.screened.trials), 'text')}"


def percent(interval: Interval, key: str = "") -> tuple[str, str]:
    """The value, and its interval."""
    sign = "+" if key == "auroc_gain" else ""
    low, high = 100 * interval.low, 100 * interval.high
    return f"{100 * interval.value:{sign}z.1f}", f"[{low:z.1f}, {high:z.1f}]"


def in_style(
    style: str, heading: Sequence[str], together: Table | None, results: Sequence[LogResult]
) -> str:
    """`together` is the table of all logs, which comes before each log's own."""
    first = [written(together, style).rstrip()] if together and together.rows else []
    write = {"text": _as_text, "markdown": _as_markdown, "latex": _as_latex}[style]
    return write(heading, first, results)


def _as_text(heading: Sequence[str], first: list[str], results: Sequence[LogResult]) -> str:
    blocks = ["\n".join(map(printable, heading)), *first]
    for result in results:
        lines = [f"== {result.name}: {result.size()}", result.accounting(), *result.notes]
        blocks.append("\n".join(map(printable, lines)))
        blocks += [f"{group}\n{table}" for group, table in _tables(result, "simple")]
        blocks += rough_notes(result)
    return "\n\n".join(blocks) + "\n"


def _as_markdown(heading: Sequence[str], first: list[str], results: Sequence[LogResult]) -> str:
    blocks = [" ".join(map(markdown_text, heading)), *first]
    for result in results:
        blocks.append(f"## {markdown_text(result.name)}: {result.size()}")
        blocks += map(markdown_text, [result.accounting(), *result.notes])
        blocks += [f"**{group}**\n\n{table}" for group, table in _tables(result, "pipe")]
        blocks += rough_notes(result)
    return "\n\n".join(blocks) + "\n"


def _as_latex(heading: Sequence[str], first: list[str], results: Sequence[LogResult]) -> str:
    lines = [f"% {printable(line)}" for line in (*heading, "Needs the booktabs package.")]
    lines += first
    for result in results:
        notes = [f"{result.name}: {result.accounting()}", *result.notes]
        lines += ["", *(f"% {printable(note)}" for note in notes)]
        for group, table in _tables(result, "latex_booktabs"):
            caption = f"{group}. {result.name}: {result.size()}. Percent, with 95% intervals."
            caption = " ".join([caption, *rough_notes(result) * (ROUGH in table)])
            lines += [r"\begin{table}", r"\centering\footnotesize"]
            lines += [rf"\caption{{{latex_text(caption)}}}"]
            lines += [table.replace(ROUGH, latex_text(ROUGH)), r"\end{table}"]
    return "\n".join(lines) + "\n"


def as_csv(protocol: str, results: Sequence[LogResult], training: Mapping[str, str]) -> str:
    """One row for each log and detector, in fractions. A log with no figures keeps a row."""
    measured = {key for result in results for key in result.figures.get(BASELINE, {})}
    keys = [key for own in GROUPS.values() for key in own if key in measured]
    keys += [f"accuracy_{key}" for key in accuracy.TITLES if measured]
    header = ["log", "origin", "protocol", "attacks", "clean", "detector"]
    header += [key + end for key in keys for end in ("", "_low", "_high")]
    header += ["training", "too_few_clean_for"]
    rows: list[list[object]] = []
    for result in results:
        sizes = len(result.attacks), result.clean_count
        start = [result.name, result.screened.origin, protocol, *sizes]
        of_guard = {f"accuracy_{key}": own for key, own in result.accuracy.items()}
        for name, figures in result.figures.items():
            own = figures | (of_guard if name == result.guard else {})
            ends = (
                [round(end, 6) for end in dataclasses.astuple(own[key])] if key in own else [""] * 3
                for key in keys
            )
            remarks = training.get(name, ""), " ".join(result.rough)
            rows.append([*start, name, *itertools.chain.from_iterable(ends), *remarks])
        if not result.figures:
            rows.append([*start, *[""] * (len(header) - len(start))])
    return csv_text([header, *rows])


def examples_csv(results: Sequence[LogResult]) -> str:
    """One row for each evaluated text."""
    names = list(dict.fromkeys(name for result in results for name in result.columns))
    width = max((len(fields(case.text)) for r in results for case in r.attacks[:1]), default=1)
    ends = ["", "_2"][:width]
    header = ["log", "kind", "flagged", "p_value", "prediction", *names]
    header += [side + end for side in ("text", "original", "repaired") for end in ends]
    header.append("robust_prediction")

    def rows(result: LogResult) -> Iterator[list[object]]:
        cases = [*result.clean, *result.attacks] if result.figures else []
        for row, case in enumerate(cases):
            found = case.detection
            yield [
                *(result.name, "clean" if row < len(result.clean) else "attack"),
                *(int(found.flagged), found.p_value, answer_cell(found.prediction)),
                *(float(result.columns[name].scores[result.stand_ins + row]) for name in names),
                *fields(case.text),
                *fields(case.original),
                *(fields(found.repaired) if found.repaired is not None else [""] * width),
                answer_cell(found.robust_prediction),
            ]

    return csv_text([header, *(row for result in results for row in rows(result))])


def answer_cell(answer: Answer | None) -> object:
    return " ".join(map(str, answer)) if isinstance(answer, tuple) else answer


def _tables(result: LogResult, style: str) -> Iterator[tuple[str, str]]:
    shown = markdown_text if style == "pipe" else printable
    for group, own in titles(result).items():
        rows = [
            [
                f"{BASELINE} (baseline)" if name == BASELINE else shown(name),
                *(
                    ""
                    if (name, key) == (BASELINE, "auroc_gain")
                    else f"{ROUGH * (key in result.rough)} ".join(percent(row[key], key))
                    for key in own
                ),
            ]
            for name, row in result.figures.items()
        ]
        table = tabulate.tabulate(
            rows,
            ["Detector", *own.values()],
            style,
            disable_numparse=True,
            colalign=["left", *["right"] * len(own)],
        )
        yield group, table
    if result.figures:
        rows = [
            [accuracy.TITLES[key], " ".join(percent(own))] for key, own in result.accuracy.items()
        ]
        table = tabulate.tabulate(rows, ["Texts", "Accuracy"], style, colalign=["left", "right"])
        yield accuracy_title(result), table
