"""Score further detectors on the texts of published results, and set them beside those rows.

Nothing is attacked, and no published detector runs but the baseline, which checks the set-up. Where
a copy of the data lacks some texts, the published figures are made anew on the others.
"""

import dataclasses
import functools
import shutil
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from textattack_detect._benchmark import stored_scores, stored_texts
from textattack_detect._benchmark.bench import TaskData
from textattack_detect._benchmark.copies import Copy
from textattack_detect._benchmark.estimates import Estimate, measured_seconds
from textattack_detect._benchmark.layout import Layout
from textattack_detect._benchmark.scoring import ScoringJob, bench_for
from textattack_detect._benchmark.sources import Folders
from textattack_detect._benchmark.stored_texts import rebuilt
from textattack_detect._benchmark.suite import TUNED, DetectorSpec, Suite
from textattack_detect._benchmark.task_models import TaskModels, new_detector
from textattack_detect._benchmark.victims import VictimName
from textattack_detect._cache import key_of
from textattack_detect._console import counted, notice, reporting, say
from textattack_detect._defaults import RESULTS_VERSION
from textattack_detect._errors import DetectError
from textattack_detect._evaluation.scored_texts import BASELINE, Flags
from textattack_detect._io import result_files, storage
from textattack_detect._io.storage import Arrays
from textattack_detect._models.classes import Classes
from textattack_detect._monitor import fitting
from textattack_detect._monitor.calibration import texts_needed
from textattack_detect._monitor.splits import MIN_ATTACKS, MIN_REFERENCE, Splits
from textattack_detect._text import LabelledText

_REPEATED = {"auroc": "a mean AUROC of", "caught": "and catches"}


