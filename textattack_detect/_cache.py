"""Where fits and other results worth keeping are cached."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parent
# All else counts, so a new file cannot be missed. `tests/test_layers.py` shows that no fit or score
# can import these.
_AFTER_SCORING = (
    *("recipes", "_plugin", "_cli", "_tables", "_report"),
    *("_leaderboard", "_audit", "_service"),
)


def cache_root() -> Path:
    host_cache = Path(os.environ.get("TA_CACHE_DIR", "~/.cache/textattack"))
    return Path(os.environ.get("TEXTATTACK_DETECT_CACHE", host_cache / "detect")).expanduser()


def key_of(determined_by: object) -> str:
    """A name for a result, from everything (as JSON) that determines it."""
    description = json.dumps(determined_by, sort_keys=True)
    return hashlib.sha256(description.encode()).hexdigest()[:32]


def cache_path(kind: str, determined_by: object) -> Path:
    return cache_root() / kind / key_of(determined_by)


@functools.cache
def code_digest() -> str:
    """Of the code that a fit or a figure can depend on. A version number misses most commits."""
    files = [*_PACKAGE.rglob("*.py"), *_PACKAGE.glob("_resources/*.txt")]
    return source_digest(
        path for path in files if path.relative_to(_PACKAGE).parts[0] not in _AFTER_SCORING
    )


def source_digest(files: Iterable[Path]) -> str:
    """The same wherever the files lie, and whatever ends their lines."""
    return key_of(sorted(path.read_text("utf-8", "replace") for path in files))
