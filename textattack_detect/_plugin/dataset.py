"""The attacked data: which file or data set a command names, with labels as the victim's classes.

The host lets a shortcut's set replace the one that the user has named, so it is not asked.
"""

import collections
import copy
import inspect
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from textattack.dataset_args import HUGGINGFACE_DATASET_BY_MODEL, TEXTATTACK_DATASET_BY_MODEL
from textattack.datasets import Dataset, HuggingFaceDataset

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, brief, first_line
from textattack_detect._io import datasets, scripts
from textattack_detect._io import labels as labelling
from textattack_detect._io.datasets import is_data_file, read_examples, text_at
from textattack_detect._io.records import AttackRecord
from textattack_detect._io.storage import expanded
from textattack_detect._models import label_matching
from textattack_detect._models.victim import Victim
from textattack_detect._plugin.options import Options
from textattack_detect._settings import comma_list
from textattack_detect._text import Text

_SHORTCUTS = HUGGINGFACE_DATASET_BY_MODEL | TEXTATTACK_DATASET_BY_MODEL
# What the places in a shortcut's tuple, and in NAME^SUBSET^SPLIT, stand for.
_PLACES = list(inspect.signature(HuggingFaceDataset).parameters)
_NAME = _PLACES[0]
_TEXTS_SHOWN = 1000
_OWNERS = ("", "cornell-movie-review-data", "fancyzhx", "nyu-mll", "stanfordnlp")


def names_data(arguments: Any) -> bool:
    return bool(
        arguments.dataset_from_file
        or arguments.dataset_from_huggingface
        or arguments.dataset_by_model
        or arguments.model in _SHORTCUTS
    )


def load(arguments: Any) -> tuple[Any, str, str | None]:
    """Return the data set, its name as a command line would give it, and its split."""
    if script := arguments.dataset_from_file:
        dataset = _from_script(script)
        return dataset, script, datasets.split_of(dataset) or None
    settings = _hub_settings(arguments)
    name = "^".join(filter(None, [settings[_NAME], settings.get("subset")]))
    try:
        return HuggingFaceDataset(**settings), name, settings["split"]
    except Exception as error:  # The datasets library has no common base for its errors.
        if isinstance(error, KeyError) and error.args == (settings["split"],):
            raise DetectError(
                f"{name} has no {settings['split']} split. Name another with --dataset-split."
            ) from error
        raise DetectError(
            f"cannot load the data set {name} ({first_line(error)}). "
            "Pick another with --dataset-from-huggingface or --dataset-from-file."
        ) from error


def require_classifier(shortcut: str | None) -> None:
    if shortcut in TEXTATTACK_DATASET_BY_MODEL and str(shortcut).startswith("t5"):
        raise _no_classifier(shortcut, "sequence-to-sequence")


def _no_classifier(shortcut: str | None, kind: str) -> DetectError:
    return DetectError(f"{shortcut!r} is a {kind} model; only classifiers of texts are supported.")


def _hub_settings(arguments: Any) -> dict[str, Any]:
    """Return the arguments of the hub data set that the command names.

    A shortcut's split and label map apply to its own set, also if the user names that set.
    """
    shortcut = arguments.dataset_by_model or arguments.model
    require_classifier(shortcut)
    settings = dict(zip(_PLACES, _SHORTCUTS.get(shortcut, ()), strict=False))
    if arguments.dataset_from_huggingface:
        parts = arguments.dataset_from_huggingface.split("^")
        if len(parts) > 3 or not parts[0]:
            raise DetectError("--dataset-from-huggingface takes NAME[^SUBSET[^SPLIT]].")
        given = {place: part for place, part in zip(_PLACES, parts, strict=False) if part}
        settings = (settings if _identity(settings) == _identity(given) else {}) | given
    elif not settings:
        problem = f"{shortcut!r} is not a shortcut with a data set" if shortcut else "no data given"
        raise DetectError(
            f"{problem}. Name the data with --dataset-from-huggingface or --dataset-from-file."
        )
    if settings.get("output_scale_factor"):
        raise _no_classifier(shortcut, "regression")
    return settings | {"split": arguments.dataset_split or settings.get("split", "train")}


def _identity(settings: dict[str, Any]) -> tuple[str, str | None]:
    """Return a set's name and subset, without an owner that the hub added: `nyu-mll/glue`."""
    owner, _, name = settings.get(_NAME, "").rpartition("/")
    return name if owner in _OWNERS else f"{owner}/{name}", settings.get("subset")


