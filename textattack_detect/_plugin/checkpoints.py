"""`textattack attack-resume`, which is broken in the host, by way of the JSONL log.

A checkpoint is a pickle, and is never loaded. A JSON file beside it holds the command that made it.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textattack.shared import AttackCheckpoint

from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._io.storage import is_device
from textattack_detect._plugin.journal import note_beside
from textattack_detect._plugin.options import Options

_FORMAT = "textattack-detect/checkpoint"
_VERSION = 1
_SUFFIX = ".ta.chkpt"


def with_log(stock: dict[str, Any], options: Options) -> Options:
    """A run that takes checkpoints and names no log gets one beside them."""
    if options.log_to_jsonl or not _takes_checkpoints(stock):
        return options
    log = Path(stock["checkpoint_dir"]) / f"{time.time_ns() // 10**6}.jsonl"
    return dataclasses.replace(options, log_to_jsonl=str(log))


@contextlib.contextmanager
def noting(stock: dict[str, Any], options: Options) -> Iterator[None]:
    """Write the command beside each checkpoint."""
    if not _takes_checkpoints(stock) or is_device(Path(options.log_to_jsonl or "")):
        yield
        return
    given = {k: v for k, v in vars(options).items() if v != getattr(Options, k)}
    command = {"folder": str(Path.cwd()), "stock": stock, "options": given}
    content = json.dumps({"format": _FORMAT, "version": _VERSION} | command)
    stock_save = AttackCheckpoint.save

    def save(checkpoint: Any, quiet: bool = False) -> None:
        path = Path(stock["checkpoint_dir"]) / f"{int(checkpoint.time * 1000)}{_SUFFIX}"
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


def resumed(arguments: argparse.Namespace) -> tuple[dict[str, Any], Options]:
    """The checkpoint's command. Its paths are relative to its folder, so this moves there."""
    path = _checkpoint(Path(arguments.checkpoint_file))
    changes = {
        "checkpoint_dir": arguments.checkpoint_dir
        and str(Path(arguments.checkpoint_dir).resolve()),
        "checkpoint_interval": arguments.checkpoint_interval,
        "parallel": arguments.parallel,
    }
    folder, stock, options = _command(path.with_suffix(".json"))
    if not note_beside(folder / (options.log_to_jsonl or "")).exists():
        raise DetectError(f"the run of {path} has ended, or its log has been moved.")
    os.chdir(folder)
    return stock | {name: value for name, value in changes.items() if value}, options


def _takes_checkpoints(stock: dict[str, Any]) -> bool:
    return bool(stock["checkpoint_interval"] and not stock["interactive"])


def _checkpoint(path: Path) -> Path:
    if path.name.lower() == "latest":
        # The names are times in milliseconds, all of one length.
        path = max(path.parent.glob(f"*{_SUFFIX}"), default=path)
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
        if saved["format"] == _FORMAT and saved["version"] <= _VERSION:
            return Path(saved["folder"]), dict(saved["stock"]), Options(**saved["options"])
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise DetectError(f"{path} is damaged ({first_line(error)}).") from error
    raise DetectError(f"{path} is not of a format that this release reads. Upgrade it.")
