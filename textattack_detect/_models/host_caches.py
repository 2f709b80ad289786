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

_OVERWRITTEN = ("HF_HOME", "XDG_CACHE_HOME", "PYTORCH_TRANSFORMERS_CACHE", "TFHUB_CACHE_DIR")
_HUB, _TRANSFORMERS = "huggingface_hub.constants", "transformers.utils.hub"
# By the module that reads them: variables, and the place that each has in the host's folder.
_READERS = {
    _HUB: {"HF_HUB_CACHE": "hub", "HF_XET_CACHE": "xet"},
    _TRANSFORMERS: {"PYTORCH_TRANSFORMERS_CACHE": "", "HF_MODULES_CACHE": "modules"},
    "datasets.config": {"HF_DATASETS_CACHE": "datasets"},
}
# Workers inherit it, and so keep what their parent has settled on.
_SETTLED_FOR = "TEXTATTACK_DETECT_CACHES_SETTLED_FOR"


def settle() -> None:
    """Put the choice in the environment. Models that were downloaded stay where they are."""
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
    """Around `import textattack`."""
    if not os.environ.get("TA_CACHE_DIR"):
        yield
        return
    settle()
    for module in _READERS:
        importlib.import_module(module)
    before = {name: os.environ.get(name) for name in _OVERWRITTEN}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _in_the_host_s_folder(host: Path) -> dict[str, str]:
    """Where stock TextAttack keeps downloads, unless it has none and the user names a cache."""
    if os.environ.keys() & {"HF_HOME", "HF_HUB_CACHE"} and not any(host.glob("models--*")):
        return {}
    unread = (own for module, own in _READERS.items() if module not in sys.modules)
    places = {name: str(host / place) for own in unread for name, place in own.items()}
    if _HUB not in sys.modules and (host / "token").is_file():
        places["HF_TOKEN_PATH"] = str(host / "token")
    return places
