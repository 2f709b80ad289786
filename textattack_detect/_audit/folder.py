"""An audit's folder, and the record in it from which a stopped run continues."""

import contextlib
import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import pydantic

from textattack_detect._audit.sizes import Sizes
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import records, storage
from textattack_detect._io.locks import only_writer
from textattack_detect._io.outputs import require_writable_folder
from textattack_detect._io.records import AttackRecord
from textattack_detect._monitor.manifest import ARRAYS, MANIFEST

PAGE, FIGURES, GUARD, LOGS = "index.html", "audit.json", "guard", "logs"
_PROGRESS = "progress.json"


class Progress(pydantic.BaseModel):
    format: Literal["textattack-detect/audit-progress"] = "textattack-detect/audit-progress"
    version: Literal[1] = 1
    key: str
    """Of the model, the data and the options that decide the results."""
    sizes: Sizes
    guard: str | None = None
    """A hash of its files, once it is fitted."""
    seconds: dict[str, float] = {}
    """By stage, over all runs."""


class Folder:
    progress: Progress

    def __init__(self, path: Path, started: float) -> None:
        """`started` is when this run began, on the monotonic clock."""
        self.path, self.guard, self._since = path, path / GUARD, started
        if path.exists() and not path.is_dir():
            raise DetectError(f"--out takes a folder, and {path} is a file.")
        require_writable_folder(path / PAGE, "--out")
        names = (PAGE, FIGURES, GUARD, LOGS, _PROGRESS)
        taken = [name for name in names if (path / name).exists()]
        if taken and not _is_ours(path / _PROGRESS):
            raise DetectError(f"{path / taken[0]} would be overwritten. Give another --out.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The lock lies inside, as the folder may be a volume whose parent is read-only."""
        is_new = not self.path.exists()
        try:
            with only_writer(self.path / FIGURES):
                yield
        finally:
            if is_new:
                with contextlib.suppress(OSError):  # Unless it has stayed empty.
                    self.path.rmdir()

    def resume(self, key: str) -> bool:
        """False if nothing is there to continue."""
        storage.recover(self.guard.resolve())
        if not self.guard.exists() and not (self.path / LOGS).exists():
            return False
        try:
            self.progress = Progress.model_validate_json((self.path / _PROGRESS).read_bytes())
            is_changed = self.progress.guard not in (None, self._guard_digest())
        except (OSError, ValueError) as error:
            raise self._refusal(f"cannot be continued ({first_line(error)})") from None
        if self.progress.key != key:
            raise self._refusal("is of another model, other data or other options")
        if is_changed:
            raise self._refusal("has a guard that was changed afterwards")
        return True

    def begin(self, key: str, sizes: Sizes) -> None:
        """A stopped fit keeps its sizes, so that the cache may still hold its work."""
        with contextlib.suppress(OSError, ValueError):
            earlier = Progress.model_validate_json((self.path / _PROGRESS).read_bytes())
            if (earlier.key, earlier.sizes.seconds) == (key, sizes.seconds):
                sizes = earlier.sizes
        self.progress = Progress(key=key, sizes=sizes)

    def charge(self, stage: str) -> None:
        """Add the time since the last charge to this stage, and save the record."""
        now, seconds = time.monotonic(), self.progress.seconds
        seconds[stage], self._since = round(seconds.get(stage, 0) + now - self._since, 3), now
        storage.write_whole(self.path / _PROGRESS, self.progress.model_dump_json(indent=1))

    def skip_time(self) -> None:
        """Loading again after a stop does not shorten the attacks."""
        self._since = time.monotonic()

    def note_guard(self) -> None:
        self.progress.guard = self._guard_digest()

    def logged(self, name: str) -> list[AttackRecord]:
        path = self._log(name)
        try:
            lines = path.read_bytes().splitlines() if path.exists() else []
            return [records.from_object(json.loads(line)) for line in lines]
        except ValueError as error:
            raise DetectError(f"{path} is damaged ({first_line(error)}). Delete it.") from None

    def log(self, name: str, found: list[AttackRecord]) -> None:
        storage.write_whole(self._log(name), "".join(map(records.to_line, found)))

    def _log(self, name: str) -> Path:
        return self.path / LOGS / f"{name}.jsonl"

    def _guard_digest(self) -> str:
        content = b"".join((self.guard / name).read_bytes() for name in (MANIFEST, ARRAYS))
        return hashlib.sha256(content).hexdigest()[:32]

    def _refusal(self, problem: str) -> DetectError:
        return DetectError(
            f"the audit in {self.path} {problem}. Give another --out, or delete that folder."
        )


def _is_ours(progress: Path) -> bool:
    try:
        return bool(
            json.loads(progress.read_bytes())["format"] == Progress.model_fields["format"].default
        )
    except (OSError, LookupError, TypeError, ValueError):
        return False
