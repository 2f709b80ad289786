"""Run a Python file that the user names: a classifier's, or a detector's."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from textattack_detect._cache import source_digest
from textattack_detect._errors import DetectError, raised_at
from textattack_detect._text import digest

PREFIX = "_textattack_detect_user_"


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
