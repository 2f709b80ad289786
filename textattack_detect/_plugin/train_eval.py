"""`textattack train` and `eval`, on the data files, victims and recipes that `attack` takes."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import textattack
from textattack.attack_results import SkippedAttackResult
from textattack.commands.eval_model_command import ModelEvalArgs
from textattack.shared import logger

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, first_line
from textattack_detect._heads import Head
from textattack_detect._io import labels as labelling
from textattack_detect._io.datasets import Examples, is_data_file, text_at
from textattack_detect._io.outputs import require_writable_folder
from textattack_detect._models import hub, label_matching, queries, transformer_classifiers
from textattack_detect._models.victim import Victim
from textattack_detect._monitor import splits
from textattack_detect._monitor.fitting import require_width
from textattack_detect._plugin.attachment import running, watch
from textattack_detect._plugin.attack_setup import named_attack, recipe_settings, victim_of
from textattack_detect._plugin.dataset import AttackData, read_labelled
from textattack_detect._plugin.options import Options
from textattack_detect._text import Text, group_key, in_chunks
from textattack_detect.recipes._runner import AttackSpec

_EVAL_SHARE = 0.1
_MOST_CLASSES = 10_000
_FLAG = "--model-name-or-path"


class TrainingData:
    """The data files of a training run.

    A trained classifier keeps its own classes, and any other model takes those of the file.
    """

    def __init__(self, arguments: Any, options: Options) -> None:
        if arguments.task_type != "classification":
            raise DetectError("data files are read only for --task-type classification.")
        self._map = labelling.parse_label_map(options.label_map) if options.label_map else None
        files = filter(None, [arguments.dataset_from_file, options.eval_from_file])
        train, *held = (read_labelled(file, options) for file in files)
        self._columns, self._labels = train.columns, list(dict.fromkeys(train.labels or ()))
        head = _trained_head(arguments.model_name_or_path)
        self._is_trained = head is not None
        self._names, self.class_count = head or self._own_classes(arguments.model_num_labels)
        self._train = self._rows(train, arguments.filter_train_by_labels, "train on")
        self._eval = self._rows(
            (held or [train])[0], arguments.filter_eval_by_labels, "evaluate on"
        )
        if held:
            require_width(held[0].texts, train.texts[0], "--eval-from-file", "the training data")
        else:
            texts = splits.shuffled((text for text, _ in self._eval), arguments.random_seed)
            drawn = set(map(group_key, texts[: max(1, round(_EVAL_SHARE * len(texts)))]))
            self._eval = [row for row in self._eval if group_key(row[0]) in drawn]
        taken = {group_key(text) for text, _ in self._eval}
        self._train = [row for row in self._train if group_key(row[0]) not in taken]
        if not self._train:
            raise DetectError("no rows to train on are left beside those to evaluate on.")
        notice(
            f"training on {len(self._train):,} rows, and evaluating on {len(self._eval):,} others."
        )

    def for_model(self, wrapper: Any) -> list[Any]:
        """Return the training and evaluation sets, and give a new head the classes' names."""
        if self._is_trained:
            self._require_order(Victim.of(wrapper))
        elif self._names and hasattr(wrapper.model, "config"):
            wrapper.model.config.id2label = dict(enumerate(self._names))
            wrapper.model.config.label2id = {name: n for n, name in enumerate(self._names)}
        return [
            textattack.datasets.Dataset(rows, self._columns, label_names=self._names)
            for rows in (self._train, self._eval)
        ]

    def _own_classes(self, stated: int | None) -> tuple[list[str] | None, int]:
        mapped = self._map or {}
        others = (k for k in self._labels if len(labelling.distinct([k, *mapped])) > len(mapped))
        labels = [label for label in (*mapped.values(), *others) if not labelling.is_blank(label)]
        numbers = [labelling.whole_number(label) for label in labels]
        if None in numbers:
            names = labelling.distinct(label for label in labels if label != "-1")
            count = len(names)
        else:
            names, count = None, stated or 1 + max(filter(None, numbers), default=1)
            # The label -1 may be a class or may mark a missing label, so this raises an error that
            # asks.
            if -1 in numbers and not stated:
                labelling.class_numbers(self._labels, None, count + 1, self._map)
        if not 2 <= count <= _MOST_CLASSES:
            raise DetectError(f"training needs 2 to {_MOST_CLASSES:,} classes, not {count:,}.")
        return names, count

    def _numbers(self, labels: Sequence[str]) -> list[int | None]:
        return labelling.class_numbers(labels, self._names, self.class_count, self._map)

    def _rows(
        self, examples: Examples, wanted: Sequence[Any] | None, use: str
    ) -> list[tuple[Text, int]]:
        labels = examples.labels or []
        numbers = self._numbers(labels)
        given = {str(label).casefold() for label in wanted or ()}
        rows = [
            (text, number)
            for text, label, number in zip(examples.texts, labels, numbers, strict=True)
            if number is not None and (not given or given & {label.casefold(), str(number)})
        ]
        if use == "train on" and (unlabelled := numbers.count(None)):
            notice(f"left out {unlabelled} rows that have no label.")
        if not rows:
            raise DetectError(f"no rows to {use}: none has a label that is wanted.")
        return rows

    def _require_order(self, victim: Victim) -> None:
        """Refuse labels in another order, which would be learnt and saved under wrong names."""
        labels = dict(self._train)
        examples = ((text, labels[text]) for text in splits.shuffled(labels, 0))
        known = zip(self._labels, self._numbers(self._labels), strict=True)
        classes = {label: number for label, number in known if number is not None}
        try:
            label_matching.require_order(victim, classes, examples, is_mapped=bool(self._map))
        except DetectError as error:
            raise DetectError(
                f"{error} If the labels are right, as in a file of attacks, say so with "
                f"{label_matching.as_option(classes)}."
            ) from None


