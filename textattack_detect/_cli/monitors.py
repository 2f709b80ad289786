"""`fit`, `recalibrate` and `allow`: the commands that save a monitor or change a saved one."""

import argparse
import shlex

from textattack_detect._cli.options import Command, Commands, model_of, monitor_of
from textattack_detect._console import notice, printable
from textattack_detect._defaults import DEFAULT_REFERENCE_SIZE, HEAD_OPTIONS
from textattack_detect._errors import DetectError
from textattack_detect._settings import assignments


def add_fit(commands: Commands) -> None:
    command = Command(commands, "fit", "Fit a monitor on clean text and save it.", _fit)
    command.add("monitor", "DIR", "where to save it")
    command.add_model("the classifier's hub name or folder", required=True)
    command.add_head()
    command.add("--reference", "FILE", "clean text to fit on", required=True)
    about = "required: clean text that the model was not trained on; it sets the threshold"
    command.add("--calibration", "FILE", about)
    command.add_detectors()
    command.add("--attacks", "LOG", "attack logs to train on", action="extend", nargs="+")
    command.add_default("--reference-size", "N", DEFAULT_REFERENCE_SIZE, "the most texts to fit on")
    command.add("--seed", "SEED", "fixes the splits and all training", type=int, default=0)
    command.add_text_columns()
    command.add_reading("reference", "calibration", "attacks")


def _fit(arguments: argparse.Namespace) -> None:
    from textattack_detect._heads import Head
    from textattack_detect._io.datasets import texts_of
    from textattack_detect._io.storage import expanded
    from textattack_detect._monitor import calibration_texts, registry
    from textattack_detect._monitor.monitor import Monitor
    from textattack_detect._monitor.saving import require_replaceable
    from textattack_detect._reports.verdicts import monitor_lines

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


def add_recalibrate(commands: Commands) -> None:
    command = Command(commands, "recalibrate", "Set a monitor's threshold anew.", _recalibrate)
    command.add_monitor()
    command.add("file", "FILE", "some hundred recent clean texts", nargs="?")
    command.add_switch("--undo", "go back to the threshold before the last recalibration")
    command.add_switch("--force", "take a sample even if it seems to ruin the guard")
    command.add("--fpr", "FPR", "the share that may be flagged (default: as it was)", type=float)
    command.add("--out", "DIR", "save here, and leave MONITOR as it is")
    command.add_text_columns()
    command.add_reading("file")


def _recalibrate(arguments: argparse.Namespace) -> None:
    from textattack_detect._io.storage import expanded
    from textattack_detect._monitor import calibration_texts, fitting
    from textattack_detect._monitor.loading import manifest_of, require_monitor
    from textattack_detect._monitor.saving import require_replaceable, require_same_fit
    from textattack_detect._reports.verdicts import monitor_lines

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


def add_allow(commands: Commands) -> None:
    about = "Show or change the words that a monitor never suspects."
    command = Command(commands, "allow", about, _allow)
    command.add("monitor", "MONITOR", "a folder that `fit` or `audit` wrote")
    command.add("words", "WORD", "to add; none: print the list", nargs="*")
    command.add("--file", "FILE", "more of them: one a line, or a table")
    command.add_switch("--remove", "take these off the list")
    command.add_text_columns()
    command.add_reading("file")


def _allow(arguments: argparse.Namespace) -> None:
    from textattack_detect._io.datasets import texts_of
    from textattack_detect._io.storage import expanded
    from textattack_detect._monitor import saving
    from textattack_detect._monitor.loading import require_monitor
    from textattack_detect._text import fields
    from textattack_detect._text.allow_list import AllowList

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
