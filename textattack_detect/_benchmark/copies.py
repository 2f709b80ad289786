"""A user's copy of a task's data: the hub's, the suite's own files, or any files at all."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from textattack_detect._benchmark.sources import Folders, read_source, source_name
from textattack_detect._benchmark.stored_texts import by_hash
from textattack_detect._benchmark.suite import Task
from textattack_detect._console import notice
from textattack_detect._errors import DetectError
from textattack_detect._io.datasets import every_string
from textattack_detect._io.lines import DataFile
from textattack_detect._io.logs import read_log
from textattack_detect._text import fields

_MOST_FILES = 200


class Copy(NamedTuple):
    names: list[str]
    """The data sets or files that were read."""
    letters: dict[str, str]
    """The letters of each of their strings, by hash."""


def read_copy(task: Task, folders: Folders, *, controls: bool) -> Copy:
    """Read --data, which is a file or a folder, or else the data that the suite names."""
    data = folders.data
    needed = [folders.data_file(own.file or "") for own in (task.reference, task.test)]
    if data is None or all(path.is_file() and data in path.parents for path in needed):
        return _named_by(task, folders, controls=controls)
    copy = Copy([], {})
    for path in _files_at(data):
        try:
            copy.letters.update(by_hash(every_string(path)))
            copy.names.append(path.name)
        except DetectError as error:
            if path == data:
                raise
            notice(f"{path.name} is not read: {error}")
    return copy


def _files_at(data: Path) -> list[Path]:
    if not data.is_dir():
        return [data]
    shown = (p for p in data.rglob("*") if not any(n[0] == "." for n in p.relative_to(data).parts))
    found = sorted(itertools.islice(filter(Path.is_file, shown), _MOST_FILES + 1))
    if len(found) > _MOST_FILES:
        raise DetectError(
            f"--data: {data} holds over {_MOST_FILES} files. Name the folder of this task's data."
        )
    return found


def _named_by(task: Task, folders: Folders, *, controls: bool) -> Copy:
    given = task.reference, task.calibration, task.test, task.other_domain if controls else None
    # A part of a hub split, such as train[80%:], is not the part that a file of that role holds.
    whole = (own.model_copy(update={"split": own.split.partition("[")[0]}) for own in given if own)
    sources = list(dict.fromkeys(whole))
    strings = (
        part for own in sources for t in read_source(own, folders).texts for part in fields(t)
    )
    letters = by_hash(strings) | by_hash(_optional_strings(task, folders, controls=controls))
    return Copy([source_name(source, folders) for source in sources], letters)


def _optional_strings(task: Task, folders: Folders, *, controls: bool) -> Iterator[str]:
    for attack in task.attacks.values():
        if attack.log and (path := folders.data_file(attack.log)).is_file():
            for record in read_log(path, encoding=attack.encoding, sheet=attack.sheet):
                yield from (*fields(record.original), *fields(record.perturbed))
    for noisy in task.noisy.values() if controls else ():
        if (path := folders.data_file(noisy.file)).is_file():
            yield from every_string(DataFile(path, noisy.encoding, noisy.sheet))
