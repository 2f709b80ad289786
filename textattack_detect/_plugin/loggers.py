"""Score, record and print each result, and keep texts inert in TextAttack's own logs."""

import copy
import dataclasses
import functools
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from textattack.loggers import AttackLogManager, CSVLogger, FileLogger, JsonSummaryLogger
from textattack.shared import AttackedText
from textattack.shared.utils import color_text

from textattack_detect._console import FORMULA, LINE_PREFIX, printable
from textattack_detect._errors import DetectError
from textattack_detect._evaluate import EvaluationRequest
from textattack_detect._io import storage
from textattack_detect._io.log_markup import AS_TEXT, escaped_characters
from textattack_detect._io.outputs import LineWriter
from textattack_detect._io.records import UNEDITABLE, AttackRecord, Log, record_of, to_line
from textattack_detect._io.stock_logs import is_log_syntax
from textattack_detect._io.storage import is_device
from textattack_detect._monitor.detection import from_logged
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.attack_loop import Failure
from textattack_detect._plugin.dataset import RowFinder
from textattack_detect._reports import attack_summary
from textattack_detect._reports.verdicts import highlighted, verdict
from textattack_detect._text import Text, fields
from textattack_detect.recipes._base import located_words

_Escape = Callable[[str], list[str]]
# Where one of these options names a folder, the host gives the file this name.
_FILES = {
    "log_to_txt": "log.txt",
    "log_to_csv": "log.csv",
    "log_summary_to_json": "attack_summary_log.json",
}
_COLUMN_NAME = re.compile(r"[^\W\d][\w .-]{0,40}")
_LIKE_A_PAIR = re.compile(r"[^\n:]{1,45}:.*\n", re.DOTALL)
_STAND_INS_TITLE = "Stand-ins"


class DetectLogManager(AttackLogManager):
    """Replaces the host's log manager, and adds the monitor's verdicts, our log and a summary."""

    def __init__(
        self,
        stock: AttackLogManager,
        monitor: Monitor | None,
        report: Path | None,
        run: Mapping[str, Any],
        clean: list[Text] | None,
        rows: RowFinder,
    ) -> None:
        super().__init__(stock.metrics)
        self.loggers, self.results = stock.loggers, stock.results
        self._monitor = monitor
        self._writer: LineWriter | None = None
        self._report = report
        self._run = run
        self._clean = clean or None
        self._rows = rows
        self._records = Log()
        self._first = self._held = 0

    def start(self, writer: LineWriter | None, *, continues: bool) -> None:
        """Begin a run that writes to `writer`.

        An Attacker that was stopped and is called again `continues` its log. It already holds the
        log's first results, so those are not shown twice.
        """
        self._writer = writer
        self._rows.restart()
        self._first = self._first if continues else len(self._records)
        self._held = len(self._records) - self._first

    def log_result(self, result: Any) -> None:
        if record := getattr(result, "logged_record", None):
            self._rows.take(record)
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
            shown = shown_to(logger, result)
            if _prints(logger):
                shown.str_lines = functools.partial(_printed_lines, shown, record)
            logger.log_attack_result(shown)

    def _recorded(self, result: Any) -> AttackRecord:
        record = result.record if isinstance(result, Failure) else record_of(result)
        if self._monitor is not None and record.outcome != "error":
            if not hasattr(result, "detections"):
                result.detections = self._monitor.score_result(record)
            record = dataclasses.replace(record, detections=dataclasses.asdict(result.detections))
        if self._writer is not None:
            index = self._rows.take(record)
            self._writer.write(to_line(dataclasses.replace(record, index=index, run=self._run)))
        return record

    def log_summary(self) -> None:
        tried = [record for record in self._records if record.outcome != "skipped"]
        tried = [record for record in tried if record.error != UNEDITABLE]
        if tried and all(record.outcome == "error" for record in tried):
            if self._writer is not None:  # With the cause mended, the same command starts anew.
                self._writer.finish()
            raise DetectError(f"the attack failed on every text ({tried[0].error}).")
        with warnings.catch_warnings():  # With no success, the host averages an empty list.
            warnings.simplefilter("ignore", RuntimeWarning)
            super().log_summary()
        tables = attack_summary.tables(self._records, self._monitor, self._clean)
        stand_ins = [[f"For {old}:", new] for old, new in self._run.get("stand_ins", {}).items()]
        for title, rows in (({_STAND_INS_TITLE: stand_ins} if stand_ins else {}) | tables).items():
            for logger in self.loggers:
                if title == _STAND_INS_TITLE and isinstance(logger, JsonSummaryLogger):
                    logger.json_dictionary[title] = dict(map(tuple, rows))  # It takes only numbers.
                    continue
                # The host ends no table with a line break, and titles none in a file.
                if isinstance(logger, FileLogger):
                    logger.fout.write("\n" if logger.stdout else f"{title}\n")
                cells = attack_summary.cells_for(rows, is_text=isinstance(logger, FileLogger))
                logger.log_summary_rows(cells, title, title)
        if self._monitor is not None and self._report is not None:
            name = Path(self._run.get("recipe") or "attack").name
            self.flush()  # A page that cannot be written must not cost the logs.
            EvaluationRequest({name: self._records}, clean=self._clean).run(
                self._monitor, allow_none=True
            ).save(self._report)
            print(f"\nWrote {printable(str(self._report))}.", file=sys.stderr)

    def flush(self) -> None:
        for logger in self.loggers:
            flush(logger)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the models and the data set out when a checkpoint pickles the manager."""
        return vars(self) | {"_monitor": None, "_clean": None, "_rows": RowFinder()}


def named_files(arguments: Any) -> Iterator[tuple[str, str]]:
    """Yield each stock log's flag and file. The name is settled here, so that it can be locked."""
    for option, default in _FILES.items():
        if name := getattr(arguments, option):
            path = storage.expanded(name)
            if not name.lower().endswith(Path(default).suffix):
                path /= f"{time.strftime('%Y-%m-%d-%H-%M')}-{default}"
            setattr(arguments, option, str(path))
            yield "--" + option.replace("_", "-"), str(path)


