"""`textattack-detect recalibrate`."""

import argparse

from textattack_detect._cli.models import monitor_of
from textattack_detect._io.storage import expanded
from textattack_detect._monitor import allowing, fitting, held_out
from textattack_detect._monitor.loading import require_monitor
from textattack_detect._monitor.saving import require_replaceable
from textattack_detect._verdicts import monitor_lines


def run(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    target = arguments.out or arguments.monitor
    require_replaceable(expanded(target))
    if arguments.fpr is not None:
        fitting.check_rate(arguments.fpr)
    clean = held_out.given(arguments.file, arguments.text_columns)
    monitor = monitor_of(arguments).recalibrate(clean, arguments.fpr)
    # Words may have been listed while the texts were scored.
    monitor.allow_list = allowing.stored_list(expanded(arguments.monitor)).entries
    monitor.save(target)
    saved = f"Saved to {target}. A running program must load the monitor again."
    print(*monitor_lines(monitor.describe()), saved, sep="\n")
