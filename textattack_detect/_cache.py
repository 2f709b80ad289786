"""Where fits and other results worth keeping are cached."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parent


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
    """A hash of the package's code, for caches that may be lost. Results go by versions."""
    return source_digest([*_PACKAGE.rglob("*.py"), *_PACKAGE.glob("_resources/*.txt")])


def source_digest(files: Iterable[Path]) -> str:
    """The same wherever the files lie, and whatever ends their lines."""
    return key_of(sorted(path.read_text("utf-8", "replace") for path in files))
