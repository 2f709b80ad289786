"""Where fits and other results worth keeping are cached."""

import contextlib
import hashlib
import json
import os
from pathlib import Path


def cache_folder(kind: str) -> Path:
    host_cache = Path(os.environ.get("TA_CACHE_DIR", "~/.cache/textattack"))
    root = Path(os.environ.get("TEXTATTACK_DETECT_CACHE", host_cache / "detect")).expanduser()
    with contextlib.suppress(OSError):  # Whoever writes there deals with a read-only home.
        (root / kind).mkdir(parents=True, exist_ok=True)
    return root / kind


def key_of(determined_by: object) -> str:
    """A name for a result, from everything (as JSON) that determines it."""
    description = json.dumps(determined_by, sort_keys=True)
    return hashlib.sha256(description.encode()).hexdigest()[:32]


def cache_path(kind: str, determined_by: object) -> Path:
    return cache_folder(kind) / key_of(determined_by)
