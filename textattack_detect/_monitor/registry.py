"""From names, instances and settings to detectors that are ready to fit."""

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import entry_points
from typing import Any

from textattack_detect import _settings
from textattack_detect._errors import (
    DetectError,
    brief,
    first_line,
    is_out_of_memory,
    raised_at,
    unknown,
    within,
)
from textattack_detect.detectors import _BUILT_IN
from textattack_detect.detectors._base import Detector

ENTRY_POINT_GROUP = "textattack_detect.detectors"
BUILT_IN: dict[str, type[Detector]] = {kind.name: kind for kind in _BUILT_IN}

Choice = str | Detector | type[Detector]


def names() -> list[str]:
    installed = sorted(entry.name.lower() for entry in entry_points(group=ENTRY_POINT_GROUP))
    return list(dict.fromkeys([*BUILT_IN, *installed]))


def detector_class(name: str) -> type[Detector]:
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if entry.name.lower() == name.lower():
            try:
                kind: type[Detector] = entry.load()
            except Exception as error:  # Another package's import can raise anything.
                raise DetectError(f"cannot load detector {name!r}: {first_line(error)}.") from error
            if not (isinstance(kind, type) and issubclass(kind, Detector)):
                raise DetectError(f"entry point {name!r} is not a Detector subclass.")
            return kind
    raise unknown("detector", name, names())


def chosen(
    choices: Choice | Iterable[Choice], settings: Mapping[str, Any] | None = None
) -> dict[str, Detector]:
    """New detectors by name, with `settings` such as {"lid.k": 20} applied and all checked."""
    detectors: dict[str, Detector] = {}
    for choice in _expanded(choices):
        name, detector = _instance(choice)
        if name in detectors and not isinstance(choice, str):
            raise DetectError(f"two detectors are named {name!r}; give one another `name`.")
        detectors.setdefault(name, detector)
    if not detectors:
        raise DetectError(f"name at least one detector: {', '.join(names())}, or all.")

    values: dict[str, dict[str, Any]] = {name: {} for name in detectors}
    for key, value in (settings or {}).items():
        name, _, setting = key.lower().partition(".")
        if name not in detectors or not setting:
            raise DetectError(
                f"the setting {key!r} must be DETECTOR.NAME, with one of the chosen "
                f"detectors: {', '.join(detectors)}."
            )
        values[name][setting] = value
    return {name: configured(detector, values[name], name) for name, detector in detectors.items()}


def configured(
    detector: Detector, settings: Mapping[str, Any], name: str | None = None
) -> Detector:
    """An unfitted twin with these settings, all checked and with its paths absolute."""
    kind, twin = type(detector), copy.copy(detector)
    twin.state, twin._token = {}, object()
    declared = _settings.declared(kind)
    values = _settings.checked(kind, {**settings_of(detector), **settings}, name or kind.name)
    vars(twin).update({key: _settings.located(declared[key], v) for key, v in values.items()})
    return twin


def settings_of(detector: Detector) -> dict[str, Any]:
    declared = _settings.declared(type(detector))
    return {name: getattr(detector, name) for name in declared if hasattr(detector, name)}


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


def _expanded(choices: Choice | Iterable[Choice]) -> Iterator[Choice]:
    for choice in [choices] if isinstance(choices, str | Detector | type) else choices:
        if not isinstance(choice, str):
            yield choice
            continue
        for name in _settings.comma_list(choice.lower()):
            yield from BUILT_IN if name == "all" else [name]


def _instance(choice: Choice) -> tuple[str, Detector]:
    if isinstance(choice, str):
        return choice, detector_class(choice)()
    if isinstance(choice, type) and issubclass(choice, Detector):
        return choice.name.lower(), choice()
    if isinstance(choice, Detector):
        return choice.name.lower(), choice
    raise DetectError(f"a detector must be a name or a Detector, not {brief(choice)}.")
