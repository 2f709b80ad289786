"""`textattack attack`, for a run that uses one of our options or recipes."""

import dataclasses
import signal
import sys
from pathlib import Path
from typing import Any

import textattack
import torch
from textattack.goal_functions import ClassificationGoalFunction
from textattack.model_args import HUGGINGFACE_MODELS

from textattack_detect import _settings, recipes
from textattack_detect._console import notice
from textattack_detect._defaults import RECIPES
from textattack_detect._errors import DetectError, first_line
from textattack_detect._evaluate import require_page
from textattack_detect._heads import Head
from textattack_detect._io.outputs import (
    LineWriter,
    require_apart,
    require_writable,
    require_writable_folder,
)
from textattack_detect._io.storage import expanded
from textattack_detect._models import hub
from textattack_detect._models.victim import Victim
from textattack_detect._monitor.monitor import Monitor
from textattack_detect._plugin import checkpoints, stock_logs
from textattack_detect._plugin.attachment import locked, require_workers, watch
from textattack_detect._plugin.dataset import AttackData
from textattack_detect._plugin.guard import GuardedAttack
from textattack_detect._plugin.monitor_setup import MonitorPlan
from textattack_detect._plugin.options import Options
from textattack_detect._plugin.resuming import journal_for
from textattack_detect._verdicts import monitor_lines
from textattack_detect.recipes._goals import aim, require_class_change
from textattack_detect.recipes._harder import check_confidence, harder, require_plain
from textattack_detect.recipes._quick import require_quickness, with_quick_victim
from textattack_detect.recipes._wrapper import FastModelWrapper, wrapper_of


def run_attack(stock: dict[str, Any], options: Options) -> None:
    """The cheap checks come first, then the loading, and the fitting last."""
    try:
        arguments = textattack.CommandLineAttackArgs(**stock)
    except AssertionError as error:
        raise DetectError(str(error)) from None
    options = checkpoints.with_log(stock, options)
    if options.log_to_jsonl is not None:
        options = dataclasses.replace(options, log_to_jsonl=str(expanded(options.log_to_jsonl)))
    _check_combination(arguments, options)
    with locked(_checked_logs(arguments, options)), checkpoints.noting(stock, options):
        _run(arguments, options)


def _run(arguments: Any, options: Options) -> None:
    settings = _recipe_settings(arguments.attack_recipe, options)
    plan = MonitorPlan(options)
    data = None if arguments.interactive else AttackData(arguments, options)

    victim = _victim(arguments, plan.head)
    attack = _attack(arguments, wrapper_of(victim), settings)
    if options.detector or options.monitor:
        require_class_change(attack)
    if options.min_confidence or options.evade:
        require_plain(attack)
    if options.quick_victim:
        require_quickness(attack.goal_function.model)
    if data is None:
        textattack.Attacker.attack_interactive(_final(attack, options, None))
        return
    attacker = textattack.Attacker(attack, data.for_victim(victim), arguments)
    monitor = plan.monitor(victim, attacker, data)
    if monitor is not None and not arguments.silent:
        print(*monitor_lines(monitor.describe()), "", sep="\n", file=sys.stderr)
    attacker.attack = _final(attack, options, monitor)
    source = {
        "recipe": arguments.attack_recipe or arguments.attack_from_file or arguments.search_method,
        "data": data.description,
    }
    journal = journal_for(attacker, options, victim, monitor)
    writer = journal or (LineWriter(Path(options.log_to_jsonl)) if options.log_to_jsonl else None)
    watch(attacker, monitor, writer, options.detector_report, source, plan.clean)
    if not arguments.parallel:
        attacker.attack.attack = GuardedAttack(attacker, journal)
    try:
        attacker.attack_dataset()
    except KeyboardInterrupt:
        if journal is None:
            raise
        means = (
            "`textattack attack-resume`" if arguments.checkpoint_interval else "The same command"
        )
        notice(f"stopped. {means} continues from {options.log_to_jsonl}.")
        raise SystemExit(128 + signal.SIGINT) from None
    if journal is not None:
        journal.finish()


def _final(attack: Any, options: Options, monitor: Monitor | None) -> Any:
    """With the goal and the victim that the options ask for."""
    if isinstance(attack.goal_function.model, FastModelWrapper):
        attack.goal_function.model.freeze()
    if options.min_confidence or options.evade:
        evade = monitor if options.evade else None
        attack = harder(attack, min_confidence=options.min_confidence, evade=evade)
    return with_quick_victim(attack) if options.quick_victim else attack


def _check_combination(arguments: Any, options: Options) -> None:
    check_confidence(options.min_confidence)
    if options.evade and not (options.detector or options.monitor):
        raise DetectError("--evade needs a monitor to evade: give --detector or --monitor.")
    if options.evade and arguments.parallel:
        raise DetectError("--evade cannot be used with --parallel: workers hold no monitor.")
    require_workers(arguments, "--parallel")
    if arguments.interactive and (options.detector or options.monitor or options.log_to_jsonl):
        raise DetectError(
            "--interactive logs no results. To score typed text, use `textattack-detect score`."
        )
    for script in filter(None, [arguments.attack_from_file, arguments.model_from_file]):
        if not expanded(script.partition("^")[0]).is_file():
            raise DetectError(f"no such file: {script}.")


def _checked_logs(arguments: Any, options: Options) -> list[str | None]:
    """The files that are written while the attack runs."""
    if options.log_to_jsonl is not None:
        require_writable(Path(options.log_to_jsonl), "--log-to-jsonl")
    if options.detector_report is not None:
        require_page(options.detector_report, "--detector-report")
    stock = list(stock_logs.named_files(arguments))
    for flag, name in stock:
        require_writable_folder(Path(name), flag)
    logs = [*stock, ("--log-to-jsonl", options.log_to_jsonl)]
    inputs = [options.detector_reference, options.detector_calibration, *options.detector_attacks]
    require_apart(logs, [*inputs, arguments.dataset_from_file, options.synonyms])
    return [name for _, name in logs]


def _recipe_settings(recipe: str | None, options: Options) -> dict[str, Any]:
    settings = _settings.assignments(options.recipe_setting, "--recipe-setting")
    for name in ("synonyms", "language_model", "translators"):
        if getattr(options, name) is not None:
            settings[name] = getattr(options, name)
    if recipe in RECIPES:
        return _settings.checked(_recipe_class(recipe).build, settings, recipe)
    if settings:
        raise DetectError(
            f"the setting {next(iter(settings))!r} needs one of our recipes: "
            f"{', '.join(RECIPES)}. A detector's settings go in --detector-setting."
        )
    return {}


def _recipe_class(recipe: str) -> Any:
    return getattr(recipes, RECIPES[recipe][1])


def _victim(arguments: Any, head: Head) -> Victim:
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


def _attack(arguments: Any, wrapper: Any, settings: dict[str, Any]) -> Any:
    if arguments.attack_recipe in RECIPES:
        attack = _recipe_class(arguments.attack_recipe).build(wrapper, **settings)
        attack.goal_function.batch_size = arguments.model_batch_size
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
