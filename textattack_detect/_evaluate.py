"""`evaluate`, and the Evaluation that it returns."""

import dataclasses
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from textattack_detect._console import notice
from textattack_detect._defaults import DEFAULT_PROTOCOL, PROTOCOLS
from textattack_detect._errors import DetectError, brief, unknown
from textattack_detect._evaluation.figures import RESAMPLES
from textattack_detect._evaluation.results import LogResult, measure_log
from textattack_detect._evaluation.screening import Case, Scorer, Screening, described
from textattack_detect._io.datasets import texts_of
from textattack_detect._io.labels import parse_label_map
from textattack_detect._io.logs import read_log
from textattack_detect._io.outputs import require_writable, write_new
from textattack_detect._io.records import AttackRecord, Log, record_of
from textattack_detect._io.storage import expanded
from textattack_detect._models.queries import max_queries
from textattack_detect._monitor.fitting import check_seed, require_width
from textattack_detect._monitor.identity import library_versions
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._reports import evaluation as report
from textattack_detect._reports.by_attack import figure_named, required
from textattack_detect._reports.table import Table, style_for, written
from textattack_detect._text import Text

FORMAT = "textattack-detect/evaluation"
VERSION = 1
_STYLES = {
    ".txt": "text",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".tex": "latex",
    ".html": "html",
    ".htm": "html",
}

_UNNAMED = "attacks"


