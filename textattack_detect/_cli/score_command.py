"""`textattack-detect score`: a stream of texts in, a stream of verdicts out."""

import argparse
import collections
import contextlib
import dataclasses
import itertools
import json
import sys
from collections.abc import Iterator

from textattack_detect._cli.models import monitor_of
from textattack_detect._console import counter, notice
from textattack_detect._errors import DetectError
from textattack_detect._io.data import stream_texts
from textattack_detect._io.locks import only_writer
from textattack_detect._io.outputs import LineWriter, require_writable
from textattack_detect._io.storage import expanded
from textattack_detect._monitor.detection import Detection
from textattack_detect._monitor.loading import require_monitor
from textattack_detect._text import CHUNK_TEXTS, Text, in_chunks
from textattack_detect._verdicts import highlighted, verdict

FORMAT = "textattack-detect/detection"
VERSION = 1


def run(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    with _writer(arguments.output, arguments.file) as writer:
        _score(arguments, writer)


def _score(arguments: argparse.Namespace, writer: LineWriter | None) -> None:
    typed = arguments.file == "-" and sys.stdin.isatty()
    rows = stream_texts(arguments.file, text_columns=arguments.text_columns)
    # A bad file should fail before the models load; a person should not type before they have.
    first = [] if arguments.file == "-" else list(itertools.islice(rows, 1))
    monitor = monitor_of(arguments)
    if typed:
        print("Type one text a line; end with Ctrl-D.", file=sys.stderr)
    line_numbers: collections.deque[int] = collections.deque()

    def texts() -> Iterator[Text]:
        for number, text in itertools.chain(first, rows):
            line_numbers.append(number)
            yield text

    stamp = {"format": FORMAT, "version": VERSION, "monitor": arguments.monitor, "fpr": monitor.fpr}
    colour = sys.stdout.isatty()
    scored = flagged = blocked = by_baseline = 0
    with counter("Scoring", None) as bar:
        for chunk in in_chunks(texts(), 1 if typed or arguments.line_buffered else CHUNK_TEXTS):
            lines = []
            for text, detection in zip(chunk, monitor.score(chunk), strict=True):
                place = {"index": scored, "line": line_numbers.popleft(), "text": text}
                if arguments.jsonl or writer:
                    lines.append(json.dumps(stamp | place | dataclasses.asdict(detection)))
                else:
                    lines.append(_for_people(text, detection, colour))
                scored, flagged = scored + 1, flagged + detection.flagged
                blocked += bool(detection.blocked)
                by_baseline += (detection.baseline_p_value or 1) <= monitor.fpr
            if writer is None:
                print(*lines, sep="\n", flush=True)
            else:
                writer.write("\n".join(lines) + "\n")
            if writer or not colour:  # Verdicts on a terminal are their own progress.
                bar.update(len(chunk))
    texts_shown = (
        f"allowed texts; the model blocks {blocked:,} more" if monitor.victim.protects else "texts"
    )
    baseline = f"The baseline, softmax, would flag {by_baseline:,}."
    print(f"Flagged {flagged:,} of {scored - blocked:,} {texts_shown}. {baseline}", file=sys.stderr)


def _for_people(text: Text, detection: Detection, colour: bool) -> str:
    # Every text has its oddest word; marking it in a passed text would mislead.
    words = detection.suspect_words if detection.flagged else ()
    shown = highlighted(text, dataclasses.replace(detection, suspect_words=words), colour=colour)
    return f"{verdict(detection, colour=colour)}  {shown}"


@contextlib.contextmanager
def _writer(output: str | None, source: str) -> Iterator[LineWriter | None]:
    if output is None:
        yield None
        return
    path = expanded(output)
    if path.resolve() == expanded(source).resolve():
        raise DetectError(f"--output {output} is the file being scored.")
    require_writable(path, "--output")
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        notice(f"--output writes JSON lines, so {output} will not open as a spreadsheet.")
    with only_writer(path):
        yield LineWriter(path)
