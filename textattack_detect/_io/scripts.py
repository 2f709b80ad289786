"""Run a Python file that the user names: a classifier's, or a detector's."""

import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Self

from textattack_detect._cache import source_digest
from textattack_detect._errors import DetectError, raised_at
from textattack_detect._text import digest

PREFIX = "_textattack_detect_user_"


@dataclass(frozen=True)
class Script:
    """A variable of a file that the user has named, and that file's content at the time."""

    file: str
    variable: str
    digest: str

    @classmethod
    def of(cls, path: Path, variable: str) -> Self:
        return cls(str(path.resolve()), variable, source_digest([path]))

    def __str__(self) -> str:
        return f"{self.file}^{self.variable}"


def may_run(file: Path, known_digest: str | None, monitor: Path) -> bool:
    """A file runs unasked only as it was when it was named, and never one that a monitor brings."""
    is_outside = file == file.resolve() and not file.is_relative_to(monitor.resolve())
    return is_outside and file.is_file() and source_digest([file]) == known_digest


def module_of(path: Path) -> ModuleType:
    """It runs once for each content, and can import the files beside it."""
    if not path.is_file() or path.suffix != ".py":
        raise DetectError(f"no such Python file: {path}.")
    name = f"{PREFIX}{digest(str(path.resolve()), source_digest([path])):x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path.resolve())
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.append(folder)
        try:
            spec.loader.exec_module(sys.modules[name])
        except Exception as error:  # The user's code can raise anything.
            del sys.modules[name]
            raise DetectError(f"cannot load {path} ({raised_at(error)}).") from error
    return sys.modules[name]
