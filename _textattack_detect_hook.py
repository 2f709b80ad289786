"""Register the plugin when TextAttack is imported.

This runs at every Python start, so it imports nothing that the interpreter has not loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _TextAttackFinder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "textattack":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = _with_plugin(spec.loader.exec_module)  # type: ignore[method-assign,assignment]
        return spec


def _with_plugin(exec_module: "Callable[[ModuleType], None]") -> "Callable[[ModuleType], None]":
    def exec_with_plugin(module: "ModuleType") -> None:
        import contextlib

        with contextlib.ExitStack() as during:
            # The caches come first, since NLTK may import the hub's client.
            kept = _call("_models.host_caches", lambda own: during.enter_context(own.kept()))
            prepared = kept and _call("_plugin.host_fixes", lambda own: own.supply_stop_words())
            exec_module(module)
        if prepared:
            _call("_plugin.install", lambda own: own.install())

    return exec_with_plugin


def _call(module: str, use: "Callable[[ModuleType], object]") -> bool:
    import importlib

    try:
        use(importlib.import_module(f"textattack_detect.{module}"))
    except Exception as error:  # A fault of ours must leave stock TextAttack usable.
        print(f"textattack-detect: the plugin is off: {error!r}", file=sys.stderr)
        return False
    return True


def arm() -> None:
    if os.environ.get("TEXTATTACK_DETECT_DISABLE", "0") not in ("", "0"):
        return
    if not any(isinstance(finder, _TextAttackFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _TextAttackFinder())
