"""What each of a task's texts counts for. A layout knows a text only by its place, a number."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import pydantic

from textattack_detect._cache import key_of
from textattack_detect._evaluation.cross_fitting import FOLDS, CellIndices, Indices
from textattack_detect._evaluation.scored_texts import Flags
from textattack_detect._text import LabelledText, Text, digest, group_key


@dataclass(frozen=True)
class Sample:
    """Holds a cell's successful attacks, and the clean texts that they are compared with."""

    clean: list[Text]
    attacks: list[Text]
    originals: list[Text]
    """Each attack has its original here, in the same order."""
    labels: list[int]
    facts: dict[str, Any]
    """These say how the cell was made, and go into the results."""
    clean_labels: list[int] | None = None
    unfooled: list[LabelledText] | None = None
    """These are the other attacked texts, if it is known that the victim withstood the attack."""
    keeps_meaning: list[bool] | None = None
    """This holds the judge's mark for each attack."""

    @functools.cached_property
    def key(self) -> str:
        return key_of([self.clean, self.attacks, self.originals])


class CellLayout(pydantic.BaseModel, frozen=True):
    """The places of a cell's texts. A side is a true class, as detectors see it."""

    clean: list[int]
    clean_sides: list[int] | None
    attacks: list[int]
    originals: list[int]
    sides: list[int]
    keeps_meaning: list[bool] | None
    unfooled: list[int]
    """The other attacked texts, which the victim withstood."""
    unfooled_sides: list[int] | None
    """It is None if it is not known which texts the victim withstood."""
    teaches: bool
    """Whether detectors may learn from this cell before they are tested on another."""

    @property
    def places(self) -> Indices:
        return np.unique([*self.clean, *self.attacks, *self.originals, *self.unfooled])

    @property
    def indices(self) -> CellIndices:
        parts = self.clean, self.attacks, self.originals
        return CellIndices(*(np.array(own, np.intp) for own in parts))

    def narrowed(self, is_kept: Flags) -> Self:
        marks = {
            ("clean", "clean_sides"): is_kept[self.clean],
            ("attacks", "originals", "sides", "keeps_meaning"): (
                is_kept[self.attacks] & is_kept[self.originals]
            ),
            ("unfooled", "unfooled_sides"): is_kept[self.unfooled],
        }
        lists = ((name, getattr(self, name), own) for names, own in marks.items() for name in names)
        return self.model_copy(
            update={k: old and list(compress(old, own)) for k, old, own in lists}
        )


class Layout(pydantic.BaseModel, frozen=True):
    fpr: float
    seed: int
    protects: bool
    groups: list[int]
    """For each place, a hash of its text's original."""
    folds: list[int]
    cells: dict[str, CellLayout]
    controls: dict[str, list[int]]

    def places(self, *, controls: bool = True) -> Indices:
        parts = [
            *(c.places for c in self.cells.values()),
            *(self.controls.values() if controls else ()),
        ]
        return np.unique(np.concatenate([[], *parts])).astype(np.intp)

    def narrowed(self, is_kept: Flags, *, controls: bool) -> Self:
        """Return it with only these places in its cells, and with `controls` in those too."""
        cells = {name: cell.narrowed(is_kept) for name, cell in self.cells.items()}
        kept = {k: list(compress(own, is_kept[own])) for k, own in self.controls.items()}
        return self.model_copy(
            update={
                "cells": {name: own for name, own in cells.items() if own.attacks and own.clean},
                "controls": {k: own for k, own in kept.items() if own}
                if controls
                else self.controls,
            }
        )


def laid_out(
    samples: Mapping[str, Sample],
    controls: Mapping[str, Sequence[Text]],
    side: Callable[[int], int],
    *,
    fpr: float,
    seed: int,
    protects: bool,
) -> tuple[Layout, list[Text]]:
    """Give each distinct text a place, and return the layout with the text of each place."""
    places: dict[tuple[Text, str], int] = {}

    def numbered(texts: Sequence[Text], originals: Sequence[Text] = ()) -> list[int]:
        keys = zip(texts, map(group_key, originals or texts), strict=True)
        return [places.setdefault(key, len(places)) for key in keys]

    cells = {
        name: CellLayout(
            clean=numbered(own.clean),
            clean_sides=own.clean_labels and list(map(side, own.clean_labels)),
            attacks=numbered(own.attacks, own.originals),
            originals=numbered(own.originals),
            sides=list(map(side, own.labels)),
            keeps_meaning=own.keeps_meaning,
            unfooled=numbered([row.text for row in own.unfooled or ()]),
            unfooled_sides=None if own.unfooled is None else [side(r.label) for r in own.unfooled],
            teaches=not (own.facts.get("evade") or own.facts.get("design")),
        )
        for name, own in samples.items()
        if own.attacks
    }
    by_kind = {kind: numbered(texts) for kind, texts in controls.items()}
    layout = Layout(
        fpr=fpr,
        seed=seed,
        protects=protects,
        groups=[digest(group) for _, group in places],
        folds=[digest(str(seed), group) % FOLDS for _, group in places],
        cells=cells,
        controls=by_kind,
    )
    return layout, [text for text, _ in places]
