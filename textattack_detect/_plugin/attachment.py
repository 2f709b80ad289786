"""Put a monitor and our log on a TextAttack Attacker."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import textattack

from textattack_detect._errors import DetectError
from textattack_detect._evaluate import require_page
from textattack_detect._io.outputs import LineWriter, require_apart, require_writable
from textattack_detect._io.storage import expanded, is_device, only_writer
from textattack_detect._models.queries import max_queries
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.identity import library_versions
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin import loggers
from textattack_detect._plugin.attack_loop import intercepting, worker_count
from textattack_detect._plugin.dataset import RowFinder
from textattack_detect._plugin.host_fixes import stop_words_stood_in
from textattack_detect._plugin.loggers import DetectLogManager
from textattack_detect._plugin.resuming import journal_for
from textattack_detect._text import Text, digest
from textattack_detect._text.words import stop_words
from textattack_detect.recipes._base import provenance_of
from textattack_detect.recipes._victim import aim, require_class_change


def attach(
    attacker: Any,
    monitor: Monitor,
    log: str | os.PathLike[str] | None,
    report: str | os.PathLike[str] | None,
) -> None:
    """Do the work of `Monitor.attach`. It checks what the command checks, and locks the logs."""
    if not isinstance(attacker, textattack.Attacker):
        raise DetectError(f"expected a textattack.Attacker, not a {type(attacker).__name__}.")
    if isinstance(attacker.attack_log_manager, DetectLogManager):
        raise DetectError("this Attacker already has a monitor.")
    worker_count(attacker.attack_args)
    require_class_change(attacker.attack)
    if log is not None:
        require_writable(expanded(log), "log_to_jsonl")
    if report is not None:
        require_page(report, "report")
    files = [
        *loggers.named_files(attacker.attack_args),
        ("log_to_jsonl", None if log is None else os.fspath(log)),
    ]
    require_apart(files, ())
    stock_run, path = attacker.attack_dataset, None if log is None else expanded(log).absolute()

    def attack_dataset() -> Any:
        with locked(name for _, name in files), max_queries(), running(attacker, monitor, path):
            return stock_run()

    with locked(name for _, name in files):  # The host empties its txt log as it opens it.
        watch(attacker, monitor, report)
    attacker.attack_dataset = attack_dataset


@contextlib.contextmanager
def running(
    attacker: Any,
    monitor: Monitor | None,
    log: Path | None,
    options: Mapping[str, Any] | None = None,
) -> Iterator[None]:
    """Open the log and start the workers for the run of an attacker that `watch` has prepared."""
    journal = None
    if log is not None and not is_device(log):  # A device such as /dev/stdout cannot be continued.
        journal = journal_for(attacker, log, options or {}, monitor)
    writer = journal or (log and LineWriter(log))
    attacker.attack_log_manager.start(writer, continues=bool(journal and journal.records))
    with intercepting(attacker, journal, monitor):
        yield
    if journal is not None:
        journal.finish()


@contextlib.contextmanager
def locked(names: Iterable[str | None]) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        for name in filter(None, names):
            held.enter_context(only_writer(expanded(name)))
        yield


def watch(
    attacker: Any,
    monitor: Monitor | None,
    report: str | os.PathLike[str] | None,
    source: Mapping[str, Any] | None = None,
    clean: list[Text] | None = None,
) -> None:
    """Give an attacker our log manager, which scores and records each result.

    `source` says where a command line took the recipe and the data from. `clean` texts measure the
    false alarms where every attacked text is of a protected class.
    """
    goal, arguments = attacker.attack.goal_function, attacker.attack_args
    victim = Victim.of(goal.model) if monitor is None else monitor.adopt(Victim.of(goal.model))
    aim(goal, victim)

    provenance = provenance_of(attacker.attack)
    own_list = "recipe" in provenance or "stand_ins" in provenance or stop_words_stood_in()
    run = {
        "model": victim.name,
        **(source or {}),
        **provenance,
        **({"head": victim.classes.head.model_dump()} if victim.protects else {}),
        "seed": arguments.random_seed,
        "query_budget": arguments.query_budget or provenance.get("query_budget"),
        "stop_words": f"bundled-{digest(*sorted(stop_words())):016x}" if own_list else "nltk",
        "monitor": monitor.describe() if monitor else None,
        "versions": library_versions(),
    }
    attacker.attack_log_manager = DetectLogManager(
        attacker.attack_log_manager or textattack.AttackArgs.create_loggers_from_args(arguments),
        monitor,
        None if report is None else expanded(report).absolute(),
        run,
        clean,
        RowFinder(attacker.dataset, arguments.num_examples_offset),
    )
