"""The cache of fits and other results: where it lies, what names an entry, and its size limit.

The user chooses its folder, so only entries with names like ours are ever deleted.
"""

import contextlib
import functools
import hashlib
import json
import math
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from textattack_detect._errors import DetectError

_PACKAGE = Path(__file__).parent

_KINDS = ("detectors", "paraphrases", "translators", "word-vectors")
_RETIRED_KINDS = ("fits", "sea")
"""The first release wrote these. They are no longer read, and hold rare words of users' texts."""
LIMIT_VARIABLE = "TEXTATTACK_DETECT_CACHE_GB"
_DEFAULT_GB = 5
# An entry's name, or that of a draft which a killed run has left.
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}|\.[0-9a-f]{32}\.[0-9a-f]{8}(\.earlier)?")


class CacheEntry(NamedTuple):
    last_used: float
    path: Path
    size: int


def cache_root() -> Path:
    host_cache = Path(os.environ.get("TA_CACHE_DIR", "~/.cache/textattack"))
    return Path(os.environ.get("TEXTATTACK_DETECT_CACHE", host_cache / "detect")).expanduser()


def key_of(determined_by: object) -> str:
    """Return a name for a result: the hash of everything that determines it, given as JSON."""
    description = json.dumps(determined_by, sort_keys=True)
    return hashlib.sha256(description.encode()).hexdigest()[:32]


def cache_path(kind: str, determined_by: object) -> Path:
    return cache_root() / kind / key_of(determined_by)


@functools.cache
def code_digest() -> str:
    """Hash the package's code, for caches that may be lost. Stored results go by versions."""
    return source_digest([*_PACKAGE.rglob("*.py"), *_PACKAGE.glob("_resources/*.txt")])


def source_digest(files: Iterable[Path]) -> str:
    """Hash the files' text. Neither their paths nor their line ends change the hash."""
    return key_of(sorted(path.read_text("utf-8", "replace") for path in files))


def size_limit() -> float:
    given = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if 0 <= (gigabytes := float(given.lower().removesuffix("gb"))) < math.inf:
            return gigabytes * 1e9
    raise DetectError(f"{LIMIT_VARIABLE} must be a number of gigabytes, such as 5: {given!r}.")


def cache_entries() -> list[CacheEntry]:
    """Return our entries, the least recently used first."""
    found = []
    for path in (
        path for kind in (*_KINDS, *_RETIRED_KINDS) for path in (cache_root() / kind).glob("*")
    ):
        if _ENTRY_NAME.fullmatch(path.name):
            with contextlib.suppress(OSError):  # Another run may be replacing it.
                files = list(path.iterdir()) if path.is_dir() else [path]
                size = sum(file.stat().st_size for file in files)
                found.append(CacheEntry(path.stat().st_mtime, path, size))
    return sorted(found)


def note_use(path: Path) -> None:
    """Mark an entry as just used, so that it is deleted last."""
    with contextlib.suppress(OSError):
        os.utime(path)


def make_room(keep: Path | None = None) -> None:
    """Delete retired entries, and the oldest others until the rest fit, but never `keep`."""
    found = cache_entries()
    excess = sum(entry.size for entry in found) - size_limit()
    for entry in found:
        is_due = excess > 0 or entry.path.parent.name in _RETIRED_KINDS
        if is_due and entry.path != keep and remove_entry(entry):
            excess -= entry.size


def remove_entry(entry: CacheEntry) -> bool:
    with contextlib.suppress(OSError):
        shutil.rmtree(entry.path) if entry.path.is_dir() else entry.path.unlink()
    return not entry.path.exists()
