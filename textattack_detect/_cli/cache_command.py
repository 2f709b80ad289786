"""`textattack-detect cache`."""

import argparse

from textattack_detect._cache import cache_root
from textattack_detect._console import printable
from textattack_detect._errors import DetectError
from textattack_detect._io import cache_space


def run(arguments: argparse.Namespace) -> None:
    entries, place = cache_space.entries(), printable(str(cache_root()))
    size = _megabytes(sum(entry.size for entry in entries))
    if arguments.action == "clear":
        if kept := [entry for entry in entries if not cache_space.remove(entry)]:
            raise DetectError(f"cannot delete {kept[0].path}. Check the folder's permissions.")
        print(f"Deleted {size} from {place}.")
        return
    print(f"{place} holds {size}, and may hold {_megabytes(cache_space.limit())}.")
    for kind in dict.fromkeys(entry.path.parent.name for entry in entries):
        own = [entry.size for entry in entries if entry.path.parent.name == kind]
        print(f"  {kind}: {len(own):,}, {_megabytes(sum(own))}")


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"