def _prints(logger: Any) -> bool:
    return isinstance(logger, FileLogger) and bool(logger.stdout)


def shown_to(logger: Any, result: Any) -> Any:
    """Return a copy of the result that renders its texts safely for this logger.

    The host's own marking escapes nothing, and fails on a text without letters.
    """
    escape = _escape_for(logger)
    texts = result.original_result.attacked_text, result.perturbed_result.attacked_text

    def diff_color(method: str | None = None) -> tuple[str, ...]:
        colours = (
            result.original_result.get_text_color_input(),
            result.perturbed_result.get_text_color_perturbed(),
        )
        return tuple(
            _rendered(text, escape, method, words, colour)
            for text, words, colour in zip(texts, _changed(*texts), colours, strict=True)
        )

    shown = copy.copy(result)
    shown.diff_color = diff_color
    shown.original_text = lambda color_method=None: _rendered(texts[0], escape, color_method)
    return shown


def flush(logger: Any) -> None:
    """Flush a logger without risking its earlier file.

    The CSV and JSON loggers write their whole file anew, so they are given a draft to write to.
    """
    name = getattr(logger, "filename", "")
    if not isinstance(logger, CSVLogger | JsonSummaryLogger) or is_device(Path(name)):
        logger.flush()
        return
    try:
        with storage.replacing_file(Path(name).resolve()) as draft:
            logger.filename = str(draft)
            logger.flush()
    except OSError as error:
        raise DetectError(f"cannot write {name}: {error.strerror}.") from error
    finally:
        logger.filename = name


def _escape_for(logger: Any) -> _Escape:
    def on_console(text: str) -> list[str]:
        return [character if character == "\n" else printable(character) for character in text]

    def in_file(text: str) -> list[str]:
        # The host writes a line break as <SPLIT> in CSV. In a txt log it would start a result.
        characters = escaped_characters(text, "\n\t" if isinstance(logger, CSVLogger) else "\t")
        acts = FORMULA.match(text) or _LIKE_A_PAIR.match(text) or is_log_syntax(text)
        return [AS_TEXT + "".join(characters[:1]), *characters[1:]] if acts else characters

    return on_console if _prints(logger) else in_file


def _changed(original: AttackedText, perturbed: AttackedText) -> tuple[set[int], set[int]]:
    """Return the positions of the words to mark as changed, in each of the two texts.

    A word that would be marked in both is left out, as our log reader would take those marks for
    part of the text.
    """
    old, new = original.words, perturbed.words
    places = enumerate(perturbed.attack_attrs["original_index_map"][: len(old)])
    kept = {i: j for i, j in places if 0 <= j < len(new) and old[i] == new[j]}
    before, after = set(range(len(old))) - set(kept), set(range(len(new))) - set(kept.values())
    both = {old[i] for i in before} & {new[j] for j in after}
    return {i for i in before if old[i] not in both}, {j for j in after if new[j] not in both}


def _rendered(
    text: AttackedText,
    escape: _Escape,
    method: str | None,
    marked: Iterable[int] = (),
    colour: str = "",
) -> str:
    parts = [escape(part) for part in fields(text.tokenizer_input)]
    words = located_words(text) if marked and method else []
    for word in (words[index] for index in marked if words):
        characters = parts[word.field]
        written = "".join(characters[word.start : word.end])
        if not re.search(r"[][<]", written):  # These would confuse the reader of the mark.
            blanks = [""] * (word.end - word.start - 1)
            characters[word.start : word.end] = [color_text(written, colour, method), *blanks]
    if len(parts) == 1:
        return "".join(parts[0])
    names = [name.capitalize() for name in text.column_labels]
    if not all(map(_COLUMN_NAME.fullmatch, names)):
        names = [f"Text{number}" for number in range(1, len(parts) + 1)]
    return "\n".join(
        f"{color_text(name, ('bold', 'underline'), method)}: {''.join(part)}"
        for name, part in zip(names, parts, strict=True)
    )


def _printed_lines(result: Any, record: AttackRecord, color_method: str | None = None) -> list[str]:
    lines = list(type(result).str_lines(result, color_method))
    ours = _verdict_lines(result, record, color_method == "ansi") if record.detections else []
    if record.details:
        details = (f"{key.replace('_', ' ')} {_brief(v)}" for key, v in record.details.items())
        ours.insert(0, printable(", ".join(details)))
    return [*lines, "\n".join(LINE_PREFIX + line for line in ours)] if ours else lines


def _verdict_lines(result: Any, record: AttackRecord, colour: bool) -> list[str]:
    texts = [("original: ", record.original, result.detections.original)]
    if record.outcome != "skipped":
        title = "perturbed:" if record.outcome == "successful" else "last try: "
        texts.append((title, record.perturbed, result.detections.perturbed))
    lines = []
    for title, text, detection in texts:
        lines.append(f"{title} {verdict(detection, colour=colour)}")
        if detection.flagged and detection.suspect_words:
            lines.append(f"suspects:  {highlighted(text, detection, colour=colour)}")
    return lines


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
