"""An audit's folder, and the record in it from which a stopped run continues."""

import contextlib
import hashlib
import json
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic

from textattack_detect._audit.budget import Sizes
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import records, storage
from textattack_detect._io.outputs import require_writable_folder, set_aside
from textattack_detect._io.records import AttackRecord
from textattack_detect._io.storage import only_writer
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.identity import differ_by_noise
from textattack_detect._monitor.loading import manifest_of
from textattack_detect._monitor.manifest import ARRAYS, MANIFEST
from textattack_detect._text import Text, in_chunks
from textattack_detect.detectors import Softmax

PAGE = "index.html"
FIGURES = "audit.json"
GUARD = "guard"
LOGS = "logs"
CLEAN = "clean"
"""The name of the log of texts that nobody attacked."""
ON_GUARD = "-on-guard"
ON_MEMORY = "-on-memory"
"""These end the names of logs whose attacks were aimed at the guard, alone or with its memory."""
_PROGRESS = "progress.json"
# A probability may differ by this much in another batch, or on another processor.
_ROUNDING = 1e-3
# A victim whose answers vary must still give this share of the logged ones.
_REPEATED_SHARE = 0.75
_CHECKED_ON_ENDPOINTS = 20


class Progress(pydantic.BaseModel):
    format: Literal["textattack-detect/audit-progress"] = "textattack-detect/audit-progress"
    version: Literal[1, 2] = 2
    key: str
    """A hash of the model's weights, the data and the options that decide the results."""
    files: str | None = None
    """A hash of the victim's script and of what it read."""
    reactions: list[list[float]] | None = None
    """A black box's probabilities for edited texts. Version 1 has neither these nor `files`."""
    texts: int | None = None
    """How many of the texts are used, if a slow or capped model could not be asked about all."""
    is_capped: bool = False
    """Whether it began under a cap on queries, which makes the `reactions` fewer."""
    sizes: Sizes
    guard: str | None = None
    """A hash of the guard's files, once it is fitted."""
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
        """Hold the folder's lock. It lies inside, since a volume's parent may be read-only."""
        is_new = not self.path.exists()
        try:
            with only_writer(self.path / FIGURES):
                yield
        finally:
            if is_new:
                # This removes the folder only if it is still empty.
                with contextlib.suppress(OSError):
                    self.path.rmdir()

    def resume(self, key: str) -> bool:
        """Load the record of an earlier run, and return whether there is one to continue."""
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

    def earlier_texts(self) -> int | None:
        """Return how many texts the audit in this folder has used, if it has a guard."""
        with contextlib.suppress(OSError, ValueError):
            earlier = Progress.model_validate_json((self.path / _PROGRESS).read_bytes())
            return (earlier.texts or sys.maxsize) if self.guard.exists() else None
        return None

    def require_same_victim(self, victim: Victim, reactions: list[list[float]], like: Text) -> None:
        """Refuse to continue for a black box that has changed. The key covers only weights."""
        progress = self.progress
        if progress.version == 1 and (self.guard / MANIFEST).exists():
            # That version kept no hash of the model's files, so they must be older than its guard.
            fitted_at = (self.guard / ARRAYS).stat().st_mtime
            is_same = all(path.stat().st_mtime <= fitted_at for path in victim.inputs[1:])
            if (script := manifest_of(self.guard).victim_script) and victim.script:
                is_same &= script.digest == victim.script.digest
        else:
            then = progress.reactions or []
            reacts_alike = _is_close(then, reactions) or differ_by_noise(
                then, reactions, victim, like
            )
            is_same = progress.files == victim.files and reacts_alike
        if not is_same:
            raise self._refusal("is of an earlier state of the model, or of a file that it reads")
        for log in sorted((self.path / LOGS).glob("*.jsonl")) if victim.black_box else ():
            stored = {
                getattr(record, side): verdict
                for record in self.logged(log.stem)
                for side, verdict in record.detections.items()
            }
            texts = list(stored)[: _CHECKED_ON_ENDPOINTS if victim.is_remote else None]
            if not all(_repeats(victim, chunk, stored) for chunk in in_chunks(texts)):
                raise self._refusal(f"holds answers in {log.name} that the model no longer gives")
        progress.version, progress.files, progress.reactions = 2, victim.files, reactions

    def begin(self, key: str, sizes: Sizes, victim: Victim, reactions: list[list[float]]) -> None:
        """Start a new record. A stopped fit keeps its sizes, so the cache can still serve it."""
        with contextlib.suppress(OSError, ValueError):
            earlier = Progress.model_validate_json((self.path / _PROGRESS).read_bytes())
            if (earlier.key, earlier.sizes.seconds) == (key, sizes.seconds):
                sizes = earlier.sizes
        self.progress = Progress(key=key, files=victim.files, reactions=reactions, sizes=sizes)

    def charge(self, stage: str) -> None:
        """Add the time since the last charge to this stage, and save the record."""
        now, seconds = time.monotonic(), self.progress.seconds
        seconds[stage], self._since = round(seconds.get(stage, 0) + now - self._since, 3), now
        storage.write_whole(self.path / _PROGRESS, self.progress.model_dump_json(indent=1))

    def skip_time(self) -> None:
        """Leave the time since the last charge uncounted, as when a resumed run loads models."""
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

    def set_aside(self, name: str) -> None:
        """Keep a log under another name, so that its stage starts anew."""
        set_aside(self._log(name))
        self.progress.seconds.pop(name, None)

    def _log(self, name: str) -> Path:
        return self.path / LOGS / f"{name}.jsonl"

    def _guard_digest(self) -> str:
        content = b"".join((self.guard / name).read_bytes() for name in (MANIFEST, ARRAYS))
        return hashlib.sha256(content).hexdigest()[:32]

    def _refusal(self, problem: str) -> DetectError:
        return DetectError(
            f"the audit in {self.path} {problem}. Give another --out, or delete that folder."
        )


def _repeats(victim: Victim, texts: list[Text], verdicts: Mapping[Text, Any]) -> bool:
    """Whether the victim gives each text the class and the confidence of its logged verdict."""
    batch, logged = Batch.of_probes(texts, victim), [verdicts[text] for text in texts]
    sides = [victim.classes.side_of(verdict["prediction"]) for verdict in logged]
    doubts = [verdict["baseline_score"] for verdict in logged]
    is_same = batch.predictions == sides
    if is_same.all() and _is_close(doubts, Softmax().score(batch)):
        return True
    return victim.varies(texts[0]) and bool(is_same.mean() >= _REPEATED_SHARE)


def _is_close(then: Any, now: Any) -> bool:
    return np.shape(then) == np.shape(now) and np.allclose(then, now, atol=_ROUNDING)


def _is_ours(progress: Path) -> bool:
    with contextlib.suppress(OSError, LookupError, TypeError, ValueError):
        found = json.loads(progress.read_bytes())["format"]
        return bool(found == Progress.model_fields["format"].default)
    return False
