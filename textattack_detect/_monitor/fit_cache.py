"""Keep each built-in detector's fit and calibration scores, named by what determines them."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors
from numpy.typing import NDArray

from textattack_detect._cache import cache_path
from textattack_detect._console import notice
from textattack_detect._errors import first_line
from textattack_detect._io import storage
from textattack_detect._models.batch import Batch
from textattack_detect._monitor import registry
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import Identity, library_versions
from textattack_detect._monitor.splits import Splits
from textattack_detect._text import digest
from textattack_detect.detectors._base import Detector

_PACKAGE = Path(__file__).parents[1]


class FitCache:
    """Another party's detector is never cached: what its fit depends on cannot be known."""

    def __init__(self, identity: Identity, splits: Splits, probes: Batch, enabled: bool) -> None:
        self._enabled = enabled
        self._probes = probes
        self._calibration = Batch(splits.calibration, probes._victim)
        attacks = [(record.original, record.perturbed) for record in splits.attacks]
        self._shared = [
            # A black box is known only by its outputs, so take more of them than the probes'.
            identity.fingerprint or np.round(self._calibration.probabilities, 6).tolist(),
            digest(json.dumps([splits.fit, splits.training, attacks])),
            library_versions(),
            _code_digest(),
        ]

    def fitted(
        self, name: str, detector: Detector, fit: Callable[[str, Detector], Fitted]
    ) -> tuple[Fitted, NDArray[np.float64]]:
        """The fitted detector, and its scores on the calibration texts."""
        if not self._enabled or type(detector) is not registry.BUILT_IN.get(name):
            fitted = fit(name, detector)
            return fitted, fitted.scores(self._calibration)
        settings = registry.settings_of(detector)
        key = [*self._shared, name, settings, detector.seed, storage.file_stamps(settings.values())]
        folder = cache_path("fits", key)
        fitted = self._read(folder, detector) or self._written(folder, fit(name, detector))
        path = folder / f"calibration-{digest(json.dumps(self._calibration.texts)):x}"
        return fitted, storage.cached_array(path, lambda: fitted.scores(self._calibration))

    def _read(self, folder: Path, detector: Detector) -> Fitted | None:
        with contextlib.suppress(OSError, json.JSONDecodeError, safetensors.SafetensorError):
            entry = json.loads((folder / "fit.json").read_bytes())
            arrays = storage.load_arrays(folder / "arrays.safetensors")
            tuned = {f"{entry['name']}.{key}": value for key, value in entry["settings"].items()}
            (twin,) = registry.chosen(detector, tuned).values()
            fitted = Fitted.restored(twin, entry, arrays)
            if fitted.reproduces(self._probes):
                return fitted
        return None

    def _written(self, folder: Path, fitted: Fitted) -> Fitted:
        entry, arrays = fitted.stored()
        try:
            with storage.replacing_folder(folder) as draft:
                (draft / "fit.json").write_text(json.dumps(entry))
                storage.save_arrays(draft / "arrays.safetensors", arrays)
        except (OSError, safetensors.SafetensorError) as error:
            notice(f"the fit cannot be cached: {first_line(error)}.")
        return fitted


def _code_digest() -> int:
    """The version number alone would not tell two commits apart."""
    folders = ("detectors", "_monitor", "_models", "_language")
    files = sorted(path for name in folders for path in (_PACKAGE / name).rglob("*.py"))
    return digest(*(path.read_text(encoding="utf-8") for path in files))
