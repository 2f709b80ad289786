"""Put a monitor and our log on a TextAttack Attacker."""

import collections
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import textattack

from textattack_detect._errors import DetectError
from textattack_detect._evaluation.evaluation import require_page
from textattack_detect._io.log_writer import LineWriter, require_writable
from textattack_detect._io.records import AttackRecord
from textattack_detect._language.words import stop_words
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.identity import library_versions
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.dataset import text_at
from textattack_detect._plugin.log_manager import DetectLogManager
from textattack_detect._plugin.nltk_data import stop_words_stood_in
from textattack_detect._text import Text, digest
from textattack_detect.recipes._wrapper import accelerated


def attach(
    attacker: Any,
    monitor: Monitor | None,
    log: str | os.PathLike[str] | None,
    report: str | os.PathLike[str] | None,
    source: Mapping[str, Any] | None = None,
    journal: LineWriter | None = None,
) -> None:
    """`source` says where a command line took the recipe and the data from.

    `journal` writes `log` so that a stopped run can be continued.
    """
    if not isinstance(attacker, textattack.Attacker):
        raise DetectError(f"expected a textattack.Attacker, not a {type(attacker).__name__}.")
    if isinstance(attacker.attack_log_manager, DetectLogManager):
        raise DetectError("this Attacker already has a monitor.")
    goal, arguments = attacker.attack.goal_function, attacker.attack_args
    goal.model = accelerated(goal.model)
    victim = Victim.of(goal.model)
    if monitor is not None:
        monitor._require_victim(victim)
    if log is not None:
        require_writable(Path(log), "log_to_jsonl")
    if report is not None:
        require_page(report, "report")

    provenance = getattr(attacker.attack, "detect_provenance", {})
    own_list = "recipe" in provenance or stop_words_stood_in()
    run = {
        "model": victim.name,
        **(source or {}),
        **provenance,
        "seed": arguments.random_seed,
        "query_budget": arguments.query_budget or provenance.get("query_budget"),
        "stop_words": f"bundled-{digest(*sorted(stop_words())):016x}" if own_list else "nltk",
        "monitor": monitor.describe() if monitor else None,
        "versions": library_versions(),
    }
    attacker.attack_log_manager = DetectLogManager(
        attacker.attack_log_manager or textattack.AttackArgs.create_loggers_from_args(arguments),
        monitor,
        journal or (None if log is None else LineWriter(Path(log))),
        None if report is None else Path(report).expanduser().absolute(),
        run,
        _RowFinder(attacker.dataset, arguments.num_examples_offset),
    )


class _RowFinder:
    """A result does not say which row it came from, so look its text up, reading on demand."""

    def __init__(self, dataset: Any, offset: int) -> None:
        self._dataset = dataset
        self._unread = iter(range(offset, len(dataset)))
        self._rows: dict[tuple[Text, Any], list[int]] = collections.defaultdict(list)

    def __call__(self, record: AttackRecord) -> int | None:
        rows = self._rows[record.original, record.label]
        while not rows and (row := next(self._unread, None)) is not None:
            self._rows[text_at(self._dataset, row), self._dataset[row][1]].append(row)
        return rows.pop(0) if rows else None
