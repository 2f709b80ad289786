"""`fit`, `recalibrate` and `allow`: the commands that save a monitor or change a saved one."""

import argparse
import shlex

from textattack_detect._cli.options import (
    Commands,
    add_command,
    add_detectors,
    add_head,
    add_model,
    add_monitor,
    add_reading,
    add_text_columns,
    model_of,
    monitor_of,
)
from textattack_detect._console import notice, printable
from textattack_detect._defaults import DEFAULT_REFERENCE_SIZE, HEAD_OPTIONS
from textattack_detect._errors import DetectError
from textattack_detect._settings import assignments


def add_fit(commands: Commands) -> None:
    parser = add_command(commands, "fit", "Fit a monitor on clean text and save it.", _fit)
    parser.add_argument("monitor", metavar="DIR", help="where to save it")
    add_model(parser, "the classifier's hub name or folder", required=True)
    add_head(parser)
    parser.add_argument("--reference", required=True, metavar="FILE", help="clean text to fit on")
    parser.add_argument(
        "--calibration",
        metavar="FILE",
        help="required: clean text that the model was not trained on; it sets the threshold",
    )
    add_detectors(parser)
    parser.add_argument(
        "--attacks", action="extend", nargs="+", metavar="LOG", help="attack logs to train on"
    )
    parser.add_argument(
        "--reference-size",
        type=int,
        default=DEFAULT_REFERENCE_SIZE,
        metavar="N",
        help="the most texts to fit on (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes the splits and all training")
    add_text_columns(parser)
    add_reading(parser, "reference", "calibration", "attacks")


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
    parser = add_command(commands, "recalibrate", "Set a monitor's threshold anew.", _recalibrate)
    add_monitor(parser)
    parser.add_argument("file", nargs="?", metavar="FILE", help="some hundred recent clean texts")
    parser.add_argument(
        "--undo", action="store_true", help="go back to the threshold before the last recalibration"
    )
    parser.add_argument(
        "--force", action="store_true", help="take a sample even if it seems to ruin the guard"
    )
    parser.add_argument(
        "--fpr", type=float, help="the share that may be flagged (default: as it was)"
    )
    parser.add_argument("--out", metavar="DIR", help="save here, and leave MONITOR as it is")
    add_text_columns(parser)
    add_reading(parser, "file")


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
    parser = add_command(
        commands, "allow", "Show or change the words that a monitor never suspects.", _allow
    )
    parser.add_argument("monitor", metavar="MONITOR", help="a folder that `fit` or `audit` wrote")
    parser.add_argument("words", nargs="*", metavar="WORD", help="to add; none: print the list")
    parser.add_argument("--file", metavar="FILE", help="more of them: one a line, or a table")
    parser.add_argument("--remove", action="store_true", help="take these off the list")
    add_text_columns(parser)
    add_reading(parser, "file")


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
