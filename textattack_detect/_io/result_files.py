"""The files of a results folder. Reading them needs no model and no heavy import."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textattack_detect._defaults import DETECTOR_METHODS, RESULTS_VERSION
from textattack_detect._errors import DetectError, first_line

VERSION = 1
SUITE_FILE = "suite.json"
"""This file names the tasks and seeds that the suite has now."""
COSTS_FILE = "costs.json"
"""This file lies beside a task.json, and holds its detectors' times from one run."""
REGIMES = {"default": "no attack log", "same": "same attack", "left_out": "attack left out"}
"""What a supervised detector can be trained on. Other detectors have only "default"."""

_PREFIX = "textattack-detect/benchmark-"
_LATER_VERSIONS = {"attack-edits": 2}
_MAX_BYTES = 50_000_000
_NUMBER_LIST = re.compile(r"(?<=\[)\n[-\d.e,\s]+(?=\])")


def stamped(kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": _PREFIX + kind, "version": VERSION, **content}


def as_json(kind: str, content: Mapping[str, Any]) -> str:
    """Return the file's text, indented for a readable diff, with lists of numbers on one line."""
    text = json.dumps(stamped(kind, content), indent=1, default=str)
    return _NUMBER_LIST.sub(lambda found: "".join(found[0].split()), text) + "\n"


def read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"over the limit of {_MAX_BYTES:,} bytes")
        content: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DetectError(f"cannot read {path} ({first_line(error)}).") from None
    require_readable(content, path)
    return content


def kind_of(content: Mapping[str, Any]) -> str:
    return str(content["format"]).removeprefix(_PREFIX)


def is_current(path: Path, key: str) -> bool:
    """Return whether the file holds the result with this key.

    A missing or damaged file does not, and is made again. A file from a later release raises an
    error, so that it is never replaced.
    """
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    require_readable(content, path)
    return bool(content.get("key") == key)


def is_stale(content: Mapping[str, Any]) -> bool:
    """Return whether a detector's or a transfer's result is of another version than today's."""
    method = DETECTOR_METHODS.get(content.get("built_in", content.get("detector")))
    is_other_method = method is not None and content.get("method_version", method) != method
    return is_other_method or content.get("code") != RESULTS_VERSION


def is_understated(content: Mapping[str, Any], protects: bool) -> bool:
    """Return whether the guarded accuracy comes from a rule that let a guard unblock a text.

    Results without `verdict_rule` had that fault. It showed only where a guard changed answers.
    """
    cells = (cell.get("accuracy", {}) for cell in content["cells"].values())
    changes = any(own.get("attacked") != own.get("attacked_guarded") for own in cells)
    return protects and changes and "verdict_rule" not in content


def require_readable(content: Any, path: Path) -> None:
    if not (isinstance(content, dict) and str(content.get("format")).startswith(_PREFIX)):
        raise DetectError(f"{path} is not a benchmark result of textattack-detect.")
    newest = _LATER_VERSIONS.get(kind_of(content), VERSION)
    if content.get("version") not in range(1, newest + 1):
        raise DetectError(
            f"{path} has format version {content.get('version')!r}, and this release reads up to "
            f"{newest}. Upgrade textattack-detect."
        )
