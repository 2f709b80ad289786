"""Each text's scores and answers, beside a result file, and that file's figures made from them.

Every array has an entry for each place of the task's layout. A score is NaN where none was taken.
"""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from textattack_detect._benchmark import stored_texts
from textattack_detect._benchmark.layout import CellLayout, Layout
from textattack_detect._errors import DetectError, first_line
from textattack_detect._evaluation import figures
from textattack_detect._evaluation.intervals import Interval, Share
from textattack_detect._evaluation.scored_texts import UNKNOWN, Floats, Role, ScoredTexts
from textattack_detect._io import result_files, storage
from textattack_detect._io.storage import Arrays

Scorings = dict[str, tuple[Floats, Floats]]
"""Ways to score the task's texts: by name, each text's score and p-value."""

_STORED = ("auroc", "aupr", "tpr_at_1", "tpr_at_5", "tpr_at_10", "caught", "false_alarms")
_PARTS = {"encoders": ("auroc", "pair_accuracy"), "ablation": ("auroc", "caught")}
_MAX_BYTES = 2_000_000_000


class _TextUse(NamedTuple):
    """A text's place in the task, and what it counts for. `ScoredTexts` explains the fields."""

    place: int
    role: Role
    true_side: int = UNKNOWN
    target: int = UNKNOWN


def path_beside(result: Path) -> Path:
    return result.with_suffix(".npz")


def is_current(result: Path, key: str) -> bool:
    return result_files.is_current(result, key) and path_beside(result).exists()


def save(result: Path, texts_key: str, arrays: Arrays) -> None:
    header = result_files.stamped("scores", {"texts": texts_key})
    with storage.replacing_file(path_beside(result)) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **header, **arrays)


