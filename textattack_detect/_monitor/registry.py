"""Find detectors by name or file, and apply their settings."""

import contextlib
import copy
import inspect
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from textattack_detect import _settings
from textattack_detect import detectors as own
from textattack_detect._console import notice
from textattack_detect._errors import (
    DetectError,
    brief,
    first_line,
    is_out_of_memory,
    raised_at,
    unknown,
    within,
)
from textattack_detect._io import scripts
from textattack_detect._io.storage import expanded
from textattack_detect.detectors._base import Detector

ENTRY_POINT_GROUP = "textattack_detect.detectors"
BUILT_IN: dict[str, type[Detector]] = {
    kind.name: kind
    for kind in (
        *(own.Combined, own.Softmax, own.MLE, own.RDE, own.LID),
        *(own.MDRE, own.LM, own.GradMask, own.FGWS, own.DISP),
    )
}

Choice = str | Detector | type[Detector]


def names() -> list[str]:
    installed = sorted(entry.name.lower() for entry in entry_points(group=ENTRY_POINT_GROUP))
    return list(dict.fromkeys([*BUILT_IN, *installed]))


def detector_class(use: str) -> type[Detector]:
    """Return the class for a detector's name, or for FILE.py:Class."""
    file, _, name = use.rpartition(":")
    if use.endswith(".py"):
        raise DetectError(f"name the detector's class too, as in {use}:MyDetector.")
    if file:
        kind = getattr(scripts.module_of(expanded(file)), name, None)
    else:
        kind = BUILT_IN.get(name.lower()) or _installed(name)
    if not (isinstance(kind, type) and issubclass(kind, Detector)):
        raise DetectError(f"{use} is not a Detector subclass.")
    if inspect.isabstract(kind):
        raise DetectError(f"{use} needs a `score` method.")
    return kind


def script_of(kind: type[Detector]) -> Path | None:
    """The file of a class that was named as FILE.py:Class."""
    return Path(inspect.getfile(kind)) if kind.__module__.startswith(scripts.PREFIX) else None


def built_in_for(has_layers: bool, has_scores: bool = True) -> list[str]:
    """Return the detectors that `all` stands for, and say which it leaves out for this victim."""
    lacking = {
        "a transformer's layers": [n for n, k in BUILT_IN.items() if k.needs_layers > has_layers],
        "scores": [n for n, k in BUILT_IN.items() if k.needs_scores > has_scores],
    }
    for need, names in lacking.items():
        if names:
            notice(f"`all` leaves out {', '.join(names)}: they need {need}.")
    return [name for name in BUILT_IN if not any(name in own for own in lacking.values())]


def chosen(
    choices: Choice | Iterable[Choice],
    settings: Mapping[str, Any] | None = None,
    *,
    has_layers: bool = True,
    has_scores: bool = True,
) -> dict[str, Detector]:
    """New detectors by name, with `settings` such as {"lid.k": 20} applied and all checked."""
    detectors: dict[str, Detector] = {}
    for choice in listed(choices):
        is_all = str(choice).lower() == "all"
        for each in built_in_for(has_layers, has_scores) if is_all else [choice]:
            name, detector = _instance(each)
            if name in detectors and not (isinstance(each, str) and each.lower() == name):
                raise DetectError(f"two detectors are named {name!r}; give one another `name`.")
            detectors.setdefault(name, detector)
    if not detectors:
        raise DetectError(f"name at least one detector: {', '.join(names())}, or all.")

    values: dict[str, dict[str, Any]] = {name: {} for name in detectors}
    for key, value in (settings or {}).items():
        name, _, setting = key.partition(".")
        if name.lower() not in detectors or not setting:
            raise DetectError(
                f"the setting {key!r} must be DETECTOR.NAME, with one of the chosen "
                f"detectors: {', '.join(detectors)}."
            )
        values[name.lower()][setting] = value
    return {name: configured(detector, values[name], name) for name, detector in detectors.items()}


def listed(choices: Choice | Iterable[Choice]) -> Iterator[Choice]:
    for choice in [choices] if isinstance(choices, str | Detector | type) else choices:
        yield from _settings.comma_list(choice) if isinstance(choice, str) else [choice]


def new(kind: type[Detector]) -> Detector:
    with blaming(kind.name):
        return kind()


def configured(
    detector: Detector, settings: Mapping[str, Any], name: str | None = None
) -> Detector:
    """Return an unfitted copy with these settings, all checked and with absolute paths."""
    kind, twin = type(detector), copy.copy(detector)
    twin.state, twin.key = {}, object()
    declared = _settings.declared(kind)
    values = _settings.checked(kind, {**settings_of(detector), **settings}, name or kind.name)
    vars(twin).update({key: _settings.located(declared[key], v) for key, v in values.items()})
    return twin


def settings_of(detector: Detector) -> dict[str, Any]:
    """Return the detector's settings, with paths as strings."""
    values = {
        name: getattr(detector, name)
        for name in _settings.declared(type(detector))
        if hasattr(detector, name)
    }
    return {name: str(v) if isinstance(v, Path) else v for name, v in values.items()}


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put a detector's name before its errors, and say in one line where its code raised one."""
    with within(name):
        try:
            yield
        except Exception as error:  # A user's detector can raise anything.
            if isinstance(error, DetectError) or is_out_of_memory(error):
                raise
            raise DetectError(f"{raised_at(error)}.") from error


def _installed(name: str) -> Any:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if entry.name.lower() == name.lower():
            try:
                return entry.load()
            except Exception as error:  # Another package's import can raise anything.
                raise DetectError(f"cannot load detector {name!r}: {first_line(error)}.") from error
    raise unknown("detector", name, names())


def _instance(choice: Choice) -> tuple[str, Detector]:
    if isinstance(choice, str):
        kind = detector_class(choice)
        return (kind.name if ":" in choice else choice).lower(), new(kind)
    if isinstance(choice, type) and issubclass(choice, Detector):
        return choice.name.lower(), new(choice)
    if isinstance(choice, Detector):
        return choice.name.lower(), choice
    raise DetectError(f"a detector must be a name or a Detector, not {brief(choice)}.")