class Evaluation:
    """A monitor's figures on attack logs. `evaluate` makes one; `print` shows it."""

    def __init__(
        self, _monitor: Monitor, _results: list[LogResult], _protocol: str, _seed: int
    ) -> None:
        self._monitor = _monitor.describe()
        self._training = report.training_of(self._monitor)
        self._classes = _monitor.classes or []
        self._results = _results
        self._protocol = _protocol
        self._seed = _seed

    def to_dict(self) -> dict[str, Any]:
        """Return every figure and count, as JSON values."""
        return {
            "format": FORMAT,
            "version": VERSION,
            "protocol": self._protocol,
            "seed": self._seed,
            "resamples": RESAMPLES,
            "monitor": json.loads(json.dumps(self._monitor, default=str)),
            "versions": library_versions(),
            "logs": [result.to_dict() for result in self._results],
        }

    def render(self, style: str = "text") -> str:
        """Return it as "text", "json", "csv", "markdown", "latex", or "html" for the report."""
        match style.lower():
            case "text" | "markdown" | "latex":
                together = self._overview("caught") if len(self._results) > 1 else None
                return report.in_style(style.lower(), self._heading(), together, self._results)
            case "csv":
                return report.as_csv(self._protocol, self._results, self._training)
            case "json":
                return json.dumps(self.to_dict(), indent=1) + "\n"
            case "html":
                # It is imported here because matplotlib is slow to load.
                from textattack_detect._reports.evaluation_page import page

                return page(self.to_dict(), self._results, self._classes)
        raise unknown("style", style, set(_STYLES.values()))

    def table(self, style: str = "markdown", figure: str = "caught") -> str:
        """Return one figure by detector and log, as "text", "markdown", "latex" or "csv"."""
        return written(required(self._overview(figure_named(figure))), style)

    def compare(self, one: str, other: str, style: str = "text") -> str:
        """Return two detectors' differences on each log, with paired intervals and p-values."""
        names = report.compared_names(list(self._monitor["detectors"]), (one, other))
        return written(report.compared(self._results, names, self._training), style)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the style that the suffix names. An existing file is kept under a new name."""
        _write(path, self.render(style_of(path)))

    def save_examples(self, path: str | os.PathLike[str]) -> None:
        """Write a CSV file with each evaluated text, its verdict and its scores."""
        _write(path, report.examples_csv(self._results))

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    def __repr__(self) -> str:
        return f"<Evaluation of {', '.join(result.name for result in self._results)}>"

    def _overview(self, key: str) -> Table:
        return report.of_figure(self._results, key, self._training)

    def _heading(self) -> list[str]:
        monitor = self._monitor
        among = " among allowed texts" if monitor["protect"] else ""
        return [
            f"Victim: {monitor['victim']}. The monitor is set to {monitor['fpr'] * 100:g}% false "
            f"alarms{among}.",
            f"Protocol {self._protocol}: {PROTOCOLS[self._protocol]}.",
            *report.training_notes(self._training),
            "Figures are in percent, with 95% bootstrap intervals by original text.",
        ]


@max_queries()
def evaluate(
    monitor: Monitor | str | os.PathLike[str],
    logs: Any,
    *,
    protocol: str = DEFAULT_PROTOCOL,
    label_map: str | Mapping[Any, Any] | None = None,
    seed: int = 0,
    clean: Any = None,
) -> Evaluation:
    """Measure how well a monitor tells a log's attacks from the log's own originals.

    Args:
        monitor: A Monitor, or the folder of a saved one.
        logs: One log, a list of logs, or a mapping from names to logs. A log is a path, or a
            list of AttackRecords or of TextAttack's AttackResults.
        protocol: "yoo-2", "yoo-1" or "liu".
        label_map: The logs' class numbers as the victim's classes, such as {0: 2, 1: 0, 2: 1}.
        seed: Fixes the bootstrap and the split of "yoo-1".
        clean: Texts to measure false alarms on, in place of the logs' originals: a file or texts.
    """
    request = EvaluationRequest(named_logs(logs), protocol, label_map, seed, clean)
    evaluation = request.run(monitor if isinstance(monitor, Monitor) else Monitor.load(monitor))
    give_notices(evaluation)
    return evaluation


def give_notices(evaluation: Evaluation) -> None:
    for log in evaluation.to_dict()["logs"]:
        for note in log["notes"]:
            notice(f"{log['name']}: {note}")


class EvaluationRequest:
    """The checked arguments of `evaluate`. A bad one is refused before a monitor is loaded."""

    def __init__(
        self,
        logs: Mapping[str, Log],
        protocol: str = DEFAULT_PROTOCOL,
        label_map: str | Mapping[Any, Any] | None = None,
        seed: int = 0,
        clean: Any = None,
    ) -> None:
        if protocol.lower() not in PROTOCOLS:
            raise unknown("protocol", protocol, PROTOCOLS)
        check_seed(seed)
        if isinstance(label_map, str):
            label_map = parse_label_map(label_map)
        self._label_map = {str(k): str(v) for k, v in label_map.items()} if label_map else None
        self._clean = None if clean is None else texts_of(clean)
        self._logs, self._protocol, self._seed = logs, protocol.lower(), seed

    def run(self, monitor: Monitor, *, allow_none: bool = False) -> Evaluation:
        """Evaluate the monitor. Logs with no attack are an error, unless `allow_none` is set."""
        if self._protocol != DEFAULT_PROTOCOL and (monitor.victim.classes.protected or self._clean):
            raise DetectError(
                f"{self._protocol} sets attacks against the log's own originals. With protected "
                f"classes or other clean texts, use {DEFAULT_PROTOCOL}."
            )
        scorer = Scorer(monitor)
        screenings = {
            name: Screening(name, log, scorer, self._label_map) for name, log in self._logs.items()
        }
        if not (allow_none or any(screening.candidates for screening in screenings.values())):
            raise _nothing_to_evaluate(screenings)
        screened = [screening.run() for screening in screenings.values()]
        if self._clean is not None:
            clean = _clean_cases(self._clean, scorer)
            screened = [dataclasses.replace(each, originals=clean) for each in screened]
        results = [measure_log(each, monitor, self._protocol, self._seed) for each in screened]
        return Evaluation(monitor, results, self._protocol, self._seed)


def _clean_cases(texts: list[Text], scorer: Scorer) -> list[Case]:
    require_width(texts, scorer.monitor.probe, "the clean texts", "the monitor")
    texts = list(dict.fromkeys(texts))
    unseen = list(itertools.compress(texts, ~scorer.monitor.has_seen(texts)))
    cases = [case for case in scorer.clean(unseen) if not case.detection.blocked]
    if not cases:
        raise DetectError("the monitor has seen all the clean texts, or the victim blocks them.")
    if len(unseen) < len(texts):
        notice(f"left out {len(texts) - len(unseen):,} clean texts that the monitor has seen.")
    return cases


def style_of(path: str | os.PathLike[str]) -> str:
    return style_for(path, _STYLES)


def require_page(path: str | os.PathLike[str], flag: str) -> None:
    if _STYLES.get(Path(path).suffix.lower()) != "html":
        raise DetectError(f"{flag} writes a web page, so end its name in .html: {path}.")
    require_writable(expanded(path), flag)


def _write(path: str | os.PathLike[str], content: str) -> None:
    require_writable(expanded(path), "saving")
    write_new(expanded(path), content)


def _nothing_to_evaluate(screenings: Mapping[str, Screening]) -> DetectError:
    counts = [f"{name} has {described(s.left_out) or 'no rows'}" for name, s in screenings.items()]
    seen = any(screening.left_out["seen"] for screening in screenings.values())
    advice = " Fit and calibrate a monitor on texts that the log does not attack." if seen else ""
    return DetectError(f"no attack to evaluate: {'. '.join(counts)}.{advice}")


def named_logs(logs: Any) -> dict[str, Log]:
    """Read one log, or a list or a mapping of several, and return them by name.

    A log is a path, AttackRecords or AttackResults.
    """
    if isinstance(logs, Mapping):
        named = {str(name): log for name, log in logs.items()}
    elif _is_path(logs) or not isinstance(logs, Iterable):
        named = _with_names([logs])
    else:
        items = logs if isinstance(logs, Log) else list(logs)
        named = _with_names([items] if any(map(_is_result, items)) else items)
    if not named:
        raise DetectError("give at least one attack log.")
    return {name: _read(log) for name, log in named.items()}


def _with_names(logs: list[Any]) -> dict[str, Any]:
    """Name each log. A file goes by its own name if that is unique, so a page shows no folders."""
    paths = {os.fspath(log) for log in logs if _is_path(log)}
    uses = Counter(Path(path).name for path in paths)
    named = {}
    for number, log in enumerate(logs, 1):
        if _is_path(log):
            named[Path(log).name if uses[Path(log).name] == 1 else os.fspath(log)] = log
        else:
            named[_UNNAMED if len(logs) == 1 else f"{_UNNAMED} {number}"] = log
    return named


def _read(source: Any) -> Log:
    if isinstance(source, Log):
        return source
    if _is_path(source):
        return read_log(source)
    log = Log()
    for item in source if isinstance(source, Iterable) else [source]:
        if not _is_result(item):
            raise DetectError(
                f"a log must be a path, AttackRecords or AttackResults, not {brief(item)}."
            )
        log.append(item if isinstance(item, AttackRecord) else record_of(item))
    return log


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_result(item: object) -> bool:
    return isinstance(item, AttackRecord) or hasattr(item, "perturbed_result")
