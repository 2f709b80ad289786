"""Get the monitor for a command-line attack, from texts that are not attacked."""

import collections
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.data import texts_of
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import contents, fitting, registry, splits
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.dataset import is_training_split, text_at, training_split
from textattack_detect._plugin.options import Options
from textattack_detect._settings import assignments, comma_list
from textattack_detect._text import Text

# Below this the threshold is too uncertain to be worth the better match of the attacked split.
_MIN_UNATTACKED = 100
# Rows set aside per wanted result, when the run goes on until it has enough of them.
_OPEN_ENDED_RESERVE = 4


class MonitorPlan:
    """Checks the options and reads their files at once; `monitor` does the long work."""

    def __init__(self, options: Options) -> None:
        self._options = options
        fit_flags = [flag for flag in options.given() if flag.startswith("--detector")]
        if options.monitor is not None:
            fit_flags = [flag for flag in fit_flags if flag != "--detector-report"]
            if fit_flags:
                raise DetectError(f"--monitor is already fitted, so {fit_flags[0]} cannot apply.")
            contents.require_monitor(options.monitor)
        if options.detector is None:
            if fit_flags:
                raise DetectError(f"{fit_flags[0]} needs --detector.")
            return
        fitting.check_numbers(
            options.detector_fpr, options.detector_reference_size, options.detector_seed
        )
        self._settings = assignments(options.detector_setting, "--detector-setting")
        registry.chosen(options.detector, self._settings)
        self._reference = self._read(options.detector_reference)
        self._calibration = self._read(options.detector_calibration)
        self._attacks = fitting.records_of(options.detector_attacks)

    def monitor(self, victim: Victim, attacker: Any, unfiltered: Any) -> Monitor | None:
        """`unfiltered` is the data before --filter-by-labels: clean text comes in every class."""
        options, dataset = self._options, attacker.dataset
        if options.monitor is None and options.detector is None:
            return None
        texts = [text_at(dataset, row) for row in range(len(dataset))]
        attacked = [texts[row] for row in _attacked_rows(attacker.attack_args, len(texts))]
        if options.monitor is None:
            monitor = self._fit(victim, unfiltered, attacked)
        else:
            monitor = Monitor.load(options.monitor, victim)
            fitting.require_width(texts[:1], monitor._contents.probes[0], "the data", "the monitor")
        if seen := int(monitor._has_seen(attacked).sum()):
            notice(
                f"warning: the monitor was fitted, trained or calibrated on {seen} of the texts "
                "to attack, so the figures flatter it."
            )
        _keep_away(attacker, monitor._has_seen(texts))
        return monitor

    def _fit(self, victim: Victim, dataset: Any, attacked: list[Text]) -> Monitor:
        options = self._options
        texts = [text_at(dataset, row) for row in range(len(dataset))]
        size = splits.calibration_size(options.detector_fpr)
        unattacked = splits.without(texts, attacked)
        reference = self._reference or training_split(
            dataset, options.detector_reference_size + 2 * size
        )
        calibration = self._calibration and _apart(self._calibration, attacked, "calibration")
        if reference is None:
            if len(unattacked) < splits.MIN_REFERENCE:
                raise DetectError(
                    f"only {len(unattacked)} rows are not attacked, too few to fit detectors on. "
                    "Give clean text with --detector-reference, or attack fewer rows."
                )
            reference = unattacked
            if calibration is None:
                calibration, _ = splits.carved(
                    splits.shuffled(self._unlogged(reference), options.detector_seed),
                    options.detector_fpr,
                )
        elif calibration is None:
            calibration = splits.shuffled(self._unlogged(unattacked), options.detector_seed)[:size]
            if len(calibration) < max(_MIN_UNATTACKED, texts_needed(options.detector_fpr)):
                notice(f"only {len(calibration)} rows are not attacked, too few to calibrate on.")
                calibration = None
            elif is_training_split(dataset):
                notice(
                    "calibrating on the training split, which is the one attacked. If the victim "
                    "was trained on it, other text will raise more false alarms than set."
                )
        for given in filter(None, [reference, calibration]):
            fitting.require_width(given[:1], texts[0], "the detectors' texts", "the attacked data")
        usable = set(splits.without((record.original for record in self._attacks), attacked))
        attacks = [record for record in self._attacks if record.original in usable]
        _report_overlap(len(self._attacks) - len(attacks), "attack log")
        return Monitor.fit(
            victim,
            _apart(reference, attacked, "reference"),
            options.detector or (),
            attacks if options.detector_attacks else None,
            calibration,
            options.detector_fpr,
            settings=self._settings,
            reference_size=options.detector_reference_size,
            seed=options.detector_seed,
        )

    def _read(self, path: str | None) -> list[Text] | None:
        if path is None:
            return None
        columns = comma_list(self._options.text_columns or "") or None
        return texts_of(path, text_columns=columns)

    def _unlogged(self, texts: list[Text]) -> list[Text]:
        return splits.without(texts, (record.original for record in self._attacks))


def _attacked_rows(arguments: Any, size: int) -> list[int]:
    """The rows that the host will take, in its order."""
    rows = list(range(arguments.num_examples_offset, size))
    if arguments.shuffle:
        random.Random(arguments.random_seed).shuffle(rows)
    count = arguments.num_successful_examples or arguments.num_examples
    if count == -1:
        return rows
    if arguments.num_successful_examples or arguments.attack_n:
        count = max(count, min(_OPEN_ENDED_RESERVE * count, size // 2))
    return rows[:count]


def _keep_away(attacker: Any, seen: np.ndarray[Any, Any]) -> None:
    """An open-ended run may ask for more rows than were set aside; it gets only unseen ones."""
    stock_worklist = attacker._get_worklist

    def worklist(*arguments: Any) -> tuple[Any, Any]:
        first, spare = stock_worklist(*arguments)
        return first, collections.deque(row for row in spare if not seen[row])

    attacker._get_worklist = worklist


def _apart(texts: Sequence[Text], attacked: Sequence[Text], role: str) -> list[Text]:
    kept = splits.without(texts, attacked)
    _report_overlap(len(texts) - len(kept), role)
    return kept


def _report_overlap(count: int, role: str) -> None:
    if count:
        notice(f"left {count} texts out of the {role}, since this run attacks them.")
