"""`fit`, `refit`, `recalibrate` and `allow`: the commands that save or change a monitor."""

import argparse
import shlex
from typing import Any

from textattack_detect._console import notice, printable
from textattack_detect._defaults import HEAD_OPTIONS, is_described
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io.datasets import texts_of
from textattack_detect._io.storage import expanded
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import calibration_texts, fitting, registry, saving
from textattack_detect._monitor.loading import manifest_of, require_monitor
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._monitor.saving import require_replaceable, require_same_fit
from textattack_detect._reports.verdicts import monitor_lines
from textattack_detect._settings import assignments
from textattack_detect._text import fields
from textattack_detect._text.allow_list import AllowList

_PICKLES = (".pkl", ".pickle", ".joblib")


def run_fit(arguments: argparse.Namespace) -> None:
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


def run_refit(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    target, columns = arguments.out or arguments.monitor, arguments.text_columns
    require_replaceable(folder := expanded(target))
    if folder.resolve() != expanded(arguments.monitor).resolve() and any(folder.glob("*")):
        raise DetectError(f"{target} holds another monitor; delete it, or give a new folder.")
    monitor = Monitor.refit(
        arguments.monitor,
        calibration_texts.given(arguments.file, columns),
        model_of(arguments, manifest_of(expanded(arguments.monitor)).head),
        reference=arguments.reference and texts_of(arguments.reference, text_columns=columns),
        detectors=arguments.detector,
    )
    monitor.save(folder)
    saved = f"Saved to {target}. A running program must load the monitor again."
    print(*monitor_lines(monitor.describe()), saved, sep="\n")


def run_recalibrate(arguments: argparse.Namespace) -> None:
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


def run_allow(arguments: argparse.Namespace) -> None:
    require_monitor(arguments.monitor)
    folder = expanded(arguments.monitor)
    texts = texts_of(arguments.file, text_columns=arguments.text_columns) if arguments.file else []
    typed = [*arguments.words, *(part for text in texts for part in fields(text))]
    given = AllowList.of(entry for line in typed for entry in line.split(","))
    if not given.entries:
        if typed or arguments.remove:
            raise DetectError("name at least one word, or give --file.")
        for entry in saving.stored_list(folder).entries:
            print(printable(entry))
        return

    def change(own: AllowList) -> AllowList:
        return own.without(given) if arguments.remove else own.of(own.entries + given.entries)

    count = len(saving.change_list(folder, change).entries)
    notice(f"entries on the allow-list: {count:,}. A running program must load the monitor again.")


def victim_named(name: str, head: Head) -> Victim:
    if is_described(name):
        return Victim.described(name, head)
    if name.lower().endswith(_PICKLES):
        raise DetectError(
            f"{name} is a pickle, which is never loaded unasked. Give a Python file that sets "
            "`model`, such as: import joblib; model = joblib.load(...)"
        )
    if name.partition("^")[0].endswith(".py"):
        return Victim.from_script(name, head)
    return Victim.load(name, "MODEL", head)


def model_of(arguments: argparse.Namespace, head: Head) -> Any:
    """Return the victim of --model-from-file, or else the name after --model, if any."""
    script = arguments.model_from_file
    return Victim.from_script(script, head) if script else arguments.model


def monitor_of(arguments: argparse.Namespace) -> Monitor:
    model = model_of(arguments, manifest_of(expanded(arguments.monitor)).head)
    return Monitor.load(arguments.monitor, model, detectors=arguments.detector)