def read(result: Path, texts_key: str) -> Arrays | None:
    """Return the arrays beside a result file, or None if it has none for these texts."""
    if not (path := path_beside(result)).exists():
        return None
    try:
        with np.load(path, allow_pickle=False) as file:
            if sum(member.file_size for member in file.zip.infolist()) > _MAX_BYTES:
                raise ValueError(f"over the limit of {_MAX_BYTES:,} bytes")
            arrays = dict(file)
        header = {key: arrays.pop(key).item() for key in ("format", "version", "texts")}
    except (
        EOFError,
        KeyError,
        OSError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DetectError(f"cannot read {path} ({first_line(error)}).") from None
    result_files.require_readable(header, path)
    return arrays if header["texts"] == texts_key else None


def as_arrays(kind: str, scorings: Scorings) -> Arrays:
    """Name the arrays of further scorings. These are ranks or distances, and need few digits."""
    return {
        f"{kind}/{name}/{end}": array
        for name, (scores, p_values) in scorings.items()
        for end, array in (("scores", scores.astype(np.float32)), ("p_values", p_values))
    }


def _scorings(arrays: Arrays, kind: str) -> Scorings:
    starts = (key.removesuffix("/scores") for key in arrays if key.endswith("/scores"))
    return {
        start.removeprefix(f"{kind}/"): (arrays[f"{start}/scores"], arrays[f"{start}/p_values"])
        for start in starts
        if start.startswith(f"{kind}/")
    }


def remake_figures(folder: Path) -> None:
    """Write the figures of a task's result files anew from their scores. It loads no model."""
    texts = stored_texts.read(folder)
    for path in sorted(folder.glob("*/*.json")):
        if (arrays := read(path, texts.key)) is not None:
            content = with_figures(result_files.read(path), texts.layout, arrays)
            storage.write_whole(path, result_files.as_json(result_files.kind_of(content), content))


def with_figures(content: Mapping[str, Any], layout: Layout, arrays: Arrays) -> dict[str, Any]:
    """Return the content of a detector's or a transfer's file with the figures of these arrays."""
    facts = {key: own for key, own in content.items() if key not in ("accuracy", "controls")}
    if "detector" in content:
        return facts | _Figures(layout, arrays).whole()
    return facts | {"cells": transfer_figures(arrays)}


def transfer_figures(arrays: Arrays) -> dict[str, Any]:
    """Return the accuracies from arrays that are named as in "CELL/attacks"."""
    cells: dict[str, Any] = {}
    for name, is_right in arrays.items():
        cell, _, texts = name.partition("/")
        cells.setdefault(cell, {})[texts] = _share(is_right)
    return cells


class _Figures:
    def __init__(self, layout: Layout, arrays: Arrays) -> None:
        self._layout, self._arrays = layout, arrays
        self._groups = np.array(layout.groups, np.uint64)
        self._is_blank = np.isnan(arrays["scores"])
        # A detector that joined from a copy of the data may lack the texts of a cell.
        self._cells = {k: c for k, c in layout.cells.items() if not self._is_blank[c.places].any()}

    def whole(self) -> dict[str, Any]:
        layout = self._layout
        found = {"cells": {name: self._on_cell(name) for name in self._cells}, **self._on_clean()}
        if layout.controls and not self._is_blank[layout.places()].any():
            found["controls"] = {k: self._on_control(own) for k, own in layout.controls.items()}
        return found

    def _on_cell(self, name: str) -> dict[str, Any]:
        arrays, cell = self._arrays, self._layout.cells[name]
        regimes = {"default": (arrays["scores"], arrays["p_values"])}
        regimes |= _scorings(arrays, f"cells/{name}")
        texts = self._table(rows := _rows_of(cell), regimes)
        found = self._detection(texts)
        for regime in regimes:
            for key, draws in figures.stored_draws(texts, regime).items():
                found[regime][f"{key}_draws"] = np.round(1000 * draws).astype(int).tolist()
        found |= guard_figures(texts, cell.keeps_meaning, is_whole=cell.unfooled_sides is not None)
        for key, kept in _PARTS.items():
            if scorings := _scorings(arrays, key):
                each = self._detection(self._table(rows, scorings)).items()
                found[key] = {title: {k: own[k] for k in kept if k in own} for title, own in each}
        if "top_suspect_is_changed" in arrays:
            found["repair"] = self._repair(cell)
        return found

    def _detection(self, texts: ScoredTexts) -> dict[str, Any]:
        """Return the figures that a result file keeps for each of the table's ways to score."""
        seed, ends = self._layout.seed, texts.standard_rates
        at_rates = [f"{key}_{end}" for end in ends for key in ("caught", "false_alarms")]
        found = {
            name: {key: own[key] for key in (*_STORED, *at_rates)}
            for name, own in figures.detection_figures(texts, seed).items()
        }
        # Under protection an original is blocked, so the victim alone tells it from its attack.
        if not self._layout.protects:
            pairs = figures.detection_figures(texts.against_originals(), seed, tuned_accuracy=True)
            for name, own in pairs.items():
                found[name]["pair_accuracy"] = own["tuned_accuracy"]
        return {name: _stored(own) for name, own in found.items()}

    def _on_clean(self) -> dict[str, Any]:
        sides: dict[int, int] = {}
        for cell in self._cells.values():
            sides.update(zip(cell.clean, cell.clean_sides or (), strict=False))
        if not sides:
            return {}
        texts = self._table([_TextUse(n, Role.TARGET, side, n) for n, side in sides.items()], {})
        accuracies = figures.accuracies(texts)
        found = {key: accuracies[key] for key in ("clean", "clean_guarded")}
        found["changed"] = figures.answers_changed(texts).interval()
        return {"accuracy": {"texts": len(texts), **_stored(found)}}

    def _on_control(self, places: list[int]) -> dict[str, Any]:
        arrays = self._arrays
        found = {"texts": len(places), "flagged": _share(arrays["flagged"][places])}
        if "replaced_words" in arrays:  # They count whether or not their text is flagged.
            words = np.arange(max(1, arrays["words"][places].sum()))
            found["rewritten"] = _share(words < arrays["replaced_words"][places].sum())
        return found

    def _repair(self, cell: CellLayout) -> dict[str, list[float]]:
        """Return how often the top suspect is a changed word, and the accuracies after repair."""
        arrays = self._arrays
        found = {"top_suspect": _share(arrays["top_suspect_is_changed"][cell.attacks])}
        if (repaired := arrays.get("repaired_sides")) is not None:
            found["attacks_repaired"] = _share(repaired[cell.attacks] == cell.sides)
            if cell.clean_sides is not None:
                found["clean"] = _share(arrays["victim_sides"][cell.clean] == cell.clean_sides)
                found["clean_repaired"] = _share(repaired[cell.clean] == cell.clean_sides)
        return found

    def _table(self, rows: Sequence[_TextUse], scorings: Scorings) -> ScoredTexts:
        places, roles, true_sides, targets = np.array(rows, np.intp).T
        return ScoredTexts(
            roles=roles,
            groups=self._groups[places],
            targets=targets,
            true_sides=true_sides,
            victim_sides=self._arrays["victim_sides"][places],
            robust_sides=self._arrays["robust_sides"][places],
            flagged=self._arrays["flagged"][places],
            scores={name: scores[places].astype(float) for name, (scores, _) in scorings.items()},
            p_values={name: p_values[places] for name, (_, p_values) in scorings.items()},
            fpr=self._layout.fpr,
            calibration_size=len(self._arrays["calibration_scores"]),
        )


def _rows_of(cell: CellLayout) -> list[_TextUse]:
    """Return a cell's clean texts, its attacks, and every text that its attack was run on."""
    sides, targets = [*cell.sides, *(cell.unfooled_sides or ())], [*cell.originals, *cell.unfooled]
    return [
        *(_TextUse(place, Role.CLEAN) for place in cell.clean),
        *(_TextUse(place, Role.ATTACK, sides[n], n) for n, place in enumerate(cell.attacks)),
        *(_TextUse(place, Role.TARGET, sides[n], n) for n, place in enumerate(targets)),
    ]


def guard_figures(
    texts: ScoredTexts, keeps_meaning: Sequence[bool] | None, *, is_whole: bool
) -> dict[str, Any]:
    """Return a cell's accuracies, and its figures if attacks that change the meaning had failed.

    Most accuracies need every text that the attack was run on, as `is_whole` promises.
    """

    def accuracy(own: ScoredTexts) -> dict[str, list[float]]:
        found = _stored(figures.accuracies(own))
        return found if is_whole else {"corrected": found["corrected"]}

    found: dict[str, Any] = {"accuracy": accuracy(texts)}
    if keeps_meaning and any(keeps_meaning):
        counts = ~texts.is_attack
        counts[texts.is_attack] = keeps_meaning
        kept = texts.where(counts)
        shares = {"caught": figures.caught(kept)}
        for end, rate in kept.standard_rates.items():
            shares[f"caught_{end}"] = figures.caught(kept, "default", rate)
        found["keeping_meaning"] = {
            "attacks": shares["caught"].total,
            **{key: own.interval().as_list() for key, own in shares.items()},
            "accuracy": accuracy(kept),
        }
    return found


def _share(cases: ArrayLike) -> list[float]:
    return Share.of(cases).interval().as_list()


def _stored(found: Mapping[str, Interval]) -> dict[str, list[float]]:
    return {key: own.as_list() for key, own in found.items()}
