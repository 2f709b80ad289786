"""The attacked data: a file or the host's data set, with labels in the victim's numbering."""

import copy
import os
from typing import Any

import numpy as np
import textattack

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, first_line
from textattack_detect._io.data import Examples, is_data_file, read_examples
from textattack_detect._io.labels import class_numbers, parse_label_map
from textattack_detect._models.agreement import SAMPLE_SIZE, as_label_map, disagreement
from textattack_detect._models.victim import Victim
from textattack_detect._plugin.options import Options
from textattack_detect._settings import comma_list
from textattack_detect._text import Text, as_text


class AttackData:
    """Reads the data at once, so that a bad file is refused before the victim is loaded."""

    def __init__(self, arguments: Any, options: Options) -> None:
        self._arguments = arguments
        self._label_map = None if options.label_map is None else parse_label_map(options.label_map)
        path = arguments.dataset_from_file
        self._source: Any
        if path and is_data_file(path):
            self._source = read_examples(
                path,
                text_columns=comma_list(options.text_columns or "") or None,
                label_column=options.label_column,
                need_labels=True,
            )
        else:
            self._source = _stock_dataset(arguments)
        self.description = {
            "source": path or arguments.dataset_from_huggingface or arguments.dataset_by_model,
            "split": arguments.dataset_split,
            "label_map": self._label_map,
        }

    def for_victim(self, victim: Victim) -> tuple[Any, Any]:
        """The data set, and the part of it that --filter-by-labels leaves to attack."""
        if isinstance(self._source, Examples):
            whole = self._from_examples(self._source, victim)
        else:
            whole = self._relabelled(self._source, victim)
        chosen = copy.copy(whole)
        if self._arguments.filter_by_labels:
            chosen.filter_by_labels_(self._arguments.filter_by_labels)
        if self._arguments.num_examples_offset >= len(chosen):
            raise DetectError(f"no rows to attack: the data has {len(chosen)} usable rows.")
        _check_accuracy(chosen, victim, suggest_map=self._label_map is None)
        return whole, chosen

    def _from_examples(self, examples: Examples, victim: Victim) -> Any:
        count = victim.probabilities(examples.texts[:1]).shape[1]
        labels = class_numbers(examples.labels or [], victim.label_names, count, self._label_map)
        rows = [row for row in zip(examples.texts, labels, strict=True) if row[1] is not None]
        _report_unlabelled(len(labels) - len(rows))
        return textattack.datasets.Dataset(
            rows, input_columns=list(examples.columns), label_names=victim.label_names
        )

    def _relabelled(self, dataset: Any, victim: Victim) -> Any:
        if isinstance(dataset, textattack.datasets.HuggingFaceDataset) and dataset.label_names:
            size = len(dataset)
            if -1 in dataset._dataset.unique(dataset.output_column):
                dataset.filter_by_labels_(range(len(dataset.label_names)))
                _report_unlabelled(size - len(dataset))
            if self._label_map is None and not dataset.label_map:
                _match_names(dataset, victim)
        if not len(dataset):
            return dataset
        # The host takes only Python's own integers, and says so only when it attacks.
        from_numpy = isinstance(dataset[0][1], np.integer) and not dataset.label_map
        if self._label_map is not None or from_numpy:
            count = victim.probabilities([text_at(dataset, 0)]).shape[1]
            dataset.label_map = None
            present = sorted({dataset[row][1] for row in range(len(dataset))})
            labels = class_numbers(
                list(map(str, present)), victim.label_names, count, self._label_map
            )
            dataset.label_map = dict(zip(present, labels, strict=True))
            dataset.label_names = victim.label_names
        return dataset


def _match_names(dataset: Any, victim: Victim) -> None:
    """Follow the class names where data and victim have the same ones in another order."""
    names, order = victim.label_names, list(range(len(dataset.label_names)))
    if names is None:
        return
    try:
        classes = class_numbers(dataset.label_names, names, len(names), None)
    except DetectError:
        return  # The numbers stand, as in a stock run, and the accuracy check follows.
    if classes != order and set(classes) == set(order):
        dataset.label_map, dataset.label_names = dict(enumerate(classes)), names
        mapping = as_label_map([number or 0 for number in classes])
        notice(f"matched the data's class names to the victim's, as --label-map {mapping} does.")


def _report_unlabelled(count: int) -> None:
    if count:
        notice(f"left out {count} rows that have no label.")


def text_at(dataset: Any, row: int) -> Text:
    return as_text(tuple(dataset[row][0].values()))


def is_training_split(dataset: Any) -> bool:
    """The host takes this split of a hub data set unless told otherwise."""
    return str(getattr(getattr(dataset, "_dataset", None), "split", "")) == "train"


def training_split(dataset: Any, size: int) -> list[Text] | None:
    """A sample of a hub data set's training split; None for any other data."""
    name = getattr(dataset, "_name", None)
    if name is None:
        return None
    try:
        columns = (dataset.input_columns, dataset.output_column)
        split = textattack.datasets.HuggingFaceDataset(name, dataset._subset, "train", columns)
    except Exception as error:  # The datasets library has no common base for its errors.
        raise DetectError(
            f"cannot load the training split of {name!r} ({first_line(error)}). "
            "Give clean text with --detector-reference."
        ) from error
    rows = np.random.default_rng(0).permutation(len(split))[:size].tolist()
    return [text_at(split, row) for row in rows]


def _stock_dataset(arguments: Any) -> Any:
    script = (arguments.dataset_from_file or "").partition("^")[0]
    if script and not os.access(script, os.R_OK):
        raise DetectError(f"no such file: {script}.")
    try:
        unfiltered = copy.copy(arguments)
        unfiltered.filter_by_labels = None
        return textattack.DatasetArgs._create_dataset_from_args(unfiltered)
    except Exception as error:  # As above.
        raise DetectError(
            f"cannot load the data set ({first_line(error)}). "
            "--dataset-from-file takes CSV, TSV and JSONL."
        ) from error


def _check_accuracy(dataset: Any, victim: Victim, *, suggest_map: bool) -> None:
    rows = np.random.default_rng(0).permutation(len(dataset))[:SAMPLE_SIZE].tolist()
    labels = [dataset[row][1] for row in rows]
    if not all(isinstance(label, int) for label in labels):
        raise DetectError(
            "the data's labels are not class numbers; regression and sequence-to-sequence "
            "tasks are not supported."
        )
    probabilities = victim.probabilities([text_at(dataset, row) for row in rows])
    count = probabilities.shape[1]
    if outside := [label for label in labels if not 0 <= label < count]:
        raise DetectError(
            f"the data has the label {outside[0]}, and the victim has classes 0 to {count - 1}. "
            "Map the labels with --label-map, or pick a labelled split with --dataset-split."
        )
    found = disagreement(labels, probabilities.argmax(axis=1).tolist(), count)
    if found is None:
        return
    advice = "Check the labels' order, which --label-map changes."
    if suggest_map and found.better_order:
        mapping = as_label_map(found.better_order)
        advice = f"With --label-map {mapping} it would get {found.better_accuracy:.0%}."
    notice(
        f"warning: {victim.name} gets only {found.accuracy:.0%} of {len(rows)} sampled rows "
        f"right, where chance is {1 / count:.0%}. {advice}"
    )
