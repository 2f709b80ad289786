"""Detectors by attacks: one figure of all detectors, or two detectors against each other."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from textattack_detect._console import counted
from textattack_detect._defaults import FEW_ATTACKS, FIGURES
from textattack_detect._errors import DetectError, unknown
from textattack_detect._evaluation.intervals import Interval, difference, lacks_clean_texts
from textattack_detect._reports.table import ROUGH, Entry, Table, headers, with_interval

Figures = Mapping[str, Interval]
"""One detector's figures on one attack, by the keys of `FIGURES`."""

_ROUGH_NOTE = (
    f"{ROUGH} The sample is too small to show this rate: it has under {FEW_ATTACKS} attacks, or "
    "too few clean texts to expect one false alarm."
)
# Guessing gives 50% on these, so their shading starts there.
_FROM_CHANCE = ("auroc", "pair_accuracy")
COMPARED = {"caught": "Caught", "auroc": "AUROC"}
GAPS_ABOUT = (
    "Differences in points, with paired 95% intervals: both detectors are tested on the same "
    "resamples of the same texts. Caught is at the calibrated threshold. The p-values are "
    "two-sided, and are not corrected for their number."
)


class AttackHeading(NamedTuple):
    title: str
    attacks: int
    clean: int
    fpr: float
    group: str = "logs"
    kind: str = ""
    about: str = ""
    seeds: int | None = None
    """The number of seeds, or None where no seed is varied."""

    def header(self, key: str = "") -> Entry:
        count = self.clean if key == "false_alarms" else self.attacks
        seeds = counted(self.seeds, "seed") if self.seeds else ""
        small = ", ".join(filter(None, [f"n={count}", seeds]))
        return Entry(self.title, small, hint=self.about, label=self.kind, group=self.group)

    def is_rough(self, key: str) -> bool:
        is_few = self.attacks < FEW_ATTACKS and key != "false_alarms"
        return is_few or lacks_clean_texts(key, self.clean, self.fpr)


def figure_named(name: str) -> str:
    if (key := name.lower().replace("-", "_")) not in FIGURES:
        raise unknown("figure", name, FIGURES)
    return key


def detectors_named(names: Sequence[str], known: Iterable[str], owner: str) -> list[str]:
    spellings = {name.lower(): name for name in known}
    for name in names:
        if name.lower() not in spellings:
            raise unknown(f"detector of {owner}", name, spellings.values())
    return [spellings[name.lower()] for name in names]


def by_attack(
    key: str,
    attacks: Sequence[AttackHeading],
    rows: Iterable[tuple[Entry, Sequence[Figures]]],
    notes: Sequence[str] = (),
) -> Table:
    """Return the table of one figure. `rows` has each detector's name and figures by attack."""
    body = []
    for name, row in rows:
        if any(key in own for own in row):
            pairs = zip(attacks, row, strict=True)
            body.append([name, *(shaded(own.get(key), key, a.is_rough(key)) for a, own in pairs)])
    title, meaning = FIGURES[key]
    rates = " or ".join(sorted({f"{100 * attack.fpr:g}%" for attack in attacks}))
    side = "clean texts" if key == "false_alarms" else "successful attacks"
    about = f"{meaning.format(rate=rates)} In percent, with 95% intervals; n counts the {side}."
    if not all(entry.text for row in body for entry in row):
        about += " A blank was not measured."
    titles = [Entry("Detector"), *(attack.header(key) for attack in attacks)]
    return Table(key, title, about, titles, body, [*rough_notes(body), *notes])


def shaded(figure: Interval | None, key: str, is_rough: bool = False) -> Entry:
    heat = None
    if figure and key != "false_alarms":
        heat = round(max(0, 2 * figure.value - 1) if key in _FROM_CHANCE else figure.value, 3)
    return with_interval(figure, is_rough=is_rough, heat=heat)


def required(table: Table) -> Table:
    if not table.rows:
        raise DetectError(f"nothing here has the figure {table.name}. Pick another with --figure.")
    return table


def comparison(
    names: Sequence[str],
    rows: Iterable[tuple[AttackHeading, Figures, Figures]],
    notes: Sequence[str] = (),
) -> Table:
    """Return the table of two detectors' differences. `rows` has their figures by attack."""
    body = []
    for attack, one, other in rows:
        body.append([Entry(attack.title), Entry(f"{attack.attacks:,}", value=attack.attacks)])
        for key in COMPARED:
            body[-1] += gap(one[key], other[key], is_rough=attack.is_rough(key))
    titles, notes = gap_headers("Attack", "n"), [*rough_notes(body), *notes]
    return Table("comparison", " minus ".join(names), GAPS_ABOUT, titles, body, notes)


def gap_headers(*first: str) -> list[Entry]:
    return headers(*first, *(title for own in COMPARED.values() for title in (own, f"{own} p")))


def gap(one: Interval | None, other: Interval | None, *, is_rough: bool = False) -> list[Entry]:
    """Return the entries of a paired difference and of its p-value."""
    found = difference(one, other) if one and other else None
    return [
        with_interval(found and found.interval, 1, sign="+", is_rough=is_rough),
        _p_value(found.p_value) if found else Entry(),
    ]


def _p_value(value: float) -> Entry:
    return Entry("<0.001" if value < 0.001 else f"{value:.3f}", value=float(f"{value:.3g}"))


def rough_notes(rows: Sequence[Sequence[Entry]]) -> list[str]:
    return [_ROUGH_NOTE] if any(entry.is_rough for row in rows for entry in row) else []
