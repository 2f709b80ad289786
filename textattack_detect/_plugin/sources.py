"""Which data set a command line names: a script's, the hub's, or that of a model's shortcut.

The host lets a shortcut's set replace the one that the user has named, so it is not asked.
"""

import inspect
from collections.abc import Iterable
from typing import Any

from textattack.dataset_args import HUGGINGFACE_DATASET_BY_MODEL, TEXTATTACK_DATASET_BY_MODEL
from textattack.datasets import Dataset, HuggingFaceDataset

from textattack_detect._errors import DetectError, brief, first_line
from textattack_detect._io import hub_sets, scripts
from textattack_detect._io.storage import expanded

_SHORTCUTS = HUGGINGFACE_DATASET_BY_MODEL | TEXTATTACK_DATASET_BY_MODEL
# What the places in a shortcut's tuple, and in NAME^SUBSET^SPLIT, stand for.
_PLACES = list(inspect.signature(HuggingFaceDataset).parameters)
_NAME = _PLACES[0]
_OWNERS = ("", "cornell-movie-review-data", "fancyzhx", "nyu-mll", "stanfordnlp")


def names_data(arguments: Any) -> bool:
    return bool(
        arguments.dataset_from_file
        or arguments.dataset_from_huggingface
        or arguments.dataset_by_model
        or arguments.model in _SHORTCUTS
    )


def load(arguments: Any) -> tuple[Any, str, str | None]:
    """The data set, its name as a command line would give it, and its split."""
    if script := arguments.dataset_from_file:
        dataset = _from_script(script)
        return dataset, script, hub_sets.split_of(dataset) or None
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
        raise DetectError(
            f"{shortcut!r} is a sequence-to-sequence model; only classifiers of texts are "
            "supported."
        )


def _hub_settings(arguments: Any) -> dict[str, Any]:
    """A shortcut's split and label map hold for its own set, also if the user names that set."""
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
        raise DetectError(
            f"{shortcut!r} is a regression model; only classifiers of texts are supported."
        )
    return settings | {"split": arguments.dataset_split or settings.get("split", "train")}


def _identity(settings: dict[str, Any]) -> tuple[str, str | None]:
    """The hub has given the shortcuts' sets owners, so `glue` is also `nyu-mll/glue`."""
    owner, _, name = settings.get(_NAME, "").rpartition("/")
    return name if owner in _OWNERS else f"{owner}/{name}", settings.get("subset")


def _from_script(script: str) -> Any:
    """`FILE.py` with a variable `dataset`, or `FILE.py^NAME`."""
    file, _, name = script.partition("^")
    name = name or "dataset"
    if not expanded(file).is_file():
        raise DetectError(f"no such file: {file}.")
    module = scripts.module_of(expanded(file))
    if not hasattr(module, name):
        raise DetectError(f"{file} defines no `{name}`. Name another as {file}^NAME.")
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
    """How many texts a row of texts and a label has."""
    match row:
        case [str(), _]:
            return 1
        case [[*texts], _] if all(isinstance(text, str) for text in texts):
            return len(texts)
    return None
