"""Get the monitor for a command-line attack, from texts that are not attacked."""

import collections
import itertools
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._heads import Head
from textattack_detect._io import datasets
from textattack_detect._io.datasets import text_at, texts_of
from textattack_detect._io.records import for_victim_of
from textattack_detect._io.storage import expanded
from textattack_detect._models.black_boxes import answered
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import calibration_texts, fitting, loading, registry, splits
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.calibration_texts import MIN_CALIBRATION, HeldOut
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.dataset import AttackData
from textattack_detect._plugin.options import Options
from textattack_detect._settings import assignments, comma_list
from textattack_detect._text import Text

_FLAG = "--detector-calibration"
_MOST_CLEAN = 300
# A run that goes on until it has enough results gets this many rows set aside for each.
_OPEN_ENDED_RESERVE = 4


class MonitorPlan:
    """Checks the monitor's options and reads their files at once. `monitor` does the long work."""

    def __init__(self, options: Options) -> None:
        self._options = options
        fit_flags = [flag for flag in options.given() if flag.startswith("--detector")]
        self.head = Head.of_options(options)
        self.clean: list[Text] = []
        """With protected classes, these allowed texts are set aside to measure false alarms."""
        if options.monitor is not None:
            # --detector may still say where the files of a saved monitor's detectors are now.
            names_files = all(":" in use for use in comma_list(options.detector or ""))
            free = ("--detector-report", "--detector" if names_files else "")
            fit_flags = [flag for flag in fit_flags if flag not in free]
            if fit_flags:
                raise DetectError(f"--monitor is already fitted, so {fit_flags[0]} cannot apply.")
            self.head = self.head.over(loading.manifest_of(expanded(options.monitor)).head)
            return
        if options.detector is None:
            if fit_flags:
                raise DetectError(f"{fit_flags[0]} needs --detector.")
            return
        fitting.check_numbers(
            options.detector_fpr, options.detector_reference_size, options.detector_seed
        )
        self._settings = assignments(options.detector_setting, "--detector-setting")
        registry.chosen(options.detector, self._settings)
        columns = comma_list(options.text_columns or "") or None
        reference, calibration = options.detector_reference, options.detector_calibration
        self._reference = None if reference is None else texts_of(reference, text_columns=columns)
        self._calibration = (
            None if calibration is None else calibration_texts.given(calibration, columns)
        )
        self._attacks = fitting.records_of(options.detector_attacks)

    @property
    def needs_data(self) -> bool:
        """Tell whether some of the clean text must come from the attacked data set."""
        options = self._options
        is_given = options.detector_reference and options.detector_calibration
        return bool(options.detector and not options.monitor and not is_given)

    def for_typed_text(self, victim: Victim, data: AttackData | None) -> Monitor | None:
        """Load or fit the monitor for --interactive. No row is attacked, so all may be used."""
        options = self._options
        if options.monitor is not None:
            return Monitor.load(options.monitor, victim, detectors=options.detector or ())
        return None if options.detector is None else self._fit(victim, data, [])

    def monitor(self, victim: Victim, attacker: Any, data: AttackData) -> Monitor | None:
        options, dataset = self._options, attacker.dataset
        if options.monitor is None and options.detector is None:
            return None
        texts = [text_at(dataset, row) for row in range(len(dataset))]
        attacked = [texts[row] for row in _attacked_rows(attacker.attack_args, len(texts))]
        allowed = splits.shuffled(
            (text_at(data.whole, p) for p in data.allowed), options.detector_seed
        )
        if options.monitor is None:
            self.clean = self._unlogged(allowed)[: min(_MOST_CLEAN, len(allowed) // 5)]
            monitor = self._fit(victim, data, attacked + self.clean)
        else:
            monitor = Monitor.load(options.monitor, victim, detectors=options.detector or ())
            fitting.require_width(texts[:1], monitor.probe, "the data", "the monitor")
            self.clean = list(itertools.compress(allowed, ~monitor.has_seen(allowed)))[:_MOST_CLEAN]
        if victim.black_box is not None:
            self.clean = answered(victim.refusals, self.clean)
        if seen := int(monitor.has_seen(attacked).sum()):
            notice(
                f"the monitor was fitted, trained or calibrated on {seen} of the texts to attack. "
                "The detectors' figures leave them out."
            )
        _keep_away(attacker, monitor.has_seen(texts))
        return monitor

    def _fit(self, victim: Victim, data: AttackData | None, attacked: list[Text]) -> Monitor:
        """Fit on texts that are not attacked, of every class, whatever --filter-by-labels says."""
        options, reference = self._options, self._reference
        whole = () if data is None else data.whole
        texts = [text_at(whole, row) for row in range(len(whole))] or reference or [""]
        unattacked = splits.without(texts, attacked)
        if reference is None and datasets.hub_name_of(whole):
            size = options.detector_reference_size + 2 * self._calibration_size
            reference = datasets.sampled_split(whole, "train", size, "--detector-reference")
        if reference is None and len(unattacked) < splits.MIN_REFERENCE:
            raise DetectError(
                f"only {len(unattacked)} rows are not attacked, too few to fit detectors on. "
                "Give clean text with --detector-reference, or attack fewer rows."
            )
        if self._calibration is not None:
            own, source = self._calibration
            calibration = HeldOut(_apart(own, attacked, "calibration"), source)
        else:
            assert data is not None
            calibration = self._held_out(data, unattacked, attacked, shared=reference is None)
            reference = splits.without(reference or unattacked, calibration.texts)
        reference = unattacked if reference is None else reference
        for given in (reference, calibration.texts):
            fitting.require_width(given[:1], texts[0], "the detectors' texts", "the attacked data")
        self._attacks = for_victim_of(texts[0], self._attacks)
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

    def _held_out(
        self, data: AttackData, unattacked: list[Text], attacked: list[Text], *, shared: bool
    ) -> HeldOut:
        """Choose the calibration texts. `shared` says that the reference needs the same rows.

        The attacked data counts as unseen by the victim, unless it is a hub set's training split.
        """
        options, whole, size = self._options, data.whole, self._calibration_size
        split = datasets.split_of(whole) if datasets.hub_name_of(whole) else ""
        rows = splits.shuffled(self._unlogged(unattacked), options.detector_seed)
        source = f"the rows of {Path(data.description['source']).name} that are not attacked"
        if shared:
            return HeldOut(splits.carved(rows, options.detector_fpr)[0], source)
        candidates = itertools.chain(
            [] if "train" in split else [(rows[:size], f"{source} ({split})" if split else source)],
            datasets.held_out_splits(whole, size + len(attacked), _FLAG),
        )
        for texts, origin in candidates:
            usable = self._unlogged(splits.without(texts, attacked))[:size]
            if len(usable) >= max(MIN_CALIBRATION, texts_needed(options.detector_fpr)):
                return HeldOut(usable, origin)
        problem = f"only {len(rows)} rows are not attacked"
        problem = "the attacked split is the training split" if "train" in split else problem
        raise DetectError(
            f"{problem}, and the threshold needs clean text that the victim was not trained on. "
            f"Give some hundred such texts with {_FLAG} FILE."
        )

    @property
    def _calibration_size(self) -> int:
        return splits.calibration_size(self._options.detector_fpr)

    def _unlogged(self, texts: list[Text]) -> list[Text]:
        return splits.without(texts, (record.original for record in self._attacks))


def _attacked_rows(arguments: Any, size: int) -> list[int]:
    """Return the rows that the host will attack, in its order."""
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
    """Make a run that needs more rows than were set aside skip those that the monitor has seen."""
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
        notice(f"left {count} texts out of the {role}, since this run scores them.")
