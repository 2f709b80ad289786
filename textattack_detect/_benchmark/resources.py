"""Models and files that settings name: where they are, what identifies them, what is published."""

import contextlib
import hashlib
import platform
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from textattack_detect._benchmark.suite import TUNED


def each_name(value: Any, change: Callable[[str], Any]) -> Any:
    """Apply `change` to every string of a setting, or of a table of them."""
    if isinstance(value, Mapping):
        return {key: each_name(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [each_name(item, change) for item in value]
    if not isinstance(value, str):
        return value
    parts = [part.strip() for part in value.split(",")]
    changed = list(map(change, parts))
    # Text that names nothing keeps its spacing.
    return value if changed == parts else ",".join(map(str, changed))


def exists(path: Path) -> bool:
    """A setting may be any text, also one too long for a file's name."""
    with contextlib.suppress(OSError):
        return path.exists()
    return False


def identity(name: str) -> str:
    """A hash of a local file's or folder's content, the same on every machine; else the name."""
    summary, path = hashlib.sha256(), Path(name)
    if not (path.is_absolute() and exists(path)):
        return name
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as content:
                summary.update(hashlib.file_digest(content, "sha256").digest())
    return summary.hexdigest()


def public_name(name: str) -> str:
    """Results get published, so they show no folder. A tuned model gets its name back."""
    if not Path(name).is_absolute():
        return name
    return re.sub(r"^(.*)-[0-9a-f]{32}$", rf"{TUNED}\1", Path(name).name)


def machine() -> str:
    """What times were measured on."""
    import torch

    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"one {platform.machine()} thread, {torch.backends.cpu.get_cpu_capability()}"
