"""Write a monitor's folder or its allow-list. A save destroys nothing that the monitor loads."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import safetensors

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._io.outputs import require_writable_folder
from textattack_detect._io.storage import only_writer
from textattack_detect._models.batch import Batch
from textattack_detect._models.encoder import Encoder
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry
from textattack_detect._monitor.fitted import Fitted, columns
from textattack_detect._monitor.loading import calibrations_of, manifest_of, memory_key_of
from textattack_detect._monitor.manifest import (
    ARRAYS,
    MANIFEST,
    MODEL,
    DetectorEntry,
    Manifest,
    is_bundled_model,
    state_key,
)
from textattack_detect._monitor.state import MonitorState, SavedState, kept
from textattack_detect._text.allow_list import AllowList
from textattack_detect.detectors._base import Detector


def require_replaceable(folder: Path, detectors: Iterable[Detector] = ()) -> None:
    """Refuse a folder that holds any file of the user's, since saving replaces it whole."""
    if folder.exists() and not folder.is_dir():
        raise DetectError(f"{folder} is a file; a monitor is saved as a folder.")
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    own = {MANIFEST, ARRAYS, MODEL} if _has_bundled(folder) else {MANIFEST, ARRAYS}
    if names and not {MANIFEST, ARRAYS} <= names <= own:
        raise DetectError(f"{folder} holds other files than a monitor's; give a new folder.")
    for path in _local_files(detectors):
        _require_outside(path, folder)
    require_writable_folder(folder, "saving the monitor")


def require_same_fit(folder: Path, detectors: Sequence[DetectorEntry]) -> None:
    """Refuse a folder whose monitor differs in more than its calibration and allow-list."""

    def is_same(one: DetectorEntry, other: DetectorEntry) -> bool:
        return (
            (one.name, one.training) == (other.name, other.training)
            and np.shape(one.probe_columns) == np.shape(other.probe_columns)
            and np.allclose(one.probe_columns, other.probe_columns, atol=1e-6)
        )

    if (folder / MANIFEST).exists():
        stored = manifest_of(folder).detectors
        if len(stored) != len(detectors) or not all(map(is_same, stored, detectors)):
            raise DetectError(f"{folder} holds another monitor; delete it, or give a new folder.")


def save(state: MonitorState, folder: Path, replace: bool | None) -> MonitorState:
    """Write the folder, and return the state as saved. `Monitor.save` describes `replace`."""
    with only_writer(folder, wait=True):
        storage.recover(folder.resolve())
        require_replaceable(folder, (fitted.detector for fitted in state.fitted))
        if not replace and (folder / MANIFEST).exists():
            state = _over_earlier(state, folder, replace is None)
        # The reviewers' decisions for this folder match only under its key, so a new fit keeps it.
        with contextlib.suppress(DetectError):
            state = dataclasses.replace(state, memory_key=memory_key_of(folder))
        victim = state.victim
        bundled = _bundled(victim)
        if victim.black_box is not None and _has_bundled(folder):
            raise DetectError(
                f"{victim.name} may load the weights in {folder / MODEL}, which saving there would "
                "delete; give a new folder."
            )
        if bundled is None and victim.encoder is not None:
            _require_outside(victim.source or victim.name, folder)
        manifest, arrays = _stored(state, folder, bundled is not None)
        try:
            with storage.replacing_folder(folder.resolve()) as draft:
                (draft / MANIFEST).write_text(json.dumps(manifest.model_dump(), indent=1))
                storage.save_arrays(draft / ARRAYS, arrays)
                if bundled is not None:
                    bundled.model.save_pretrained(draft / MODEL)
                    bundled.tokenizer.save_pretrained(draft / MODEL)
        except (OSError, safetensors.SafetensorError) as error:
            raise DetectError(
                f"cannot save the monitor to {folder}: {first_line(error)}."
            ) from error
        saved = SavedState(state_key(folder) or "", state.allow_list)
    return dataclasses.replace(state, folders={**state.folders, folder.resolve(): saved})


def _over_earlier(state: MonitorState, folder: Path, may_replace: bool) -> MonitorState:
    """Refuse to undo another program's work in the folder, and keep the words listed there."""
    known = state.folders.get(folder.resolve())
    if known and state_key(folder) not in (known.key, None):
        raise DetectError(
            f"the monitor in {folder} was fitted or calibrated anew after this one was loaded, so "
            "nothing was saved. Start again from the new one, or save to another folder."
        )
    if not (known or may_replace):
        require_same_fit(folder, [fitted.stored()[0] for fitted in state.fitted])
        # Undoing this save should bring back the folder's own threshold.
        state = dataclasses.replace(state, earlier=kept(calibrations_of(folder)))
    try:
        theirs = stored_list(folder).entries
    except DetectError as error:
        notice(f"{error} It is not kept.")
        return state
    before, ours = set(known.allow_list.entries if known else ()), state.allow_list.entries
    removed = before - (set(ours) & set(theirs))
    merged = AllowList.of(word for word in (*ours, *theirs) if word not in removed)
    return dataclasses.replace(state, allow_list=merged)


def _bundled(victim: Victim) -> Encoder | None:
    """Return the transformer that must be copied into the monitor's folder, if any.

    A model that was given in memory may differ from any on disk, and one that lies in another
    monitor's folder may be replaced there.
    """
    if victim.black_box is not None:
        return None
    source = Path(victim.source or "")
    unsafe = source.is_absolute() and (is_bundled_model(source) or not source.exists())
    return victim.encoder if victim.source is None or unsafe else None


