"""What a saved monitor's manifest.json may hold."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import safetensors
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from textattack_detect._cache import key_of
from textattack_detect._heads import Head
from textattack_detect._io.scripts import Script
from textattack_detect._models.black_boxes import OutputKind
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.identity import Identity

FORMAT = "textattack-detect/monitor"
VERSION = 3
MANIFEST = "manifest.json"
ARRAYS = "arrays.safetensors"
MODEL = "model"


class DetectorEntry(BaseModel):
    """One fitted detector. Its arrays, weights and calibration scores are stored under its name."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")

    name: str
    method_version: Annotated[int, Field(ge=1)]
    settings: dict[str, Any]
    training: str
    probe_columns: list[list[FiniteFloat]]
    state: dict[str, Any]
    arrays: list[str]
    array_lists: dict[str, int] = {}
    """The keys of `state` that hold a list of arrays, each with the length of that list."""
    script: str | None = None
    """FILE.py:Class, if it was named so."""
    script_digest: str | None = None


class CalibrationEntry(BaseModel):
    """A calibration that was replaced. Its arrays are stored under earlier/NUMBER/."""

    model_config = ConfigDict(extra="forbid")

    source: str
    fpr: Annotated[float, Field(gt=0, lt=1, strict=True)]


class MemoryEntry(BaseModel):
    """What a memory needs. The common words' checksums and shares are stored under memory/."""

    model_config = ConfigDict(extra="forbid")

    key: str
    language: str | None
    threshold: FiniteFloat
    texts: Annotated[int, Field(ge=0)]


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["textattack-detect/monitor"] = "textattack-detect/monitor"
    version: int = VERSION
    fitted_as: Annotated[int, Field(ge=1, le=VERSION)]
    versions: dict[str, str]
    victim: Identity
    head: Head
    victim_outputs: OutputKind | None = None
    """How a black box's outputs are read. Versions 1 and 2 did not store it."""
    victim_source: str | None
    victim_bundled: bool
    victim_script: Script | None = None
    revisions: dict[str, str]
    places: dict[str, str]
    """Each local path that it loads, with that path as seen from the monitor's folder."""
    fpr: Annotated[float, Field(gt=0, lt=1, strict=True)]
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    calibration_source: str
    earlier_calibrations: list[CalibrationEntry] = []
    sizes: dict[Literal["fit", "training", "calibration"], int]
    common_words: list[str]
    allow_list: list[str] = []
    probes: Annotated[list[str] | list[tuple[str, str]], Field(min_length=1)]
    detectors: Annotated[list[DetectorEntry], Field(min_length=1)]
    memory: MemoryEntry | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len({entry.name for entry in self.detectors}) < len(self.detectors):
            raise ValueError("two detectors have one name")
        if (size := self.sizes.get("calibration", 0)) < texts_needed(self.fpr):
            raise ValueError(
                f"an fpr of {self.fpr:g} needs {texts_needed(self.fpr):,} calibration texts, and "
                f"it has {size:,}"
            )
        return self


def state_key(folder: Path) -> str | None:
    """Return a hash that changes with each saved fit or calibration, but not the allow-list."""
    try:
        stored = json.loads((folder / MANIFEST).read_bytes()) | {"allow_list": None}
        with safetensors.safe_open(folder / ARRAYS, "numpy") as arrays:
            return key_of([stored, arrays.get_tensor("baseline").tolist()])
    except (OSError, TypeError, ValueError, safetensors.SafetensorError):
        return None


def is_bundled_model(path: Path) -> bool:
    """Whether this is a monitor's copy of its victim, which the next save there replaces."""
    return path.name == MODEL and (path.parent / MANIFEST).is_file()
