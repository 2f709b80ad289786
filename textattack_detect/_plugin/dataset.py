"""The attacked data: a file or the host's data set, with labels in the victim's numbering."""

import copy
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import textattack

from textattack_detect._console import notice
from textattack_detect._errors import DetectError, brief
from textattack_detect._io import labels as labelling
from textattack_detect._io.data import is_data_file, read_examples
from textattack_detect._io.hub_sets import text_at
from textattack_detect._models import agreement
from textattack_detect._models.victim import Victim
from textattack_detect._plugin import sources
from textattack_detect._plugin.options import Options
from textattack_detect._settings import comma_list


class Rows(textattack.datasets.Dataset):
    """Some rows of a data set, with the victim's classes as their labels."""

    def __init__(self, data: "AttackData", classes: Mapping[int, int], names: Any) -> None:
        super().__init__(list(classes.items()), data.whole.input_columns, label_names=names)
        self.shuffled = data.whole.shuffled
        self.rows = [data.rows[place] for place in classes]
        """Each one's number in the user's data."""
        self._whole = data.whole

    def _format_as_dict(self, example: tuple[int, int]) -> tuple[Any, int]:
        return self._whole[example[0]][0], example[1]


class AttackData:
    """Reads the data at once, so that a bad file is refused before the victim is loaded."""

    def __init__(self, arguments: Any, options: Options) -> None:
        self._arguments = arguments
        self._label_map = (
            None if options.label_map is None else labelling.parse_label_map(options.label_map)
        )
        path = arguments.dataset_from_file
        self.is_file = bool(path and is_data_file(path))
        self.rows: Sequence[int]
        if self.is_file:
            examples = read_examples(
                path,
                text_columns=comma_list(options.text_columns or "") or None,
                label_column=options.label_column,
                need_labels=True,
            )
            pairs = list(zip(examples.texts, examples.labels or (), strict=True))
            stock = textattack.datasets.Dataset(pairs, list(examples.columns))
            self.rows, source, split = examples.rows, path, None
        else:
            stock, source, split = sources.load(arguments)
            self.rows = range(len(stock))
        self._stock_names, self._mapped_names = _names(stock)
        self._map = self._label_map or {str(k): str(v) for k, v in (stock.label_map or {}).items()}
        self.whole = copy.copy(stock)
        """Every row, with the data's own labels."""
        self.whole.label_map = None
        self.allowed: list[int] = []
        """With protected classes, the places of the rows that should be allowed."""
        self.description = {
            "source": source,
            "split": split,
            "label_map": self._map or None,
        }

    def for_victim(self, victim: Victim, *, to_measure: bool = False) -> Rows:
        """The labelled rows that --filter-by-labels leaves to attack.

        Rows `to_measure` accuracy on are of every class, and may be attacks that it gets wrong.
        """
        own = self._own_labels()
        if not own:
            raise DetectError("no rows to attack: the data has 0 usable rows.")
        count = victim.probabilities([text_at(self.whole, 0)]).shape[1]
        try:
            classes, names = self._classes(own, victim)
        except labelling.Unmatched as error:
            raise self._with_fitting_map(error, own, victim, count) from None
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
        sample = _sampled(labelled, count)
        victim.require_own_answers([text_at(self.whole, place) for place in sample])
        agreement.require_order(
            victim.name,
            classes,
            [classes[own[place]] for place in sample],
            victim.probabilities([text_at(self.whole, place) for place in sample]),
            is_mapped=bool(self._label_map) or to_measure,
            names=victim.classes.names,
        )
        return Rows(self, chosen, names)

    def _own_labels(self) -> list[str]:
        whole = self.whole
        if type(whole) is textattack.datasets.HuggingFaceDataset and not whole.output_scale_factor:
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
        """Each label's class, and the names to show. A label that means none is left out."""
        present, names = list(dict.fromkeys(own)), victim.classes.names
        label_map = self._map
        # Those of a multi-label set name its labels, and not allowed and blocked.
        own_names = None if victim.classes.kind == "multi-label" else self._stock_names
        if not label_map and own_names:
            label_map = _by_names(own_names, victim)
            names = names if label_map else own_names
            # A data set that names its classes means none of them by -1.
            present = [label for label in present if label != "-1"]
        elif own_names and not self._label_map:
            names = self._mapped_names or names
        found = victim.classes.numbers(present, label_map or None)
        return {k: n for k, n in zip(present, found, strict=True) if n is not None}, names

    def _wanted(self, classes: Mapping[str, int]) -> set[str]:
        """The filter takes the data's own labels. A name also goes by its class's number."""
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

    def _with_fitting_map(
        self, error: labelling.Unmatched, own: list[str], victim: Victim, count: int
    ) -> DetectError:
        own = labelling.spelled_alike(own)
        filled = [place for place, label in enumerate(own) if not labelling.is_blank(label)]
        # Each label's first row, as the map must name them all.
        firsts = {own[place]: place for place in reversed(filled)}
        if len(firsts) > count:
            return error
        sample = sorted({*_sampled(filled, count), *firsts.values()})
        probabilities = victim.probabilities([text_at(self.whole, place) for place in sample])
        fitting = agreement.fitting_map([own[place] for place in sample], probabilities)
        if fitting is None:
            return error
        option = agreement.as_option(fitting, names=victim.classes.names)
        return DetectError(f"{error.problem} The victim's answers fit {option}")


def _names(stock: Any) -> tuple[Any, Any]:
    """The data's class names in the order of its labels, and in the order after its label map.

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
        return {}  # The numbers stand, as in a stock run, and the check of their order follows.
    if classes == order or set(classes) != set(order):
        return {}
    found = {str(label): number or 0 for label, number in enumerate(classes)}
    notice(f"matched the data's class names to the victim's, as {agreement.as_option(found)} does.")
    return {label: str(number) for label, number in found.items()}


def _sampled(places: Sequence[int], class_count: int) -> list[int]:
    order = np.random.default_rng(0).permutation(len(places))
    return [places[i] for i in order[: agreement.sample_size(class_count)]]
