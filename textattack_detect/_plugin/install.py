"""Attach our recipes and options to TextAttack. This runs on every `import textattack`."""

import argparse
import functools
from typing import Any

from textattack_detect import recipes
from textattack_detect._defaults import RECIPES
from textattack_detect._errors import one_line_errors
from textattack_detect._plugin import options
from textattack_detect._plugin.nltk_data import host_is_loaded, supply_stop_words


def install() -> None:
    """Register the recipes and options with TextAttack.

    An installed package does this by itself. Call it where Python read no `.pth` file: under
    `python -S`, from a `PYTHONPATH` folder, or in a notebook kernel older than the install.
    """
    supply_stop_words()
    import textattack
    from textattack.commands.attack_command import AttackCommand
    from textattack.commands.attack_resume_command import AttackResumeCommand

    host_is_loaded()
    if hasattr(textattack.attack_recipes, "detect"):
        return
    # The host evaluates these paths in its own namespace.
    textattack.attack_recipes.detect = recipes
    for name, (_, class_name) in RECIPES.items():
        path = f"textattack.attack_recipes.detect.{class_name}"
        textattack.attack_args.ATTACK_RECIPE_NAMES[name] = path

    stock_options, stock_run = textattack.CommandLineAttackArgs._add_parser_args, AttackCommand.run

    def add_options(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
        return options.add_to(stock_options(parser))

    @functools.wraps(stock_run)
    def run(command: Any, arguments: argparse.Namespace) -> None:
        with one_line_errors():
            if not options.concern_us(arguments):
                stock_run(command, arguments)
                return
            from textattack_detect._plugin.command import run_attack

            run_attack(*options.separate(arguments))

    textattack.CommandLineAttackArgs._add_parser_args = staticmethod(add_options)
    AttackCommand.run = run
    AttackResumeCommand.run = _resume


def _resume(_command: Any, arguments: argparse.Namespace) -> None:
    from textattack_detect._plugin.checkpoints import resumed
    from textattack_detect._plugin.command import run_attack

    with one_line_errors():
        run_attack(*resumed(arguments))
