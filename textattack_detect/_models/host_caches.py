"""Keep the hub's cache and login the same in a process and in its workers under `TA_CACHE_DIR`.

TextAttack overwrites HF_HOME and other variables with that folder as it loads. The hub's libraries
read them only once, so what a process gets would depend on the order of its imports.
"""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from textattack_detect._processes import restoring_variables

_OVERWRITTEN = ("HF_HOME", "XDG_CACHE_HOME", "PYTORCH_TRANSFORMERS_CACHE", "TFHUB_CACHE_DIR")
_HUB = "huggingface_hub.constants"
_TRANSFORMERS = "transformers.utils.hub"
# For each module that reads them: its variables, each with its subfolder in TextAttack's cache.
_READERS = {
    _HUB: {"HF_HUB_CACHE": "hub", "HF_XET_CACHE": "xet"},
    _TRANSFORMERS: {"PYTORCH_TRANSFORMERS_CACHE": "", "HF_MODULES_CACHE": "modules"},
    "datasets.config": {"HF_DATASETS_CACHE": "datasets"},
}
# This variable tells a worker, which inherits it, to keep the caches that its parent chose.
_SETTLED_FOR = "TEXTATTACK_DETECT_CACHES_SETTLED_FOR"


def settle() -> None:
    """Choose the caches once, and put them in the environment. No download is moved."""
    host = os.environ.get("TA_CACHE_DIR")
    if not host or os.environ.get(_SETTLED_FOR) == host:
        return
    os.environ[_SETTLED_FOR] = host
    chosen = {"TFHUB_CACHE_DIR": host}
    if _TRANSFORMERS not in sys.modules:  # Otherwise it has already taken the user's cache.
        chosen |= _in_the_host_s_folder(Path(host))
    for name, value in chosen.items():
        os.environ.setdefault(name, value)


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """Restore the variables that TextAttack overwrites. Use it around `import textattack`."""
    if not os.environ.get("TA_CACHE_DIR"):
        yield
        return
    settle()
    for module in _READERS:
        importlib.import_module(module)
    with restoring_variables(_OVERWRITTEN):
        yield


def _in_the_host_s_folder(host: Path) -> dict[str, str]:
    """Return the variables that put downloads in TextAttack's folder, as it does itself.

    There are none if that folder holds no model and the user has named another cache.
    """
    if os.environ.keys() & {"HF_HOME", "HF_HUB_CACHE"} and not any(host.glob("models--*")):
        return {}
    unread = (own for module, own in _READERS.items() if module not in sys.modules)
    places = {name: str(host / place) for own in unread for name, place in own.items()}
    if _HUB not in sys.modules and (host / "token").is_file():
        places["HF_TOKEN_PATH"] = str(host / "token")
    return places
