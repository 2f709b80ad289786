"""Build any recipe by its command-line name."""

import importlib
import operator
from typing import Any

import textattack

from textattack_detect._defaults import HEAD_OPTIONS, RECIPES, STANDARD_RECIPES
from textattack_detect._errors import DetectError, first_line, unknown
from textattack_detect._heads import Head
from textattack_detect._models.victim import Victim
from textattack_detect.recipes._stock import build_stock
from textattack_detect.recipes._victim import aim, demand_scores, wrapper_of


def build(name: str, model: Any, *, hub_only: bool = False, **settings: Any) -> Any:
    """Build one of our recipes or of TextAttack's, on any classifier that `Monitor.fit` takes.

    Args:
        name: As for `--recipe`.
        model: The victim.
        hub_only: Use stand-ins for what is not on the model hub. The attack's
            `detect_provenance["stand_ins"]` names them.
        settings: Keywords of the recipe's own `build`, and `protect`, `head`, `threshold` and
            `classes`.
    """
    name, known = name.lower(), textattack.attack_args.ATTACK_RECIPE_NAMES
    if name not in known.keys() | RECIPES:
        raise unknown("recipe", name, known.keys() | RECIPES)
    if hub_only:
        require_stand_ins(name)
    head = Head.stated(**{key: settings.pop(key, None) for key in HEAD_OPTIONS})
    wrapper = wrapper_of(Victim.of(model, head))
    if name in RECIPES:
        return _ours(recipe_class(name), wrapper, hub_only, settings)
    try:
        if name in STANDARD_RECIPES:
            attack = build_stock(name, wrapper, hub_only, **settings)
        else:
            kind = operator.attrgetter(known[name].removeprefix("textattack."))(textattack)
            attack = kind.build(wrapper, **settings)
    except DetectError:
        raise
    except Exception as error:  # A stock recipe's downloads fail in many ways.
        raise DetectError(
            f"TextAttack cannot build {name} ({first_line(error)}). Pick another recipe."
        ) from error
    if isinstance(attack.goal_function, textattack.goal_functions.ClassificationGoalFunction):
        aim(attack.goal_function)
        demand_scores(attack.goal_function, name)
    return attack


def recipe_class(name: str) -> Any:
    module, kind = RECIPES[name]
    return getattr(importlib.import_module(f"textattack_detect.recipes.{module}"), kind)


def require_stand_ins(name: str | None) -> None:
    if name not in RECIPES.keys() | STANDARD_RECIPES:
        raise DetectError(
            f"--hub-only needs one of these recipes: {', '.join([*STANDARD_RECIPES, *RECIPES])}."
        )


def _ours(kind: Any, wrapper: Any, hub_only: bool, settings: dict[str, Any]) -> Any:
    """Build one of our recipes. Under `hub_only`, stand-ins fill the settings not given."""
    listed = getattr(kind, "HUB_ONLY", {}) if hub_only else {}
    given = {key.lower().replace("-", "_") for key in settings}
    used = {key: own for key, own in listed.items() if key not in given}
    attack = kind.build(wrapper, **settings, **{key: own[0] for key, own in used.items()})
    if used:
        attack.detect_provenance["stand_ins"] = {old: new for _, old, new in used.values()}
    return attack
