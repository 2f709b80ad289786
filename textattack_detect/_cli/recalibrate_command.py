"""`textattack-detect recalibrate`."""

import argparse
import shlex

from textattack_detect._cli.models import monitor_of
from textattack_detect._errors import DetectError
from textattack_detect._io.storage import expanded
from textattack_detect._monitor import calibration_texts, fitting
from textattack_detect._monitor.loading import manifest_of, require_monitor
from textattack_detect._monitor.saving import require_replaceable, require_same_fit
from textattack_detect._reports.verdicts import monitor_lines


def run(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    if arguments.undo == bool(arguments.file) or (arguments.undo and arguments.fpr):
        raise DetectError("give either a FILE of recent clean texts, or --undo alone.")
    target = arguments.out or arguments.monitor
    require_replaceable(expanded(target))
    require_same_fit(expanded(target), manifest_of(expanded(arguments.monitor)).detectors)
    if arguments.fpr is not None:
        fitting.check_rate(arguments.fpr)
    if arguments.undo:
        monitor = monitor_of(arguments).undo_recalibration()
    else:
        clean = calibration_texts.given(arguments.file, arguments.text_columns)
        monitor = monitor_of(arguments).recalibrate(clean, arguments.fpr, force=arguments.force)
    monitor.save(target, replace=False)
    saved = f"Saved to {target}. A running program must load the monitor again."
    undo = f"`textattack-detect recalibrate {shlex.quote(target)} --undo` goes back."
    print(*monitor_lines(monitor.describe()), saved, *([] if arguments.undo else [undo]), sep="\n")
