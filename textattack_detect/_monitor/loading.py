"""Open a monitor's folder, and refuse one that would not give the verdicts it was saved with."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import safetensors

from textattack_detect._defaults import is_described
from textattack_detect._errors import DetectError, Halt, first_line, without_advice
from textattack_detect._io import scripts, storage
from textattack_detect._likeness.profile import Profile
from textattack_detect._likeness.rarity import Rarity
from textattack_detect._models import hub
from textattack_detect._models.batch import Batch
from textattack_detect._models.black_boxes import OutputKind
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import migrations, registry
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import MIXTURES
from textattack_detect._monitor.manifest import (
    ARRAYS,
    FORMAT,
    MANIFEST,
    MODEL,
    VERSION,
    DetectorEntry,
    Manifest,
    state_key,
)
from textattack_detect._monitor.state import (
    Calibration,
    MonitorState,
    SavedState,
    SeenTexts,
    secret_of,
)
from textattack_detect._settings import explained
from textattack_detect._text.allow_list import AllowList
from textattack_detect.detectors import EARLIER_METHODS
from textattack_detect.detectors._base import Detector

_Classes = list[type[Detector]]


def require_monitor(folder: str | Path) -> None:
    storage.recover(storage.expanded(folder).resolve())
    if not (storage.expanded(folder) / MANIFEST).is_file():
        raise DetectError(f"{folder} is not a saved monitor: it has no {MANIFEST}.")


def load(folder: Path, model: Any, detectors: Iterable[registry.Choice]) -> MonitorState:
    classes = _classes_of(detectors)
    return hub.however_fitted(lambda: _load(folder, model, classes))


def load_outdated(folder: Path, model: Any, detectors: Iterable[registry.Choice]) -> MonitorState:
    """Open a monitor with a victim that has changed. It gives no right verdict until a refit."""
    return _load(folder, model, _classes_of(detectors), is_outdated=True)


def _classes_of(detectors: Iterable[registry.Choice]) -> _Classes:
    return [
        registry.detector_class(d) if isinstance(d, str) else d if isinstance(d, type) else type(d)
        for d in detectors
    ]


def _load(
    folder: Path, model: Any, classes: _Classes, *, is_outdated: bool = False
) -> MonitorState:
    with _opening(folder):
        # The key is taken first, so that a save during the load counts as a later change.
        key = state_key(folder)
        manifest, arrays, version = _read(folder)
        changed = manifest.victim_source if is_outdated else None
        revisions = {name: own for name, own in manifest.revisions.items() if name != changed}
        with hub.pinned(revisions):
            state = _state(manifest, arrays, folder, model, classes)
            if not is_outdated:
                state = _verified(state, version, manifest.victim_outputs)
    folders = {folder.resolve(): SavedState(key or "", state.allow_list)}
    return dataclasses.replace(state, revisions=revisions, folders=folders)


def _verified(state: MonitorState, version: int, kind: OutputKind | None) -> MonitorState:
    if version < 3:
        return migrations.migrated(state, version, _require_unchanged)
    state = dataclasses.replace(state, victim=as_stored(state.victim, state, kind))
    _require_unchanged(state)
    return state


def as_stored(victim: Victim, state: MonitorState, kind: OutputKind | None) -> Victim:
    """Return a black box with its outputs read as they were at the fit.

    The same classifier in another form, such as a function for a pipeline, may have another scale.
    """
    if victim.black_box is None or kind is None:
        return victim
    others = (kind.model_copy(update={"scale": scale}) for scale in ("probabilities", None))
    return state.identity.matched(victim, state.probes, [kind, *others])


def manifest_of(folder: Path) -> Manifest:
    """Read a monitor's manifest without loading any model."""
    with _opening(folder):
        return _read(folder)[0]


def calibrations_of(folder: Path) -> list[Calibration]:
    with _opening(folder):
        return _calibrations(*_read(folder)[:2])


