"""Everything that a monitor has learned, and the folder that holds it."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from textattack_detect._errors import DetectError, first_line
from textattack_detect._io import storage
from textattack_detect._io.log_writer import require_writable_folder
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import Identity
from textattack_detect._text import Text, as_text
from textattack_detect.detectors._base import Detector

FORMAT = "textattack-detect/monitor"
VERSION = 1
_MANIFEST, _ARRAYS, _MODEL = "manifest.json", "arrays.safetensors", "model"


@dataclass(frozen=True)
class Contents:
    victim: Victim
    identity: Identity
    probes: list[Text]
    fitted: list[Fitted]
    calibration: NDArray[np.float64]
    """Scores: calibration texts x detectors."""
    baseline: NDArray[np.float64]
    """The calibration texts' `softmax` scores, which every evaluation compares with."""
    seen: dict[str, NDArray[np.uint64]]
    """By role, hashes of the texts used, so that an evaluation can leave them out."""
    fpr: float
    seed: int
    versions: dict[str, str]


def require_replaceable(folder: Path) -> None:
    """Saving replaces the whole folder, so it must hold nothing of the user's."""
    if folder.exists() and not folder.is_dir():
        raise DetectError(f"{folder} is a file; a monitor is saved as a folder.")
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if names and not {_MANIFEST, _ARRAYS} <= names <= {_MANIFEST, _ARRAYS, _MODEL}:
        raise DetectError(f"{folder} holds other files than a monitor's; give a new folder.")
    require_writable_folder(folder, "saving the monitor")


def save(contents: Contents, folder: Path) -> None:
    require_replaceable(folder)
    victim = contents.victim
    arrays: storage.Arrays = {"calibration": contents.calibration, "baseline": contents.baseline}
    arrays |= {f"seen/{role}": hashes for role, hashes in contents.seen.items()}
    entries = []
    for fitted in contents.fitted:
        entry, own_arrays = fitted.stored()
        entries.append(entry)
        arrays |= own_arrays
    # A model handed over in memory may have been trained since it was loaded.
    bundled = victim.encoder if victim.source is None and victim.call is None else None
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "versions": contents.versions,
        "victim": dataclasses.asdict(contents.identity),
        "victim_source": victim.source,
        "victim_bundled": bundled is not None,
        "fpr": contents.fpr,
        "seed": contents.seed,
        "sizes": {role: len(hashes) for role, hashes in contents.seen.items()},
        "probes": contents.probes,
        "detectors": entries,
    }
    try:
        with storage.replacing_folder(folder.resolve()) as draft:
            (draft / _MANIFEST).write_text(json.dumps(manifest, indent=1))
            storage.save_arrays(draft / _ARRAYS, arrays)
            if bundled is not None:
                bundled.model.save_pretrained(draft / _MODEL)
                bundled.tokenizer.save_pretrained(draft / _MODEL)
    except (OSError, safetensors.SafetensorError) as error:
        raise DetectError(f"cannot save the monitor to {folder}: {first_line(error)}.") from error


def require_monitor(folder: str | Path) -> None:
    storage.recover(Path(folder).expanduser().resolve())
    if not (Path(folder).expanduser() / _MANIFEST).is_file():
        raise DetectError(f"{folder} is not a saved monitor: it has no {_MANIFEST}.")


def load(folder: Path, model: Any, classes: Iterable[type[Detector]]) -> Contents:
    require_monitor(folder)
    try:
        contents = _read(folder, model, {kind.name.lower(): kind for kind in classes})
        _require_unchanged(contents)
    except DetectError:
        raise
    except (OSError, LookupError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise DetectError(
            f"the monitor in {folder} is damaged ({first_line(error)}); fit it again."
        ) from error
    return contents


def _read(folder: Path, model: Any, classes: dict[str, type[Detector]]) -> Contents:
    manifest = json.loads((folder / _MANIFEST).read_bytes())
    if manifest["format"] != FORMAT:
        raise DetectError(f"{folder} is not a saved monitor.")
    if manifest["version"] > VERSION:
        raise DetectError(
            f"the monitor in {folder} has format version {manifest['version']}, and this release "
            f"reads up to {VERSION}. Upgrade textattack-detect."
        )
    arrays = storage.load_arrays(folder / _ARRAYS)
    fitted = []
    for entry in manifest["detectors"]:
        name = entry["name"]
        settings = {f"{name}.{key}": value for key, value in entry["settings"].items()}
        detector = registry.chosen(classes.get(name, name), settings)[name]
        detector.seed = manifest["seed"]
        fitted.append(Fitted.restored(detector, entry, arrays))
    return Contents(
        victim=_victim(manifest, folder, model),
        identity=Identity(**manifest["victim"]),
        probes=[as_text(probe) for probe in manifest["probes"]],
        fitted=fitted,
        calibration=arrays["calibration"].reshape(manifest["sizes"]["calibration"], len(fitted)),
        baseline=arrays["baseline"],
        seen={role: arrays[f"seen/{role}"] for role in manifest["sizes"]},
        fpr=float(manifest["fpr"]),
        seed=manifest["seed"],
        versions=manifest["versions"],
    )


def _victim(manifest: dict[str, Any], folder: Path, model: Any) -> Victim:
    if model is not None:
        return Victim.of(model)
    if manifest["victim_bundled"]:
        victim = Victim.of(folder / _MODEL)
        victim.source = None  # So that saving again bundles it again.
        return victim
    if manifest["victim_source"] is None:
        raise DetectError(
            f"the monitor in {folder} was fitted for a {manifest['victim']['name']}, which it "
            "cannot store. Pass that wrapper: Monitor.load(folder, model=wrapper)."
        )
    return Victim.of(manifest["victim_source"])


def _require_unchanged(contents: Contents) -> None:
    probes = Batch(contents.probes, contents.victim)
    contents.identity.require_same(Identity.of(probes))
    for fitted in contents.fitted:
        with registry.blaming(fitted.name):
            fitted.detector.prepare(probes)
        if not fitted.reproduces(probes):
            raise DetectError(
                f"{fitted.name} no longer gives the scores that it was saved with: a model or "
                "file that it loads has changed. Fit the monitor again."
            )