class JoinedTask:
    """One task under one seed. `published` is its folder of results."""

    def __init__(
        self, suite: Suite, published: Path, folders: Folders, copy: Copy, *, controls: bool
    ) -> None:
        self.name, self._published, self._copy = published.parent.name, published, copy
        self._suite, self._controls = suite, controls
        self._results = folders.results / self.name / published.name
        self._facts = result_files.read(published / "task.json")
        self._stored = stored = stored_texts.read(published)
        texts = {place: rebuilt(own, copy.letters) for place, own in enumerate(stored.texts)}
        roles = {k: [rebuilt(t, copy.letters) for t in own] for k, own in stored.splits.items()}
        found = {role: [text for text in own if text is not None] for role, own in roles.items()}
        self._splits = Splits(**found, attacks=[])
        rows = ((rebuilt(text, copy.letters), label) for text, label in stored.tuning)
        self._tuning = [LabelledText(text, label) for text, label in rows if text is not None]
        self._is_kept = np.array([text is not None for text in texts.values()])
        self._texts = {place: text for place, text in texts.items() if text is not None}
        self._layout = _narrowed(stored.layout, self._is_kept, controls=controls)
        self._counts = self._counted()
        self._require_enough()
        task = suite.tasks[self.name]
        classes = (
            Classes("single-label", *stored.classes, task.stated)
            if task.victim.startswith(TUNED)
            else VictimName.of(task, folders.resource).classes(self._splits.calibration)
        )
        self._models = TaskModels(task, folders, classes, lambda: self._tuning)

    def own_entries(self, chosen: dict[str, DetectorSpec]) -> dict[str, DetectorSpec]:
        """Return the chosen detectors, less those that are published under the name given."""
        known = {"all", *self._rows, *self._suite.detectors, *self._models.task.detectors}
        return {name: entry for name, entry in chosen.items() if entry.use.lower() not in known}

    def checked(self, entries: dict[str, DetectorSpec]) -> list[Estimate]:
        """Load what the detectors need, and estimate their time from a small trial."""
        layout, victim, estimates = self._layout, self._models.victim(), []
        fitter = fitting.Fitter(victim, self._splits, fpr=layout.fpr, seed=layout.seed, cache=False)
        scored = len(layout.places(controls=self._controls)) + len(self._splits.calibration)
        for name, entry in entries.items():
            if not self._job(name, entry).is_done():
                say(f"{self.name}: trying {name}.")
                fitter.prepare(name, detector := new_detector(self._models.located_detector(entry)))
                sizes = scored, len(layout.cells)
                seconds = measured_seconds(name, detector, victim, self._splits, *sizes)
                estimates.append(Estimate(f"{self.name}: fit and score {name}", seconds))
        return estimates

    def run(self, entries: dict[str, DetectorSpec]) -> None:
        for job in self._models.untuned(self._models.task.victim):
            say(f"{self.name}: tuning the victim.")
            job()
        say(f"{self.name}: asking the victim about {counted(len(self._data().texts), 'text')}.")
        differing = self._drop_other_answers()
        with reporting(lambda: f"{self.name}: setting out the published rows."):
            rows = self._write_rows(entries)
        beside = {"data": self._copy.names, "found": self._counts, "other_answers": differing}
        self._write_task(beside | {"baseline": self._repeated(rows.get(BASELINE))})
        for name, entry in entries.items():
            if not (scoring := self._job(name, entry)).is_done():
                scoring()
            say(f"{self.name}: {name} is scored.")

    def _counted(self) -> dict[str, list[int]]:
        """Return, by role, how many texts were found and how many the published results have."""
        stored, splits = self._stored, self._splits
        tested = stored.layout.places(controls=self._controls)
        reference = len(stored.splits["fit"]) + len(stored.splits["training"])
        counts = {
            "reference texts": [len(splits.fit) + len(splits.training), reference],
            "calibration texts": [len(splits.calibration), len(stored.splits["calibration"])],
            "test texts and attacks": [int(self._is_kept[tested].sum()), len(tested)],
            "texts that tune the victim": [len(self._tuning), len(stored.tuning)],
        }
        return {role: own for role, own in counts.items() if own[1]}

    def _require_enough(self) -> None:
        found = ", ".join(f"{n:,} of {of:,} {role}" for role, (n, of) in self._counts.items())
        line = f"found {found} in {', '.join(self._copy.names) or 'no file'}."
        splits, needed = self._splits, texts_needed(self._layout.fpr)
        if (
            not self._layout.cells
            or len(splits.fit) < MIN_REFERENCE
            or len(splits.calibration) < needed
        ):
            data = self._facts["data"]
            sets = dict.fromkeys(data[role] for role in ("reference", "calibration", "test"))
            raise DetectError(
                f"{line} That is too few. Give --data a folder with copies of {', '.join(sets)}."
            )
        say(f"{self.name}: {line}")
        if lacking := [
            name for name in self._stored.layout.cells if name not in self._layout.cells
        ]:
            say(f"{self.name}: left out, for want of their texts: {', '.join(lacking)}.")

    @functools.cached_property
    def _rows(self) -> dict[str, tuple[dict[str, Any], Arrays]]:
        """Each published detector's result, with its scores."""
        rows = {}
        for path in sorted(self._published.glob("detectors/*.json")):
            content, arrays = result_files.read(path), stored_scores.read(path, self._stored.key)
            if arrays is not None and content["material"] == self._facts["material"]:
                rows[path.stem] = content, arrays
        if not rows:
            raise DetectError(f"{self._published} holds no detector's scores.")
        return rows

    def _drop_other_answers(self) -> int:
        """Leave out the texts that this victim answers otherwise, and return their number."""
        published = next(iter(self._rows.values()))[1]["victim_sides"]
        places = self._layout.places(controls=False)
        differing = places[bench_for(self._data()).victim_sides()[places] != published[places]]
        if len(differing):
            notice(
                f"{self.name}: the victim answers {len(differing):,} of {len(places):,} texts "
                "otherwise than the published one did, and they are left out."
            )
            self._is_kept[differing] = False
            self._layout = _narrowed(self._layout, self._is_kept, controls=self._controls)
            if not self._layout.cells:
                raise DetectError("too few attacks are left. Is this the victim of those results?")
        return len(differing)

    @property
    def _material(self) -> str:
        """Return the published key, unless a cell, a control or a split lacks some of its texts."""
        own, whole = self._layout, self._stored.layout
        roles = [n for role, n in self._counts.items() if not role.startswith("test")]
        is_whole = (
            all(cell == whole.cells[name] for name, cell in own.cells.items())
            and all(places == whole.controls[kind] for kind, places in own.controls.items())
            and all(found == wanted for found, wanted in roles)
        )
        parts = [own.model_dump(), dataclasses.astuple(self._splits), self._tuning]
        return str(self._facts["material"]) if is_whole else key_of([self._stored.key, parts])

    def _data(self) -> TaskData:
        places = self._layout.places(controls=self._controls).tolist()
        return TaskData(
            self._material,
            self._models.victim_name,
            self._splits,
            self._layout,
            {place: self._texts[place] for place in places},
            self._stored.key,
            self._suite.ablation,
            self._suite.repair,
        )

    def _job(self, name: str, entry: DetectorSpec) -> ScoringJob:
        data, models = self._data(), self._models
        texts = data.key, data.texts_key, list(data.texts)
        key = key_of([texts, models.identified_detector(entry), RESULTS_VERSION])
        path, located = self._results / "detectors" / f"{name}.json", models.located_detector(entry)
        return ScoringJob(path, key, name, located, data, self._controls)

    def _write_rows(self, entries: dict[str, DetectorSpec]) -> dict[str, dict[str, Any]]:
        """Copy the published rows, with their figures on the texts at hand, and return them."""
        material, rows = self._material, {}
        for name, (content, arrays) in self._rows.items():
            path = self._results / "detectors" / f"{name}.json"
            if name in entries or (path.exists() and not result_files.read(path).get("published")):
                path = path.with_stem(f"{name}-published")
            rows[name] = content | {"detector": path.stem, "material": material, "published": True}
            if material == self._facts["material"]:
                rows[name]["cells"] = {k: content["cells"][k] for k in self._layout.cells}
            else:
                rows[name] = stored_scores.with_figures(rows[name], self._layout, arrays)
            stored_scores.save(path, self._stored.key, arrays)
            storage.write_whole(path, result_files.as_json("detector", rows[name]))
        return rows

    def _repeated(self, published: dict[str, Any] | None) -> dict[str, list[float]]:
        """Score the baseline anew, and return its figures beside the published ones."""
        if published is None:
            return {}
        own, _ = self._job(BASELINE, DetectorSpec(use=BASELINE)).result()
        means = {
            key: [
                fmean(c["default"][key][0] for c in row["cells"].values())
                for row in (own, published)
            ]
            for key in _REPEATED
        }
        here, there = (
            " ".join(f"{words} {means[key][side]:.2%}" for key, words in _REPEATED.items())
            for side in (0, 1)
        )
        verdict = "as published" if here == there else f"where the published row has {there}"
        cells = counted(len(own["cells"]), "cell")
        say(f"{self.name}: scored here on {cells}, {BASELINE} has {here}, {verdict}.")
        return means

    def _write_task(self, beside: dict[str, Any]) -> None:
        facts, cells = self._facts, {}
        for name, cell in self._layout.cells.items():
            cells[name] = facts["cells"][name] | {
                "attacks": len(cell.attacks),
                "clean": len(cell.clean),
            }
            if cell.keeps_meaning is not None:
                cells[name]["keep_meaning"] = sum(cell.keeps_meaning)
        content = facts | {"material": self._material, "cells": cells, "beside": beside}
        content["key"] = key_of(content)
        storage.write_whole(self._results / "task.json", result_files.as_json("task", content))
        self._stored.model_copy(update={"layout": self._layout}).save(self._results)
        if (costs := self._published / result_files.COSTS_FILE).exists():
            shutil.copyfile(costs, self._results / costs.name)


def _narrowed(layout: Layout, is_kept: Flags, *, controls: bool) -> Layout:
    """Leave out the other places, and each cell that is left with a mere handful of attacks."""
    narrow = layout.narrowed(is_kept, controls=controls)
    cells = {
        name: cell
        for name, cell in narrow.cells.items()
        if len(cell.attacks) >= min(MIN_ATTACKS, len(layout.cells[name].attacks))
    }
    return narrow.model_copy(update={"cells": cells})
