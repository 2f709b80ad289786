"""The victim and the attack that a command line names."""

from typing import Any

import textattack
import torch
from textattack.goal_functions import ClassificationGoalFunction
from textattack.model_args import HUGGINGFACE_MODELS

from textattack_detect import _settings
from textattack_detect._console import notice
from textattack_detect._defaults import RECIPES, STANDARD_RECIPES
from textattack_detect._errors import DetectError, first_line
from textattack_detect._heads import Head
from textattack_detect._models import hub
from textattack_detect._models.victim import Victim
from textattack_detect._plugin.options import Options
from textattack_detect.recipes._base import provenance_of
from textattack_detect.recipes._goals import aim
from textattack_detect.recipes._named import build, recipe_class, require_stand_ins
from textattack_detect.recipes._wrapper import wrapper_of


def recipe_settings(recipe: str | None, options: Options) -> dict[str, Any]:
    if options.hub_only:
        require_stand_ins(recipe)
    settings = _settings.assignments(options.recipe_setting, "--recipe-setting")
    for name in ("synonyms", "language_model", "translators"):
        if getattr(options, name) is not None:
            settings[name] = getattr(options, name)
    if recipe in RECIPES:
        return _settings.checked(recipe_class(recipe).build, settings, recipe)
    if settings:
        raise DetectError(
            f"the setting {next(iter(settings))!r} needs one of our recipes: "
            f"{', '.join(RECIPES)}. A detector's settings go in --detector-setting."
        )
    return {}


def victim_of(arguments: Any, head: Head) -> Victim:
    if name := arguments.model_from_huggingface or HUGGINGFACE_MODELS.get(arguments.model):
        return Victim.load(name, "--model-from-huggingface", head)
    if arguments.model_from_file:
        victim = Victim.from_script(arguments.model_from_file, head)
    elif arguments.model:
        try:
            wrapper = textattack.ModelArgs._create_model_from_args(arguments)
        except Exception as error:  # The host's downloader raises plain Exceptions.
            raise DetectError(
                f"cannot load the victim {arguments.model!r} "
                f"({first_line(error.__context__ or error)}). "
                "Pick another with --model-from-huggingface."
            ) from error
        victim = Victim.of(wrapper, head)
    else:
        raise DetectError(
            "name a victim with --model-from-huggingface, --model or --model-from-file."
        )
    # The host moves the victim only when the attack starts, which is after the fitting.
    if isinstance(network := wrapper_of(victim).model, torch.nn.Module):
        hub.move_to_device(network)
    return victim


def named_attack(recipe: str, wrapper: Any, hub_only: bool, settings: dict[str, Any]) -> Any:
    attack = build(recipe, wrapper, hub_only=hub_only, **settings)
    for old, new in provenance_of(attack).get("stand_ins", {}).items():
        notice(f"stand-in for {old}: {new}.")
    return attack


def attack_of(arguments: Any, wrapper: Any, hub_only: bool, settings: dict[str, Any]) -> Any:
    if arguments.attack_recipe in RECIPES | STANDARD_RECIPES:
        attack = named_attack(arguments.attack_recipe, wrapper, hub_only, settings)
        attack.goal_function.batch_size = arguments.model_batch_size
        if arguments.query_budget:
            attack.goal_function.query_budget = arguments.query_budget
        return attack
    try:
        attack = textattack.CommandLineAttackArgs._create_attack_from_args(arguments, wrapper)
    except Exception as error:
        if arguments.attack_from_file:  # The user's own script deserves its traceback.
            raise
        raise DetectError(
            f"TextAttack cannot build this attack ({first_line(error)}). "
            "Pick another with --recipe."
        ) from error
    if not isinstance(attack.goal_function, ClassificationGoalFunction):
        raise DetectError(
            f"the attack's goal, {type(attack.goal_function).__name__}, is not a classification "
            "goal; only classifiers are supported."
        )
    goal = attack.goal_function
    aim(goal, Victim.of(goal.model, wrapper.victim.head))
    return attack
