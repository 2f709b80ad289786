"""Continue a stopped attack from its JSONL log, by the same command or by `attack-resume`.

Stock recipes draw from the global generators, which are seeded once for a whole run. So a note
beside the log holds their states after the last whole record, with what identifies the run and that
part of the log. The note is deleted when the run ends.

The host's own `attack-resume` is broken, and its checkpoint is a pickle, which is never loaded. A
JSON file beside each checkpoint holds the command that made it, and that command is run again.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import random
import re
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from textattack.shared import AttackCheckpoint

from textattack_detect._cache import key_of
from textattack_detect._console import notice
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._io.datasets import text_at
from textattack_detect._io.outputs import LineWriter
from textattack_detect._io.records import AttackRecord, from_object
from textattack_detect._io.storage import file_stamps, is_device
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.identity import Identity, library_versions, probe_texts, reactions
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin.dataset import row_numbers
from textattack_detect._plugin.options import Options
from textattack_detect.recipes._base import provenance_of

_NOTE_FORMAT = "textattack-detect/unfinished-run"
_NOTE_VERSION = 1
# A black box is identified by its answers to the probes, to this many rows, and to edits of both.
_KNOWN_ROWS = 28
# Options with these prefixes change no record, so a run may be continued with other values.
_FREE_OPTIONS = (
    *("log_", "checkpoint_", "csv_", "disable_stdout", "silent", "detector_report"),
    *("parallel", "num_workers_per_device", "max_queries"),
)
_CHECKPOINT_FORMAT = "textattack-detect/checkpoint"
_CHECKPOINT_VERSION = 1
_CHECKPOINT_SUFFIX = ".ta.chkpt"


class Journal(LineWriter):
    def __init__(self, path: Path, key: str, fits: Callable[[AttackRecord], bool]) -> None:
        """`key` covers the run's settings, and `fits` checks a record against the run's data."""
        super().__init__(path)
        self._note = _note_beside(self._path)
        self._head = {"format": _NOTE_FORMAT, "version": _NOTE_VERSION, "key": key}
        self._size, self._checksum = 0, 0
        self._generators: dict[str, Any] = {}
        self.records = self._continued(fits)
        """These are the stopped run's. With none, an existing file is kept under a new name."""
        if self.records:
            notice(f"continuing {path} after its {len(self.records):,} records.")
        elif self._note.exists() and path.exists():
            notice(f"{path} is not continued: its settings, data or content have changed.")

    def write(self, lines: str) -> None:
        super().write(lines)
        self._size += len(lines.encode())
        self._checksum = zlib.crc32(lines.encode(), self._checksum)
        state = {"size": self._size, "checksum": self._checksum, "generators": _generators()}
        try:
            storage.write_whole(self._note, json.dumps(self._head | state))
        except OSError as error:
            raise DetectError(f"cannot write beside {self._path}: {error.strerror}.") from error

    def restore_generators(self) -> None:
        """Put the global generators in the state that they had after the last logged record."""
        states = self._generators
        version, words, gauss = states["python"]
        random.setstate((version, tuple(words), gauss))
        np.random.set_state(tuple(states["numpy"]))
        on_cpu, *on_gpus = (torch.tensor(own, dtype=torch.uint8) for own in states["torch"])
        torch.set_rng_state(on_cpu)
        torch.cuda.set_rng_state_all(on_gpus[: torch.cuda.device_count()])

    def finish(self) -> None:
        self._note.unlink(missing_ok=True)

    def _continued(self, fits: Callable[[AttackRecord], bool]) -> list[AttackRecord]:
        """Return the records of the stopped run, or none if the log is not this run's."""
        try:
            note, content = json.loads(self._note.read_bytes()), self._path.read_bytes()
            whole, rest = content[: note["size"]], content[note["size"] :]
            # A kill leaves at most one more line, whole or torn. Anything else is not this run's.
            ours = zlib.crc32(whole) == note["checksum"] and b"\n" not in rest[:-1]
            if not (ours and self._head.items() <= note.items()):
                return []
            records = [from_object(json.loads(line)) for line in whole.splitlines()]
            if not all(map(fits, records)):
                return []
            self._generators = note["generators"]
            os.truncate(self._path, len(whole))
        except (OSError, LookupError, TypeError, ValueError):
            return []
        self._started, self._size, self._checksum = True, len(whole), note["checksum"]
        return records


