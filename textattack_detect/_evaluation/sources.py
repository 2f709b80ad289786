"""From what a caller passes to logs with names."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from textattack_detect._errors import DetectError, brief
from textattack_detect._io.logs import read_log
from textattack_detect._io.records import AttackRecord, Log, record_of

_UNNAMED = "attacks"


def named_logs(logs: Any) -> dict[str, Log]:
    """A log is a path, AttackRecords or AttackResults. Several come as a list or a mapping."""
    if isinstance(logs, Mapping):
        named = {str(name): log for name, log in logs.items()}
    elif _is_path(logs) or not isinstance(logs, Iterable):
        named = _with_names([logs])
    else:
        items = logs if isinstance(logs, Log) else list(logs)
        named = _with_names([items] if any(map(_is_result, items)) else items)
    if not named:
        raise DetectError("give at least one attack log.")
    return {name: _read(log) for name, log in named.items()}


def _with_names(logs: list[Any]) -> dict[str, Any]:
    """A file goes by its own name where that is enough, so a shared page shows no folders."""
    paths = {os.fspath(log) for log in logs if _is_path(log)}
    uses = Counter(Path(path).name for path in paths)
    named = {}
    for number, log in enumerate(logs, 1):
        if _is_path(log):
            named[Path(log).name if uses[Path(log).name] == 1 else os.fspath(log)] = log
        else:
            named[_UNNAMED if len(logs) == 1 else f"{_UNNAMED} {number}"] = log
    return named


def _read(source: Any) -> Log:
    if isinstance(source, Log):
        return source
    if _is_path(source):
        return read_log(source)
    log = Log()
    for item in source if isinstance(source, Iterable) else [source]:
        if not _is_result(item):
            raise DetectError(
                f"a log must be a path, AttackRecords or AttackResults, not {brief(item)}."
            )
        log.append(item if isinstance(item, AttackRecord) else record_of(item))
    return log


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_result(item: object) -> bool:
    return isinstance(item, AttackRecord) or hasattr(item, "perturbed_result")