def _stored(state: MonitorState, folder: Path, bundled: bool) -> tuple[Manifest, storage.Arrays]:
    arrays: storage.Arrays = {"baseline": state.baseline}
    arrays |= {f"seen/{role}": hashes for role, hashes in state.seen.hashes.items()}
    for number, earlier in enumerate(state.earlier):
        names = (f"calibration/{fitted.name}" for fitted in state.fitted)
        own: storage.Arrays = dict(zip(names, earlier.calibration.T, strict=True))
        own |= {"baseline": earlier.baseline, "seen/calibration": earlier.hashes}
        arrays |= {f"earlier/{number}/{name}": array for name, array in own.items()}
    profile = state.memory_profile()
    arrays["memory/checksums"] = np.array(checksums := sorted(profile.rarity.shares), np.uint32)
    arrays["memory/shares"] = np.array([profile.rarity.shares[own] for own in checksums], float)
    entries = []
    for fitted, scores in zip(state.fitted, state.calibration.T, strict=True):
        entry, own_arrays = fitted.stored()
        is_own = type(fitted.detector) not in registry.BUILT_IN.values()
        if is_own and not state.victim.varies(state.probes[0]):
            _require_loadable(fitted, entry, own_arrays, state)
        entries.append(entry)
        arrays |= own_arrays | {f"calibration/{fitted.name}": scores}
    source = None if bundled else state.victim.source
    paths = _local_files(fitted.detector for fitted in state.fitted)
    paths += [source] if source and Path(source).is_absolute() else []
    home = folder.resolve()
    manifest = Manifest.model_validate(
        {
            "fitted_as": state.fitted_as,
            "versions": state.versions,
            "victim": state.identity,
            "head": state.victim.classes.head,
            "victim_outputs": state.victim.black_box and state.victim.black_box.output_kind,
            "victim_source": source,
            "victim_bundled": bundled,
            "victim_script": None if bundled else state.victim.script,
            "revisions": state.revisions,
            "places": {p: os.path.relpath(p, home) for p in paths if Path(p).drive == home.drive},
            "fpr": state.fpr,
            "seed": state.seed,
            "calibration_source": state.calibration_source,
            "earlier_calibrations": [
                {"source": own.calibration_source, "fpr": own.fpr} for own in state.earlier
            ],
            "sizes": state.seen.sizes,
            "common_words": sorted(state.seen.common),
            "allow_list": state.allow_list.entries,
            "probes": state.probes,
            "detectors": entries,
            "memory": {
                "key": state.memory_key,
                "language": profile.rarity.language,
                "threshold": profile.threshold,
                "texts": profile.texts,
            },
        }
    )
    return manifest, arrays


def _require_loadable(
    fitted: Fitted, entry: DetectorEntry, arrays: storage.Arrays, state: MonitorState
) -> None:
    """Refuse a user's detector that would not load again with the same scores."""
    advice = (
        "Keep all that it learns in `state`, under keys that are strings, and give each setting "
        "a default."
    )
    plain = {key: fitted.detector.state[key] for key in entry.state}
    try:
        if _keys(plain) != _keys(entry.state):
            raise DetectError("JSON would turn a key in its state into a string.")
        twin = registry.configured(registry.new(type(fitted.detector)), entry.settings)
        twin.seed, probes = state.seed, Batch.of_probes(state.probes, state.victim)
        Fitted.restored(twin, entry.model_copy(deep=True), arrays)
        with registry.blaming(fitted.name):
            twin.prepare(probes)
        found, own = (
            columns(fitted.name, each, probes.of(probes.texts)) for each in (twin, fitted.detector)
        )
        if found.shape != own.shape or not np.allclose(found, own, rtol=1e-4, atol=1e-6):
            raise DetectError(
                "it would give other scores. If it draws random numbers, use `generator_for`."
            )
    except DetectError as error:
        cause = str(error).removeprefix(f"{fitted.name}: ")
        raise DetectError(f"{fitted.name} would not load again: {cause} {advice}") from error
    alone = [columns(fitted.name, twin, probes.part([row])) for row in range(len(probes))]
    if not fitted.agrees_with(np.concatenate(alone)):
        raise DetectError(
            f"{fitted.name} gives a text another score alone than among others, so no threshold "
            "can hold. Score each text on its own."
        )


def _keys(value: object) -> list[object]:
    if isinstance(value, dict):
        return [[key, _keys(item)] for key, item in value.items()]
    return list(map(_keys, value)) if isinstance(value, list | tuple) else []


def _local_files(detectors: Iterable[Detector]) -> list[str]:
    values = [value for each in detectors for value in registry.settings_of(each).values()]
    return [path for path in storage.named_paths(values) if Path(path).is_absolute()]


def _require_outside(name: str, folder: Path) -> None:
    path = storage.expanded(name)
    if path.exists() and path.resolve().is_relative_to(folder.resolve()):
        raise DetectError(
            f"the monitor loads {name}, which saving to {folder} would delete; give a new folder."
        )


def _has_bundled(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / MANIFEST).read_bytes())["victim_bundled"])
    except (OSError, LookupError, TypeError, ValueError):
        return False


def stored_list(folder: Path) -> AllowList:
    """Read the allow-list from the manifest alone, so that it outlives damage to other files."""
    try:
        return AllowList.of(json.loads((folder / MANIFEST).read_bytes()).get("allow_list", ()))
    except (AttributeError, OSError, TypeError, ValueError) as error:
        raise DetectError(f"cannot read the allow-list in {folder}: {first_line(error)}.") from None


def change_list(folder: Path, change: Callable[[AllowList], AllowList]) -> AllowList:
    with only_writer(folder, wait=True):
        # This refuses a damaged monitor, or one of a later release, before anything is written.
        manifest_of(folder)
        changed = change(stored_list(folder))
        stored = json.loads((folder / MANIFEST).read_bytes()) | {"allow_list": changed.entries}
        storage.write_whole(folder / MANIFEST, json.dumps(stored, indent=1))
    return changed
