"""Read and change a saved monitor's allow-list. Neither needs its models."""

import json
from collections.abc import Callable
from pathlib import Path

from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._io.locks import only_writer
from textattack_detect._monitor.loading import manifest_of
from textattack_detect._monitor.manifest import MANIFEST
from textattack_detect._text.allow_list import AllowList


def stored_list(folder: Path) -> AllowList:
    """From the manifest alone, so that the list outlives damage to the monitor's other files."""
    try:
        return AllowList.of(json.loads((folder / MANIFEST).read_bytes()).get("allow_list", ()))
    except (AttributeError, OSError, TypeError, ValueError) as error:
        raise DetectError(f"cannot read the allow-list in {folder}: {first_line(error)}.") from None


def change_list(folder: Path, change: Callable[[AllowList], AllowList]) -> AllowList:
    with only_writer(folder, wait=True):
        manifest_of(folder)  # A damaged monitor, or one of a later release, is not written to.
        changed = change(stored_list(folder))
        stored = json.loads((folder / MANIFEST).read_bytes()) | {"allow_list": changed.entries}
        storage.write_whole(folder / MANIFEST, json.dumps(stored, indent=1))
    return changed