def memory_key_of(folder: Path) -> str:
    with _opening(folder):
        return _memory_key(*_read(folder)[:2])


@contextlib.contextmanager
def _opening(folder: Path) -> Iterator[None]:
    require_monitor(folder)
    try:
        yield
    except pydantic.ValidationError as error:
        raise _refusal(folder, f"is damaged ({explained(error)[:-1]}).") from None
    except Halt:
        raise
    except DetectError as error:
        advice = "The monitor needs it there; restore it, or fit the monitor again."
        message = without_advice(str(error), "--detector-setting.*", advice)
        raise DetectError(message) from error.__cause__
    except (OSError, LookupError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise _refusal(folder, f"is damaged ({first_line(error)}); fit it again.") from error


def _refusal(folder: Path, problem: str) -> DetectError:
    return DetectError(f"the monitor in {folder} {problem}")


def _read(folder: Path) -> tuple[Manifest, storage.Arrays, int]:
    stored = json.loads((folder / MANIFEST).read_bytes())
    if stored["format"] != FORMAT:
        raise DetectError(f"{folder} is not a saved monitor.")
    if (version := stored["version"]) > VERSION:
        raise DetectError(
            f"the monitor in {folder} has format version {version}, and this release reads up to "
            f"{VERSION}. Upgrade textattack-detect."
        )
    arrays = storage.load_arrays(folder / ARRAYS)
    if version == 1:
        stored, arrays = migrations.in_second_format(stored, arrays)
    return Manifest.model_validate(stored), arrays, version


def _state(
    manifest: Manifest, arrays: storage.Arrays, folder: Path, model: Any, classes: _Classes
) -> MonitorState:
    def placed(value: Any) -> Any:
        """Return a setting, with a missing path looked for where it lay beside the monitor."""
        if isinstance(value, list):
            return list(map(placed, value))
        if not isinstance(value, str) or value not in manifest.places or Path(value).exists():
            return value
        moved = (folder / manifest.places[value]).resolve()
        return str(moved) if moved.exists() else value

    fitted = []
    for stored in manifest.detectors:
        kind = _class_of(stored, classes, folder)
        entry = migrations.in_todays_method(stored, kind)
        settings = {key: placed(value) for key, value in entry.settings.items()}
        detector = registry.configured(registry.new(kind), settings, entry.name)
        detector.seed = manifest.seed
        fitted.append(Fitted.restored(detector, entry, arrays))
    *earlier, current = _calibrations(manifest, arrays)
    hashes = {str(role): arrays[f"seen/{role}"] for role in manifest.sizes}
    if model is None and (source := placed(manifest.victim_source)):
        model = source
        if is_described(source):
            model = Victim.described(source, manifest.head, by_monitor=True)
    state = MonitorState(
        victim=_victim(manifest, folder, model),
        identity=manifest.victim,
        probes=list(manifest.probes),
        fitted=fitted,
        calibration=current.calibration,
        calibration_source=manifest.calibration_source,
        baseline=current.baseline,
        seen=SeenTexts(hashes, frozenset(manifest.common_words)),
        fpr=manifest.fpr,
        seed=manifest.seed,
        versions=manifest.versions,
        revisions=manifest.revisions,
        allow_list=AllowList.of(manifest.allow_list),
        fitted_as=manifest.fitted_as,
        earlier=tuple(earlier),
        memory_profile=functools.cache(_profile_reader(manifest, arrays)),
        memory_key=_memory_key(manifest, arrays),
    )
    return migrations.as_fitted(state)


def _profile_reader(manifest: Manifest, arrays: storage.Arrays) -> Callable[[], Profile]:
    if (entry := manifest.memory) is None:
        # The last probes are mixtures of the reference's words.
        return functools.partial(Profile.guessed, manifest.probes[-MIXTURES:])
    columns = arrays["memory/checksums"].tolist(), arrays["memory/shares"].tolist()
    rarity = Rarity(entry.language, dict(zip(*columns, strict=True)))
    return functools.partial(Profile, rarity, entry.threshold, entry.texts)


def _memory_key(manifest: Manifest, arrays: storage.Arrays) -> str:
    return manifest.memory.key if manifest.memory else secret_of(arrays["seen/fit"])


def _calibrations(manifest: Manifest, arrays: storage.Arrays) -> list[Calibration]:
    earlier = enumerate(manifest.earlier_calibrations)
    places = {f"earlier/{number}/": (entry.source, entry.fpr) for number, entry in earlier}
    places[""] = manifest.calibration_source, manifest.fpr
    columns, found = ["baseline", *(f"calibration/{e.name}" for e in manifest.detectors)], []
    for start, (source, fpr) in places.items():
        scores = np.stack([arrays[start + column] for column in columns], axis=1)
        size = len(scores) if start else manifest.sizes["calibration"]
        if not (np.isfinite(scores).all() and len(scores) == size >= texts_needed(fpr)):
            raise ValueError("its calibration scores do not fit its manifest")
        hashes = arrays[f"{start}seen/calibration"]
        found.append(Calibration(scores[:, 1:], scores[:, 0], hashes, source, fpr))
    return found


def _class_of(entry: DetectorEntry, given: _Classes, folder: Path) -> type[Detector]:
    named = [kind for kind in given if kind.name.lower() == entry.name]
    named = named or [_own_class(entry, folder)]
    earlier = [kind for kind in EARLIER_METHODS if registry.BUILT_IN[kind.name] in named]
    for kind in (*named, *earlier):
        if kind.method_version == migrations.in_todays_method(entry, kind).method_version:
            return kind
    newest = max(kind.method_version for kind in named)
    remedy = "Upgrade it" if entry.method_version > newest else "Pass that class as `detectors`"
    raise DetectError(
        f"{entry.name} was fitted with its method version {entry.method_version}, and the one "
        f"here has {newest}. {remedy}, or fit the monitor again."
    )


def _own_class(entry: DetectorEntry, folder: Path) -> type[Detector]:
    remedy = "Name it: --detector FILE.py:Class, or Monitor.load(folder, detectors=[Class])."
    if (script := entry.script) is None:
        if entry.name not in registry.names():
            raise DetectError(f"the monitor has the unknown detector {entry.name!r}. {remedy}")
        return registry.detector_class(entry.name)
    if not scripts.may_run(Path(script.rpartition(":")[0]), entry.script_digest, folder):
        raise DetectError(f"the monitor needs {script}, which has changed or is gone. {remedy}")
    return registry.detector_class(script)


def _victim(manifest: Manifest, folder: Path, model: Any) -> Victim:
    again = "Pass it again: Monitor.load(folder, model=...), or --model-from-file."
    if model is None and (script := manifest.victim_script):
        if not scripts.may_run(Path(script.file), script.digest, folder):
            raise _refusal(folder, f"needs {script.file}, which has changed or is gone. {again}")
        model = Victim.from_script(str(script), manifest.head)
    if model is None and not manifest.victim_bundled:
        name = manifest.victim.name
        raise _refusal(folder, f"was fitted for {name}, which it cannot store. {again}")
    victim = Victim.of(folder / MODEL if model is None else model, manifest.head)
    if victim.head != manifest.head:
        raise _refusal(folder, "was fitted with no protected class or threshold.")
    return victim.without_companions()


def _require_unchanged(state: MonitorState) -> None:
    probes = Batch.of_probes(state.probes, state.victim)
    state.identity.require_same(state.victim, probes)
    for fitted in state.fitted:
        with registry.blaming(fitted.name):
            fitted.detector.prepare(probes)
        if not (fitted.reproduces(probes) or state.victim.varies(probes.texts[0])):
            raise DetectError(
                f"{fitted.name} no longer gives the scores that it was saved with: its settings, "
                "or a model or file that it loads, have changed. Fit the monitor again."
            )
