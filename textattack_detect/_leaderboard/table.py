"""A table that both Markdown and the page can show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Entry:
    text: str = ""
    small: str = ""
    """A second, lesser line, such as an interval."""
    value: float | None = None
    """What a column sorts by, where it holds numbers."""
    heat: float | None = None
    """From 0, chance, to 1, perfect."""


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    about: str
    headers: Sequence[Entry]
    rows: Sequence[Sequence[Entry]]

    def is_numeric(self, column: int) -> bool:
        return any(row[column].value is not None for row in self.rows)


def headers(*titles: str) -> list[Entry]:
    return [Entry(title) for title in titles]


def percent(share: float, small: str = "") -> Entry:
    return Entry(f"{100 * share:.1f}", small, round(100 * float(share), 3))


def with_interval(figure: NDArray[np.float64] | None) -> Entry:
    if figure is None:
        return Entry()
    return percent(figure[0], f"[{100 * figure[1]:.0f}, {100 * figure[2]:.0f}]")
