"""`textattack-detect score`: a stream of texts in, a stream of verdicts out."""

import argparse
import dataclasses
import itertools
import json
import sys
from pathlib import Path

from textattack_detect._console import counter, notice
from textattack_detect._errors import DetectError
from textattack_detect._io.data import stream_texts
from textattack_detect._io.log_writer import LineWriter, require_writable
from textattack_detect._models.batch import CHUNK
from textattack_detect._monitor.contents import require_monitor
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._verdicts import highlighted, verdict

FORMAT = "textattack-detect/detection"
VERSION = 1


def run(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    writer = _writer(arguments.output, arguments.file)
    typed = arguments.file == "-" and sys.stdin.isatty()
    size = 1 if typed or arguments.line_buffered else CHUNK
    texts = stream_texts(arguments.file, text_columns=arguments.text_columns)
    # A bad file should fail before the models load; a person should not type before they have.
    first = [] if arguments.file == "-" else list(itertools.islice(texts, 1))
    texts = itertools.chain(first, texts)
    monitor = Monitor.load(arguments.monitor, arguments.model)
    if typed:
        print("Type one text a line; end with Ctrl-D.", file=sys.stderr)
    stamp = {"format": FORMAT, "version": VERSION, "monitor": arguments.monitor, "fpr": monitor.fpr}
    colour, scored, flagged = sys.stdout.isatty(), 0, 0
    with counter("Scoring", None) as bar:
        while chunk := list(itertools.islice(texts, size)):
            lines = []
            for text, detection in zip(chunk, monitor.score(chunk), strict=True):
                if arguments.jsonl or writer:
                    place = {"index": scored, "text": text}
                    lines.append(json.dumps(stamp | place | dataclasses.asdict(detection)))
                else:
                    # Every text has its oddest word; marking it in a passed text would mislead.
                    words = detection.suspect_words if detection.flagged else ()
                    marked = dataclasses.replace(detection, suspect_words=words)
                    shown = highlighted(text, marked, colour=colour)
                    lines.append(f"{verdict(detection, colour=colour)}  {shown}")
                scored, flagged = scored + 1, flagged + detection.flagged
            if writer is None:
                print(*lines, sep="\n", flush=True)
            else:
                writer.write("\n".join(lines) + "\n")
            if writer or not colour:  # Verdicts on a terminal are their own progress.
                bar.update(len(chunk))
    print(f"Flagged {flagged:,} of {scored:,} texts.", file=sys.stderr)


def _writer(output: str | None, source: str) -> LineWriter | None:
    if output is None:
        return None
    if Path(output).resolve() == Path(source).resolve():
        raise DetectError(f"--output {output} is the file being scored.")
    require_writable(Path(output), "--output")
    if Path(output).suffix.lower() in (".csv", ".tsv", ".xlsx"):
        notice(f"--output writes JSON lines, so {output} will not open as a spreadsheet.")
    return LineWriter(Path(output))
