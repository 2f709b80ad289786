"""Hold the cache to its size. The user chooses its folder, so only our own entries are touched."""

import contextlib
import math
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from textattack_detect._cache import cache_root
from textattack_detect._errors import DetectError

KINDS = ("detectors", "paraphrases", "translators", "word-vectors")
RETIRED_KINDS = ("fits", "sea")
"""Of the first release. They are no longer read, and hold rare words of users' texts."""
LIMIT_VARIABLE = "TEXTATTACK_DETECT_CACHE_GB"
_DEFAULT_GB = 5
# With the drafts that a killed run leaves.
_NAME = re.compile(r"[0-9a-f]{32}|\.[0-9a-f]{32}\.[0-9a-f]{8}(\.earlier)?")


class Entry(NamedTuple):
    last_used: float
    path: Path
    size: int


def limit() -> float:
    """In bytes."""
    given = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if 0 <= (gigabytes := float(given.lower().removesuffix("gb"))) < math.inf:
            return gigabytes * 1e9
    raise DetectError(f"{LIMIT_VARIABLE} must be a number of gigabytes, such as 5: {given!r}.")


def entries(kinds: tuple[str, ...] = (*KINDS, *RETIRED_KINDS)) -> list[Entry]:
    """Those that were used longest ago come first."""
    found = []
    for path in (path for kind in kinds for path in (cache_root() / kind).glob("*")):
        if _NAME.fullmatch(path.name):
            with contextlib.suppress(OSError):  # Another run may be replacing it.
                files = list(path.iterdir()) if path.is_dir() else [path]
                size = sum(file.stat().st_size for file in files)
                found.append(Entry(path.stat().st_mtime, path, size))
    return sorted(found)


def note_use(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def make_room(keep: Path | None = None) -> None:
    """Delete the oldest entries until the rest fit. `keep` is in use."""
    found = entries()
    excess = sum(entry.size for entry in found) - limit()
    for entry in found:
        if excess > 0 and entry.path != keep and remove(entry):
            excess -= entry.size


def remove(entry: Entry) -> bool:
    with contextlib.suppress(OSError):
        shutil.rmtree(entry.path) if entry.path.is_dir() else entry.path.unlink()
    return not entry.path.exists()
