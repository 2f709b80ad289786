"""`textattack train`, on the data files and with the recipes that `textattack attack` takes."""

from pathlib import Path
from typing import Any

import textattack
from textattack.attack_results import SkippedAttackResult

from textattack_detect._errors import DetectError, first_line
from textattack_detect._io.data import is_data_file
from textattack_detect._io.outputs import require_writable_folder
from textattack_detect._models import hub
from textattack_detect._models.victim import Victim
from textattack_detect._plugin.attachment import running, watch
from textattack_detect._plugin.building import named_attack, recipe_settings
from textattack_detect._plugin.options import Options
from textattack_detect._plugin.training_data import TrainingData
from textattack_detect.recipes._wrapper import wrapper_of

_FLAG = "--model-name-or-path"


class _WatchedAttacker(textattack.Attacker):
    """The host's own stops at a text without letters, and at `--parallel` without a GPU."""

    def attack_dataset(self) -> Any:
        watch(self, None, None)
        with running(self, None, None):
            results = super().attack_dataset()
        if all(isinstance(result, SkippedAttackResult) for result in results):
            raise DetectError(
                "the model gets no training text right, so there is none to attack. "
                "Raise --num-clean-epochs."
            )
        return results


def run_train(stock: dict[str, Any], options: Options) -> None:
    kind = textattack.CommandLineTrainingArgs
    try:
        arguments = kind(**stock)
    except AssertionError as error:
        raise DetectError(str(error)) from None
    settings = recipe_settings(arguments.attack, options)
    require_writable_folder(Path(arguments.output_dir, "train_log.txt"), "--output-dir")
    data = None
    if arguments.dataset_from_file and is_data_file(arguments.dataset_from_file):
        data = TrainingData(arguments, options)
        arguments.model_num_labels = data.class_count
    elif (
        options.eval_from_file or options.label_map or options.text_columns or options.label_column
    ):
        raise DetectError("these options need a data file, such as a CSV, in --dataset-from-file.")
    with hub.loading(arguments.model_name_or_path, _FLAG):
        wrapper = kind._create_model_from_args(arguments)
    datasets = data.for_model(wrapper) if data else _stock_datasets(arguments)
    attack = None
    if arguments.attack:
        own = wrapper_of(Victim.of(wrapper))
        attack = named_attack(arguments.attack, own, options.hub_only, settings)
        wrapper = attack.goal_function.model
    stock_attacker, textattack.trainer.Attacker = textattack.trainer.Attacker, _WatchedAttacker
    try:
        textattack.Trainer(wrapper, arguments.task_type, attack, *datasets, arguments).train()
    finally:
        textattack.trainer.Attacker = stock_attacker


def _stock_datasets(arguments: Any) -> Any:
    try:
        return textattack.CommandLineTrainingArgs._create_dataset_from_args(arguments)
    except Exception as error:  # The datasets library has no common base for its errors.
        raise DetectError(
            f"cannot load the data set ({first_line(error)}). "
            "Pick another with --dataset or --dataset-from-file."
        ) from error
