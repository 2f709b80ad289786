"""Attach our recipes and options to TextAttack. This runs on every `import textattack`."""

import argparse
import contextlib
import functools
import importlib
import logging
import sys
from collections.abc import Callable
from typing import Any

from textattack_detect import recipes
from textattack_detect._defaults import RECIPES, STANDARD_RECIPES
from textattack_detect._errors import one_line_errors
from textattack_detect._models import host_caches
from textattack_detect._plugin import host_fixes, options


def install() -> None:
    """Register the recipes and options with TextAttack.

    An installed package does this by itself. Call it where Python read no `.pth` file: under
    `python -S`, from a `PYTHONPATH` folder, or in a notebook kernel older than the install.
    """
    with contextlib.nullcontext() if "textattack" in sys.modules else host_caches.kept():
        host_fixes.supply_stop_words()
        import textattack
    from textattack.commands.attack_command import AttackCommand
    from textattack.commands.attack_resume_command import AttackResumeCommand
    from textattack.commands.eval_model_command import EvalModelCommand
    from textattack.commands.train_model_command import TrainModelCommand

    host_fixes.host_is_loaded()
    if hasattr(textattack.attack_recipes, "detect"):
        return
    # The host evaluates these paths in its own namespace.
    textattack.attack_recipes.detect = recipes
    for name, (_, class_name) in RECIPES.items():
        path = f"textattack.attack_recipes.detect.{class_name}"
        textattack.attack_args.ATTACK_RECIPE_NAMES[name] = path

    host_fixes.tolerate_missing_homoglyphs(textattack.transformations.WordSwapHomoglyphSwap)

    stock_options = textattack.CommandLineAttackArgs._add_parser_args

    def add_options(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
        return options.add_to(stock_options(parser), "attack")

    textattack.CommandLineAttackArgs._add_parser_args = staticmethod(add_options)
    _take_over(AttackCommand, "attack_command", "run_attack")
    for kind, name in ((TrainModelCommand, "train"), (EvalModelCommand, "eval")):
        _add_options(kind, name)
        _take_over(kind, "train_eval", f"run_{name}")
    AttackResumeCommand.run = _resume


def _add_options(kind: Any, name: str) -> None:
    stock = kind.register_subcommand

    def register(commands: Any) -> None:
        stock(commands)
        options.add_to(commands.choices[name], name)

    kind.register_subcommand = staticmethod(register)


def _take_over(kind: Any, module: str, function: str) -> None:
    """Make a host's command run our function when the options ask for it or the host would fail."""
    stock = kind.run

    @functools.wraps(stock)
    def run(command: Any, arguments: argparse.Namespace) -> None:
        import torch

        lacks_gpu = getattr(arguments, "parallel", False) and not torch.cuda.device_count()
        with one_line_errors():
            if options.concern_us(arguments) or lacks_gpu:
                ours = importlib.import_module(f"textattack_detect._plugin.{module}")
                _within_cap(getattr(ours, function), *options.separate(arguments))
            elif (recipe := options.recipe_of(arguments)) in STANDARD_RECIPES:
                from textattack_detect.recipes._stock import prepared

                with prepared(recipe):
                    stock(command, arguments)
            else:
                stock(command, arguments)

    kind.run = run


def _within_cap(run: Callable[..., None], stock: dict[str, Any], own: options.Options) -> None:
    from textattack_detect._models.queries import max_queries

    with max_queries(own.max_queries):
        run(stock, own)


def _resume(_command: Any, arguments: argparse.Namespace) -> None:
    from textattack_detect._plugin.attack_command import run_attack
    from textattack_detect._plugin.resuming import resumed_command

    with one_line_errors():
        _within_cap(run_attack, *options.with_data_files(*resumed_command(arguments)))


def install_quietly() -> None:
    """Install the plugin for a command of ours, which builds many attacks."""
    install()
    # The host would log for each attack whether the goal suits the model, and it always does.
    logging.getLogger("textattack.shared.utils.install").setLevel(logging.ERROR)
