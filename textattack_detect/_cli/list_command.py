"""`textattack-detect list`."""

import argparse
import inspect
from collections.abc import Callable
from typing import Any

from textattack_detect import _settings, recipes
from textattack_detect._defaults import RECIPES
from textattack_detect._errors import DetectError
from textattack_detect._monitor import registry


def run(arguments: argparse.Namespace) -> None:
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
