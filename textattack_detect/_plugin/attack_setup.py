"""The victim and the attack that a command line names."""

import json
from typing import Any

import textattack
import torch
import transformers
from textattack.goal_functions import ClassificationGoalFunction
from textattack.model_args import HUGGINGFACE_MODELS
from textattack.models import wrappers

from textattack_detect import _settings
from textattack_detect._console import notice
from textattack_detect._defaults import RECIPES, STANDARD_RECIPES, is_described
from textattack_detect._errors import DetectError, first_line
from textattack_detect._heads import Head
from textattack_detect._io import scripts
from textattack_detect._io.storage import expanded
from textattack_detect._models import hub
from textattack_detect._models.victim import Victim
from textattack_detect._plugin import dataset
from textattack_detect._plugin.options import Options
from textattack_detect._text import Text
from textattack_detect.recipes._base import provenance_of
from textattack_detect.recipes._registry import recipe_class, require_stand_ins
from textattack_detect.recipes._runner import AttackSpec
from textattack_detect.recipes._victim import aim, demand_scores, wrapper_of


def attack_spec(arguments: Any, options: Options) -> AttackSpec:
    """Return the attack that `textattack attack` asks for, with its settings checked.

    Its recipe is empty where the command names a script or a search method, which the host builds.
    """
    return AttackSpec(
        arguments.attack_recipe or "",
        recipe_settings(arguments.attack_recipe, options),
        hub_only=options.hub_only,
        query_budget=arguments.query_budget,
        min_confidence=options.min_confidence,
        evade_answer=options.evade_answer,
        quick_victim=options.quick_victim,
    )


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
    if is_described(arguments.model or ""):
        return Victim.load(arguments.model, "--model", head)
    if name := arguments.model_from_huggingface or HUGGINGFACE_MODELS.get(arguments.model):
        return Victim.load(name, "--model-from-huggingface", head)
    if arguments.model_from_file:
        victim = _from_script(arguments.model_from_file, head)
    elif arguments.model:
        victim = _from_host(arguments, head)
    else:
        raise DetectError(
            "name a victim with --model-from-huggingface, --model or --model-from-file."
        )
    # The host moves the victim only when the attack starts, which is after the fitting.
    if isinstance(network := wrapper_of(victim).model, torch.nn.Module):
        hub.move_to_device(network)
    return victim


def _from_host(arguments: Any, head: Head) -> Victim:
    """Load an LSTM or CNN by its shortcut, or from a folder that `textattack train` has written."""
    name = arguments.model
    dataset.require_classifier(name)
    try:
        wrapper = _saved_network(name) or textattack.ModelArgs._create_model_from_args(arguments)
    except Exception as error:  # The host's downloader raises plain Exceptions.
        raise DetectError(
            f"cannot load the victim {name!r} ({first_line(error.__context__ or error)}). "
            "Pick another with --model-from-huggingface."
        ) from error
    victim = Victim.of(wrapper, head)
    victim.name = name
    return victim


def _saved_network(folder: str) -> Any:
    """Load a folder that holds an LSTM or CNN, or return None for anything else.

    The host's own loader would take the name of such a folder for Python code.
    """
    config = expanded(folder) / "config.json"
    kind = json.loads(config.read_bytes()).get("architectures") if config.is_file() else None
    if kind not in ("LSTMForClassification", "WordCNNForClassification"):
        return None
    network = getattr(textattack.models.helpers, kind).from_pretrained(str(config.parent))
    return wrappers.PyTorchModelWrapper(network, network.tokenizer)


def _from_script(script: str, head: Head) -> Victim:
    """Load the victim of --model-from-file.

    The script may also hold a bare network and a `tokenizer`. TextAttack's README shows that form,
    although its own command refuses it.
    """
    if is_described(script):
        return Victim.from_script(script, head)
    module, name = scripts.variable_of(script, "model")
    network, tokenizer = getattr(module, name), getattr(module, "tokenizer", None)
    if not isinstance(network, torch.nn.Module) or tokenizer is None:
        return Victim.from_script(script, head)
    if isinstance(network, transformers.PreTrainedModel):
        return Victim.of(wrappers.HuggingFaceModelWrapper(network.eval(), tokenizer), head)
    victim = Victim.of(_BareNetwork(network.eval(), tokenizer), head)
    victim.name = script
    return victim


class _BareNetwork(wrappers.PyTorchModelWrapper):
    """Runs each text as a batch of its own, since the tokenizer may only `encode` one at a time."""

    def __call__(self, texts: list[Text]) -> torch.Tensor:
        device = next(self.model.parameters()).device
        ids = (torch.as_tensor(self.tokenizer.encode(text), device=device) for text in texts)
        with torch.no_grad():
            return torch.cat([self.model(row.reshape(1, -1)).reshape(1, -1) for row in ids])


def named_attack(spec: AttackSpec, victim: Victim) -> Any:
    attack = spec.load(victim)
    for old, new in provenance_of(attack).get("stand_ins", {}).items():
        notice(f"stand-in for {old}: {new}.")
    return attack


def attack_of(arguments: Any, spec: AttackSpec, victim: Victim) -> Any:
    """Load the command's attack. The host builds any that is not ours or a standard recipe."""
    if spec.recipe in RECIPES | STANDARD_RECIPES:
        attack = named_attack(spec, victim)
        attack.goal_function.batch_size = arguments.model_batch_size
        return attack
    wrapper = wrapper_of(victim)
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
    aim(goal, Victim.of(goal.model, victim.head))
    if spec.recipe:
        demand_scores(goal, spec.recipe)
    return attack
