"""`demo`, `list` and `cache`: the commands that show what is installed, and need no input."""

import argparse
import inspect
import shlex
import subprocess
import sys
from collections.abc import Callable
from importlib import resources
from typing import Any

from textattack_detect import _settings
from textattack_detect._cache import cache_entries, cache_root, remove_entry, size_limit
from textattack_detect._console import printable
from textattack_detect._defaults import DEFAULT_DETECTORS, DEMO_VICTIM, RECIPES
from textattack_detect._errors import DetectError


def run_demo(arguments: argparse.Namespace) -> None:
    sample = resources.files("textattack_detect") / "_resources" / "reviews.tsv"
    command = [
        *("textattack", "attack", "--model-from-huggingface", DEMO_VICTIM),
        *("--dataset-from-file", str(sample), "--num-examples", "50"),
        *("--recipe", "pruthi-greedy", "--detector", ",".join(DEFAULT_DETECTORS)),
        *("--detector-report", "demo-report.html"),
        *arguments.rest,
    ]
    print(f"$ {shlex.join(command)}", flush=True)
    sys.exit(subprocess.run([sys.executable, "-m", *command], check=False).returncode)


def run_list(arguments: argparse.Namespace) -> None:
    from textattack_detect import recipes
    from textattack_detect._monitor import registry

    if arguments.what != "recipes":
        print("Detectors: --detector NAMES, --detector-setting DETECTOR.NAME=VALUE\n")
        for name in (*registry.names(), *_settings.comma_list(arguments.detector)):
            _show_detector(name)
    if arguments.what != "detectors":
        print("Recipes: --recipe NAME, --recipe-setting NAME=VALUE\n")
        for name, (_, class_name) in RECIPES.items():
            recipe = getattr(recipes, class_name)
            print(f"{name}: {_first_line(recipe)}")
            _show_settings(recipe.build, "")


def _show_detector(name: str) -> None:
    from textattack_detect._monitor import registry

    try:
        kind = registry.detector_class(name)
    except DetectError as error:  # One broken package must not hide the rest.
        print(f"{name}: {error}\n")
        return
    print(f"{name}: {_first_line(kind)}")
    print(f"  Needs: {kind.needs}")
    print(f"  Cost:  {kind.cost or 'not stated'}")
    _show_settings(kind, f"{kind.name if ':' in name else name}.")


def _show_settings(target: Callable[..., Any], prefix: str) -> None:
    for name, setting in _settings.declared(target).items():
        assignment = f"{prefix}{name}={_settings.shown(setting.default)}"
        print(f"    {assignment:<32}  {setting.about.help}".rstrip())
    print()


def _first_line(target: object) -> str:
    return (inspect.getdoc(target) or "").partition("\n")[0]


def run_cache(arguments: argparse.Namespace) -> None:
    entries, place = cache_entries(), printable(str(cache_root()))
    size = _megabytes(sum(entry.size for entry in entries))
    if arguments.action == "clear":
        if kept := [entry for entry in entries if not remove_entry(entry)]:
            raise DetectError(f"cannot delete {kept[0].path}. Check the folder's permissions.")
        print(f"Deleted {size} from {place}.")
        return
    print(f"{place} holds {size}, and may hold {_megabytes(size_limit())}.")
    for kind in dict.fromkeys(entry.path.parent.name for entry in entries):
        own = [entry.size for entry in entries if entry.path.parent.name == kind]
        print(f"  {kind}: {len(own):,}, {_megabytes(sum(own))}")


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"
