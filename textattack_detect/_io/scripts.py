"""Run a Python file that the user names: a classifier's, or a detector's."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from textattack_detect._cache import key_of, source_digest
from textattack_detect._errors import DetectError, raised_at
from textattack_detect._io.storage import expanded
from textattack_detect._text import digest

PREFIX = "_textattack_detect_user_"
_OPENED = f"{PREFIX}opened"
# What lies here belongs to the system or to a library, and not to the user's classifier.
_FOREIGN = (
    *("/proc", "/sys", "/dev", "/usr/lib", "/usr/share"),
    *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")),
)
# For each script that is running, the files that it has opened, and whether it wrote to them.
_running: list[dict[str, bool]] = []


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
    """Tell whether a script that a monitor names may run without the user naming it again.

    It may if it is unchanged and lies outside the monitor's folder, so that a monitor from
    elsewhere cannot bring code to run.
    """
    is_outside = file == file.resolve() and not file.is_relative_to(monitor.resolve())
    return is_outside and file.is_file() and source_digest([file]) == known_digest


def module_of(path: Path) -> ModuleType:
    """Run a script, once for each content, and return its module. It can import its neighbours."""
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
            with _noting_files() as opened:
                spec.loader.exec_module(sys.modules[name])
            vars(sys.modules[name])[_OPENED] = opened
        except Exception as error:  # The user's code can raise anything.
            del sys.modules[name]
            raise DetectError(f"cannot load {path} ({raised_at(error)}).") from error
    return sys.modules[name]


def variable_of(script: str, default: str) -> tuple[ModuleType, str]:
    """Run `FILE.py` or `FILE.py^NAME`, and return its module and the name of the variable meant."""
    file, _, name = script.partition("^")
    module, name = module_of(expanded(file)), name or default
    if not hasattr(module, name):
        raise DetectError(f"{file} defines no `{name}`. Name another as {file}^NAME.")
    return module, name


def inputs_of(module: ModuleType) -> list[Path]:
    script = Path(module.__file__ or "")
    opened = vars(module)[_OPENED]
    read = {Path(name).resolve() for name, is_written in opened.items() if not is_written}
    return [*own_modules(script), *sorted(path for path in read if _is_input(path, script.parent))]


def digest_of(inputs: Iterable[Path]) -> str:
    """Hash these files. Their places, and the comments of Python files, do not count."""

    def content(path: Path) -> str:
        if path.suffix == ".py":
            return ast.unparse(_parsed(path))
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return key_of(sorted(map(content, inputs)))


def _is_input(path: Path, home: Path) -> bool:
    """Tell whether a file is the user's. Hidden folders hold libraries' caches, so they are not."""
    parts = (path.relative_to(home) if path.is_relative_to(home) else path).parent.parts
    return (
        path.is_file()
        and path.suffix not in (".py", ".pyc")
        and not any(part.startswith(".") or part.endswith(".egg-info") for part in parts)
        and not any(path.is_relative_to(Path(folder).resolve()) for folder in _FOREIGN)
    )


@contextlib.contextmanager
def _noting_files() -> Iterator[dict[str, bool]]:
    _watch_open()
    opened: dict[str, bool] = {}
    _running.append(opened)
    try:
        yield opened
    finally:
        _running.pop()


@functools.cache
def _watch_open() -> None:
    """Note each file that a running script opens. The hook is permanent, so it is added once."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if _running and event == "open" and not isinstance(arguments[0], int):
            name = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
            writes = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            _running[-1][name] = writes or _running[-1].get(name, False)

    sys.addaudithook(note)


def _parsed(file: Path) -> ast.Module:
    """Return a file's syntax tree, which is empty if Python cannot parse it."""
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def own_modules(path: Path) -> list[Path]:
    """A Python file, and the modules beside it or in its package that it can import."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    files = [path]
    for file in files:
        for node in ast.walk(_parsed(file)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                files += [new for new in _imported(node, file, root, path) if new not in files]
    return files


def _imported(node: ast.Import | ast.ImportFrom, file: Path, root: Path, own: Path) -> list[Path]:
    level, module = getattr(node, "level", 0), getattr(node, "module", None)
    start = file.parents[level - 1] if level else root
    found = []
    for name in {(module or alias.name).partition(".")[0] for alias in node.names}:
        found += [*start.glob(f"{name}.py"), *(start / name).rglob("*.py")]
    # An installed package lies beside every library, so only its own modules count.
    is_installed = root.name in ("site-packages", "dist-packages")
    package = root / own.relative_to(root).parts[0]
    return [path for path in found if not is_installed or path.is_relative_to(package)]
