"""What a command says when it needs a package that is absent, as many are on a light server."""

import contextlib
import importlib.util
import re
from collections.abc import Iterator
from importlib import metadata

from textattack_detect._errors import DetectError

# These commands would otherwise miss a package only in a subprocess, or after minutes of work.
_NEEDED_AT_ONCE = {
    **dict.fromkeys(("demo", "audit", "harden", "benchmark"), ("textattack",)),
    "serve": ("fastapi", "uvicorn", "prometheus_client"),
}


@contextlib.contextmanager
def naming_absent_packages(command: str) -> Iterator[None]:
    """Turn the failed import of one of our requirements into the advice to install it."""
    try:
        for name in _NEEDED_AT_ONCE.get(command, ()):
            if importlib.util.find_spec(name) is None:
                raise ModuleNotFoundError(name=name)
        yield
    except (ModuleNotFoundError, DetectError) as error:
        absent = _absent_module(error)
        if absent is None or (target := _install_target(absent)) is None:
            raise
        raise DetectError(
            f"{command} needs {absent}, which is not installed. Run `pip install {target}` in a "
            "clone of textattack-detect."
        ) from error


def _absent_module(error: BaseException | None) -> str | None:
    """Follow the causes, since a detector's errors are reported under its name."""
    while isinstance(error, DetectError):
        error = error.__cause__
    return error.name if isinstance(error, ModuleNotFoundError) else None


def _install_target(module: str) -> str | None:
    """Return what pip must be given to bring the module, or None if we do not require it."""
    for requirement in metadata.requires("textattack-detect") or ():
        if re.split(r"[^\w-]", requirement)[0].replace("-", "_") == module:
            extra = re.search(r"extra == .([\w-]+)", requirement)
            return f"'.[{extra[1]}]'" if extra else "."
    return None
