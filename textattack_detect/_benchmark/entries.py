"""From a suite's row to a detector: by name, or from the user's own file."""

import inspect
from pathlib import Path
from typing import Any

from textattack_detect._benchmark.suite import Entry
from textattack_detect._benchmark.task_setup import Setup
from textattack_detect._cache import source_digest
from textattack_detect._errors import DetectError
from textattack_detect._evaluation.scored_texts import BASELINE
from textattack_detect._io import scripts
from textattack_detect._monitor import registry
from textattack_detect._text import digest
from textattack_detect.detectors._base import Detector

# What stands for each detector in the keys of stored attack files. These never change.
_IN_ATTACK_KEYS = {
    "softmax": 1552141141607325057,
    "mle": 13196248114022664211,
    "rde": 15109252388453493491,
    "lid": 10742065781883214024,
    "mdre": 12325219136939352463,
    "lm": 4693515041526405514,
    "gradmask": 13789958913133006771,
    "fgws": 5301037878549714903,
    "disp": 8738203694101318322,
    "combined": 11105004821388565055,
}


def entries_of(setup: Setup, chosen: dict[str, Entry]) -> dict[str, Entry]:
    """The suite's and the task's detectors. `chosen` picks among them, and may add others."""
    listed = setup.suite.detectors | setup.task.detectors
    if "all" in listed:
        listed = {
            name: Entry(use=name) for name in registry.built_in_for(setup.has_layers)
        } | listed
        del listed["all"]
    # Every ranking shows the baseline.
    baseline = {BASELINE: listed.get(BASELINE, Entry(use=BASELINE))}
    if not chosen:
        return listed | baseline if listed else {}
    of_other_tasks = {name for task in setup.suite.tasks.values() for name in task.detectors}
    entries = dict(listed) if "all" in chosen else {}
    for name, entry in chosen.items():
        if name in listed and entry.use.lower() == name:
            entries[name] = listed[name]
        elif name in listed:
            raise DetectError(f"the suite has a detector {name!r}; give yours another class name.")
        elif name != "all" and name not in of_other_tasks:
            entries[name] = entry
    return entries | baseline


def located(entry: Entry, setup: Setup) -> Entry:
    file, colon, name = entry.use.rpartition(":")
    use = setup.folders.resource(file) + colon + name
    return Entry(use=use, settings=setup.located(entry.settings))


def new_detector(entry: Entry) -> Detector:
    return registry.configured(registry.new(registry.detector_class(entry.use)), entry.settings)


def identified(entry: Entry, setup: Setup) -> list[Any]:
    """The entry as part of a result's key. A built-in detector goes by declared versions."""
    kind = registry.detector_class(located(entry, setup).use)
    is_built_in = kind in registry.BUILT_IN.values()
    files = [] if is_built_in else scripts.own_modules(Path(inspect.getfile(kind)))
    return [entry.use.rpartition(":")[2], setup.identified(entry.settings), source_digest(files)]


def evaded(entry: Entry, setup: Setup) -> list[Any]:
    """The entry as part of an attack's key, which no change to our code may alter."""
    kind = registry.detector_class(located(entry, setup).use)
    if kind in registry.BUILT_IN.values():
        code = _IN_ATTACK_KEYS.get(kind.name, 0)
    else:
        path = Path(inspect.getfile(kind))
        files = sorted(path.parent.glob("*.py")) if path.name == "__init__.py" else [path]
        code = digest(*(file.read_text(encoding="utf-8") for file in files))
    return [entry.use.rpartition(":")[2], setup.identified(entry.settings), code]
