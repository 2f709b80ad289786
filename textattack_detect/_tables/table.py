"""A table that a page, a terminal, a paper and a spreadsheet can all show."""

from collections.abc import Sequence
from dataclasses import dataclass

from textattack_detect._tables.figure import Figure

ROUGH = "\u2020"
"""Marks a rate that its sample is too small to show."""


@dataclass(frozen=True)
class Entry:
    text: str = ""
    small: str = ""
    """A second, lesser line, such as an interval."""
    value: float | None = None
    """What a column sorts by, where it holds numbers."""
    figure: Figure | None = None
    is_rough: bool = False
    heat: float | None = None
    """From 0, useless, to 1, perfect."""
    hint: str = ""
    """For a page, what the pointer shows."""
    explained_in: str = ""
    """For a page, the name of the table to link to."""
    label: str = ""
    """For a header, the kind of thing that the column holds."""
    group: str = ""
    """For a header. Where a table is too wide, the columns of a group stay together."""

    def flat(self) -> str:
        small = ", ".join(filter(None, [self.label, self.small]))
        small = small if small[:1] in "[" else f"({small})"
        return f"{self.text}{ROUGH * self.is_rough} {small}".strip()


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    about: str
    headers: Sequence[Entry]
    rows: Sequence[Sequence[Entry]]
    notes: Sequence[str] = ()
    naming: int = 0
    """The column that names each row."""

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        columns = range(len(self.headers))
        return [any(row[column].value is not None for row in self.rows) for column in columns]


def headers(*titles: str) -> list[Entry]:
    return [Entry(title) for title in titles]


def with_interval(
    figure: Figure | None,
    digits: int = 0,
    *,
    sign: str = "",
    is_rough: bool = False,
    heat: float | None = None,
) -> Entry:
    """In percent. `digits` are the interval's, and `sign` is "+" for a difference."""
    if figure is None:
        return Entry()
    interval = f"[{100 * figure.low:z.{digits}f}, {100 * figure.high:z.{digits}f}]"
    seeds = ", ".join(f"{100 * value:z.1f}" for value in figure.seeds)
    return Entry(
        f"{100 * figure.value:{sign}z.1f}",
        interval,
        round(100 * figure.value, 3),
        figure,
        is_rough,
        heat,
        f"By seed: {seeds}" * (len(figure.seeds) > 1),
    )
