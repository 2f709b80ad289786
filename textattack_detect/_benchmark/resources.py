"""Models and files that settings name: where they are, what identifies them, what is published."""

import hashlib
import platform
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


def each_name(value: Any, change: Callable[[str], Any]) -> Any:
    """Apply `change` to every string of a setting, or of a table of them."""
    if isinstance(value, Mapping):
        return {key: each_name(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [each_name(item, change) for item in value]
    if isinstance(value, str):
        return (
            ",".join(str(change(part.strip())) for part in value.split(","))
            if "," in value
            else change(value)
        )
    return value


def identity(name: str) -> str:
    """A hash of a local file's or folder's content, the same on every machine; else the name."""
    summary, path = hashlib.sha256(), Path(name)
    if not (path.is_absolute() and path.exists()):
        return name
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as content:
                summary.update(hashlib.file_digest(content, "sha256").digest())
    return summary.hexdigest()


def public_name(name: str) -> str:
    """Results get published, so they show no folder of the machine."""
    return Path(name).name if Path(name).is_absolute() else name


def machine() -> str:
    """What times were measured on."""
    import torch

    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    return f"one {platform.machine()} thread, {torch.backends.cpu.get_cpu_capability()}"
