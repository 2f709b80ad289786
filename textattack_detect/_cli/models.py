"""The victim and the monitor that a command's options name."""

import argparse
from typing import Any

from textattack_detect._heads import Head
from textattack_detect._io.storage import expanded
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.loading import manifest_of
from textattack_detect._monitor.monitor import Monitor


def model_of(arguments: argparse.Namespace, head: Head) -> Any:
    script = arguments.model_from_file
    return Victim.from_script(script, head) if script else arguments.model


def monitor_of(arguments: argparse.Namespace) -> Monitor:
    model = model_of(arguments, manifest_of(expanded(arguments.monitor)).head)
    return Monitor.load(arguments.monitor, model, detectors=arguments.detector)