def _from_script(script: str) -> Any:
    """Load the variable `dataset` of `FILE.py`, or another one from `FILE.py^NAME`."""
    if not expanded(file := script.partition("^")[0]).is_file():
        raise DetectError(f"no such file: {file}.")
    module, name = scripts.variable_of(script, "dataset")
    found = getattr(module, name)
    if isinstance(found, Dataset):
        return found
    # TextAttack's README gives a plain list, which its own command refuses.
    rows = list(found) if isinstance(found, Iterable) else [found]
    widths = [_width(row) for row in rows]
    for row, width in zip(rows, widths, strict=True):
        if width not in (1, 2) or width != widths[0]:
            raise DetectError(
                f"`{name}` in {file} must be a TextAttack Dataset, or a list of (text, label) or "
                f"of ((text, text), label). It holds {brief(row)}."
            )
    return Dataset(rows, ["sentence1", "sentence2"] if 2 in widths else ["text"])


def _width(row: Any) -> int | None:
    """Return how many texts a row of texts and a label has."""
    match row:
        case [str(), _]:
            return 1
        case [[*texts], _] if all(isinstance(text, str) for text in texts):
            return len(texts)
    return None


class ChosenDataset(Dataset):
    """Some rows of a data set, with the victim's classes as their labels."""

    def __init__(self, data: "AttackData", classes: Mapping[int, int], names: Any) -> None:
        super().__init__(list(classes.items()), data.whole.input_columns, label_names=names)
        self.shuffled = data.whole.shuffled
        self.rows = [data.rows[place] for place in classes]
        """Each one's number in the user's data."""
        self._whole = data.whole

    def _format_as_dict(self, example: tuple[int, int]) -> tuple[Any, int]:
        return self._whole[example[0]][0], example[1]


def row_numbers(dataset: Any) -> Sequence[int]:
    return dataset.rows if isinstance(dataset, ChosenDataset) else range(len(dataset))


class RowFinder:
    """Finds a record's row by its text, since the host's results do not say. It reads on demand."""

    def __init__(self, dataset: Any = (), offset: int = 0) -> None:
        self._dataset, self._offset = dataset, offset
        self.restart()

    def restart(self) -> None:
        self._unread = iter(range(self._offset, len(self._dataset)))
        self._rows: dict[tuple[Text, Any], list[int]] = collections.defaultdict(list)

    def take(self, record: AttackRecord) -> int | None:
        """Return the number of the record's row, and use it up in case the text comes again."""
        rows = self._rows[record.original, record.label]
        while not rows and (row := next(self._unread, None)) is not None:
            self._rows[text_at(self._dataset, row), self._dataset[row][1]].append(row)
        return row_numbers(self._dataset)[rows.pop(0)] if rows else None


def read_labelled(path: str, options: Options) -> datasets.Examples:
    columns = comma_list(options.text_columns or "") or None
    return read_examples(
        path, text_columns=columns, label_column=options.label_column, need_labels=True
    )


