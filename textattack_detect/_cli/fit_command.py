"""`textattack-detect fit`."""

import argparse
from pathlib import Path

from textattack_detect._console import notice
from textattack_detect._io.data import texts_of
from textattack_detect._monitor.contents import require_replaceable
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._settings import assignments
from textattack_detect._verdicts import monitor_lines


def run(arguments: argparse.Namespace) -> None:
    folder = Path(arguments.monitor).expanduser()
    require_replaceable(folder)
    if any(folder.glob("*")):
        notice(f"the monitor in {arguments.monitor} will be replaced when this fit ends.")
    reference, calibration = (
        None if path is None else texts_of(path, text_columns=arguments.text_columns)
        for path in (arguments.reference, arguments.calibration)
    )
    monitor = Monitor.fit(
        arguments.model,
        reference,
        arguments.detector,
        arguments.attacks,
        calibration,
        arguments.fpr,
        settings=assignments(arguments.detector_setting, "--detector-setting"),
        reference_size=arguments.reference_size,
        seed=arguments.seed,
    )
    monitor.save(arguments.monitor)
    print(*monitor_lines(monitor.describe()), f"Saved to {arguments.monitor}.", sep="\n")
