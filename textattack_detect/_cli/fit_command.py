"""`textattack-detect fit`."""

import argparse

from textattack_detect._cli.models import model_of
from textattack_detect._console import notice
from textattack_detect._defaults import HEAD_OPTIONS
from textattack_detect._heads import Head
from textattack_detect._io.datasets import texts_of
from textattack_detect._io.storage import expanded
from textattack_detect._monitor import calibration_texts, registry
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._monitor.saving import require_replaceable
from textattack_detect._reports.verdicts import monitor_lines
from textattack_detect._settings import assignments


def run(arguments: argparse.Namespace) -> None:
    folder = expanded(arguments.monitor)
    settings = assignments(arguments.detector_setting, "--detector-setting")
    require_replaceable(folder, registry.chosen(arguments.detector, settings).values())
    reference = texts_of(arguments.reference, text_columns=arguments.text_columns)
    if arguments.calibration is None:
        raise calibration_texts.missing("--calibration FILE")
    if any(folder.glob("*")):
        notice(
            f"the monitor in {arguments.monitor} will be replaced when this fit ends, all but its "
            "allow-list."
        )
    stated = {name: getattr(arguments, name) for name in HEAD_OPTIONS}
    monitor = Monitor.fit(
        model_of(arguments, Head.stated(**stated)),
        reference,
        arguments.detector,
        arguments.attacks,
        calibration_texts.given(arguments.calibration, arguments.text_columns),
        arguments.fpr,
        **stated,
        settings=settings,
        reference_size=arguments.reference_size,
        seed=arguments.seed,
    )
    monitor.save(folder)
    print(*monitor_lines(monitor.describe()), f"Saved to {arguments.monitor}.", sep="\n")
