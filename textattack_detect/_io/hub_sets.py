"""The other splits of a Hugging Face data set that TextAttack has loaded."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from textattack_detect._errors import DetectError, first_line
from textattack_detect._text import Text, as_text

_HELD_OUT = re.compile("valid|dev|test", re.IGNORECASE)


def text_at(dataset: Any, row: int) -> Text:
    return as_text(tuple(dataset[row][0].values()))


def split_of(dataset: Any) -> str:
    """The split's name, also for a data set of the datasets library. Empty for any other data."""
    inner = getattr(dataset, "_dataset", dataset)
    return str(inner.split or "") if hasattr(inner, "features") else ""


def is_held_out(split: str) -> bool:
    return bool(_HELD_OUT.search(split)) and "train" not in split.lower()


def name_of(dataset: Any) -> str | None:
    return getattr(dataset, "_name", None)


def sampled_split(dataset: Any, split: str, size: int, flag: str) -> list[Text]:
    try:
        columns = (dataset.input_columns, dataset.output_column)
        rows = type(dataset)(dataset._name, dataset._subset, split, columns)
    except Exception as error:  # The datasets library has no common base for its errors.
        raise DetectError(
            f"cannot load the {split} split of {dataset._name!r} ({first_line(error)}). "
            f"Give clean text with {flag}."
        ) from error
    chosen = np.random.default_rng(0).permutation(len(rows))[:size].tolist()
    return [text_at(rows, row) for row in chosen]


def held_out_splits(dataset: Any, size: int, flag: str) -> Iterator[tuple[list[Text], str]]:
    """A sample of each validation split and then each test split, with its description."""
    if name_of(dataset) is None:
        return
    splits = filter(is_held_out, dataset._dataset.info.splits or ())
    for split in sorted(splits, key=lambda name: "test" in name.lower()):
        yield sampled_split(dataset, split, size, flag), f"the {split} split of {dataset._name}"