def _trained_head(name: str) -> tuple[list[str] | None, int] | None:
    """Return the names and the number of a classifier's classes, or None for another model."""
    if name in ("lstm", "cnn"):  # The host's own, which start untrained.
        return None
    config = hub.load_config(name, _FLAG)
    if not (config.architectures or [""])[0].endswith("ForSequenceClassification"):
        return None
    if transformer_classifiers.is_multi_label(config) or config.num_labels < 2:
        raise DetectError(f"TextAttack trains only single-label heads, and {name!r} has another.")
    return transformer_classifiers.label_names(config), config.num_labels


class _WatchedAttacker(textattack.Attacker):
    """An Attacker that survives a text without letters, and `--parallel` without a GPU."""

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
        spec = AttackSpec(arguments.attack, settings, hub_only=options.hub_only)
        attack = named_attack(spec, Victim.of(wrapper))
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


def run_eval(stock: dict[str, Any], options: Options) -> None:
    arguments = ModelEvalArgs(**stock)
    start, count = arguments.num_examples_offset, arguments.num_examples
    if start < 0 or not (count > 0 or count == -1):
        raise DetectError("--num-examples must be above 0 or be -1, and its offset 0 or more.")
    data = AttackData(arguments, options)
    victim = victim_of(arguments, Head.of_options(options))
    dataset = data.for_victim(victim, to_measure=True)
    rows = range(len(dataset))[start:][: None if count == -1 else count]
    chunks = in_chunks(text_at(dataset, row) for row in rows)
    queries.announce("The evaluation", len(rows), victim.is_remote)
    found = np.concatenate([victim.probabilities(texts, "refusals") for texts in chunks])
    is_answered, side = ~np.isnan(found).any(axis=1), victim.classes.side
    pairs = itertools.compress(zip(found.argmax(axis=1), rows, strict=True), is_answered)
    right = sum(side(int(answer)) == side(dataset[row][1]) for answer, row in pairs)
    if refused := int(np.sum(~is_answered)):
        logger.info(f"{refused} texts got no class as their answer, and count as wrong.")
    logger.info(f"Got {len(rows)} predictions.")
    logger.info(f"Correct {right}/{len(rows)} ({right / len(rows):.2%})")