def journal_for(
    attacker: Any, log: Path, options: Mapping[str, Any], monitor: Monitor | None
) -> Journal:
    """Open the log under a key of this run. `options` are the plugin's, if a command runs it."""
    dataset, attack = attacker.dataset, attacker.attack
    victim, provenance = Victim.of(attack.goal_function.model), provenance_of(attack)
    given = {**vars(attacker.attack_args), **options}
    settings = {name: v for name, v in given.items() if not name.startswith(_FREE_OPTIONS)}
    script = (given.get("attack_from_file") or "").partition("^")[0]
    first_texts = probe_texts(Batch([text_at(dataset, 0)], victim))
    identity = Identity.of(victim, Batch.of_probes(first_texts, victim))
    first_texts += [text_at(dataset, row) for row in range(min(len(dataset), _KNOWN_ROWS))]
    # A noisy victim's answers, and a monitor that is fitted on them, differ in each run.
    is_steady = not victim.varies(first_texts[0])
    key = [
        re.sub(r" at 0x\w+", "", repr([sorted(settings.items()), provenance, attack])),
        file_stamps([script, *provenance.get("recipe_settings", {}).values()]),
        attacker._checkpoint and list(attacker._checkpoint.worklist),
        identity.fingerprint or [victim.files, is_steady and reactions(victim, first_texts, False)],
        monitor
        and is_steady
        and [
            monitor.describe(),
            [f"{x:.3g}" for own in monitor.calibration_scores.values() for x in own],
        ],
        len(dataset),
        library_versions(),
    ]
    places: dict[int | None, int] = {row: place for place, row in enumerate(row_numbers(dataset))}

    def fits(record: AttackRecord) -> bool:
        row = places.get(record.index)
        known = None if row is None else (text_at(dataset, row), dataset[row][1])
        return known == (record.original, record.label)

    return Journal(log, key_of(key), fits)


def _note_beside(log: Path) -> Path:
    return log.with_name(f".{log.name}.unfinished")


def _generators() -> dict[str, Any]:
    name, words, *rest = np.random.get_state()
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return {
        "python": random.getstate(),
        "numpy": [name, np.asarray(words).tolist(), *rest],
        "torch": [state.tolist() for state in (torch.get_rng_state(), *on_gpus)],
    }


def with_log(stock: dict[str, Any], options: Options) -> Options:
    """Return the options with a log beside the checkpoints, if the run takes some and has none."""
    if options.log_to_jsonl or not _takes_checkpoints(stock):
        return options
    log = Path(stock["checkpoint_dir"]) / f"{time.time_ns() // 10**6}.jsonl"
    return dataclasses.replace(options, log_to_jsonl=str(log))


@contextlib.contextmanager
def noting_command(stock: dict[str, Any], options: Options) -> Iterator[None]:
    """Write the command beside each checkpoint."""
    if not _takes_checkpoints(stock) or is_device(Path(options.log_to_jsonl or "")):
        yield
        return
    given = {k: v for k, v in vars(options).items() if v != getattr(Options, k)}
    command = {"folder": str(Path.cwd()), "stock": stock, "options": given}
    content = json.dumps({"format": _CHECKPOINT_FORMAT, "version": _CHECKPOINT_VERSION} | command)
    stock_save = AttackCheckpoint.save

    def save(checkpoint: Any, quiet: bool = False) -> None:
        path = Path(stock["checkpoint_dir"]) / f"{int(checkpoint.time * 1000)}{_CHECKPOINT_SUFFIX}"
        try:
            storage.write_whole(path.with_suffix(".json"), content)
            stock_save(checkpoint, quiet)
        except OSError as error:
            raise DetectError(f"cannot write {path}: {error.strerror}.") from error

    AttackCheckpoint.save = save
    try:
        yield
    finally:
        AttackCheckpoint.save = stock_save


def resumed_command(arguments: argparse.Namespace) -> tuple[dict[str, Any], Options]:
    """Return the checkpoint's command, and change to the folder that its paths are relative to."""
    path = _checkpoint(Path(arguments.checkpoint_file))
    changes = {
        "checkpoint_dir": arguments.checkpoint_dir
        and str(Path(arguments.checkpoint_dir).resolve()),
        "checkpoint_interval": arguments.checkpoint_interval,
        "parallel": arguments.parallel,
    }
    folder, stock, options = _command(path.with_suffix(".json"))
    if not _note_beside(folder / (options.log_to_jsonl or "")).exists():
        raise DetectError(f"the run of {path} has ended, or its log has been moved.")
    os.chdir(folder)
    return stock | {name: value for name, value in changes.items() if value}, options


def _takes_checkpoints(stock: dict[str, Any]) -> bool:
    return bool(stock["checkpoint_interval"] and not stock["interactive"])


def _checkpoint(path: Path) -> Path:
    if path.name.lower() == "latest":
        # The names are times in milliseconds, all of one length.
        path = max(path.parent.glob(f"*{_CHECKPOINT_SUFFIX}"), default=path)
    if not path.is_file():
        raise DetectError(f"no such checkpoint: {path}.")
    if not path.with_suffix(".json").is_file():
        raise DetectError(
            f"{path} is not from a run of this plugin, and TextAttack cannot resume its own. "
            "Attack with --log-to-jsonl to be able to continue."
        )
    return path


def _command(path: Path) -> tuple[Path, dict[str, Any], Options]:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] == _CHECKPOINT_FORMAT and saved["version"] <= _CHECKPOINT_VERSION:
            return Path(saved["folder"]), dict(saved["stock"]), Options(**saved["options"])
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise DetectError(f"{path} is damaged ({first_line(error)}).") from error
    raise DetectError(f"{path} is not of a format that this release reads. Upgrade it.")