class AttackData:
    """A command's data. It is read at once, so a bad file is refused before the victim loads."""

    def __init__(self, arguments: Any, options: Options) -> None:
        self._arguments = arguments
        given = options.label_map
        self._label_map = None if given is None else labelling.parse_label_map(given)
        path = arguments.dataset_from_file
        self.is_file = bool(path and is_data_file(path))
        self.rows: Sequence[int]
        if self.is_file:
            examples = read_labelled(path, options)
            pairs = list(zip(examples.texts, examples.labels or (), strict=True))
            stock = Dataset(pairs, list(examples.columns))
            self.rows, source, split = examples.rows, path, None
        else:
            stock, source, split = load(arguments)
            self.rows = range(len(stock))
        self._stock_names, self._mapped_names = _names(stock)
        self._map = self._label_map or {str(k): str(v) for k, v in (stock.label_map or {}).items()}
        self.whole = copy.copy(stock)
        """Every row, with the data's own labels."""
        self.whole.label_map = None
        self.allowed: list[int] = []
        """With protected classes, the places of the rows that should be allowed."""
        self.description = {"source": source, "split": split, "label_map": self._map or None}

    def for_victim(self, victim: Victim, *, to_measure: bool = False) -> ChosenDataset:
        """Return the labelled rows that --filter-by-labels leaves to attack.

        Rows `to_measure` accuracy on are of every class, and may be attacks that it gets wrong.
        """
        own = self._own_labels()
        if not own:
            raise DetectError("no rows to attack: the data has 0 usable rows.")
        spread = range(0, len(own), math.ceil(len(own) / _TEXTS_SHOWN))
        victim.meet([text_at(self.whole, place) for place in spread])
        classes, names = self._classes(own, victim)
        labelled = [place for place, label in enumerate(own) if label in classes]
        if len(labelled) < len(own):
            notice(f"left out {len(own) - len(labelled)} rows that have no label.")
        wanted, protected = self._wanted(classes), victim.classes.protected
        if protected and not to_measure:
            wanted = {label for label in wanted if classes[label] in protected}
            self.allowed = [place for place in labelled if classes[own[place]] not in protected]
        chosen = {place: classes[own[place]] for place in labelled if own[place] in wanted}
        if self._arguments.num_examples_offset >= len(chosen):
            kind = "usable rows of a protected class" if protected else "usable rows"
            raise DetectError(f"no rows to attack: the data has {len(chosen)} {kind}.")
        examples = ((text, classes[label]) for text, label in self._shuffled(own, labelled))
        sample = label_matching.sampled(examples, victim.classes.count)
        victim.require_own_answers([text for text, _ in sample])
        is_mapped = bool(self._label_map) or to_measure
        label_matching.require_order(
            victim, classes, sample, is_mapped=is_mapped, names=victim.classes.names
        )
        return ChosenDataset(self, chosen, names)

    def _own_labels(self) -> list[str]:
        whole = self.whole
        if type(whole) is HuggingFaceDataset and not whole.output_scale_factor:
            found = list(whole._dataset[whole.output_column][:])  # Far faster than row by row.
        else:
            found = [whole[place][1] for place in range(len(whole))]
        is_mapped = self.is_file or self._map
        if not (is_mapped or all(isinstance(label, numbers.Integral | list) for label in found)):
            raise DetectError(
                "the data's labels are not class numbers; regression and sequence-to-sequence "
                "tasks are not supported. Map class names with --label-map."
            )
        return [str(int(label) if isinstance(label, bool) else label) for label in found]

    def _classes(self, own: list[str], victim: Victim) -> tuple[dict[str, int], Any]:
        """Return each label's class, and the names to show. A label that means none is left out."""
        present, names = list(dict.fromkeys(own)), victim.classes.names
        label_map = self._map
        # A multi-label set's names are those of its labels, and not of allowed and blocked.
        own_names = None if victim.classes.kind == "multi-label" else self._stock_names
        if not label_map and own_names:
            label_map = _by_names(own_names, victim)
            names = names if label_map else own_names
            # In a data set that names its classes, -1 marks a row with no label.
            present = [label for label in present if label != "-1"]
        elif own_names and not self._label_map:
            names = self._mapped_names or names
        filled = [place for place, label in enumerate(own) if not labelling.is_blank(label)]
        examples = self._shuffled(own, filled)
        found, _ = label_matching.match_labels(
            victim, present, label_map or None, examples, adopt=False
        )
        return found, names

    def _shuffled(self, own: list[str], places: list[int]) -> Iterator[tuple[Text, str]]:
        for number in np.random.default_rng(0).permutation(len(places)):
            yield text_at(self.whole, places[number]), own[places[number]]

    def _wanted(self, classes: Mapping[str, int]) -> set[str]:
        """Return the labels that --filter-by-labels keeps. It takes names and numbers."""
        given = {str(label).casefold() for label in self._arguments.filter_by_labels or ()}
        names = dict(enumerate(self._stock_names or ()))

        def is_wanted(label: str) -> bool:
            number = labelling.whole_number(label)
            other = [classes[label]] if number is None else [number, names.get(number, label)]
            return not given or any(str(form).casefold() in given for form in (label, *other))

        if not (wanted := set(filter(is_wanted, classes))) and classes:
            raise DetectError(
                "no rows to attack: --filter-by-labels names none of the data's own labels, "
                f"{brief(', '.join(sorted(classes)))}."
            )
        return wanted


def _names(stock: Any) -> tuple[Any, Any]:
    """Return the data's class names in the order of its labels, and in that after its label map.

    For a hub set the host applies the map backwards, which is right only for a swap.
    """
    features = getattr(getattr(stock, "_dataset", None), "features", {})
    own = getattr(features.get(getattr(stock, "output_column", None)), "names", None)
    if not (own and stock.label_map):
        return stock.label_names, stock.label_names
    named = {stock.label_map.get(label): name for label, name in enumerate(own)}
    is_reordering = named.keys() == set(range(len(own)))
    return own, [named[number] for number in range(len(own))] if is_reordering else None


def _by_names(own_names: Sequence[str], victim: Victim) -> dict[str, str]:
    """Follow the class names where data and victim have the same ones in another order."""
    names, order = victim.classes.names or [], list(range(len(own_names)))
    try:
        classes = labelling.class_numbers(own_names, names, len(names), None)
    except DetectError:
        # The label numbers are then taken as they are, as in a stock run, and their order is
        # checked later.
        return {}
    if classes == order or set(classes) != set(order):
        return {}
    found = {str(label): number or 0 for label, number in enumerate(classes)}
    option = label_matching.as_option(found)
    notice(f"matched the data's class names to the victim's, as {option} does.")
    return {label: str(number) for label, number in found.items()}
