"""Read and change a saved monitor's allow-list. Neither needs its models."""

import json
from collections.abc import Callable
from pathlib import Path

from textattack_detect._io import storage
from textattack_detect._io.locks import only_writer
from textattack_detect._monitor.loading import manifest_of
from textattack_detect._monitor.manifest import MANIFEST
from textattack_detect._text.allow_list import AllowList


def stored_list(folder: Path) -> AllowList:
    return AllowList.of(manifest_of(folder).allow_list)


def change_list(folder: Path, change: Callable[[AllowList], AllowList]) -> AllowList:
    with only_writer(folder, wait=True):
        changed = change(stored_list(folder))
        stored = json.loads((folder / MANIFEST).read_bytes()) | {"allow_list": changed.entries}
        storage.write_whole(folder / MANIFEST, json.dumps(stored, indent=1))
    return changed
