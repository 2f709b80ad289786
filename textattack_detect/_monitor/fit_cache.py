"""Keep each built-in detector's fit and calibration scores, named by what determines them."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors
from numpy.typing import NDArray

from textattack_detect._cache import cache_path, code_digest, make_room, note_use
from textattack_detect._console import notice
from textattack_detect._errors import first_line
from textattack_detect._io import storage
from textattack_detect._models import queries
from textattack_detect._models.batch import Batch
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import registry
from textattack_detect._monitor.fitted import Fitted
from textattack_detect._monitor.identity import Identity, library_versions, reactions
from textattack_detect._monitor.manifest import DetectorEntry
from textattack_detect._monitor.splits import Splits, attack_names
from textattack_detect._text import digest
from textattack_detect.detectors._base import Detector


class FitCache:
    """The cached fits for one victim and one set of texts.

    A user's own detector is never cached, since we cannot know what its fit depends on.
    """

    def __init__(
        self, victim: Victim, identity: Identity, splits: Splits, probes: Batch, enabled: bool
    ) -> None:
        self._enabled = enabled
        self._probes = probes
        self._calibration = Batch(splits.calibration, victim)
        attacks = [(record.original, record.perturbed) for record in splits.attacks]
        self._shared = [
            # A black box is known only by its outputs, and the probes are too few for that.
            identity.fingerprint or np.round(self._calibration.probabilities, 6).tolist(),
            victim.black_box and enabled and reactions(victim, splits.fit, queries.is_capped()),
            victim.files,
            digest(
                json.dumps([splits.fit, splits.training, attacks, attack_names(splits.attacks)])
            ),
            victim.classes.head.model_dump(),
            victim.black_box and victim.encoder and victim.encoder.fingerprint(),
            library_versions(),
            code_digest(),
        ]
        make_room()  # This also refuses an invalid size limit before the long work starts.

    def fitted(
        self, name: str, detector: Detector, fit: Callable[[str, Detector], Fitted]
    ) -> tuple[Fitted, NDArray[np.float64]]:
        """The fitted detector, and its scores on the calibration texts."""
        if not self._enabled or type(detector) is not registry.BUILT_IN.get(name):
            fitted = fit(name, detector)
            return fitted, fitted.scores(self._calibration)
        settings = registry.settings_of(detector)
        key = [*self._shared, name, settings, detector.seed, storage.file_stamps(settings.values())]
        folder = cache_path("detectors", key)
        fitted = self._read(folder, detector) or self._written(folder, fit(name, detector))
        path = folder / f"calibration-{digest(json.dumps(self._calibration.texts)):x}"
        scores = storage.cached_array(path, lambda: fitted.scores(self._calibration))
        note_use(folder)
        return fitted, scores

    def _read(self, folder: Path, detector: Detector) -> Fitted | None:
        with contextlib.suppress(OSError, ValueError, safetensors.SafetensorError):
            entry = DetectorEntry(**json.loads((folder / "fit.json").read_bytes()))
            arrays = storage.load_arrays(folder / "arrays.safetensors")
            twin = registry.configured(detector, entry.settings)
            fitted = Fitted.restored(twin, entry, arrays)
            if fitted.reproduces(self._probes):
                return fitted
        return None

    def _written(self, folder: Path, fitted: Fitted) -> Fitted:
        entry, arrays = fitted.stored()
        try:
            with storage.replacing_folder(folder) as draft:
                (draft / "fit.json").write_text(json.dumps(entry.model_dump()))
                storage.save_arrays(draft / "arrays.safetensors", arrays)
        except (OSError, safetensors.SafetensorError) as error:
            notice(f"the fit cannot be cached: {first_line(error)}.")
        make_room(keep=folder)
        return fitted
