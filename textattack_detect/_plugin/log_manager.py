"""Score, record and print each result, ahead of the host's loggers."""

import dataclasses
import functools
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from textattack.loggers import AttackLogManager, FileLogger, JsonSummaryLogger

from textattack_detect._console import LINE_PREFIX, printable
from textattack_detect._errors import DetectError
from textattack_detect._evaluate import Request
from textattack_detect._io.outputs import LineWriter
from textattack_detect._io.records import AttackRecord, Log, record_of, to_line
from textattack_detect._monitor.detection import from_logged
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin import stock_logs, summary
from textattack_detect._plugin.attempt import Failure
from textattack_detect._text import Text
from textattack_detect._verdicts import highlighted, verdict

_STAND_INS = "Stand-ins"


class DetectLogManager(AttackLogManager):
    def __init__(
        self,
        stock: AttackLogManager,
        monitor: Monitor | None,
        report: Path | None,
        run: Mapping[str, Any],
        clean: list[Text] | None,
        row_finder: Callable[[], Callable[[AttackRecord], int | None]],
    ) -> None:
        super().__init__(stock.metrics)
        self.loggers, self.results = stock.loggers, stock.results
        self._monitor = monitor
        self._writer: LineWriter | None = None
        self._report = report
        self._run = run
        self._clean = clean or None
        self._row_finder, self._row_of = row_finder, row_finder()
        self._records = Log()
        self._first = self._held = 0

    def start(self, writer: LineWriter | None, *, continues: bool) -> None:
        """An Attacker that was stopped, and is called again, holds its log's first results."""
        self._writer, self._row_of = writer, self._row_finder()
        self._first = self._first if continues else len(self._records)
        self._held = len(self._records) - self._first

    def log_result(self, result: Any) -> None:
        if record := getattr(result, "logged_record", None):
            self._row_of(record)  # Its row is taken, should the text come again.
            if self._held:
                self._held -= 1
                return
            if record.detections:
                result.detections = from_logged(record.detections)
        else:
            record = self._recorded(result)
        self._records.append(record)
        if isinstance(result, Failure):
            return
        self.results.append(result)
        for logger in self.loggers:
            shown = stock_logs.shown_to(logger, result)
            if stock_logs.prints(logger):
                shown.str_lines = functools.partial(_printed_lines, shown, record)
            logger.log_attack_result(shown)

    def _recorded(self, result: Any) -> AttackRecord:
        record = result.record if isinstance(result, Failure) else record_of(result)
        if self._monitor is not None and record.outcome != "error":
            if not hasattr(result, "detections"):
                result.detections = self._monitor.score_result(record)
            record = dataclasses.replace(record, detections=dataclasses.asdict(result.detections))
        if self._writer is not None:
            index = self._row_of(record)
            self._writer.write(to_line(dataclasses.replace(record, index=index, run=self._run)))
        return record

    def log_summary(self) -> None:
        tried = [record for record in self._records if record.outcome != "skipped"]
        if tried and all(record.outcome == "error" for record in tried):
            if self._writer is not None:  # With the cause mended, the same command starts anew.
                self._writer.finish()
            raise DetectError(f"the attack failed on every text ({tried[0].error}).")
        with warnings.catch_warnings():  # With no success, the host averages an empty list.
            warnings.simplefilter("ignore", RuntimeWarning)
            super().log_summary()
        tables = summary.tables(self._records, self._monitor, self._clean)
        stand_ins = [[f"For {old}:", new] for old, new in self._run.get("stand_ins", {}).items()]
        for title, rows in (({_STAND_INS: stand_ins} if stand_ins else {}) | tables).items():
            for logger in self.loggers:
                if title == _STAND_INS and isinstance(logger, JsonSummaryLogger):
                    logger.json_dictionary[title] = dict(map(tuple, rows))  # It takes only numbers.
                    continue
                # The host ends no table with a line break, and titles none in a file.
                if isinstance(logger, FileLogger):
                    logger.fout.write("\n" if logger.stdout else f"{title}\n")
                cells = summary.cells_for(rows, is_text=isinstance(logger, FileLogger))
                logger.log_summary_rows(cells, title, title)
        if self._monitor is not None and self._report is not None:
            name = Path(self._run.get("recipe") or "attack").name
            self.flush()  # A page that cannot be written must not cost the logs.
            Request({name: self._records}, clean=self._clean).run(
                self._monitor, allow_none=True
            ).save(self._report)
            print(f"\nWrote {printable(str(self._report))}.", file=sys.stderr)

    def flush(self) -> None:
        for logger in self.loggers:
            stock_logs.flush(logger)

    def __getstate__(self) -> dict[str, Any]:
        """A checkpoint pickles the manager; models and the data set stay out of it."""
        return {
            **vars(self),
            "_monitor": None,
            "_clean": None,
            "_row_of": _no_row,
            "_row_finder": None,
        }


def _no_row(record: AttackRecord) -> None:
    return None


def _printed_lines(result: Any, record: AttackRecord, color_method: str | None = None) -> list[str]:
    lines = list(type(result).str_lines(result, color_method))
    ours = _verdict_lines(result, record, color_method == "ansi") if record.detections else []
    if record.details:
        details = (f"{key.replace('_', ' ')} {_brief(v)}" for key, v in record.details.items())
        ours.insert(0, printable(", ".join(details)))
    return [*lines, "\n".join(LINE_PREFIX + line for line in ours)] if ours else lines


def _verdict_lines(result: Any, record: AttackRecord, colour: bool) -> list[str]:
    sides = [("original: ", record.original, result.detections.original)]
    if record.outcome != "skipped":
        title = "perturbed:" if record.outcome == "successful" else "last try: "
        sides.append((title, record.perturbed, result.detections.perturbed))
    lines = []
    for title, text, detection in sides:
        lines.append(f"{title} {verdict(detection, colour=colour)}")
        if detection.flagged and detection.suspect_words:
            lines.append(f"suspects:  {highlighted(text, detection, colour=colour)}")
    return lines


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
