"""`score` reads a stream of texts and writes a stream of verdicts."""

import argparse
import collections
import itertools
import sys
from collections.abc import Callable, Iterator

from textattack_detect._cli.monitors import monitor_of
from textattack_detect._console import counted, counter, notice
from textattack_detect._errors import DetectError
from textattack_detect._io.datasets import TextRow, stream_rows
from textattack_detect._io.outputs import new_file, require_writable
from textattack_detect._io.storage import expanded, only_writer
from textattack_detect._monitor.drift import DriftWatch
from textattack_detect._monitor.loading import require_monitor
from textattack_detect._reports.verdicts import kind_of, style_of
from textattack_detect._text import CHUNK_TEXTS, Text, in_chunks

_Write = Callable[[str], None]


def run_score(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    kind = kind_of(arguments.output, arguments.style)
    if arguments.output is None:
        summary = _write_verdicts(arguments, kind, None)
    else:
        path = expanded(arguments.output)
        if path.resolve() == expanded(arguments.file).resolve():
            raise DetectError(f"--output {arguments.output} is the file being scored.")
        require_writable(path, "--output")
        with only_writer(path), new_file(path) as write:
            summary = _write_verdicts(arguments, kind, write)
    print(*summary, sep="\n", file=sys.stderr)


def _write_verdicts(arguments: argparse.Namespace, kind: str, write: _Write | None) -> list[str]:
    """Write the verdicts, or with no `write` print them, and return the lines that sum them up."""
    typed = arguments.file == "-" and sys.stdin.isatty()
    at_once = typed or arguments.line_buffered
    rows = stream_rows(arguments.file, text_columns=arguments.text_columns, at_once=at_once)
    # A file's first row is read now, so that a bad file fails before the models load. Standard
    # input is read afterwards, so that nobody types while they are loading.
    first = [] if arguments.file == "-" else list(itertools.islice(rows, 1))
    monitor = monitor_of(arguments)
    if typed:
        print("Type one text a line; end with Ctrl-D.", file=sys.stderr)
    waiting: collections.deque[TextRow] = collections.deque()

    def texts() -> Iterator[Text]:
        for row in itertools.chain(first, rows):
            waiting.append(row)
            yield row.text

    colour, drift, alarms = sys.stdout.isatty(), DriftWatch(monitor), []
    style = style_of(kind, monitor, arguments.monitor, colour=colour)
    unanswered: list[int] = []
    scored = flagged = blocked = by_baseline = 0
    with counter("Scoring", None) as bar:
        for chunk in in_chunks(texts(), 1 if at_once else CHUNK_TEXTS):
            lines = []
            for detection in monitor.score(chunk):
                row = waiting.popleft()
                lines.append(style(scored, row, detection))
                scored, flagged = scored + 1, flagged + detection.flagged
                blocked += bool(detection.blocked)
                by_baseline += (detection.baseline_p_value or 1) <= monitor.fpr
                if detection.victim_error:
                    unanswered.append(row.line)
                if alarm := drift.add([row.text], [detection]):
                    notice(f"line {row.line}: {alarm}")
                    alarms.append(row.line)
            if write is None:
                print(*lines, sep="", end="", flush=True)
            else:
                write("".join(lines))
            if write or not colour:  # On a terminal, the verdicts themselves show the progress.
                bar.update(len(chunk))
    texts_shown = (
        f"allowed texts; the model blocks {blocked:,} more" if monitor.victim.protects else "texts"
    )
    baseline = f"The baseline, softmax, would flag {by_baseline:,}."
    summary = [f"Flagged {flagged:,} of {scored - blocked:,} {texts_shown}. {baseline}"]
    if unanswered:
        count, first_line = counted(len(unanswered), "text"), unanswered[0]
        summary.append(f"The model had no answer for {count}, the first on line {first_line}.")
    if alarms:  # The alarm's notice may have scrolled off the screen.
        summary.append(f"The texts drifted from the calibration by line {alarms[0]}.")
    return summary
