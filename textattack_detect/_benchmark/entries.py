"""From a suite's row to a detector: by name, or from the user's own file."""

import dataclasses
import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

from textattack_detect._benchmark.suite import Entry
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._errors import DetectError, first_line
from textattack_detect._monitor import registry
from textattack_detect._text import digest
from textattack_detect.detectors._base import Detector


def entries_of(setup: Setup, chosen: dict[str, Entry]) -> dict[str, Entry]:
    """The suite's and the task's detectors. `chosen` picks among them, and may add others."""
    listed = setup.suite.detectors | setup.task.detectors
    if "all" in listed:
        listed = {name: Entry(name, {}) for name in registry.BUILT_IN} | listed
        del listed["all"]
    if not chosen:
        return listed
    of_other_tasks = {name for task in setup.suite.tasks.values() for name in task.detectors}
    entries = dict(listed) if "all" in chosen else {}
    for name, entry in chosen.items():
        if name in listed and entry.use.lower() == name:
            entries[name] = listed[name]
        elif name in listed:
            raise DetectError(f"the suite has a detector {name!r}; give yours another class name.")
        elif name != "all" and name not in of_other_tasks:
            entries[name] = entry
    return entries


def located(entry: Entry, setup: Setup) -> Entry:
    file, colon, name = entry.use.rpartition(":")
    use = setup.folders.resource(file) + colon + name
    return dataclasses.replace(entry, use=use, settings=setup.located(entry.settings))


def new_detector(entry: Entry) -> Detector:
    kind = _class_of(entry.use)
    settings = {f"{kind.name}.{key}": value for key, value in entry.settings.items()}
    (detector,) = registry.chosen(kind, settings).values()
    return detector


def identified(entry: Entry, setup: Setup) -> list[Any]:
    """The entry as part of a key."""
    code = _code_digest(located(entry, setup))
    return [entry.use.rpartition(":")[2], setup.identified(entry.settings), code]


def _code_digest(entry: Entry) -> int:
    """Of the detector's own file or package, so that editing one detector reruns only that one."""
    path = Path(inspect.getfile(_class_of(entry.use)))
    files = sorted(path.parent.glob("*.py")) if path.name == "__init__.py" else [path]
    return digest(*(file.read_text(encoding="utf-8") for file in files))


def _class_of(use: str) -> type[Detector]:
    file, _, name = use.rpartition(":")
    if not file:
        if name.endswith(".py"):
            raise DetectError(f"name the detector's class too, as in {name}:MyDetector.")
        return registry.detector_class(name)
    kind = getattr(_module(Path(file).expanduser().resolve()), name, None)
    if not (isinstance(kind, type) and issubclass(kind, Detector)):
        raise DetectError(f"{file} has no Detector subclass {name!r}.")
    if inspect.isabstract(kind):
        raise DetectError(f"{name} in {file} needs a `score` method.")
    return kind


def _module(path: Path) -> Any:
    if not path.is_file() or path.suffix != ".py":
        raise DetectError(f"no such Python file: {path}.")
    name = f"_textattack_detect_user_{digest(str(path), path.read_bytes().hex()):x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except Exception as error:  # The user's code can raise anything.
            del sys.modules[name]
            raise DetectError(f"cannot load {path} ({first_line(error)}).") from error
    return sys.modules[name]
